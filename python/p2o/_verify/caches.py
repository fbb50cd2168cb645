"""Fits a decoder's inputs to its cache: the mask covers the cached positions, and the new ones follow them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from .._runtimes.runtime import Array

if TYPE_CHECKING:
    from .._core import TensorFields


def length(shapes: Mapping[str, list[int]], cache_axes: Mapping[str, int]) -> int:
    name, axis = next(iter(cache_axes.items()))
    return shapes[name][axis]


def fit_shapes(
    shapes: dict[str, list[int]], free: Mapping[str, list[int]], cache_axes: Mapping[str, int], new: int, cached: int
) -> None:
    """Changes only the `free` axes. `new` and `cached` are the numbers of positions where nothing fixes them."""
    for name, axis in cache_axes.items():
        if axis not in free[name]:
            cached = shapes[name][axis]
    for name, axis in cache_axes.items():
        if axis in free[name]:
            shapes[name][axis] = cached
    others = [name for name, shape in shapes.items() if name not in cache_axes and len(shape) > 1]
    masks = [name for name in others if "mask" in name.lower() and "encoder" not in name.lower()]
    tokens = [name for name in others if name not in masks and name.endswith("ids")]
    new = next((shapes[name][-1] for name in tokens), new)
    for name in masks:
        # The keys come last, the queries before them, and then the heads.
        for axis, size in zip(range(len(shapes[name]) - 1, 0, -1), (cached + new, new, 1), strict=False):
            if axis in free[name]:
                shapes[name][axis] = size


def is_positions(tensor: TensorFields) -> bool:
    return "position" in tensor["name"].lower() and tensor["dtype"].startswith("int") and bool(tensor["shape"])


def positions(shape: list[int], cached: int, limit: int | None) -> Array:
    following = np.arange(cached, cached + shape[-1])
    return np.broadcast_to(following % limit if limit else following, shape)
