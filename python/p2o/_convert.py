"""A conversion from start to end: the metadata, the precision, the checks and the file."""

from __future__ import annotations

import os
import warnings
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from . import _core
from ._errors import bad_option, refusal
from ._options import ConvertKeywords, ModelArg, Options, PathArg, ToOnnxKeywords, checked, spelt_out
from ._output import Destination, Progress
from ._results import Report, RuleRecord, Tensor
from ._sources import Source, checked_path, default_output, opened

if TYPE_CHECKING:
    import onnx
    from typing_extensions import Unpack


@spelt_out(ConvertKeywords)
def convert(model: ModelArg, output: PathArg | None = None, **options: Unpack[ConvertKeywords]) -> Report:
    """Convert a saved Paddle model to an ONNX file, or raise `ConversionError` and leave `output` as it was.

    Args:
        model: A .json or .pdmodel file, the prefix given to `paddle.jit.save`, a folder or an archive with one model,
            or the bytes of the graph file or the archive.
        output: By default, `model`'s name with `.onnx`. A folder, which exists or ends in a slash, gets
            `inference.onnx` and the model's other files.
    """
    return convert_to_file(model, output, checked(ConvertKeywords, options))


@spelt_out(ToOnnxKeywords)
def to_onnx(model: ModelArg, **options: Unpack[ToOnnxKeywords]) -> onnx.ModelProto:
    """Convert a saved Paddle model in memory.

    Args:
        model: As for `convert`.
    """
    import onnx

    chosen = checked(ToOnnxKeywords, options)
    with opened(model, chosen["params"]) as source:
        plan, report = _compile(source, chosen)
        if plan.needs_external_data:
            message = f"{source.name} comes to {plan.size / 2**30:.1f} GiB, and a ModelProto holds only 2"
            advice = "call p2o.convert(model, 'out.onnx'), which puts the weights in a file of their own"
            raise refusal("past-limit", message, advice, file=source.name)
        content = plan.to_bytes()
        _examine(source, chosen, report, content)
    for warning in report.warnings:
        warnings.warn(warning, stacklevel=2)
    return onnx.load_model_from_string(content)


def convert_to_file(model: object, output: object, options: Options, progress: Progress | None = None) -> Report:
    with opened(model, options["params"]) as source:
        if output is None and not isinstance(model, (str, os.PathLike)):
            raise bad_option("--output", "a model given as bytes has no name to give its file", "name the output")
        path = default_output(checked_path("MODEL", model)) if output is None else checked_path("--output", output)
        plan_folder = partial(source.model.plan_folder, {**options, "metadata": None})
        destination = Destination(path, _input_paths(source, options), plan_folder)
        plan, report = _compile(source, options, side_files=destination.folder["checksums"])
        if plan.needs_external_data and not options["external_data"]:
            report.notes.append("the weights are in a file of their own, since one ONNX file holds only 2 GiB")
        examine = partial(_examine, source, options, report) if options["check"] or options["verify"] else None
        external_data = options["external_data"] or plan.needs_external_data
        report.size, report.data_path = destination.write(plan, external_data, examine, progress)
    report.path = destination.path
    report.copied = [*destination.copies]
    report.warnings += destination.folder["warnings"]
    return report


def _compile(source: Source, options: Options, **more: object) -> tuple[_core.Plan, Report]:
    """The caller adds what concerns the file to the report."""
    _require_purpose(options)
    given = _metadata_texts(options["metadata"] or {})
    config = {**options, **more, "metadata": source.settings.metadata | given}
    plan = source.model.compile(config)
    error = None
    if options["fp16_within"] is not None:
        from ._tune.fp16_search import compile_within

        plan, error = compile_within(source, options, config, plan)
    notes, advice = source.settings.remarks(options, given)
    return plan, Report(
        path="",
        data_path=None,
        size=plan.size,
        opset=plan.opset,
        target=options["target"] or _core.TARGETS[0],
        node_count=plan.node_count,
        inputs=[Tensor(**fields) for fields in plan.inputs],
        outputs=[Tensor(**fields) for fields in plan.outputs],
        notes=[*notes, *plan.notes, *_note_on_fp32_layers(plan, options, error)],
        warnings=[source.shown(warning) for warning in (*advice, *plan.warnings)],
        verification=None,
        rules=[RuleRecord(**fields) for fields in plan.rules],
        kept_fp32=[layer["name"] for layer in plan.layers if layer["stays_fp32"]],
        fp16_error=error,
    )


def _require_purpose(options: Options) -> None:
    if options["verify"]:
        from ._verify import check_ready

        check_ready(options)
    elif options["tolerance"] is not None:
        raise bad_option("--tolerance", "it has no effect without --verify", "add --verify")
    elif options["inputs"] is not None and options["fp16_within"] is None:
        raise bad_option("--inputs", "it has no effect without --verify or --fp16-within", "add --verify")


def _note_on_fp32_layers(plan: _core.Plan, options: Options, error: float | None) -> list[str]:
    kept = [layer["stays_fp32"] for layer in plan.layers if layer["size"]]
    inputs = "made-up inputs; --inputs takes real ones" if options["inputs"] is None else "the given inputs"
    measured = "" if error is None else f", for an error of {error:.2g} on {inputs}"
    return [f"{sum(kept)} of {len(kept)} layers with weights stay in float32{measured}"] if plan.layers else []


def _examine(source: Source, options: Options, report: Report, written: str | bytes) -> None:
    """Run the checks that were asked for on the new file, or on its content."""
    if options["check"]:
        from ._runtimes.onnx_checker import check

        check(written)
    if options["verify"]:
        from ._verify import verify_conversion

        report.verification = verify_conversion(source, written, options)


def _input_paths(source: Source, options: Options) -> list[str]:
    paths: list[Any] = [source.model.graph_path, source.model.weights_path, *source.unpacked]
    for given in source.model.side_files(), options["inputs"], options["metadata"]:
        paths += (
            given.values() if isinstance(given, Mapping) else given if isinstance(given, (list, tuple)) else [given]
        )
    return [os.fspath(path) for path in paths if isinstance(path, (str, os.PathLike))]


def _metadata_texts(metadata: Mapping[str, PathArg]) -> dict[str, str]:
    if not isinstance(metadata, Mapping):
        raise bad_option("--metadata", f"expected a dict, not {type(metadata).__name__}")
    texts = {}
    for key, value in metadata.items():
        try:
            texts[key] = Path(value).read_text(encoding="utf-8-sig") if isinstance(value, os.PathLike) else value
        except OSError as error:
            raise bad_option("--metadata", f"cannot read {value}: {error.strerror}") from None
        except UnicodeDecodeError:
            raise bad_option("--metadata", f"{value} is not UTF-8 text") from None
    return texts
