"""A conversion from start to end: the opset, the metadata, the checks and the file."""

from __future__ import annotations

from . import _core, _inference_yml
from ._errors import ConversionError, refusal, require_packages
from ._files import ModelFiles, default_output
from ._options import Options, checked_path
from ._output import Destination
from ._results import Report, Tensor
from ._text import byte_size

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping, Sequence
    from typing import Literal

    import onnx
    from typing_extensions import Unpack

    from ._custom import CustomOp
    from ._options import GraphKeywords, PathArg, ShapesArg
    from ._results import Verification

DEFAULT_OPSET = 17


def convert(
    model: PathArg,
    output: PathArg | None = None,
    *,
    params: PathArg | None = None,
    opset: int | None = None,
    input_shapes: ShapesArg | None = None,
    rename: Mapping[str, str] | None = None,
    outputs: Sequence[str] | None = None,
    fp16: bool = False,
    metadata: Mapping[str, PathArg] | None = None,
    profile: Literal["default", "portable"] = "default",
    optimize: bool = True,
    external_data: bool = False,
    check: bool = False,
    verify: bool = False,
    custom_ops: Mapping[str, Callable[[CustomOp], object]] | None = None,
) -> Report:
    """Convert a saved Paddle model to an ONNX file, or raise `ConversionError` and leave `output` as it was.

    Args:
        model: a .json or .pdmodel file, the prefix given to `paddle.jit.save`, or a folder with one model.
        output: by default, `model`'s name with `.onnx`.
        params: the weights; by default, the .pdiparams file beside the model.
        opset: 9 to 24, and never raised. By default 17, or the lowest higher one that the model needs.
        input_shapes: such as `{"x": [1, 3, "h", "w"]}`. A string names an unknown size.
        rename: new names for inputs and outputs, by their old ones.
        outputs: keep only what these outputs, or inner values as `inspect` names them, need.
        fp16: half-precision weights and arithmetic; inputs and outputs keep their types.
        metadata: strings to store in the file. A `pathlib.Path` stands for that file's text.
        profile: "portable" writes only the forms that runtimes other than ONNX Runtime get right too.
        optimize: False skips the passes that only tidy the graph.
        external_data: put the weights in `output` + ".data"; automatic past 2 GiB.
        check: run `onnx.checker` on the result.
        verify: run Paddle and ONNX Runtime on the same inputs, and refuse a mismatch.
        custom_ops: by op name, a function that takes a `CustomOp` and emits its nodes.
    """
    options = Options(
        opset=opset,
        input_shapes=input_shapes,
        rename=rename,
        outputs=outputs,
        fp16=fp16,
        metadata=metadata,
        profile=profile,
        optimize=optimize,
        check=check,
        verify=verify,
        custom_ops=custom_ops,
    )
    return convert_to_file(model, params, output, options, external_data)


def to_onnx(model: PathArg, *, params: PathArg | None = None, **options: Unpack[GraphKeywords]) -> onnx.ModelProto:
    """Convert a saved Paddle model in memory. Takes the options of `convert`, but for `external_data`."""
    import onnx

    checked = Options(**options)
    with _find(model, params, checked) as files:
        conversion = _Conversion(files, checked)
        if conversion.plan.needs_external_data:
            message = f"{files.source} comes to {byte_size(conversion.plan.size)}, and a ModelProto holds only 2 GiB"
            advice = "call p2o.convert(model, 'out.onnx'), which puts the weights in a file of their own"
            raise refusal("past-limit", message, advice, file=files.source)
        try:
            content = conversion.plan.to_bytes()
        except _core.Refusal as refused:
            raise ConversionError(files.problems(refused.args[0])) from None
        if checked.check or checked.verify:
            conversion.examine(content)
    proto = onnx.ModelProto()
    proto.ParseFromString(content)
    return proto


def convert_to_file(
    model: PathArg,
    params: PathArg | None,
    output: PathArg | None,
    options: Options,
    external_data: bool,
    progress: Callable[[int, int], None] | None = None,
) -> Report:
    files = _find(model, params, options)
    path = default_output(checked_path("MODEL", model)) if output is None else checked_path("--output", output)
    sources = [files.source, files.params, _inference_yml.path_beside(files.source), *options.metadata_files]
    destination = Destination(path, sources)
    with files:
        conversion = _Conversion(files, options)
        plan = conversion.plan
        if plan.needs_external_data and not external_data:
            conversion.notes.append("the weights are in a file of their own, since one ONNX file holds only 2 GiB")
        examine = conversion.examine if options.check or options.verify else None
        try:
            size, data_path = destination.write(plan, external_data or plan.needs_external_data, examine, progress)
        except _core.Refusal as refused:
            raise ConversionError(files.problems(refused.args[0])) from None
    return Report(
        path=path,
        data_path=data_path,
        size=size,
        opset=plan.opset,
        node_count=plan.node_count,
        inputs=[Tensor(**fields) for fields in plan.inputs],
        outputs=[Tensor(**fields) for fields in plan.outputs],
        notes=conversion.notes,
        warnings=conversion.warnings,
        verification=conversion.verification,
    )


def _find(model: PathArg, params: PathArg | None, options: Options) -> ModelFiles:
    files = ModelFiles(checked_path("MODEL", model), None if params is None else checked_path("--params", params))
    if options.verify:
        require_packages("verifying", "paddle", "onnxruntime")
    return files


class _Conversion:
    """A model converted as far as its plan."""

    def __init__(self, files: ModelFiles, options: Options) -> None:
        self._files = files
        self._options = options
        self.verification: Verification | None = None
        self.notes: list[str] = []
        found, self.warnings = _inference_yml.read_metadata(_inference_yml.path_beside(files.source))
        for key, text in found.items():
            if key not in options.metadata:
                count = text.count("\n") + 1
                self.notes.append(f"metadata `{key}` holds {count} entries from {_inference_yml.FILE_NAME}")
        self.plan = self._prepare(found | options.metadata)
        self.notes += self.plan.notes
        self.warnings += self.plan.warnings

    def _prepare(self, metadata: dict[str, str]) -> _core.Plan:
        options = self._options
        lowerings = {}
        if options.custom_ops:
            from ._custom import lowering

            lowerings = {op: lowering(function) for op, function in options.custom_ops.items()}
        first = options.opset or DEFAULT_OPSET
        opset = max(first, _core.LOWEST_OPSET)
        while True:
            try:
                plan = _core.prepare(
                    self._files.graph,
                    self._files.params,
                    opset=opset,
                    optimize=options.optimize,
                    portable=options.portable,
                    fp16=options.fp16,
                    input_shapes=options.input_shapes,
                    rename=options.rename,
                    outputs=options.outputs,
                    metadata=list(metadata.items()),
                    custom_ops=lowerings,
                )
            except _core.Refusal as refused:
                problems = self._files.problems(refused.args[0])
                needed = max((problem.lowest_opset or 0 for problem in problems), default=0)
                only_opset = all(problem.code == "opset-too-low" for problem in problems)
                if not (options.may_raise_opset and only_opset and opset < needed <= _core.HIGHEST_OPSET):
                    raise ConversionError(problems) from None
                opset = needed
                continue
            if opset != first:
                self.notes.append(f"the opset is raised from {first} to {opset}, the lowest that this model allows")
            return plan

    def examine(self, written: str | bytes) -> None:
        """Run the checks that were asked for on the new file, or on its content."""
        if self._options.check:
            _run_checker(written)
        if self._options.verify:
            from ._verify import verify_conversion

            self.verification = verify_conversion(self._files, written, self._options)


def _run_checker(written: str | bytes) -> None:
    import onnx

    try:
        onnx.checker.check_model(written, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        message = f"onnx {onnx.__version__} rejects the result: {' '.join(str(error).split())}"
        advice = "unless this onnx is older than the opset, or a custom op made that node, report it as a fault in p2o"
        raise refusal("check-failed", message, advice) from None
