"""Compares an ONNX file with Paddle, by running both on the same inputs."""

from __future__ import annotations

import math
import numbers
import os
import reprlib
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from typing import TYPE_CHECKING, cast

import numpy as np

from .. import _core
from .._errors import ConversionError, Problem, bad_option, refusal
from .._options import ModelArg, Options, PathArg, VerifyKeywords, checked, reduces, spelt_out
from .._results import Difference, Verification
from .._runtimes import installed, onnx_runner, providers
from .._runtimes.child import Child
from .._runtimes.onnx_runner import OnnxRunner
from .._runtimes.paddle import PaddleRunner
from .._runtimes.paddle2 import Paddle2Runner
from .._runtimes.paths import on_disk
from .._runtimes.runtime import Runtime
from .._sources import Source, checked_path, opened, temporary_folder
from . import first_difference, given_inputs
from .advice import remedy
from .input_rounds import input_rounds
from .judging import Judge
from .pairing import pair
from .trial import Trial
from .wording import describe_difference, describe_error, describe_inputs, unreadable

if TYPE_CHECKING:
    from onnx import ModelProto
    from typing_extensions import Unpack


@spelt_out(VerifyKeywords)
def verify(model: ModelArg, onnx: PathArg | ModelProto, **options: Unpack[VerifyKeywords]) -> Verification:
    """Run Paddle and the target's runtime on the same inputs, and compare. The ONNX file may be from any converter.

    A mismatch is a result that is not `ok`. `ConversionError` means that nothing could be compared. Inputs and outputs
    are paired by name, or else by position.

    Each side runs in a child process. Paddle runs its plain CPU kernels in the saved order, since its executor can
    otherwise read a list before a nested loop has filled it. Where Paddle 3 leaves the order of equal values open, it
    is made to compute the stable order. Outside eager mode its `dequantize_linear` runs the wrong kernel, so it gets
    the older ops that compute the same as eager mode. OpenVINO, MNN and ncnn run without half precision, and MNN
    without its larger Winograd tiles, which lose digits.

    A picture is turned upright, put on white, and prepared by the steps of `inference.yml`. Without such steps it is
    resized, to the fixed size if there is one, and else to multiples of 32 and at most 960 a side. It is then
    normalized as `inference.yml` says, or to the range from -1 to 1. Other inputs may be left out beside a picture.
    Those, and all inputs if none is given, are made up from the seed:

    - Images are smooth blotches with some grain, and other floats are standard normal.
    - Indices stay within the table that they index. Other integers are 0 or 1, and uint8 is 0 to 255.
    - Integer masks are ones with one padded row, `im_shape` is the image's size, and `scale_factor` is 1.
    - A cache holds 5 positions, then 3, then none. A mask covers them, and position ids follow them.
    - Unknown sizes are batch 1 at 64x96 or length 8, and then batch 2 at 160x128 or length 13. If Paddle rejects those,
      squares of 224, 320 and 640 are tried. Where the file has a freed batch, Paddle runs once for each part.

    An output is no evidence where Paddle's answer is empty, near zero (under 0.01 from a sigmoid, else under 1e-6),
    saturated (within 1% of the ends of its range) or flat (spread over less than 0.1% of its magnitude, or ten times
    the error). Drawn text, drawn shapes and other scales are tried then. An output is excused if it depends on no
    input's values, or if your own inputs wake another float output.

    Some errors over the default tolerance are allowed, and the result says so:

    - Where a model magnifies rounding: ten times what Paddle's own answer moves when the inputs change in their last
      bit, up to 5e-2 and a tenth of the output's spread.
    - ONNX Runtime's sigmoid is off by about 1e-7 however small its result, so that magnitude counts as at least 0.01.
    - In a quantized model, a value on a tie may round either way. The file then runs again, with each layer given
      Paddle's quantized values, and may differ only on ties. Another converter's file, whose inner values cannot be
      paired, is allowed three times what a few ties move Paddle's own answer.
    - With weights in 8 or 4 bits and made-up inputs, each such layer may instead be judged alone, on Paddle's input.
    - Among 20 or more detections of an image, the last may be another one whose score is within the tolerance.

    Args:
        model: As for `convert`.
        onnx: An ONNX file, a folder with `inference.onnx`, or a ModelProto.
    """
    chosen = checked(VerifyKeywords, options)
    _check_numbers(chosen)
    with opened(model, chosen["params"]) as source:
        if hasattr(onnx, "SerializeToString"):
            return _compare(source, onnx.SerializeToString(), "the ONNX model", chosen)
        path = _existing(checked_path("ONNX", onnx))
        return _compare(source, path, path, chosen)


def check_ready(options: Options) -> None:
    """Refuse before a conversion starts if it could not be verified, or nothing would use the inputs."""
    if options["verify"]:
        _check_numbers(options)
        installed(options["target"])
    elif options["tolerance"] is not None:
        raise bad_option("--tolerance", "it has no effect without --verify", "add --verify")
    elif not reduces(options):
        raise bad_option("--inputs", "it has no effect without --verify or a lower precision", "add --verify")


def _check_numbers(options: Options) -> None:
    tolerance: object = options["tolerance"]
    if not (tolerance is None or (isinstance(tolerance, numbers.Real) and 0 <= float(tolerance) < math.inf)):
        raise bad_option("--tolerance", f"{reprlib.repr(tolerance)} is not a number from 0 up")
    seed: object = options["seed"]
    if not (isinstance(seed, numbers.Integral) and int(seed) >= 0):
        raise bad_option("--seed", f"{reprlib.repr(seed)} is not a whole number from 0 up")


def verify_conversion(source: Source, written: str | bytes, options: Options) -> Verification:
    """Verify a file that is not yet in place, and refuse a mismatch."""
    result = _compare(source, written, "the result", options | {"input_shapes": None})
    if result.ok:
        return result
    problems = []
    for output in result.outputs:
        if not output.ok:
            message = f"`{output.name}` differs from Paddle's at {describe_inputs(output.input_shapes)}"
            problems.append(Problem(code="mismatch", message=f"{message}: {describe_error(output)}"))
    if first := result.first_difference:
        problems.append(Problem(code="mismatch", message=describe_difference(first), op=first.op, layer=first.layer))
    # The last note is the remedy. For an old model, the others may say that Paddle 3 computes it differently.
    problems[-1].help = "; ".join(result.notes if source.model.is_paddle2 else result.notes[-1:])
    raise ConversionError(problems)


def _existing(path: str) -> str:
    if os.path.isfile(inner := os.path.join(path, _core.MODEL_IN_FOLDER)):
        return inner
    try:
        os.stat(path)
    except OSError as error:
        raise unreadable(path, error) from None
    if not os.path.isfile(path):
        raise refusal("unreadable-file", f"{path} is not a file", file=path)
    return path


def _compare(source: Source, converted: str | bytes, label: str, options: Options) -> Verification:
    if options["target"] or not find_spec("paddle"):
        installed(options["target"])
    given = [] if options["inputs"] is None else given_inputs.read(options["inputs"])
    shapes = cast(Mapping[str | None, list[int | str]], options["input_shapes"] or {})
    if shapes and any(all(isinstance(value, np.ndarray) for value in inputs.values()) for inputs in given):
        raise bad_option("--input-shape", "it sizes seeded inputs and pictures, so it does not go with arrays")
    with temporary_folder() as scratch, Child() as paddle_child, Child(sees_gpus=True) as onnx_child:
        path = on_disk(converted, scratch)
        file = onnx_runner.describe(onnx_child, path, label)
        runtime = _runtime(onnx_child, options, file.target)
        onnx = OnnxRunner(onnx_child, runtime, path, file, label, scratch)
        model = source.model.inspect({})
        paddle = (Paddle2Runner if source.model.is_paddle2 else PaddleRunner)(paddle_child, source, scratch)
        pairing = pair(model, paddle.flow, file, options["rename"] or {})
        pairing.inner = {value: name for value, name in pairing.inner.items() if paddle.can_give(value)}
        rounds = input_rounds(model, file, pairing.inputs, given, shapes, source.settings, options["seed"])
        judge = Judge(
            partial(Trial, paddle, onnx, pairing, model, source.settings.threshold, rounds.are_given),
            partial(_first_difference, source),
            options["tolerance"],
            notes=[*pairing.notes],
        )
        verification = judge.verdict(rounds, file=source.name)
    if not verification.ok and (caveat := paddle.caveat(model["op_counts"])):
        verification.notes.append(caveat)
    verification.notes += onnx.notes
    if not verification.ok and file.is_ours:
        verification.notes.append(remedy(file, options, verification))
    verification.runtime = runtime.title
    return verification


def _runtime(child: Child, options: Options, recorded_target: str | None) -> Runtime:
    if options["provider"] is None:
        return installed(options["target"] or recorded_target)
    if options["target"] not in (None, "onnxruntime"):
        raise bad_option("--provider", "it is for ONNX Runtime, and --target names another runtime", "leave one out")
    installed("onnxruntime")
    return providers.runtime_named(child, options["provider"])


def _first_difference(source: Source, trial: Trial, tolerance: float) -> Difference | None:
    if not (trial.onnx.file.is_ours and trial.onnx.runtime.shows_inner_values and len(trial.batches) == 1):
        return None
    values = trial.model["values"]
    with suppress(ConversionError):
        values = source.model.inspect({"input_shapes": trial.shapes})["values"]
    return first_difference.find(trial, values, tolerance)
