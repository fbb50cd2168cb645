"""Pictures as a model's input: the user's own, and drawn ones."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps, UnidentifiedImageError

from .._errors import refusal
from .._runtimes.runtime import Array

if TYPE_CHECKING:
    from .._core import TensorFields

_MODES = {1: "L", 3: "RGB", 4: "RGBA"}
_SMALLEST_SIDE = 8
_LINE_HEIGHT = 40
_WORDS = "Paddle model Invoice total 2048 exact WATER street No.317 quickly Zebra 5.96 jumps over the Fox".split()  # noqa: SIM905


class Normalisation(NamedTuple):
    """A model takes `(pixel - mean) / std`. Each has one number, or one for each channel in the model's order."""

    mean: Sequence[float] = (127.5,)
    std: Sequence[float] = (127.5,)
    order: str = "RGB"

    @property
    def flags(self) -> str:
        mean, std = (",".join(f"{number:.7g}" for number in numbers) for numbers in (self.mean, self.std))
        return f"--mean {mean} --std {std}"

    def applied(self, pixels: Array) -> Array:
        """The channels are last."""
        channels = pixels.shape[-1]
        values: Array = (pixels - np.resize(self.mean, channels)) / np.resize(self.std, channels)
        return values


def is_channels_last(shape: Sequence[int | str | None]) -> bool:
    return shape[-1] in _MODES and shape[1] not in _MODES


def is_image(tensor: TensorFields) -> bool:
    shape = tensor["shape"]
    if shape is None or len(shape) != 4 or not tensor["dtype"].startswith(("float", "uint8")):
        return False
    channels, *sides = shape[:0:-1] if is_channels_last(shape) else shape[1:]
    is_large = all(isinstance(side, str) or side >= _SMALLEST_SIDE for side in sides)
    return is_large and (channels in _MODES or isinstance(channels, str))


def size_of(shape: Sequence[int]) -> tuple[int, int]:
    """An image input's width and height."""
    return (shape[2], shape[1]) if is_channels_last(shape) else (shape[3], shape[2])


def read(path: str) -> Image.Image:
    """The picture as a viewer shows it: turned upright, and on white where it is transparent."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            warnings.simplefilter("error", Image.DecompressionBombWarning)
            with Image.open(path, formats=("PNG", "JPEG", "BMP", "WEBP", "TIFF")) as stored:
                picture = ImageOps.exif_transpose(stored)
    except UnidentifiedImageError:
        message = f"{path} is not a .npy or .npz file of plain arrays, nor a PNG or JPEG picture"
        raise refusal("bad-inputs", message, "write arrays with numpy.save or numpy.savez", file=path) from None
    except (Image.DecompressionBombWarning, Image.DecompressionBombError):
        message = f"{path} has more than {Image.MAX_IMAGE_PIXELS} pixels"
        raise refusal("past-limit", message, "scale it down", file=path) from None
    except (OSError, SyntaxError, ValueError) as error:
        raise refusal("bad-inputs", f"the picture {path} is damaged: {error}", file=path) from None
    if picture.mode.startswith("I"):  # 16 bits, which `convert` would clip
        picture = Image.fromarray((np.asarray(picture) >> 8).astype(np.uint8))
    return Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture.convert("RGBA"))


def as_input(picture: Image.Image, shape: Sequence[int], normalisation: Normalisation) -> Array:
    """The picture, resized and normalised, for each item of the batch."""
    channels = channels_of(shape)
    resized = picture.convert(_MODES.get(channels, "L")).resize(size_of(shape), Image.Resampling.BILINEAR)
    return in_batch(normalisation.applied(as_pixels(resized, channels, normalisation.order)), shape)


def as_pixels(picture: Image.Image, channels: int, order: str) -> Array:
    pixels = np.atleast_3d(np.asarray(picture.convert(_MODES.get(channels, "L")), np.float32))
    return pixels[..., ::-1] if order == "BGR" and channels == 3 else pixels


def channels_of(shape: Sequence[int]) -> int:
    return shape[-1 if is_channels_last(shape) else 1]


def in_batch(values: Array, shape: Sequence[int]) -> Array:
    """An image with its channels last, for each item of an input."""
    return np.broadcast_to(values if is_channels_last(shape) else values.transpose(2, 0, 1), shape)


def drawn_text(size: tuple[int, int], random: np.random.Generator) -> Image.Image:
    """A page, or a single line where the input is as low as a text recogniser's."""
    width, height = size
    page = Image.new("RGB", size, tuple(random.integers(215, 256, 3)))
    line = height if height < 2 * _LINE_HEIGHT else _LINE_HEIGHT
    for top in range(0, height - line + 1, line * 3 // 2):
        text = " ".join(random.choice(_WORDS, max(1, width // (3 * line))))
        ink = tuple(random.integers(0, 70, 3))
        font = ImageFont.load_default(line * 0.7)
        ImageDraw.Draw(page).text((line // 4, top + line // 8), text, fill=ink, font=font)
    return page


def drawn_shapes(size: tuple[int, int], random: np.random.Generator) -> Image.Image:
    """Coloured ellipses and rectangles, the larger ones behind."""
    scene = Image.new("RGB", size, tuple(random.integers(0, 256, 3)))
    pen = ImageDraw.Draw(scene)
    for number, share in enumerate(np.geomspace(0.4, 0.04, 24)):
        middle = random.random(2) * size
        radii = random.uniform(0.5, 1, 2) * share * size
        draw = pen.ellipse if number % 2 else pen.rectangle
        draw([*middle - radii, *middle + radii], fill=tuple(random.integers(0, 256, 3)), outline="black")
    return scene
