"""Makes inputs that suit a model: valid token ids, image sizes that its strides divide, and pictures that wake it.

Nothing here needs Paddle or a runtime.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from math import prod
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from PIL import Image

from .._errors import refusal
from .._runtimes.runtime import Array
from . import caches, pictures, preprocessing
from .given_inputs import Given, Picture
from .pictures import Normalisation
from .raw_pixels import RawPixels

if TYPE_CHECKING:
    from .._core import TensorFields

Shape = Sequence[int | str | None]

_MOST_ELEMENTS = 2**31
_SMALLEST_PICTURE = 32
_BLOTCH = 8
_GRAIN = 0.1
_STRIDE = 32
_LONGEST_SIDE = 960
_RAW = Normalisation(mean=(0,), std=(1,))


class _Sizes(NamedTuple):
    batch: int
    height: int
    width: int
    length: int
    cached: int = 5  # the positions in a cache


# The first two are the ones meant. The rest are for a model that rejects them.
_SIZES = (
    _Sizes(batch=1, height=64, width=96, length=8),
    _Sizes(batch=2, height=160, width=128, length=13, cached=3),
    _Sizes(batch=1, height=224, width=224, length=16),
    _Sizes(batch=1, height=320, width=320, length=32),
    _Sizes(batch=1, height=640, width=640, length=64),
)
_WAKING_SIZE = _Sizes(batch=1, height=256, width=320, length=24)


class _Style(NamedTuple):
    """What made-up inputs hold. `draw` is for the images, and `change` for the other floats."""

    label: str
    draw: Callable[[tuple[int, int], np.random.Generator], Image.Image] | None = None
    change: Callable[[Array], Array] = lambda noise: noise
    normalisation: Normalisation | None = None


# The mildest come first.
_WAKING = (
    _Style("drawn text", pictures.drawn_text),
    _Style("drawn shapes", pictures.drawn_shapes),
    _Style("seeded again"),
    _Style("seeded, from 0 to 1", change=lambda noise: (np.tanh(noise) + 1) / 2),
    _Style("seeded, times 0.1", change=lambda noise: noise / 10),
    _Style("seeded, times 4", change=lambda noise: noise * 4),
    _Style("drawn shapes, from 0 to 255", pictures.drawn_shapes, normalisation=_RAW),
    _Style("seeded, times 0.01", change=lambda noise: noise / 100),
    _Style("seeded, times 16", change=lambda noise: noise * 16),
)


@dataclass
class InputSet:
    feeds: dict[str, Array]
    label: str
    notes: list[str] = field(default_factory=list)


@dataclass
class Maker:
    """Each method gives sets of inputs in several sizes, the best first, for a model that rejects some."""

    tensors: Sequence[TensorFields]
    narrowed: Mapping[str, Shape]  # the shapes that the ONNX file or the user asks for
    index_limits: Mapping[str, int]
    random: np.random.Generator
    normalisation: Normalisation | None = None  # where the model's files state it
    pixels: RawPixels | None = None  # if the ONNX file takes them in place of the model's image
    cache_axes: Mapping[str, int] = field(default_factory=dict)
    steps: Sequence[preprocessing.Step] = ()  # by which the model's files say to prepare a picture

    def seeded(self) -> Iterator[InputSet]:
        return self._made(_Style("seeded"), _SIZES, {})

    def with_empty_cache(self) -> Iterator[InputSet]:
        return self._made(_Style("seeded, with an empty cache"), [_SIZES[0]._replace(cached=0)], {})

    def waking(self) -> list[Iterator[InputSet]]:
        """Other kinds of input, for a model that says nothing to the seeded ones."""
        has_image = any(map(pictures.is_image, self.tensors))
        return [self._made(style, (_WAKING_SIZE, *_SIZES), {}) for style in _WAKING if has_image or not style.draw]

    def around(self, given: Given) -> Iterator[InputSet]:
        """The user's inputs, with their pictures resized and what they left out made up."""
        shown = {name: value for name, value in given.items() if isinstance(value, Picture)}
        if not shown:
            feeds = {
                tensor["name"]: self._finished(tensor, np.asarray(given[tensor["name"]])) for tensor in self.tensors
            }
            return iter([InputSet(feeds, "given")])
        name, first = next(iter(shown.items()))
        (tensor,) = (tensor for tensor in self.tensors if tensor["name"] == name)
        free = _shape(tensor, self.narrowed.get(name), _Sizes(batch=1, height=-1, width=-1, length=1), {})
        if preprocessing.sizes_pictures(self.steps) and not preprocessing.unknown_step(self.steps) and len(shown) == 1:
            return self._prepared(tensor, first, given, pictures.channels_of(free))
        width, height = _fitted(first.image.size, pictures.size_of(free))
        sizes = (_WAKING_SIZE._replace(height=height, width=width), *_SIZES[2:], _SIZES[0])
        return self._made(_Style(", ".join(picture.path for picture in shown.values())), sizes, given)

    def _prepared(self, tensor: TensorFields, picture: Picture, given: Given, channels: int) -> Iterator[InputSet]:
        """By the steps, and then to any side that the file fixes. Steps without a normalisation mean none."""
        name = tensor["name"]
        values = preprocessing.prepared(picture.image, self.steps, channels, self._stated(tensor) or _RAW)
        sizes = _WAKING_SIZE._replace(height=values.shape[0], width=values.shape[1])
        shape = _shape(tensor, self.narrowed.get(name), sizes, {})
        width, height = pictures.size_of(shape)
        if (height, width) != values.shape[:2]:
            values = preprocessing.resized(values, height, width)
        for made in self._made(_Style(picture.path), [sizes], given | {name: pictures.in_batch(values, shape)}):
            made.notes.append(f"pictures go into `{name}` as inference.yml says")
            yield made

    def _pixels_for(self, tensor: TensorFields) -> RawPixels | None:
        return self.pixels if self.pixels and self.pixels.input == tensor["name"] else None

    def _stated(self, tensor: TensorFields, preferred: Normalisation | None = None) -> Normalisation | None:
        pixels = self._pixels_for(tensor)
        only_swaps = pixels and pixels.dtype != "uint8" and (pixels.mean, pixels.std) == ([0], [1])
        if pixels and not (only_swaps and self.normalisation):
            return Normalisation((*pixels.mean,), (*pixels.std,), (self.normalisation or _RAW).order)
        return _RAW if tensor["dtype"] == "uint8" else preferred or self.normalisation

    def _made(self, style: _Style, all_sizes: Sequence[_Sizes], given: Given) -> Iterator[InputSet]:
        seen = []
        for sizes in all_sizes:
            named: dict[str, int] = {}
            shapes = {
                tensor["name"]: _shape(tensor, self.narrowed.get(tensor["name"]), sizes, named)
                for tensor in self.tensors
            }
            if self.cache_axes:
                caches.fit_shapes(shapes, self._free_axes(), self.cache_axes, sizes.length, sizes.cached)
            if shapes not in seen:
                seen.append(shapes)
                made = InputSet({}, style.label)
                for tensor in self.tensors:
                    values = self._values(tensor, shapes, style, given.get(tensor["name"]), made.notes)
                    made.feeds[tensor["name"]] = self._finished(tensor, values)
                yield made

    def _free_axes(self) -> dict[str, list[int]]:
        """By input, the axes whose sizes neither the model, the file nor the user fixes."""
        free = {}
        for tensor in self.tensors:
            stated = [tensor["shape"] or (), self.narrowed.get(tensor["name"], ())]
            fixed = {axis for shape in stated for axis, size in enumerate(shape) if isinstance(size, int)}
            free[tensor["name"]] = [axis for axis in range(len(stated[0])) if axis not in fixed]
        return free

    def _finished(self, tensor: TensorFields, values: Array) -> Array:
        if self.pixels and self.pixels.input == tensor["name"]:  # only what whole pixels can give
            values = self.pixels.for_paddle(self.pixels.for_file(values))
        return np.array(values, dtype=tensor["dtype"], order="C")

    def _values(
        self,
        tensor: TensorFields,
        shapes: Mapping[str, list[int]],
        style: _Style,
        given: Array | Picture | None,
        notes: list[str],
    ) -> Array:
        shape = shapes[tensor["name"]]
        stated = self._stated(tensor, style.normalisation)
        pixels = self._pixels_for(tensor)
        normalisation = stated or Normalisation()
        if isinstance(given, Picture):
            sizes = ("{}x{}".format(*size) for size in (given.image.size, pictures.size_of(shape)))
            how = "as it is" if stated is _RAW else f"normalised as by {normalisation.flags}"
            why = "" if stated else ", since no inference.yml says otherwise"
            resized = f"{given.path} is resized from {' to '.join(sizes)}"
            notes.append(f"{resized}, and goes into `{tensor['name']}` in {normalisation.order}, {how}{why}")
            return pictures.as_input(given.image, shape, normalisation)
        if given is not None:
            return given
        if style.draw and pictures.is_image(tensor):
            return pictures.as_input(style.draw(pictures.size_of(shape), self.random), shape, normalisation)
        if self.cache_axes and caches.is_positions(tensor):
            return caches.positions(
                shape, caches.length(shapes, self.cache_axes), self.index_limits.get(tensor["name"])
            )
        values = _seeded(tensor, shapes, self.index_limits.get(tensor["name"]), style, self.random)
        return pixels.from_noise(values) if pixels else values


def _fitted(size: tuple[int, int], fixed: tuple[int, int]) -> tuple[int, int]:
    """A width and a height in about the picture's proportions. `fixed` has -1 for a side that the model leaves free."""
    factors = [wanted / side for wanted, side in zip(fixed, size, strict=True) if wanted > 0]
    factor = factors[0] if factors else min(1, _LONGEST_SIDE / max(size))
    width, height = (min(max(round(side * factor / _STRIDE), 1) * _STRIDE, 2 * _LONGEST_SIDE) for side in size)
    return width, height


def _shape(tensor: TensorFields, narrowed: Shape | None, sizes: _Sizes, named: dict[str, int]) -> list[int]:
    saved = tensor["shape"]
    if saved is None:
        if narrowed is None:
            advice = "give --input-shape or --inputs"
            raise refusal("cannot-verify", f"input `{tensor['name']}` has no known rank", advice)
        saved = [size or "" for size in narrowed]
    if narrowed is None or len(narrowed) != len(saved):
        narrowed = saved
    shape = []
    for axis, (paddles, wanted) in enumerate(zip(saved, narrowed, strict=True)):
        if isinstance(wanted, int):
            size = wanted
        elif isinstance(paddles, int):
            size = paddles * sizes.batch if axis == 0 and wanted else paddles  # a batch that the ONNX file has freed
        else:
            size = _free_size(saved, axis, sizes)
            size = named.setdefault(wanted, size) if wanted else size
        shape.append(size)
    if prod(shape) > _MOST_ELEMENTS:
        raise refusal("cannot-verify", f"input `{tensor['name']}` is too large to make up: {shape}")
    return shape


def _free_size(shape: Shape, axis: int, sizes: _Sizes) -> int:
    if axis == 0:
        return sizes.length if str(shape[0]).endswith(".rows_of_one_sequence") else sizes.batch
    if len(shape) < 4:
        return sizes.length
    channels_last = pictures.is_channels_last(shape)
    if axis == 1 and not channels_last:
        return 3
    if len(shape) > 4:
        return 32 * sizes.batch
    return sizes.width if axis == (2 if channels_last else 3) else sizes.height


def _seeded(
    tensor: TensorFields, shapes: Mapping[str, list[int]], limit: int | None, style: _Style, random: np.random.Generator
) -> Array:
    name = tensor["name"]
    shape = shapes[name]
    if tensor["dtype"] == "bfloat16":
        raise refusal("cannot-verify", f"input `{name}` is bfloat16, which numpy cannot hand to a runtime")
    dtype = np.dtype(tensor["dtype"])
    image = next((found for found in shapes.values() if len(found) == 4), None)
    values: Array
    if limit is not None:
        values = random.integers(0, max(1, min(limit, np.iinfo(dtype).max) if dtype.kind in "iu" else limit), shape)
    elif name == "im_shape" and image and shape[-1:] == [2]:  # PaddleDetection's names
        values = np.broadcast_to(pictures.size_of(image)[::-1], shape)
    elif name in ("im_shape", "im_info") and image and shape[-1:] == [3]:  # in Paddle 1, with the scale
        values = np.broadcast_to([*pictures.size_of(image)[::-1], 1], shape)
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
        values = style.change(_blotches(shape, random))
    else:
        values = style.change(random.standard_normal(shape, dtype=np.float32))
    return values


def _blotches(shape: list[int], random: np.random.Generator) -> Array:
    """Smooth blotches with some grain. Pure noise is so steep that resampling it magnifies a coordinate's rounding."""
    axes = [axis for axis in (1, 2, 3) if shape[axis] >= _SMALLEST_PICTURE]
    coarse = [size // _BLOTCH + 2 if axis in axes else size for axis, size in enumerate(shape)]
    blotches: Array = random.standard_normal(coarse, dtype=np.float32)
    for axis in axes:
        cell, offset = np.divmod(np.arange(shape[axis]), _BLOTCH)
        share = (offset / _BLOTCH).astype(np.float32).reshape([-1] + [1] * (3 - axis))
        blotches = blotches.take(cell, axis) * (1 - share) + blotches.take(cell + 1, axis) * share
    picture: Array = blotches / (blotches.std() if blotches.size else 1) + _GRAIN * random.standard_normal(
        shape, dtype=np.float32
    )
    return picture
