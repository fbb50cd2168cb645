"""A conversion from start to end: the opset, the metadata, the checks and the file."""

from __future__ import annotations

import json
import os
import warnings
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, cast

from . import _core, _model_folder, _precision
from ._declaring import spelt_out
from ._errors import bad_option, refusal, require_packages
from ._files import checked_path
from ._options import INT8_KEY, TARGET_KEY, ConvertKeywords, ModelArg, Options, PathArg, ToOnnxKeywords, checked
from ._output import Destination, Progress, is_folder
from ._results import Report, RuleRecord, Tensor, Verification
from ._settings import FILE_NAME, Normalisation
from ._sources import Source, default_output, opened
from ._text import byte_size, listed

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
    with opened(model, chosen["params"]) as files:
        conversion = _Conversion(files, chosen)
        if conversion.plan.needs_external_data:
            message = f"{files.name} comes to {byte_size(conversion.plan.size)}, and a ModelProto holds only 2 GiB"
            advice = "call p2o.convert(model, 'out.onnx'), which puts the weights in a file of their own"
            raise refusal("past-limit", message, advice, file=files.name)
        content = conversion.plan.to_bytes()
        conversion.examine(content)
    for warning in conversion.warnings:
        warnings.warn(files.shown(warning), stacklevel=2)
    return onnx.load_model_from_string(content)


def convert_to_file(
    model: ModelArg,
    output: PathArg | None,
    options: Options,
    progress: Progress | None = None,
    lowest_opset: int | None = None,
) -> Report:
    """Unless the options name an opset, it is the first from `lowest_opset` up that the model allows."""
    with opened(model, options["params"]) as files:
        if output is None and not isinstance(model, (str, os.PathLike)):
            raise bad_option("--output", "a model given as bytes has no name to give its file", "name the output")
        path = default_output(checked_path("MODEL", model)) if output is None else checked_path("--output", output)
        texts = [os.fspath(value) for value in (options["metadata"] or {}).values() if not isinstance(value, str)]
        pictures = [os.fspath(leaf) for leaf in _leaves(options["inputs"]) if isinstance(leaf, (str, os.PathLike))]
        side_files = files.side_files()
        outdated = []
        if is_folder(path) and (options["pixels"] or options["mean"] or options["std"] or options["swap_channels"]):
            outdated = [*filter(_model_folder.tells_to_preprocess, side_files)]
        inputs = [*files.paths, *side_files, *texts, *pictures]
        destination = Destination(path, inputs, [file for file in side_files if file not in outdated])
        if destination.folder.record:
            record = {_model_folder.RECORD_KEY: json.dumps(destination.folder.record)}
            options = options | {"metadata": {**(options["metadata"] or {}), **record}}
        conversion = _Conversion(files, options, lowest_opset)
        if outdated:
            names = listed([os.path.basename(file) for file in outdated])
            conversion.warnings.append(f"the folder gets no {names}, which would have the image prepared a second time")
        plan = conversion.plan
        if plan.needs_external_data and not options["external_data"]:
            conversion.notes.append("the weights are in a file of their own, since one ONNX file holds only 2 GiB")
        examine = conversion.examine if options["check"] or options["verify"] else None
        external_data = options["external_data"] or plan.needs_external_data
        size, data_path = destination.write(plan, external_data, examine, progress)
    return Report(
        path=destination.path,
        data_path=data_path,
        size=size,
        opset=plan.opset,
        target=options["target"] or _core.TARGETS[0],
        node_count=plan.node_count,
        inputs=[Tensor(**fields) for fields in plan.inputs],
        outputs=[Tensor(**fields) for fields in plan.outputs],
        notes=conversion.notes,
        warnings=[files.shown(warning) for warning in conversion.warnings],
        verification=conversion.verification,
        rules=[RuleRecord(**fields) for fields in plan.rules],
        kept_fp32=conversion.kept_fp32,
        fp16_error=conversion.fp16_error,
        copied=[*destination.folder.copies],
    )


class _Conversion:
    """A model converted as far as its plan."""

    def __init__(self, files: Source, options: Options, lowest_opset: int | None = None) -> None:
        if options["verify"]:
            from ._runtimes import installed

            installed(options["target"])
        elif options["tolerance"] is not None:
            raise bad_option("--tolerance", "it has no effect without --verify", "add --verify")
        elif options["inputs"] is not None and options["fp16_within"] is None:
            raise bad_option("--inputs", "it has no effect without --verify or --fp16-within", "add --verify")
        self._files = files
        self._options = _precision.settled(options)
        self.kept_fp32: list[str] = []
        self.fp16_error: float | None = None
        self.verification: Verification | None = None
        self.notes: list[str] = []
        given = {key: _text_of(value) for key, value in (options["metadata"] or {}).items()}
        settings = files.settings
        found, self.warnings = settings.metadata, [*settings.warnings]
        for key, text in found.items():
            if key not in given:
                count = text.count("\n") + 1
                self.notes.append(f"metadata `{key}` holds {count} entries from {FILE_NAME}")
        self._target = _core.target(options["target"] or _core.TARGETS[0])
        found = found if self._target["name"] == _core.TARGETS[0] else found | {TARGET_KEY: self._target["name"]}
        metadata = found | given | ({INT8_KEY: "true"} if options["int8"] else {})
        first = options["opset"] or lowest_opset or self._target["default_opset"]
        has_exceptions = bool(options["keep_fp32"]) or options["fp16_within"] is not None
        self.plan = self._prepare(first, metadata=metadata, keep_fp32=[] if has_exceptions else None)
        if self.plan.opset != first:
            self.notes.append(
                f"the opset is raised from {first} to {self.plan.opset}, the lowest that this model allows"
            )
        if has_exceptions:
            self._keep_layers(partial(self._prepare, self.plan.opset, metadata=metadata))
        self._advise_on_pixels(settings.normalisation)
        self.notes += self.plan.notes
        self.warnings += self.plan.warnings

    def _keep_layers(self, prepare: Callable[..., _core.Plan]) -> None:
        """Converts again, with the layers that the user names or the search finds in float32."""
        options, layers = self._options, self.plan.half_layers
        named = self.kept_fp32 = _precision.matching(options["keep_fp32"] or [], layers)
        measured = ""
        if options["fp16_within"] is not None:
            require_packages("--fp16-within", "onnxruntime")
            from ._tune import fp16_search

            full = prepare(fp16=False, fp16_weights=False, keep_fp32=None)
            found, self.fp16_error = fp16_search.layers_to_keep(
                self._files, options, full, lambda names: prepare(keep_fp32=named + names), layers
            )
            self.kept_fp32 = [layer["name"] for layer in layers if layer["name"] in named + found]
            inputs = "made-up inputs; --inputs takes real ones" if options["inputs"] is None else "the given inputs"
            measured = f", for an error of {self.fp16_error:.2g} on {inputs}"
        self.plan = prepare(keep_fp32=self.kept_fp32)
        weighted = [layer["name"] in self.kept_fp32 for layer in layers if layer["size"]]
        self.notes.append(f"{sum(weighted)} of {len(weighted)} layers with weights stay in float32{measured}")

    def _prepare(self, first: int, **changes: object) -> _core.Plan:
        for_core = {**self._options, **changes}
        if custom_ops := self._options["custom_ops"]:
            from ._custom import lowering

            for_core["custom_ops"] = {op: lowering(function) for op, function in custom_ops.items()}
        lowest, highest = self._target["opsets"]
        opset = self._options["opset"] or max(first, lowest)
        while True:
            try:
                return self._files.compile(for_core | {"opset": opset})
            except _core.Refusal as refused:
                needed = max(problem["lowest_opset"] or 0 for problem in refused.args[0])
                only_opset = all(problem["code"] == "opset-too-low" for problem in refused.args[0])
                if self._options["opset"] or not (only_opset and opset < needed <= highest):
                    raise
                opset = needed

    def _advise_on_pixels(self, stated: Normalisation | None) -> None:
        options = self._options
        is_asked = bool(options["pixels"] or options["mean"] or options["std"])
        mean, std = (tuple(cast(list[float], own)) for own in (options["mean"] or [0], options["std"] or [1]))
        given = Normalisation(mean, std)
        if stated and not is_asked:
            swap = f"and --swap-channels unless they are in {stated.order}"
            self.notes.append(f"to take raw pixels as {FILE_NAME} says, add --pixels nhwc {stated.flags}, {swap}")
        elif stated and not stated.is_near(given):
            self.warnings.append(f"the file normalises by {given.flags}, but {FILE_NAME} says {stated.flags}")
        elif options["pixels"] and max(map(abs, given.std)) < 1:
            self.warnings.append("--mean and --std are in pixel units: values meant for 0 to 1 need multiplying by 255")

    def examine(self, written: str | bytes) -> None:
        """Run the checks that were asked for on the new file, or on its content."""
        if self._options["check"]:
            from ._runtimes.onnx_checker import check

            check(written)
        if self._options["verify"]:
            from ._verify import verify_conversion

            self.verification = verify_conversion(self._files, written, self._options)


def _leaves(value: object) -> Iterable[object]:
    return value.values() if isinstance(value, Mapping) else value if isinstance(value, (list, tuple)) else [value]


def _text_of(value: PathArg) -> str:
    try:
        return value if isinstance(value, str) else Path(value).read_text(encoding="utf-8-sig")
    except OSError as error:
        raise bad_option("--metadata", f"cannot read {os.fspath(value)}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise bad_option("--metadata", f"{os.fspath(value)} is not UTF-8 text") from None
