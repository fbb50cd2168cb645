"""Gathers what the core wants to know of the tensors that it probes. For the child process."""

from collections.abc import Sequence

import numpy as np

from .._runtimes.onnx_runner import run_in_child
from .._runtimes.runtime import Array, Feeds

Statistics = dict[str, float | Array]

# A bin is the sign, the exponent and the first four digits of a float32, so no range need be known beforehand.
_DROPPED_BITS = 19
_BINS = 1 << (32 - _DROPPED_BITS)
_SAMPLE = 1 << 14


class _Observer:
    def __init__(self, channels: int) -> None:
        self._low = np.full(channels, np.inf)
        self._high = np.full(channels, -np.inf)
        self._sum = np.zeros(channels)
        self._counts = np.zeros(_BINS)
        self._elements = 0
        self._runs = 0

    def add(self, tensor: Array, axis: int | None) -> None:
        others = tuple(other for other in range(tensor.ndim) if other != axis)
        low = np.atleast_1d(tensor.min(axis=others))
        high = np.atleast_1d(tensor.max(axis=others))
        np.minimum(self._low, low, out=self._low)
        np.maximum(self._high, high, out=self._high)
        self._sum += tensor.sum(axis=others)
        self._elements += tensor.size
        self._runs += 1
        # A sample stands for the bulk, and the extremes for the rare values that decide a range.
        stride = tensor.size // _SAMPLE | 1
        self._count(tensor.ravel()[::stride], weight=stride)
        self._count(np.concatenate([low, high]), weight=1)

    def statistics(self) -> Statistics | None:
        """`None` for a tensor that was not always finite."""
        if not np.isfinite([self._low, self._high, self._sum]).all():
            return None
        (bins,) = self._counts.nonzero()
        return {
            "elements": self._elements / self._runs,
            "low": self._low,
            "high": self._high,
            "mean": self._sum * len(self._sum) / self._elements,
            "values": (bins.astype(np.uint32) << _DROPPED_BITS | 1 << (_DROPPED_BITS - 1)).view(np.float32),
            "counts": self._counts[bins],
        }

    def _count(self, values: Array, weight: int) -> None:
        bins = np.ascontiguousarray(values, np.float32).view(np.uint32) >> _DROPPED_BITS
        self._counts += weight * np.bincount(bins, minlength=_BINS)


_observers: dict[str, _Observer] = {}


def observe_in_child(probes: Sequence[tuple[str, int | None]], feeds: Feeds) -> None:
    tensors = run_in_child([name for name, _ in probes], feeds) if probes else []
    for (name, axis), tensor in zip(probes, tensors, strict=True):
        if tensor.size:
            if name not in _observers:
                _observers[name] = _Observer(1 if axis is None else tensor.shape[axis])
            _observers[name].add(tensor, axis)


def statistics_in_child() -> dict[str, Statistics]:
    return {name: seen for name, observer in _observers.items() if (seen := observer.statistics())}
