"""Compares an ONNX file with Paddle, by running both on the same inputs."""

from __future__ import annotations

import math
import numbers
import os
import tempfile
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from .. import _core
from .._child import Child, ChildError
from .._errors import ConversionError, bad_option, refusal, require_packages, unreadable
from .._files import ModelFiles
from .._inspect import survey
from .._options import Options, checked_path, checked_shapes, whole_number
from .._results import Comparison, Difference, Verification
from .._text import listed
from . import first_difference, given_inputs, seeded_inputs
from .in_child import Array
from .pairing import Pairing, pair
from .runners import OnnxRunner, PaddleRunner
from .trial import Trial
from .wording import describe_difference, describe_error, describe_inputs

if TYPE_CHECKING:
    from numpy.typing import ArrayLike
    from onnx import ModelProto

    from .._options import PathArg, Shapes, ShapesArg

_TRIALS = 2


def verify(
    model: PathArg,
    onnx: PathArg | ModelProto,
    *,
    params: PathArg | None = None,
    inputs: PathArg | Mapping[str, ArrayLike | PathArg] | ArrayLike | None = None,
    input_shapes: ShapesArg | None = None,
    seed: int = 0,
    tolerance: float | None = None,
) -> Verification:
    """Run Paddle and ONNX Runtime on the same inputs, and compare. The ONNX file may be from any converter.

    A mismatch is a result that is not `ok`. `ConversionError` means that nothing could be compared.

    Args:
        model: a saved Paddle model, as for `convert`.
        onnx: an ONNX file, or a ModelProto.
        params: the weights; by default, the .pdiparams file beside the model.
        inputs: arrays or .npy files by name, or a .npz file. By default seeded ones, in two sizes where sizes are free.
        input_shapes: the sizes of the seeded inputs.
        seed: for the seeded inputs.
        tolerance: the largest error allowed, over the output's largest magnitude.
    """
    shapes = checked_shapes(input_shapes)
    if shapes and inputs is not None:
        raise bad_option("--input-shape", "it sizes seeded inputs, so it does not go with --inputs")
    if whole_number(seed) is None or seed < 0:
        raise bad_option("--seed", f"{seed!r} is not a whole number from 0 up")
    if tolerance is not None and not (isinstance(tolerance, numbers.Real) and 0 <= tolerance < math.inf):
        raise bad_option("--tolerance", f"{tolerance!r} is not a number from 0 up")
    files = ModelFiles(checked_path("MODEL", model), None if params is None else checked_path("--params", params))
    source = onnx.SerializeToString() if hasattr(onnx, "SerializeToString") else _existing(checked_path("ONNX", onnx))
    require_packages("verifying", "paddle", "onnxruntime")
    arrays = None if inputs is None else given_inputs.read(inputs)
    with files:
        _check_weights(files)
        label = source if isinstance(source, str) else "the ONNX model"
        return _compare(files, source, label, arrays=arrays, shapes=shapes, seed=seed, tolerance=tolerance)


def verify_conversion(files: ModelFiles, written: str | bytes, options: Options) -> Verification:
    """Verify a file that is not yet in place, and refuse a mismatch."""
    result = _compare(files, written, "the result", old_names={new: old for old, new in options.rename})
    if result.ok:
        return result
    advice = "to look closer, convert without --verify and run `p2o verify`, which takes --inputs and --tolerance"
    first = result.first_difference
    problems = []
    for output in result.outputs:
        if not output.ok:
            message = f"`{output.name}` differs from Paddle's at {describe_inputs(output.input_shapes)}"
            problems += refusal("mismatch", f"{message}: {describe_error(output)}").problems
    if first:
        problems += refusal("mismatch", describe_difference(first), op=first.op, layer=first.layer).problems
    problems[-1].help = advice
    raise ConversionError(problems)


def _existing(path: str) -> str:
    try:
        os.stat(path)
    except OSError as error:
        raise unreadable(path, error) from None
    if not os.path.isfile(path):
        raise refusal("unreadable-file", f"{path} is not a file", file=path)
    return path


def _check_weights(files: ModelFiles) -> None:
    """Paddle loads another model's weights without a word. Whether p2o could convert the ops does not matter here."""
    try:
        _core.prepare(
            files.graph,
            files.params,
            opset=_core.HIGHEST_OPSET,
            optimize=False,
            portable=False,
            fp16=False,
            input_shapes=[],
            rename=[],
            outputs=None,
            metadata=[],
            custom_ops={},
        )
    except _core.Refusal as refused:
        if problems := [problem for problem in files.problems(refused.args[0]) if problem.file == files.params]:
            raise ConversionError(problems) from None


def _compare(
    files: ModelFiles,
    source: str | bytes,
    label: str,
    *,
    arrays: Mapping[str, Array] | None = None,
    shapes: Shapes | None = None,
    seed: int = 0,
    tolerance: float | None = None,
    old_names: Mapping[str, str] | None = None,
) -> Verification:
    model = survey(files, [])
    with tempfile.TemporaryDirectory(prefix="p2o-") as scratch, Child() as for_paddle, Child() as for_onnx:
        paddle, onnx = PaddleRunner(for_paddle, files, scratch), OnnxRunner(for_onnx, source, label)
        pairing = pair(model, paddle.graph, onnx.file, old_names or {})
        candidates: Iterable[Mapping[str, Array]]
        if arrays is None:
            narrowed = _narrowed_shapes(model, onnx, pairing, shapes or [])
            candidates = seeded_inputs.candidates(model["inputs"], narrowed, model["index_limits"], seed)
        else:
            candidates = [given_inputs.fit(arrays, model["inputs"], pairing.inputs)]
        first_sizes = {tensor["name"]: tensor["shape"][0] for tensor in model["inputs"] if tensor["shape"]}
        batches = {name: size for name, size in first_sizes.items() if isinstance(size, int) and size > 0}
        trials = (Trial(paddle, onnx, pairing, feeds, batches) for feeds in candidates)
        return _run(files, trials, tolerance, [*pairing.notes])


def _narrowed_shapes(
    model: _core.Survey, onnx: OnnxRunner, pairing: Pairing, given: Shapes
) -> dict[str, seeded_inputs.Shape]:
    """By Paddle's name for an input: the sizes that the user fixes, and for the rest the ONNX file's."""
    inputs = {tensor["name"]: tensor["shape"] for tensor in model["inputs"]}
    narrowed: dict[str, seeded_inputs.Shape] = {
        pairing.inputs[name]: shape for name, shape in onnx.file.inputs.items() if shape is not None
    }
    for given_name, dims in given:
        if given_name is None and len(inputs) != 1:
            raise refusal("bad-inputs", f"--input-shape must name one of the inputs: {listed([*inputs])}")
        name = next(iter(inputs)) if given_name is None else given_name
        name = name if name in inputs else pairing.inputs.get(name, name)
        if name not in inputs:
            raise refusal("bad-inputs", f"--input-shape names `{name}`, but the inputs are {listed([*inputs])}")
        own = narrowed.get(name, inputs[name])
        if own is not None and len(own) != len(dims):
            raise refusal("bad-inputs", f"--input-shape gives {len(dims)} sizes for `{name}`, which has {len(own)}")
        merged = []
        for size, files_size in zip(dims, own or [None] * len(dims), strict=True):
            if isinstance(size, int) and size > 0 and isinstance(files_size, int) and size != files_size:
                raise refusal("bad-inputs", f"--input-shape gives {dims} for `{name}`, but the ONNX file takes {own}")
            merged.append(files_size if size == -1 or isinstance(files_size, int) else size)
        narrowed[name] = merged
    return narrowed


def _run(files: ModelFiles, trials: Iterable[Trial], tolerance: float | None, notes: list[str]) -> Verification:
    outputs: list[Comparison] = []
    rejections = []
    difference = None
    compared = 0
    for trial in trials:
        try:
            comparisons = trial.compare(tolerance)
        except ChildError as error:
            rejections.append(f"Paddle itself rejects {describe_inputs(trial.shapes)}, which is no mismatch: {error}")
            continue
        failed = [comparison for comparison in comparisons if not comparison.ok]
        if failed and difference is None and trial.onnx.file.is_ours and len(trial.batches()) == 1:
            difference = _first_difference(files, trial, failed[0].tolerance)
        outputs += comparisons
        compared += 1
        if compared == _TRIALS:
            break
    if not outputs:
        advice = "nothing was compared; give `p2o verify` inputs that the model takes, with --input-shape or --inputs"
        raise refusal("cannot-verify", rejections[0], advice, file=files.source)
    ok = all(output.ok for output in outputs)
    return Verification(ok=ok, outputs=outputs, first_difference=difference, notes=notes + rejections)


def _first_difference(files: ModelFiles, trial: Trial, tolerance: float) -> Difference | None:
    try:
        values = survey(files, [(name, [*shape]) for name, shape in trial.shapes.items()])["values"]
    except ConversionError:
        values = survey(files, [])["values"]
    try:
        return first_difference.find(trial, values, tolerance)
    except ChildError:  # a file that does not run has no inner values; its outputs' results say why
        return None
