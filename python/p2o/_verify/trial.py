"""One set of inputs, run through Paddle and ONNX Runtime."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from .._child import ChildError
from .._results import Comparison
from . import measure
from .in_child import Array
from .pairing import Pairing
from .runners import OnnxRunner, PaddleRunner

_TOLERANCE = 1e-4
_HALF_PRECISION_TOLERANCE = 2e-2
_WIDEST_TOLERANCE = 5e-2
_LAST_BIT = 2**-23
_DRIFT_FACTOR = 10
_RANKING = {"argsort", "generate_proposals", "matrix_nms", "multiclass_nms", "multiclass_nms3", "nms", "topk"}
_RANDOM = measure.Gap(None, "it is random, so only its type and shape are compared")


@dataclass
class Trial:
    paddle: PaddleRunner
    onnx: OnnxRunner
    pairing: Pairing
    feeds: Mapping[str, Array]
    fixed_batches: Mapping[str, int]
    op_counts: Mapping[str, int]

    @property
    def onnx_feeds(self) -> dict[str, Array]:
        return {name: self.feeds[paddle_name] for name, paddle_name in self.pairing.inputs.items()}

    @property
    def shapes(self) -> dict[str, list[int]]:
        return {name: list(array.shape) for name, array in self.feeds.items()}

    def compare(self, tolerance: float | None) -> list[Comparison]:
        """Raises `ChildError` if Paddle rejects the inputs."""
        names = [*self.pairing.outputs]
        pieces = self._run_paddle()
        usual = _HALF_PRECISION_TOLERANCE if self.onnx.file.has_half_precision else _TOLERANCE
        allowed = usual if tolerance is None else tolerance
        try:
            found = self.onnx.run(names, self.onnx_feeds)
        except ChildError as error:
            return [
                self._comparison(name, measure.Gap(None, f"ONNX Runtime fails: {error}"), allowed) for name in names
            ]
        wanted = _joined(pieces, like=found)
        gaps = self._gaps(found, wanted, allowed)
        comparisons = [self._comparison(name, gap, allowed) for name, gap in zip(names, gaps, strict=True)]
        if tolerance is None and any(allowed < (gap.error or 0.0) <= _WIDEST_TOLERANCE for gap in gaps):
            for i, drift in enumerate(self._drift(wanted, allowed)):
                widened = min(_DRIFT_FACTOR * (drift.error or 0.0), _WIDEST_TOLERANCE)
                if not comparisons[i].ok and widened > allowed:
                    why = f"Paddle's own answer moves by {drift.error:.2g} when its inputs change in the last bit"
                    comparisons[i] = self._comparison(names[i], measure.Gap(gaps[i].error, why), widened)
        return comparisons

    def _comparison(self, name: str, gap: measure.Gap, tolerance: float) -> Comparison:
        ok = gap.within(tolerance) or gap is _RANDOM
        return Comparison(
            name=name, input_shapes=self.shapes, ok=ok, error=gap.error, tolerance=tolerance, detail=gap.detail
        )

    def _run_paddle(self) -> list[list[Array]]:
        return [self.paddle.run([*self.pairing.outputs.values()], feeds) for feeds in self.batches()]

    def _drift(self, wanted: list[Array], tolerance: float) -> list[measure.Gap]:
        """How much the model magnifies rounding. No other runtime can be expected to come closer than that."""
        random = np.random.default_rng(0)
        nudged = {name: _nudged(array, random) for name, array in self.feeds.items()}
        try:
            moved = _joined(replace(self, feeds=nudged)._run_paddle(), like=wanted)
            return self._gaps(moved, wanted, tolerance)
        except ChildError:
            return []

    def batches(self) -> list[Mapping[str, Array]]:
        """The inputs, cut to the batch size that Paddle's model was saved with, if the ONNX file takes a multiple."""
        counts = {name: len(self.feeds[name]) / size for name, size in self.fixed_batches.items()}
        cut = {name: int(count) for name, count in counts.items() if count > 1 and count.is_integer()}
        if len(set(cut.values())) != 1:
            return [self.feeds]
        count = max(cut.values())
        return [
            {name: np.split(array, count)[i] if name in cut else array for name, array in self.feeds.items()}
            for i in range(count)
        ]

    def _gaps(self, found: list[Array], wanted: list[Array], tolerance: float) -> list[measure.Gap]:
        origins = [self.paddle.flow["origins"][value] for value in self.pairing.outputs.values()]
        ranks_by_score = not _RANKING.isdisjoint(self.op_counts)
        boxes = [i for i, want in enumerate(wanted) if ranks_by_score and measure.looks_like_detections(want)]
        # Near-equal scores may swap. Masks and other outputs with a row for each detection then swap with them.
        order = measure.detection_order(found[boxes[0]], wanted[boxes[0]]) if boxes else None
        gaps = []
        for i, (origin, got, want) in enumerate(zip(origins, found, wanted, strict=True)):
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
            if not gap.within(tolerance) and gap.error and origin["scores"] and want.dtype.kind in "iu":
                near_ties = self._labels_gap(got, want, *origin["scores"])
                gap = near_ties if near_ties and near_ties.within(tolerance) else gap
            gaps.append(gap)
        return gaps

    def _labels_gap(self, got: Array, want: Array, value: int, axis: int) -> measure.Gap | None:
        scores = np.concatenate([self.paddle.run([value], feeds)[0] for feeds in self.batches()])
        return measure.labels_gap(got, want, scores, axis)


def _nudged(array: Array, random: np.random.Generator) -> Array:
    """Whole numbers stay, since a model may truncate them: they are sizes and factors rather than signal."""
    if array.dtype.kind != "f":
        return array
    factors = 1 + _LAST_BIT * random.choice([-1.0, 1.0], array.shape)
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
