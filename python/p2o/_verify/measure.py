"""How far one array is from Paddle's."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._runtimes.runtime import Array

SMALLEST_SCALE = 1e-6
SMALLEST_SIGMOID_SCALE = 1e-2
_MOST_DETECTIONS = 4096
_FEWEST_AT_A_CUT = 20  # with fewer, one row is too much of the evidence to leave out


class Gap(NamedTuple):
    """`error` is None where no number can say how far apart the two are."""

    error: float | None
    detail: str | None = None

    def within(self, tolerance: float) -> bool:
        return self.error is not None and self.error <= tolerance


def type_gap(got: Array, want: Array) -> Gap | None:
    if got.shape == want.shape and got.dtype == want.dtype:
        return None
    return Gap(None, f"it is {got.dtype}{list(got.shape)}, and Paddle gives {want.dtype}{list(want.shape)}")


def gap(got: Array, want: Array) -> Gap:
    """For floats, the largest difference over Paddle's largest magnitude. Otherwise, the share that differs."""
    if mismatch := type_gap(got, want):
        return mismatch
    if not want.size:
        return Gap(0.0, "both are empty")
    if want.dtype.kind not in "fc":
        differing = int(np.count_nonzero(got != want))
        return Gap(differing / want.size, f"{differing} of {want.size} values differ" if differing else None)
    ordinary = is_ordinary(want)
    if not np.array_equal(got[~ordinary], want[~ordinary], equal_nan=True) or not np.isfinite(got[ordinary]).all():
        return Gap(None, "the infinities or NaNs differ")
    if not ordinary.any():
        return Gap(0.0, "both hold only infinities and NaNs")
    wide = np.promote_types(want.dtype, np.float64)
    return Gap(float(np.abs(got[ordinary].astype(wide) - want[ordinary]).max() / scale(want[ordinary])))


def sigmoid_gap(got: Array, want: Array) -> Gap:
    """ONNX Runtime's sigmoid is exact to a rounding of 1, not of its result. That shows when all results are tiny."""
    whole = gap(got, want)
    if not whole.error or want.dtype.kind != "f":
        return whole
    magnitude = scale(want[is_ordinary(want)])
    return Gap(whole.error * magnitude / max(magnitude, SMALLEST_SIGMOID_SCALE))


def for_op(op: str) -> Callable[[Array, Array], Gap]:
    """The measure for the results of a Paddle op."""
    return sigmoid_gap if op == "sigmoid" else gap


def labels_gap(got: Array, want: Array, scores: Array, axis: int) -> Gap | None:
    """For the labels of an argmax: how far below Paddle's best score the chosen labels' scores are."""
    scores = np.moveaxis(scores, axis, -1)
    if type_gap(got, want) or scores.shape[-1] * want.size != scores.size or not is_ordinary(scores).all():
        return None
    scores = scores.reshape(want.size, -1).astype(np.float64)
    if got.min() < 0 or got.max() >= scores.shape[1]:
        return None
    chosen = np.take_along_axis(scores, got.reshape(-1, 1).astype(np.int64), axis=1)[:, 0]
    shortfall = (scores.max(axis=1) - chosen)[(got != want).ravel()]
    if not shortfall.all():  # an exact tie has a right answer: the first
        return None
    detail = f"{shortfall.size} of {want.size} labels differ; the error is that of their scores"
    return Gap(float(shortfall.max() / scale(scores)), detail)


def looks_like_detections(array: Array) -> bool:
    """Rows of a box's corners, with a class and a score or without."""
    return array.dtype.kind == "f" and array.ndim == 2 and 4 <= array.shape[1] <= 10


def detection_order(got: Array, want: Array) -> Array | None:
    """For each of Paddle's rows, a different row of `got`: the closest pairs are made first."""
    if type_gap(got, want) or not 1 < len(want) <= _MOST_DETECTIONS or not np.isfinite([got, want]).all():
        return None
    distances = np.zeros((len(want), len(got)), np.float32)
    for ours, paddles in zip(got.T, want.T, strict=True):
        np.maximum(distances, np.abs(paddles[:, None] - ours[None]) / scale(paddles), out=distances)
    order = np.full(len(want), -1)
    for row in np.argsort(distances.min(axis=1), kind="stable"):
        order[row] = distances[row].argmin()
        distances[:, order[row]] = np.inf
    return order


def ties_at_the_cut(got: Array, want: Array, outputs: list[Array], tolerance: float) -> list[int]:
    """The rows where a detection of nearly the same score may have taken the last place that an image keeps.

    The rows are matched, and start with a class and a score. One of `outputs` may count them for each image.
    """
    counts = (array for array in outputs if array.ndim == 1 and array.dtype.kind == "i" and array.sum() == len(want))
    images = np.split(np.arange(len(want)), np.cumsum(next(counts, [len(want)]))[:-1])
    scores = want[:, 1]
    last = [int(rows[scores[rows].argmin()]) for rows in images if len(rows) >= _FEWEST_AT_A_CUT]
    return [row for row in last if abs(got[row, 1] - scores[row]) <= tolerance * scale(scores)]


def detections_gap(got: Array, want: Array) -> Gap:
    """Column by column, since a score's error would vanish beside coordinates in the hundreds."""
    whole = gap(got, want)
    if whole.error is None or not want.size:
        return whole
    return Gap(max(gap(ours, paddles).error or 0.0 for ours, paddles in zip(got.T, want.T, strict=True)))


def is_ordinary(array: Array) -> Array:
    """The lowest float stands for an empty window or a masked score, and must not set the scale."""
    ordinary: Array = np.abs(array).astype(np.float64) < 1e38
    return ordinary


def scale(array: Array) -> float:
    return max(float(np.abs(array).max()), SMALLEST_SCALE)
