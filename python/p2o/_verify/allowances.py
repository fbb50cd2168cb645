"""The errors over the tolerance that the model itself accounts for. Each function gives them by the output's index."""

from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._runtimes.child import ChildError
from .._runtimes.runtime import Array
from . import evidence
from .measure import Gap
from .output_gaps import output_gaps
from .rounded_layers import MOST_NOISE, find_rounded_layers
from .ties import Ties, find_ties, is_quantizer
from .trial import Trial, joined

_WIDEST_TOLERANCE = 5e-2


class Allowance(NamedTuple):
    gap: Gap
    tolerance: float
    unexplained: float | None  # the part of the error that could still be a fault


class _Nudge(NamedTuple):
    size: float
    allowed: float  # times the movement of Paddle's answer
    wording: str


_LAST_BIT = _Nudge(2**-23, 10, "change in the last bit")
_FEW_TIES = _Nudge(2**-12, 3, "move across a few ties")


def allowances(
    trial: Trial, wanted: list[Array], gaps: list[Gap], signals: list[float], tolerance: float, *, may_widen: bool
) -> dict[int, Allowance]:
    is_quantized = any(map(is_quantizer, trial.model["op_counts"]))
    rounds_as_paddle = not (trial.onnx.file.has_fp16 or trial.onnx.file.is_int8 or trial.onnx.file.weight_bits)
    if is_quantized and rounds_as_paddle and len(trial.batches) == 1:
        with suppress(ChildError):
            trial.ties = find_ties(trial.paddle, trial.onnx, trial.pairing, trial.feeds)
            if trial.ties and trial.ties.found:
                return _for_ties(trial, trial.ties, wanted, gaps, tolerance)
    if not may_widen:
        return {}
    nudge = _FEW_TIES if is_quantized and not trial.ties else _LAST_BIT
    return _for_sensitivity(trial, nudge, wanted, gaps, signals, tolerance)


def for_rounded_weights(trial: Trial, wanted: list[Array], gaps: list[Gap], tolerance: float) -> dict[int, Allowance]:
    """However far the rounding moves an output, the file is right if each layer alone is, and all that lies between."""
    most_noise = MOST_NOISE.get(trial.onnx.file.weight_bits or "")
    try:
        layers = find_rounded_layers(trial) if most_noise else None
    except ChildError:
        return {}
    if not (layers and most_noise):
        return {}
    name, noise = max(layers.noises.items(), key=lambda entry: entry[1])
    allowed = {}
    for i, held in enumerate(output_gaps(trial, layers.outputs, wanted, tolerance)):
        if held.within(tolerance) and (error := gaps[i].error) is not None:
            detail = (
                f"judged layer by layer, of which `{name}` is the farthest; from end to end the error is {error:.2g}"
            )
            allowed[i] = Allowance(Gap(noise, detail), most_noise, unexplained=None)
    return allowed


def _for_ties(trial: Trial, ties: Ties, wanted: list[Array], gaps: list[Gap], tolerance: float) -> dict[int, Allowance]:
    """However far the ties move an output, the file is right if it gives Paddle's answer from Paddle's roundings."""
    if ties.wrong:
        return {}
    found = trial.run_file(trial.output_names, held=ties.quantized)
    found = [ties.quantized.get(name, got) for name, got in zip(trial.output_names, found, strict=True)]
    allowed = {}
    for i, held in enumerate(output_gaps(trial, found, wanted, tolerance)):
        if held.error is not None and held.error <= tolerance:
            cause = f"{ties.found} of the values on a tie rounded the other way"
            error = gaps[i].error or held.error
            gap = Gap(error, f"{cause}; with Paddle's choice the error is {held.error:.2g}")
            allowed[i] = Allowance(gap, max(error, tolerance), unexplained=held.error)
    return allowed


def _for_sensitivity(
    trial: Trial, nudge: _Nudge, wanted: list[Array], gaps: list[Gap], signals: list[float], tolerance: float
) -> dict[int, Allowance]:
    """Where the model magnifies rounding, no runtime can be expected to come closer than Paddle does to itself."""
    if not any(gap.error and tolerance < gap.error <= _WIDEST_TOLERANCE for gap in gaps):
        return {}
    random = np.random.default_rng(0)
    nudged = replace(trial, feeds={name: _nudged(array, nudge.size, random) for name, array in trial.feeds.items()})
    try:
        drifts = output_gaps(trial, joined(nudged.run_paddle(), like=wanted), wanted, tolerance)
    except ChildError:
        return {}
    allowed = {}
    for i, drift in enumerate(drifts):
        widened = min(nudge.allowed * (drift.error or 0.0), _WIDEST_TOLERANCE, signals[i] / evidence.MARGIN)
        if widened > tolerance and gaps[i].error is not None:
            why = f"Paddle's own answer moves by {drift.error:.2g} when its inputs {nudge.wording}"
            allowed[i] = Allowance(Gap(gaps[i].error, why), widened, unexplained=gaps[i].error)
    return allowed


def _nudged(array: Array, size: float, random: np.random.Generator) -> Array:
    """Whole numbers stay, since a model may truncate them: they are sizes and factors rather than signal."""
    if array.dtype.kind != "f":
        return array
    factors = 1 + size * random.choice([-1.0, 1.0], array.shape)
    return np.where(array == np.trunc(array), array, array * factors).astype(array.dtype)
