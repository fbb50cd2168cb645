"""The functions that need nothing but the core: `convert`, `to_onnx` and `inspect`."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from . import _core
from ._errors import Problem, bad_option
from ._options import (
    ConvertKeywords,
    InspectKeywords,
    ModelArg,
    Options,
    PathArg,
    ToOnnxKeywords,
    checked,
    reduces,
    spelt_out,
)
from ._output import Destination, Progress
from ._results import InnerValue, Inspection, Report, RuleRecord, Tensor
from ._sources import Source, checked_path, opened

if TYPE_CHECKING:
    import onnx
    from typing_extensions import Unpack

_Announce = Callable[[str], None] | None  # is told what a long conversion is doing


@spelt_out(ConvertKeywords)
def convert(model: ModelArg, output: PathArg | None = None, **options: Unpack[ConvertKeywords]) -> Report:
    """Convert a saved Paddle model to an ONNX file, or raise `ConversionError` and leave `output` as it was.

    Inputs and outputs keep Paddle's names and order; an output whose name is taken gets a suffix and a note. Each inner
    value is named after the Paddle result that it equals. Two runs give the same bytes.

    The model's files are recognized by their content, and a training checkpoint (`.pdparams`) is never unpickled. An
    archive is unpacked into a private temporary folder. It is refused if it is cut off, fails a checksum, or has a path
    that leads outside, and its links are followed only within it. A plain `.tar` has no checksum of its content.

    The file is written in a folder `p2o-partial-*` beside the output, and then moved into place:

    - After a refusal, a full disk or an interruption, the old file stays.
    - After `SIGKILL`, the path holds the old file or the whole new one, and the folder may stay. With external data the
      path may be empty, but no model points at another run's data. p2o does not call `fsync`.
    - An output that is one of the model's own files or inputs, or a link to one, is refused.
    - A pipe or a device is written to, and a symbolic link is followed. A replaced file keeps its permissions.

    An output folder also gets copies of these files, no less private than their sources:

    - settings: `inference.yml`, `infer_cfg.yml`, `deploy.yaml` and `scaler.pkl`, and nothing else where the source
      folder holds several models;
    - `generation_config.json`, `preprocessor_config.json`, and `config.json` unless it stands alone and names no model;
    - a tokenizer: `tokenizer.json`, `tokenizer_config.json`, `special_tokens_map.json`, `added_tokens.json`,
      `vocab.txt`, `vocab.json`, `merges.txt` and SentencePiece's `.model`;
    - dictionaries and labels, such as `*_dict.txt`, `ppocr_keys*.txt`, `labels.txt` and `label_list.txt`.

    The metadata key `p2o.side_files` records their checksums, so that a later conversion can replace or remove the
    copies that nobody has edited. No other file is replaced: the conversion is refused if one differs from its source,
    or is a settings file that the new model lacks.

    Args:
        model: A .json or .pdmodel file, the prefix given to `paddle.jit.save`, a folder with one model at most three
            levels down, or an archive of such a folder. Where both formats are there, the .json is used. `bytes` are
            the content of the graph file or the archive, and never a path.
        output: By default, `model`'s name with `.onnx`. A folder, which exists or ends in a slash, gets
            `inference.onnx` and the model's other files.
    """
    return convert_to_file(model, output, checked(ConvertKeywords, options))


@spelt_out(ToOnnxKeywords)
def to_onnx(model: ModelArg, **options: Unpack[ToOnnxKeywords]) -> onnx.ModelProto:
    """Convert a saved Paddle model in memory.

    It refuses a model past 2 GiB. Since there is no `Report`, its warnings go through Python's `warnings`.

    Args:
        model: As for `convert`.
    """
    import onnx

    chosen = checked(ToOnnxKeywords, options)
    with opened(model, chosen["params"]) as source:
        plan, report = _compile(source, chosen)
        content = plan.to_bytes()
        _examine(source, chosen, report, content)
    for warning in report.warnings:
        warnings.warn(warning, stacklevel=2)
    return onnx.load_model_from_string(content)


@spelt_out(InspectKeywords)
def inspect(model: ModelArg, **options: Unpack[InspectKeywords]) -> Inspection:
    """Describe a saved Paddle model, and what would stop its conversion. Needs neither Paddle nor the weights.

    It takes quantized weights to fit int8; where they do not, an opset under `lowest_opset` may work too.

    Args:
        model: As for `convert`.
    """
    chosen = checked(InspectKeywords, options)
    with opened(model, reads_weights=False) as source:
        found = source.model.inspect(chosen)
    return Inspection(
        model=source.name,
        inputs=[Tensor(**fields) for fields in found["inputs"]],
        outputs=[Tensor(**fields) for fields in found["outputs"]],
        values=[InnerValue(**fields) for fields in found["listed_values"]],
        op_counts=found["op_counts"],
        weight_count=found["weight_count"],
        weight_bytes=found["weight_bytes"],
        lowest_opset=found["lowest_opset"],
        problems=[Problem(**fields | {"file": source.name}) for fields in found["problems"]],
        warnings=found["warnings"],
    )


def convert_to_file(
    model: object, output: object, options: Options, progress: Progress = None, announce: _Announce = None
) -> Report:
    options = options.copy()
    with opened(model, options["params"]) as source:
        path = checked_path("--output", source.default_output() if output is None else output)
        destination = Destination(path, _input_paths(source, options), partial(source.model.plan_folder, options))
        plan, report = _compile(source, options, announce, side_files=destination.folder["checksums"])
        if plan.needs_external_data and not options["external_data"]:
            report.notes.append("the weights are in a file of their own, since one ONNX file holds only 2 GiB")
        examine = partial(_examine, source, options, report) if options["check"] or options["verify"] else None
        external_data = options["external_data"] or plan.needs_external_data
        report.size, report.data_path = destination.write(plan, external_data, examine, progress)
    report.path = destination.path
    report.copied = [*destination.copies]
    report.warnings += destination.folder["warnings"]
    return report


def _compile(source: Source, options: Options, announce: _Announce = None, **more: object) -> tuple[_core.Plan, Report]:
    """The caller adds what concerns the file to the report."""
    if options["verify"] or options["tolerance"] is not None or options["inputs"] is not None:
        from ._verify import check_ready

        check_ready(options)
    settings = source.settings
    given = {key: _text_of(value) for key, value in (options["metadata"] or {}).items()}
    config = {**options, **more, "metadata": settings.metadata | given}
    if options["fp16_within"] is not None or (reduces(options) and options["inputs"] is not None):
        from ._tune.reducing import reduce

        plan, error, reduction, doubts = reduce(source, options, config, announce or (lambda _: None))
    else:
        plan = source.model.compile(config)
        error = reduction = None
        doubts = ()
    counts = {key: len(text.splitlines()) for key, text in settings.metadata.items() if key not in given}
    notes = [f"metadata `{key}` holds {count} entries from inference.yml" for key, count in counts.items()]
    pixel_notes, pixel_warnings = _core.pixel_advice(settings.normalisation, config)
    return plan, Report(
        path="",
        data_path=None,
        size=plan.size,
        opset=plan.opset,
        target=options["target"] or _core.TARGETS[0],
        node_count=plan.node_count,
        inputs=[Tensor(**fields) for fields in plan.inputs],
        outputs=[Tensor(**fields) for fields in plan.outputs],
        notes=[*notes, *pixel_notes, *plan.notes],
        warnings=[
            source.shown(warning)
            for warning in (*source.warnings, *settings.warnings, *pixel_warnings, *plan.warnings, *doubts)
        ],
        verification=None,
        rules=[RuleRecord(**fields) for fields in plan.rules],
        kept_fp32=[layer["name"] for layer in plan.layers if layer["stays_fp32"]],
        fp16_error=error if options["int8_within"] is None else None,
        int8_error=None if options["int8_within"] is None else error,
        reduction=reduction,
    )


def _examine(source: Source, options: Options, report: Report, written: str | bytes) -> None:
    """Run the checks that were asked for on the new file, or on its content."""
    if options["check"]:
        from ._runtimes.onnx_checker import check

        check(written)
    if options["verify"]:
        from ._verify import verify_conversion

        report.verification = verify_conversion(source, written, options)


def _input_paths(source: Source, options: Options) -> list[str]:
    given: Any = options["inputs"]
    inputs = given.values() if isinstance(given, Mapping) else given if isinstance(given, (list, tuple)) else [given]
    texts = [value for value in (options["metadata"] or {}).values() if not isinstance(value, str)]
    paths = [*source.model.files(), *source.unpacked, *inputs, *texts]
    paths += [os.path.join(folder, name) for folder in source.exported for name in os.listdir(folder)]
    return [os.fspath(path) for path in paths if isinstance(path, (str, os.PathLike))]


def _text_of(value: PathArg) -> str:
    try:
        return Path(value).read_text(encoding="utf-8-sig") if isinstance(value, os.PathLike) else value
    except (OSError, UnicodeDecodeError) as error:
        cause = getattr(error, "strerror", "it is not UTF-8 text")
        raise bad_option("--metadata", f"cannot read {value}: {cause}") from None
