"""Makes inputs that suit a model: valid token ids, and image sizes that its strides divide."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from math import prod
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from .._errors import refusal
from .in_child import Array

if TYPE_CHECKING:
    from .._core import TensorFields

Shape = Sequence[int | str | None]

_MOST_ELEMENTS = 2**31
_SMALLEST_PICTURE = 32
_BLOTCH = 8
_GRAIN = 0.1


class _Sizes(NamedTuple):
    batch: int
    height: int
    width: int
    length: int


# The first two are the ones meant. The rest are for a model that rejects them.
_SIZES = (
    _Sizes(batch=1, height=64, width=96, length=8),
    _Sizes(batch=2, height=160, width=128, length=13),
    _Sizes(batch=1, height=224, width=224, length=16),
    _Sizes(batch=1, height=320, width=320, length=32),
    _Sizes(batch=1, height=640, width=640, length=64),
)


def candidates(
    inputs: Sequence[TensorFields], narrowed: Mapping[str, Shape], index_limits: Mapping[str, int], seed: int
) -> Iterator[dict[str, Array]]:
    """Sets of inputs, each of other sizes. `narrowed` holds the shapes that the ONNX file or the user asks for."""
    random = np.random.default_rng(seed)
    seen = []
    for sizes in _SIZES:
        named: dict[str, int] = {}
        shapes = {tensor["name"]: _shape(tensor, narrowed.get(tensor["name"]), sizes, named) for tensor in inputs}
        if shapes not in seen:
            seen.append(shapes)
            yield {t["name"]: _values(t, shapes, index_limits.get(t["name"]), random) for t in inputs}


def _shape(tensor: TensorFields, narrowed: Shape | None, sizes: _Sizes, named: dict[str, int]) -> list[int]:
    own = tensor["shape"]
    if own is None and narrowed is None:
        raise refusal("cannot-verify", f"input `{tensor['name']}` has no known rank", "give --input-shape or --inputs")
    if own is None or narrowed is None or len(own) != len(narrowed):
        narrowed = own = own if own is not None else [size or "" for size in narrowed or ()]
    shape = []
    for axis, (paddles, wanted) in enumerate(zip(own, narrowed, strict=True)):
        if isinstance(wanted, int):
            size = wanted
        elif isinstance(paddles, int):
            size = paddles * sizes.batch if axis == 0 and wanted else paddles  # a batch that the ONNX file has freed
        else:
            size = _free_size(own, axis, sizes)
            size = named.setdefault(wanted, size) if wanted else size
        shape.append(size)
    if prod(shape) > _MOST_ELEMENTS:
        raise refusal("cannot-verify", f"input `{tensor['name']}` is too large to make up: {shape}")
    return shape


def _free_size(shape: Shape, axis: int, sizes: _Sizes) -> int:
    if axis == 0:
        return sizes.batch
    if len(shape) < 4:
        return sizes.length
    channels_last = shape[-1] in (1, 3, 4) and not isinstance(shape[1], int)
    if axis == 1 and not channels_last:
        return 3
    if len(shape) > 4:
        return 32 * sizes.batch
    return sizes.width if axis == (2 if channels_last else 3) else sizes.height


def _values(
    tensor: TensorFields, shapes: Mapping[str, list[int]], limit: int | None, random: np.random.Generator
) -> Array:
    name, shape = tensor["name"], shapes[tensor["name"]]
    if tensor["dtype"] == "bfloat16":
        raise refusal("cannot-verify", f"input `{name}` is bfloat16, which numpy cannot hand to ONNX Runtime")
    dtype = np.dtype(tensor["dtype"])
    image = next((found for found in shapes.values() if len(found) == 4), None)
    values: Array
    if limit is not None:
        values = random.integers(0, max(1, min(limit, np.iinfo(dtype).max) if dtype.kind in "iu" else limit), shape)
    elif name == "im_shape" and image and shape[-1:] == [2]:  # PaddleDetection's names
        values = np.broadcast_to(image[2:], shape)
    elif name == "scale_factor":
        values = np.ones(shape)
    elif "mask" in name.lower() and dtype.kind != "f":
        values = np.ones(shape)
        if len(shape) > 1 and shape[0] > 1 and shape[-1] > 2:
            values[-1, ..., -2:] = 0  # one padded row
    elif dtype == np.uint8:
        values = random.integers(0, 256, shape)
    elif dtype.kind in "biu":
        values = random.integers(0, 2, shape)
    elif len(shape) == 4 and max(shape[1:]) >= _SMALLEST_PICTURE:
        values = _picture(shape, random)
    else:
        values = random.standard_normal(shape, dtype=np.float32)
    return np.array(values, dtype=dtype, order="C")


def _picture(shape: list[int], random: np.random.Generator) -> Array:
    """Smooth blotches with some grain. Pure noise is so steep that resampling it magnifies a coordinate's rounding."""
    axes = [axis for axis in (1, 2, 3) if shape[axis] >= _SMALLEST_PICTURE]
    coarse = [size // _BLOTCH + 2 if axis in axes else size for axis, size in enumerate(shape)]
    blotches: Array = random.standard_normal(coarse, dtype=np.float32)
    for axis in axes:
        cell, offset = np.divmod(np.arange(shape[axis]), _BLOTCH)
        share = (offset / _BLOTCH).astype(np.float32).reshape([-1] + [1] * (3 - axis))
        blotches = blotches.take(cell, axis) * (1 - share) + blotches.take(cell + 1, axis) * share
    picture: Array = blotches / blotches.std() + _GRAIN * random.standard_normal(shape, dtype=np.float32)
    return picture
