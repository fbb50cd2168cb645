"""One set of inputs, run through Paddle and the ONNX file."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from .._child import ChildError
from .._results import Comparison
from .._text import counted
from . import evidence, measure
from .in_child import Array
from .pairing import Pairing
from .runners import OnnxRunner, PaddleRunner
from .ties import Ties, find_ties, is_quantiser

if TYPE_CHECKING:
    from .._core import Origin, Survey

_HALF_PRECISION_TOLERANCE = 2e-2
_INT8_TOLERANCE = 1e-1
_WIDEST_TOLERANCE = 5e-2
_LARGEST_BATCH = 64
_RANKING = {"argsort", "generate_proposals", "matrix_nms", "multiclass_nms", "multiclass_nms3", "nms", "topk"}
_RANDOM = measure.Gap(None, "it is random, so only its type and shape are compared")


class _Nudge(NamedTuple):
    size: float
    allowed: float  # times the movement of Paddle's answer
    wording: str


_LAST_BIT = _Nudge(2**-23, 10, "change in the last bit")
_FEW_LEVELS = _Nudge(2**-12, 3, "move across a few ties")


class Outcome(NamedTuple):
    comparison: Comparison
    silence: str | None  # why it is no evidence, however well it agrees
    is_float: bool


@dataclass
class Trial:
    paddle: PaddleRunner
    onnx: OnnxRunner
    pairing: Pairing
    model: Survey
    tolerance: float | None
    feeds: Mapping[str, Array]
    label: str
    ties: Ties | None = None

    @property
    def shapes(self) -> dict[str, list[int]]:
        return {name: list(array.shape) for name, array in self.feeds.items()}

    @property
    def _origins(self) -> list[Origin]:
        return [self.paddle.flow["origins"][value] for value in self.pairing.outputs.values()]

    def compare(self) -> list[Outcome]:
        """Raises `ChildError` if Paddle rejects the inputs."""
        names = [*self.pairing.outputs]
        pieces = self._run_paddle()
        usual = max(self.onnx.toolchain.tolerance, _HALF_PRECISION_TOLERANCE * self.onnx.file.has_half_precision)
        usual = max(usual, _INT8_TOLERANCE * self.onnx.file.is_int8)
        allowed = usual if self.tolerance is None else self.tolerance
        try:
            found = self.onnx.run(names, self.pairing.onnx_feeds(self.feeds))
        except ChildError as error:
            failure = measure.Gap(None, f"{self.onnx.toolchain.title} fails: {error}")
            return [Outcome(self._comparison(name, failure, allowed), None, False) for name in names]
        wanted = _joined(pieces, like=found)
        gaps = self._gaps(found, wanted, allowed)
        batch = max((len(own) for own in self.feeds.values() if own.ndim > 1 and len(own) <= _LARGEST_BATCH), default=1)
        signals = [evidence.signal(want, origin, batch) for want, origin in zip(wanted, self._origins, strict=True)]
        comparisons = [self._comparison(name, gap, allowed) for name, gap in zip(names, gaps, strict=True)]
        for i, (widest, why) in self._allowances(wanted, gaps, allowed).items():
            if not comparisons[i].ok and (widened := min(widest, signals[i] / evidence.MARGIN)) > allowed:
                comparisons[i] = self._comparison(names[i], measure.Gap(gaps[i].error, why), widened)
        outcomes = []
        for comparison, want, origin, signal in zip(comparisons, wanted, self._origins, signals, strict=True):
            silence = evidence.silence(want, origin, batch, is_detections=self._is_detections(want))
            if not silence and (comparison.error or 0.0) > signal / evidence.MARGIN:
                silence = f"the error, {comparison.error:.2g}, is not far below the spread of its values, {signal:.2g}"
            if silence and comparison.ok:
                comparison.detail = f"no evidence: {silence}"
            outcomes.append(Outcome(comparison, silence, want.dtype.kind in "fc"))
        return outcomes

    def _comparison(self, name: str, gap: measure.Gap, tolerance: float) -> Comparison:
        return Comparison(
            name=name,
            input_shapes=self.shapes,
            ok=gap.within(tolerance) or gap is _RANDOM,
            error=gap.error,
            tolerance=tolerance,
            detail=gap.detail,
            inputs=self.label,
        )

    def _allowances(self, wanted: list[Array], gaps: list[measure.Gap], allowed: float) -> dict[int, tuple[float, str]]:
        """By output: a wider tolerance that the model itself accounts for, and how."""
        errors = [gap.error for gap in gaps if gap.error and gap.error > allowed]
        is_quantised = any(map(is_quantiser, self.model["op_counts"]))
        rounds_alike = not (self.onnx.file.has_half_precision or self.onnx.file.is_int8)
        if errors and is_quantised and len(self.batches()) == 1 and rounds_alike:
            with suppress(ChildError):
                self.ties = find_ties(self.paddle, self.onnx, self.pairing, self.feeds)
                if self.ties and self.ties.found:
                    return {} if self.ties.wrong else self._past_ties(self.ties, wanted, allowed)
        if self.tolerance is not None or min(errors, default=1.0) > _WIDEST_TOLERANCE:
            return {}
        nudge = _FEW_LEVELS if is_quantised and not self.ties else _LAST_BIT
        why = "Paddle's own answer moves by {:.2g} when its inputs " + nudge.wording
        drifts = {i: gap.error for i, gap in enumerate(self._drift(wanted, allowed, nudge.size)) if gap.error}
        return {i: (min(nudge.allowed * drift, _WIDEST_TOLERANCE), why.format(drift)) for i, drift in drifts.items()}

    def _past_ties(self, ties: Ties, wanted: list[Array], allowed: float) -> dict[int, tuple[float, str]]:
        names = [*self.pairing.outputs]
        found = self.onnx.run(names, self.pairing.onnx_feeds(self.feeds), held=ties.levels)
        gaps = self._gaps([ties.levels.get(name, got) for name, got in zip(names, found, strict=True)], wanted, allowed)
        why = (
            f"{counted(ties.found, 'value')} on a tie took the other level; with Paddle's choice the error is {{:.2g}}"
        )
        return {i: (1.0, why.format(gap.error)) for i, gap in enumerate(gaps) if gap.within(allowed)}

    def _is_detections(self, want: Array) -> bool:
        return measure.looks_like_detections(want) and not _RANKING.isdisjoint(self.model["op_counts"])

    def _run_paddle(self) -> list[list[Array]]:
        return [self.paddle.run([*self.pairing.outputs.values()], feeds) for feeds in self.batches()]

    def _drift(self, wanted: list[Array], tolerance: float, size: float) -> list[measure.Gap]:
        """How much the model magnifies rounding. No other runtime can be expected to come closer than that."""
        random = np.random.default_rng(0)
        nudged = {name: _nudged(array, size, random) for name, array in self.feeds.items()}
        try:
            moved = _joined(replace(self, feeds=nudged)._run_paddle(), like=wanted)
            return self._gaps(moved, wanted, tolerance)
        except ChildError:
            return []

    def batches(self) -> list[Mapping[str, Array]]:
        """The inputs, cut to the batch size that Paddle's model was saved with, if the ONNX file takes a multiple."""
        sizes = {tensor["name"]: tensor["shape"][0] for tensor in self.model["inputs"] if tensor["shape"]}
        counts = {
            name: len(self.feeds[name]) / size for name, size in sizes.items() if isinstance(size, int) and size > 0
        }
        cut = {name: int(count) for name, count in counts.items() if count > 1 and count.is_integer()}
        if len(set(cut.values())) != 1:
            return [self.feeds]
        count = max(cut.values())
        return [
            {name: np.split(array, count)[i] if name in cut else array for name, array in self.feeds.items()}
            for i in range(count)
        ]

    def _gaps(self, found: list[Array], wanted: list[Array], tolerance: float) -> list[measure.Gap]:
        boxes = [i for i, want in enumerate(wanted) if self._is_detections(want)]
        # Near-equal scores may swap. Masks and other outputs with a row for each detection then swap with them.
        order = measure.detection_order(found[boxes[0]], wanted[boxes[0]]) if boxes else None
        gaps = []
        for i, (origin, got, want) in enumerate(zip(self._origins, found, wanted, strict=True)):
            if origin["is_random"]:
                gaps.append(measure.type_gap(got, want) or _RANDOM)
                continue
            gap_of = measure.sigmoid_gap if origin["computed_by"] == "sigmoid" else measure.gap
            gap_of = measure.detections_gap if i in boxes else gap_of
            gap = gap_of(got, want)
            if not gap.within(tolerance) and order is not None and got.shape[:1] == order.shape:
                reordered = gap_of(got[order], want)
                if reordered.within(gap.error or 0.0) and reordered != gap:
                    gap = measure.Gap(reordered.error, "the detections come in another order")
                if not gap.within(tolerance) and got.shape == want.shape:
                    tied = measure.ties_at_the_cut(found[boxes[0]][order], wanted[boxes[0]], wanted, tolerance)
                    rest = gap_of(np.delete(got[order], tied, 0), np.delete(want, tied, 0))
                    if rest.within(tolerance):
                        gap = measure.Gap(rest.error, "a near tie for the last place kept went to another detection")
            if not gap.within(tolerance) and gap.error and origin["scores"] and want.dtype.kind in "iu":
                near_ties = self._labels_gap(got, want, *origin["scores"])
                gap = near_ties if near_ties and near_ties.within(tolerance) else gap
            gaps.append(gap)
        return gaps

    def _labels_gap(self, got: Array, want: Array, value: int, axis: int) -> measure.Gap | None:
        scores = np.concatenate([self.paddle.run([value], feeds)[0] for feeds in self.batches()])
        return measure.labels_gap(got, want, scores, axis)


def _nudged(array: Array, size: float, random: np.random.Generator) -> Array:
    """Whole numbers stay, since a model may truncate them: they are sizes and factors rather than signal."""
    if array.dtype.kind != "f":
        return array
    factors = 1 + size * random.choice([-1.0, 1.0], array.shape)
    return np.where(array == np.trunc(array), array, array * factors).astype(array.dtype)


def _joined(pieces: list[list[Array]], like: list[Array]) -> list[Array]:
    """Paddle's outputs for each batch, as those of one run."""
    return [_joined_output(parts, model) for model, *parts in zip(like, *pieces, strict=True)]


def _joined_output(parts: Sequence[Array], like: Array) -> Array:
    """The batch is on the axis where `like` is larger."""
    first = parts[0]
    if len(parts) == 1 or first.ndim != like.ndim or first.ndim == 0:
        return first
    axis = next((axis for axis in range(first.ndim) if first.shape[axis] != like.shape[axis]), None)
    if axis is None and all(np.array_equal(part, first, equal_nan=True) for part in parts):
        return first  # it does not depend on the batch
    others = {part.shape[: axis or 0] + part.shape[(axis or 0) + 1 :] for part in parts}
    return np.concatenate(parts, axis or 0) if len(others) == 1 else first
