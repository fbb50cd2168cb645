"""Whether a file with fewer bits still decides as the exact one does: the best class, the mask, or the boxes.

The largest error is no measure of that. One pixel on a mask's edge can go from 0 to 1, and the text is still read.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from difflib import SequenceMatcher
from typing import NamedTuple

import numpy as np

from .._results import Agreement
from .._runtimes.runtime import Array
from . import measure

MOST_DRIFT = 0.25
_LEAST_SHARE = 0.9
_LEAST_SHARE_OF_MASK = 0.8  # a line of text is a few pixels high, and its edges may move by one
_UNSURE = 0.1  # how near a threshold the exact file may be, for the other side to count as the same
_LEAST_OVERLAP = 0.5
_MOST_BOXES = 1000
_LONGEST_TEXT = 1000
_ROUNDING = 1e-5  # by which a runtime's sigmoid may leave its range
_TINY = 1e-12


class _Tally(NamedTuple):
    """For one answer. Those of several inputs are added up."""

    agreed: float
    decisions: float
    noise: float
    signal: float
    wanted: float  # how much the exact file finds
    found: float


class _Measure(NamedTuple):
    name: str
    tally: Callable[[Array, Array, float], _Tally]  # of the two answers, and the threshold


def agreements(
    names: Sequence[str], found: Sequence[Sequence[Array]], wanted: Sequence[Sequence[Array]], threshold: float
) -> list[Agreement]:
    """`found` and `wanted` hold the outputs for each input. What only goes with a detector's boxes is left out.

    `threshold` is that of a mask, and of a box's score.
    """
    by_output = [[answer[i] for answer in wanted] for i in range(len(names))]
    boxes = next(filter(_are_boxes, by_output), None)
    results = []
    for i, (name, wants) in enumerate(zip(names, by_output, strict=True)):
        follows_boxes = boxes and all(
            want.dtype.kind != "f" or want.shape[:1] == rows.shape[:1] for want, rows in zip(wants, boxes, strict=True)
        )
        if _are_boxes(wants) or not follows_boxes:
            results.append(_agreement(name, [answer[i] for answer in found], wants, threshold))
    return results


def holds(agreement: Agreement, most_drift: float = MOST_DRIFT) -> bool:
    share = 1.0 if agreement.share is None else agreement.share
    least_share = _LEAST_SHARE_OF_MASK if agreement.measure == _MASK.name else _LEAST_SHARE
    return share >= least_share and agreement.drift <= most_drift and not agreement.is_blank


def _agreement(name: str, gots: Sequence[Array], wants: Sequence[Array], threshold: float) -> Agreement:
    kind = _measure_for(wants)
    tallies = []
    for got, want in zip(gots, wants, strict=True):
        is_comparable = got.shape == want.shape or (kind is _BOXES and got.shape[1:] == want.shape[1:])
        has_overflowed = bool(np.isfinite(want).all() and not np.isfinite(got).all())
        if has_overflowed or (not is_comparable and kind is not _LABELS):
            return Agreement(name=name, measure=kind.name, share=0.0, drift=1.0, is_blank=has_overflowed)
        tallies.append(kind.tally(got, want, threshold))
    total = _Tally(*map(float, np.sum(tallies, axis=0)))
    drift = total.noise / max(total.signal, _TINY)
    return Agreement(
        name=name,
        measure=kind.name,
        share=total.agreed / total.decisions if total.decisions else None,
        drift=min(math.sqrt(drift) if kind is _SIGNAL else drift, 1.0),
        is_blank=total.wanted > 0 and total.found == 0,
        says_nothing=total.wanted == 0,
    )


def _measure_for(wants: Sequence[Array]) -> _Measure:
    if _are_boxes(wants):
        return _BOXES
    if wants[0].dtype.kind in "biu":
        return _LABELS
    if wants[0].dtype.kind != "f" or not all((np.abs(want - 0.5) <= 0.5 + _ROUNDING).all() for want in wants):
        return _SIGNAL
    return _CLASSES if all(_class_axis(want) is not None for want in wants) else _MASK


def _are_boxes(wants: Sequence[Array]) -> bool:
    """Rows of a class, a score and the corners."""
    if not all(want.dtype.kind == "f" and want.ndim == 2 and 6 <= want.shape[1] <= 10 for want in wants):
        return False
    classes, scores = np.concatenate([want[:, :2] for want in wants]).T
    return bool((classes == classes.round()).all() and (np.abs(scores) <= 1).all())


def _class_axis(probabilities: Array) -> int | None:
    axes = [axis for axis in (-1, 1) if probabilities.ndim > max(axis, 0) and probabilities.shape[axis] > 1]
    return next((axis for axis in axes if np.allclose(probabilities.sum(axis=axis), 1, atol=1e-3)), None)


def _foreground(got: Array, want: Array) -> tuple[Array, Array]:
    """Most steps of a line are blank and most pixels are background. To agree on those is no merit."""
    labels, counts = np.unique(want, return_counts=True)
    if len(labels) < 2 or counts.max() < want.size / 2:
        return np.ones(got.shape, bool), np.ones(want.shape, bool)
    return got != labels[counts.argmax()], want != labels[counts.argmax()]


def _classes(got: Array, want: Array, _: float) -> _Tally:
    axis = _class_axis(want) or -1
    is_sequence = want.ndim > 2
    is_line = want.ndim == 3 and axis == -1
    got, want = (np.moveaxis(array, axis, -1).reshape(-1, array.shape[axis]) for array in (got, want))
    chosen = got.argmax(axis=1)
    found, wanted = _foreground(chosen, want.argmax(axis=1)) if is_sequence else [np.ones(len(want), bool)] * 2
    counted = found | wanted
    is_near_best = want[np.arange(len(want)), chosen] >= want.max(axis=1) * (1 - 4 * _UNSURE)
    moved = np.abs(got - want).sum() / 2
    agreed = is_near_best[counted].sum()
    if is_line:
        agreed = max(agreed, counted.sum() * _likeness_of_texts(chosen, want.argmax(axis=1)))
    # Class 0 is the blank of a line, and the background of a picture.
    is_empty = not np.ptp(want) or (is_sequence and bool((want[:, 0] > 1 - _UNSURE).all()))
    finds = found.sum() * np.ptp(got)
    return _Tally(agreed, counted.sum(), moved, counted.sum(), 0 if is_empty else wanted.sum(), finds)


def _likeness_of_texts(got: Array, want: Array) -> float:
    """As CTC reads them, without repeats and blanks: a character that comes one step later is still the same."""
    ours, exact = (labels[(np.diff(labels, prepend=0) != 0) & (labels != 0)].tolist() for labels in (got, want))
    return SequenceMatcher(None, ours, exact, autojunk=False).ratio() if len(ours + exact) <= _LONGEST_TEXT else 0.0


def _labels(got: Array, want: Array, _: float) -> _Tally:
    """A decoder's answers may differ in length."""
    size = max(got.size, want.size)
    got, want = (np.pad(array.astype(np.int64).ravel(), (0, size - array.size)) for array in (got, want))
    found, wanted = _foreground(got, want)
    counted = (found | wanted).sum()
    differing = (got != want).sum()
    return _Tally(counted - differing, counted, differing, counted, wanted.sum(), found.sum())


def _mask(got: Array, want: Array, threshold: float) -> _Tally:
    found = got > threshold
    wanted = want > threshold
    counted = (found | wanted).sum()
    differing = ((found != wanted) & (np.abs(want - threshold) > _UNSURE)).sum()
    # Where both find nothing, their last digits are no signal.
    signal = max(np.maximum(got, want).sum(), measure.SMALLEST_SIGMOID_SCALE * min(want.size, 100))
    speaks = bool((want > measure.SMALLEST_SIGMOID_SCALE).any())
    is_lost = (want > threshold + _UNSURE).any() and not found.any()
    return _Tally(counted - differing, counted, np.abs(got - want).sum(), signal, speaks, speaks and not is_lost)


def _boxes(got: Array, want: Array, threshold: float) -> _Tally:
    """Each confident box of either file needs one in the other, of its class, in its place and of about its score."""
    got, want = (rows[(rows[:, 0] >= 0) & (rows[:, 1] > 0)].astype(np.float64) for rows in (got, want))
    got, want = (rows[np.argsort(-rows[:, 1], kind="stable")[:_MOST_BOXES]] for rows in (got, want))
    least_score = min(threshold, want[0, 1]) if len(want) else threshold
    overlaps = _overlaps(want, got) * (want[:, None, 0] == got[None, :, 0])
    likeness = overlaps * (1 - np.abs(want[:, None, 1] - got[None, :, 1]))
    best = np.concatenate(
        [
            likeness.max(axis=1, initial=0)[want[:, 1] >= least_score],
            likeness.max(axis=0, initial=0)[got[:, 1] >= least_score],
        ]
    )
    return _Tally((best >= _LEAST_OVERLAP).sum(), len(best), (1 - best).sum(), len(best), len(want), len(got))


def _overlaps(first: Array, second: Array) -> Array:
    """Intersection over union, for each pair. A rotated box counts as the upright one round it."""
    count = 8 if first.shape[1] == 10 else 4
    corners = first[:, None, 2 : 2 + count], second[None, :, 2 : 2 + count]
    points = [rows.reshape(*rows.shape[:2], count // 2, 2) for rows in corners]
    lows = [box.min(axis=2) for box in points]
    highs = [box.max(axis=2) + 1e-3 for box in points]  # so that a box without area is like itself
    shared = (np.minimum(*highs) - np.maximum(*lows)).clip(0).prod(axis=2)
    areas = [(high - low).prod(axis=2) for low, high in zip(lows, highs, strict=True)]
    overlaps: Array = shared / np.maximum(areas[0] + areas[1] - shared, _TINY)
    return overlaps


def _signal(got: Array, want: Array, _: float) -> _Tally:
    """The signal is the spread about the mean, so a flat answer has as much noise as signal."""
    ordinary = measure.is_ordinary(want)
    got, want = (array[ordinary].astype(np.promote_types(want.dtype, np.float64)) for array in (got, want))
    centre = want.mean() if want.size > 4 else 0
    signal = np.square(np.abs(want - centre)).sum()
    is_flat = got.size > 4 and (got == got[0]).all()
    return _Tally(0, 0, np.nan_to_num(np.square(np.abs(got - want)).sum(), nan=signal), signal, signal > 0, not is_flat)


_CLASSES = _Measure("best classes", _classes)
_LABELS = _Measure("labels", _labels)
_MASK = _Measure("mask", _mask)
_BOXES = _Measure("boxes", _boxes)
_SIGNAL = _Measure("signal to noise", _signal)
