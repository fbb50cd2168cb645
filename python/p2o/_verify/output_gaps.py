"""Measures each output against Paddle's, in the way that suits its kind."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from .._runtimes.runtime import Array
from . import measure
from .measure import Gap
from .trial import Trial

if TYPE_CHECKING:
    from .._core import Origin

RANDOM = Gap(None, "it is random, so only its type and shape are compared")

_RANKING_OPS = {"argsort", "generate_proposals", "matrix_nms", "multiclass_nms", "multiclass_nms3", "nms", "topk"}

_Measure = Callable[[Array, Array], Gap]


class _Matching(NamedTuple):
    """Near-equal scores may swap. Masks and other outputs with a row for each detection then swap with them."""

    order: Array  # for each of Paddle's detections, the file's
    tied_rows: list[int]  # that may hold another detection


def is_detections(trial: Trial, want: Array) -> bool:
    return measure.looks_like_detections(want) and not _RANKING_OPS.isdisjoint(trial.model["op_counts"])


def output_gaps(trial: Trial, found: list[Array], wanted: list[Array], tolerance: float) -> list[Gap]:
    matching = _match_detections(trial, found, wanted, tolerance)
    outputs = zip(trial.output_origins, found, wanted, strict=True)
    return [_output_gap(trial, origin, got, want, matching, tolerance) for origin, got, want in outputs]


def _output_gap(
    trial: Trial, origin: Origin, got: Array, want: Array, matching: _Matching | None, tolerance: float
) -> Gap:
    if origin["is_random"]:
        return measure.type_gap(got, want) or RANDOM
    gap_of = measure.detections_gap if is_detections(trial, want) else measure.for_op(origin["computed_by"])
    gap = gap_of(got, want)
    if gap.within(tolerance) or measure.type_gap(got, want):
        return gap
    if matching and got.shape[:1] == matching.order.shape:
        gap = _in_another_order(gap_of, got, want, matching, gap)
        if not gap.within(tolerance):
            gap = _without_the_last_place(gap_of, got, want, matching, tolerance) or gap
    if not gap.within(tolerance):
        gap = _by_the_labels_scores(trial, origin, got, want, tolerance) or gap
    return gap


def _match_detections(trial: Trial, found: list[Array], wanted: list[Array], tolerance: float) -> _Matching | None:
    for got, want in zip(found, wanted, strict=True):
        if is_detections(trial, want):
            order = measure.detection_order(got, want)
            if order is None:
                return None
            return _Matching(order, measure.ties_at_the_cut(got[order], want, wanted, tolerance))
    return None


def _in_another_order(gap_of: _Measure, got: Array, want: Array, matching: _Matching, as_given: Gap) -> Gap:
    reordered = gap_of(got[matching.order], want)
    if reordered != as_given and reordered.within(as_given.error or 0.0):
        return Gap(reordered.error, "the detections come in another order")
    return as_given


def _without_the_last_place(
    gap_of: _Measure, got: Array, want: Array, matching: _Matching, tolerance: float
) -> Gap | None:
    rest = gap_of(np.delete(got[matching.order], matching.tied_rows, 0), np.delete(want, matching.tied_rows, 0))
    if not rest.within(tolerance):
        return None
    return Gap(rest.error, "a near tie for the last place kept went to another detection")


def _by_the_labels_scores(trial: Trial, origin: Origin, got: Array, want: Array, tolerance: float) -> Gap | None:
    if not origin["scores"] or want.dtype.kind not in "iu":
        return None
    value, axis = origin["scores"]
    scores = np.concatenate([trial.paddle.run([value], feeds)[0] for feeds in trial.batches])
    gap = measure.labels_gap(got, want, scores, axis)
    return gap if gap and gap.within(tolerance) else None
