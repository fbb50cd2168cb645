"""Compares an ONNX file with Paddle, by running both on the same inputs."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, cast

from .. import _core
from .._child import Child, ChildError
from .._declaring import spelt_out
from .._errors import ConversionError, Problem, bad_option, refusal, require_packages, unreadable
from .._files import ModelFiles, checked_path
from .._options import Options, PathArg, VerifyKeywords, checked
from .._results import Comparison, Difference, Verification
from .._text import listed
from . import first_difference, given_inputs, seeded_inputs
from .in_child import Array
from .pairing import Pairing, pair
from .runners import OnnxRunner, PaddleRunner
from .trial import Trial
from .wording import describe_difference, describe_error, describe_inputs

if TYPE_CHECKING:
    from onnx import ModelProto
    from typing_extensions import Unpack

_TRIALS = 2
Shapes = Mapping[str | None, list[int | str]]


@spelt_out(VerifyKeywords)
def verify(model: PathArg, onnx: PathArg | ModelProto, **options: Unpack[VerifyKeywords]) -> Verification:
    """Run Paddle and ONNX Runtime on the same inputs, and compare. The ONNX file may be from any converter.

    A mismatch is a result that is not `ok`. `ConversionError` means that nothing could be compared.

    Args:
        model: As for `convert`.
        onnx: An ONNX file, or a ModelProto.
    """
    chosen = checked(VerifyKeywords, options)
    if chosen["input_shapes"] and chosen["inputs"] is not None:
        raise bad_option("--input-shape", "it sizes seeded inputs, so it does not go with --inputs")
    files = ModelFiles(model, chosen["params"])
    source = onnx.SerializeToString() if hasattr(onnx, "SerializeToString") else _existing(checked_path("ONNX", onnx))
    require_packages("verifying", "paddle", "onnxruntime")
    with files:
        return _compare(files, source, source if isinstance(source, str) else "the ONNX model", chosen)


def verify_conversion(files: ModelFiles, written: str | bytes, options: Options) -> Verification:
    """Verify a file that is not yet in place, and refuse a mismatch."""
    result = _compare(files, written, "the result", options | {"input_shapes": None})
    if result.ok:
        return result
    problems = []
    for output in result.outputs:
        if not output.ok:
            message = f"`{output.name}` differs from Paddle's at {describe_inputs(output.input_shapes)}"
            problems.append(Problem(code="mismatch", message=f"{message}: {describe_error(output)}"))
    if first := result.first_difference:
        problems.append(Problem(code="mismatch", message=describe_difference(first), op=first.op, layer=first.layer))
    advice = "to look closer, convert without --verify and run `p2o verify`, which takes --inputs and --tolerance"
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


def _survey(files: ModelFiles, shapes: object = None) -> _core.Survey:
    return _core.survey(files.graph, checked(Options, {"input_shapes": shapes}))


def _compare(files: ModelFiles, source: str | bytes, label: str, options: Options) -> Verification:
    arrays = None if options["inputs"] is None else given_inputs.read(options["inputs"])
    model = _survey(files)
    with tempfile.TemporaryDirectory(prefix="p2o-") as scratch, Child() as for_paddle, Child() as for_onnx:
        paddle, onnx = PaddleRunner(for_paddle, files, scratch), OnnxRunner(for_onnx, source, label)
        old_names = {new: old for old, new in (options["rename"] or {}).items()}
        pairing = pair(model, paddle.flow, onnx.file, old_names)
        candidates: Iterable[Mapping[str, Array]]
        if arrays is None:
            narrowed = _narrowed_shapes(model, onnx, pairing, cast(Shapes, options["input_shapes"] or {}))
            candidates = seeded_inputs.candidates(model["inputs"], narrowed, model["index_limits"], options["seed"])
        else:
            candidates = [given_inputs.fit(arrays, model["inputs"], pairing.inputs)]
        first_sizes = {tensor["name"]: tensor["shape"][0] for tensor in model["inputs"] if tensor["shape"]}
        batches = {name: size for name, size in first_sizes.items() if isinstance(size, int) and size > 0}
        trials = (Trial(paddle, onnx, pairing, feeds, batches, model["op_counts"]) for feeds in candidates)
        return _run(files, trials, options["tolerance"], [*pairing.notes])


def _narrowed_shapes(
    model: _core.Survey, onnx: OnnxRunner, pairing: Pairing, given: Shapes
) -> dict[str, seeded_inputs.Shape]:
    """By Paddle's name for an input: the sizes that the user fixes, and for the rest the ONNX file's."""
    inputs = {tensor["name"]: tensor["shape"] for tensor in model["inputs"]}
    narrowed: dict[str, seeded_inputs.Shape] = {
        pairing.inputs[name]: shape for name, shape in onnx.file.inputs.items() if shape is not None
    }
    for given_name, dims in given.items():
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
    values = _survey(files)["values"]
    with suppress(_core.Refusal, ConversionError):
        values = _survey(files, trial.shapes)["values"]
    try:
        return first_difference.find(trial, values, tolerance)
    except ChildError:  # a file that does not run has no inner values; its outputs' results say why
        return None
