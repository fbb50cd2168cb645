"""One set of inputs, run through Paddle and the ONNX file."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from .._runtimes.onnx_runner import OnnxRunner
from .._runtimes.paddle import PaddleRunner
from .._runtimes.runtime import Array, Feeds
from .pairing import Pairing
from .ties import Ties

if TYPE_CHECKING:
    from .._core import Inspection, Origin


@dataclass
class Trial:
    paddle: PaddleRunner
    onnx: OnnxRunner
    pairing: Pairing
    model: Inspection
    threshold: float  # of a mask, and of a box's score
    are_inputs_given: bool
    feeds: Mapping[str, Array]
    label: str
    ties: Ties | None = None  # once they have been looked for

    @property
    def shapes(self) -> dict[str, list[int]]:
        return {name: list(array.shape) for name, array in self.feeds.items()}

    @property
    def output_names(self) -> list[str]:
        return [*self.pairing.outputs]

    @property
    def output_origins(self) -> list[Origin]:
        return [self.paddle.flow["origins"][value] for value in self.pairing.outputs.values()]

    @cached_property
    def batches(self) -> list[Mapping[str, Array]]:
        """The inputs, cut to the batch size that Paddle's model was saved with, if the ONNX file takes a multiple."""
        multiples = {}
        for tensor in self.model["inputs"]:
            saved = tensor["shape"][0] if tensor["shape"] else None
            if isinstance(saved, int) and saved > 0:
                multiple, rest = divmod(len(self.feeds[tensor["name"]]), saved)
                if multiple > 1 and not rest:
                    multiples[tensor["name"]] = multiple
        if len(set(multiples.values())) != 1:
            return [self.feeds]
        count = max(multiples.values())
        return [
            {name: np.split(array, count)[i] if name in multiples else array for name, array in self.feeds.items()}
            for i in range(count)
        ]

    def run_paddle(self) -> list[list[Array]]:
        """Its outputs for each batch. Raises `ChildError` if Paddle rejects the inputs."""
        return [self.paddle.run([*self.pairing.outputs.values()], feeds) for feeds in self.batches]

    def run_file(self, names: list[str], held: Feeds | None = None) -> list[Array]:
        return self.onnx.run(names, self.pairing.inputs.for_file(self.feeds), held)


def joined(batches: list[list[Array]], like: list[Array]) -> list[Array]:
    """Paddle's outputs for each batch, as those of one run."""
    return [_joined_output(parts, whole) for whole, *parts in zip(like, *batches, strict=True)]


def _joined_output(parts: Sequence[Array], like: Array) -> Array:
    """The batch is on the axis where `like` is larger."""
    first = parts[0]
    if len(parts) == 1 or first.ndim != like.ndim or first.ndim == 0:
        return first
    axis = next((axis for axis in range(first.ndim) if first.shape[axis] != like.shape[axis]), None)
    if axis is None and all(np.array_equal(part, first, equal_nan=True) for part in parts):
        return first  # it does not depend on the batch
    axis = axis or 0
    other_sizes = {part.shape[:axis] + part.shape[axis + 1 :] for part in parts}
    return np.concatenate(parts, axis) if len(other_sizes) == 1 else first
