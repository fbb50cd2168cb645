"""Translates between what a file made with `--pixels`, `--mean` and the like takes, and what its Paddle model takes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from .._runtimes.runtime import Array

_Size = TypeVar("_Size")


@dataclass
class RawPixels:
    """The record in the file's metadata."""

    input: str  # Paddle's name for it
    dtype: str
    layout: str
    model_layout: str
    swap_channels: bool
    mean: list[float]
    std: list[float]

    def for_file(self, values: Array) -> Array:
        pixels = _laid_out(values, self.model_layout, "nhwc") * np.array(self.std) + np.array(self.mean)
        pixels = pixels[..., ::-1] if self.swap_channels else pixels
        pixels = pixels.round().clip(0, 255) if self.dtype == "uint8" else pixels
        return np.ascontiguousarray(_laid_out(pixels, "nhwc", self.layout), self.dtype)

    def for_paddle(self, pixels: Array) -> Array:
        pixels = _laid_out(pixels, self.layout, "nhwc")
        pixels = pixels[..., ::-1] if self.swap_channels else pixels
        return _laid_out((pixels - np.array(self.mean)) / np.array(self.std), "nhwc", self.model_layout)

    def from_noise(self, noise: Array) -> Array:
        """What Paddle takes for pixels that are spread about mid grey as `noise` is about 0."""
        return self.for_paddle(_laid_out(128 + 50 * noise, self.model_layout, self.layout))

    def are_files_sizes(self, sizes: Sequence[object], models_sizes: Sequence[object]) -> bool:
        """Whether `sizes` have the channels where the file has them."""
        return sizes[self.layout.index("c")] == models_sizes[self.model_layout.index("c")]

    def models_sizes(self, sizes: Sequence[_Size]) -> list[_Size]:
        return [sizes[self.layout.index(axis)] for axis in self.model_layout]


def _laid_out(array: Array, old: str, new: str) -> Array:
    return array.transpose([old.index(axis) for axis in new])
