"""Whether an output says anything. Where Paddle's answer is blank, a broken file gives it too."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from .._runtimes.runtime import Array
from . import measure

if TYPE_CHECKING:
    from .._core import Origin

MARGIN = 10  # how many times the signal must exceed an error or a tolerance
_RANGES = {"sigmoid": (0, 1), "hardsigmoid": (0, 1), "softmax": (0, 1), "tanh": (-1, 1)}
_CLIPPING = ("clip", "hardtanh", "relu6")
_NEAR_AN_END = 1e-2
_LEAST_SIGNAL = 1e-3


def signal(want: Array, origin: Origin, batch: int) -> float:
    """The error of a file that knew only the output's mean: its spread, in the measure's units.

    An output with a single value for each item of the batch, such as a count, has no spread to show.
    """
    if want.dtype.kind not in "fc" or want.size <= batch or not origin["reads_inputs"]:
        return 1.0
    values = _numbers(want)
    return min(1.0, float(np.ptp(values)) / measure.scale(values)) if values.size > 1 else 1.0


def silence(want: Array, origin: Origin, batch: int, *, is_detections: bool) -> str | None:
    """Why this answer of Paddle's is no evidence, if it is none. One that no input can change needs none."""
    if not origin["reads_inputs"] or origin["is_random"]:
        return None
    # Where it finds nothing, PaddleDetection makes up a row with a score of 0, or with the class -1.
    if is_detections and (not want.size or (want.shape[1] == 6 and ((want[:, 0] < 0) | (want[:, 1] == 0)).all())):
        return "it holds no detections"
    values = _numbers(want)
    op = origin["computed_by"]
    if not values.size:
        return "it holds no finite value" if want.size else "it is empty"
    if np.abs(values).max() < (measure.SMALLEST_SIGMOID_SCALE if op == "sigmoid" else measure.SMALLEST_SCALE):
        return "it is all near zero" if values.any() else "it is all zero"
    if want.dtype.kind == "f" and (op in _RANGES or (op in _CLIPPING and want.size > batch + 1)):
        low, high = _RANGES.get(op, (values.min(), values.max()))
        if np.minimum(values - low, high - values).max() < _NEAR_AN_END * measure.scale(values):
            return f"its {op} is saturated"
    is_flat = signal(want, origin, batch) < _LEAST_SIGNAL or not np.ptp(values)
    return "its values are all alike" if is_flat and values.size == want.size > batch else None


def drowned(error: float | None, signal: float) -> str | None:
    """Why agreement is no evidence, if the error is so large that a flat answer would hardly be worse."""
    if error is None or error <= signal / MARGIN:
        return None
    return f"the error, {error:.2g}, is not far below the spread of its values, {signal:.2g}"


def _numbers(array: Array) -> Array:
    values: Array = (np.abs(array) if array.dtype.kind == "c" else array).astype(np.float64)[measure.is_ordinary(array)]
    return values
