"""Prepares a picture by the steps in `inference.yml`, as PaddleOCR, PaddleDetection, PaddleClas and PaddleSeg do."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from PIL import Image

from .._errors import refusal
from .._runtimes.runtime import Array
from .._sources import NORMALISING_STEPS
from . import pictures
from .pictures import Normalisation

Step = tuple[str, Mapping[str, Any]]

# These leave the pixels as they are. The layout is the model's own, and the order of channels is read elsewhere.
_IDLE = ("DecodeImage", "ReadImage", "KeepKeys", "ToCHWImage", "Permute")
_WIDEST_LINE = 3200
_MOST_PIXELS = 1 << 26
_CUBIC = 2  # OpenCV's number


def sizes_pictures(steps: Sequence[Step]) -> bool:
    return any(name in _RESIZING for name, _ in steps)


def takes_raw_pixels(steps: Sequence[Step]) -> bool:
    return sizes_pictures(steps) and not any(name in NORMALISING_STEPS for name, _ in steps)


def unknown_step(steps: Sequence[Step]) -> str | None:
    known = (*_IDLE, *NORMALISING_STEPS, *_RESIZING)
    return next((name for name, _ in steps if name not in known and not name.endswith("Encode")), None)


def prepared(picture: Image.Image, steps: Sequence[Step], channels: int, normalisation: Normalisation) -> Array:
    """With the channels last."""
    pixels = pictures.as_pixels(picture, channels, normalisation.order)
    is_normalised = False
    for name, settings in steps:
        try:
            if name in NORMALISING_STEPS and not is_normalised:
                pixels = normalisation.applied(pixels)
                is_normalised = True
            if name in _RESIZING:
                pixels = _RESIZING[name](pixels, settings)
        except (KeyError, IndexError, TypeError, ValueError, ArithmeticError) as error:
            cause = f"it has no {error}" if isinstance(error, KeyError) else str(error)
            message = f"the step `{name}` of inference.yml cannot be followed: {cause}"
            raise refusal("bad-inputs", message, "give the prepared arrays, in .npy or .npz files") from None
    return pixels if is_normalised else normalisation.applied(pixels)


def resized(pixels: Array, height: float, width: float, *, is_cubic: bool = False) -> Array:
    """Unlike `Image.resize`, this does not smooth what it shrinks, and neither does OpenCV."""
    size = _checked(int(height), int(width))[::-1]
    whole = (0, 0, pixels.shape[1], pixels.shape[0])
    method = Image.Resampling.BICUBIC if is_cubic else Image.Resampling.BILINEAR
    planes = [Image.fromarray(np.ascontiguousarray(plane, np.float32)) for plane in np.moveaxis(pixels, 2, 0)]
    return np.stack([np.asarray(plane.transform(size, Image.Transform.EXTENT, whole, method)) for plane in planes], 2)


def _checked(height: int, width: int) -> tuple[int, int]:
    if height * width > _MOST_PIXELS:
        raise ValueError(f"{width}x{height} pixels are too many")
    return max(height, 1), max(width, 1)


def _scaled(pixels: Array, factor: float, *, is_cubic: bool = False) -> Array:
    return resized(pixels, round(pixels.shape[0] * factor), round(pixels.shape[1] * factor), is_cubic=is_cubic)


def _padded(pixels: Array, height: int, width: int, fill: object = 0.0) -> Array:
    """Below and on the right."""
    size = _checked(max(height, pixels.shape[0]), max(width, pixels.shape[1]))
    canvas = np.full((*size, pixels.shape[2]), fill, np.float32)
    canvas[: pixels.shape[0], : pixels.shape[1]] = pixels
    return canvas


def _pair(size: Any) -> tuple[int, int]:
    first, second = (size, size) if isinstance(size, int) else size
    return int(first), int(second)


def _multiple(size: float, stride: int) -> int:
    return math.ceil(size / stride) * stride


def _page(pixels: Array, settings: Mapping[str, Any]) -> Array:
    sides = height, width = pixels.shape[:2]
    if "image_shape" in settings:
        new_height, new_width = _pair(settings["image_shape"])
        kept_width = _multiple(width * new_height / height, 32)
        return resized(pixels, new_height, kept_width if settings.get("keep_ratio") else new_width)
    if "resize_long" in settings and "limit_side_len" not in settings:
        return resized(pixels, *(_multiple(int(side * settings["resize_long"] / max(sides)), 128) for side in sides))
    limit = settings.get("limit_side_len", 736)
    factors = {"min": max(limit / min(sides), 1), "max": min(limit / max(sides), 1), "resize_long": limit / max(sides)}
    factor = factors[settings.get("limit_type", "min")]
    return resized(pixels, *(max(round(int(side * factor) / 32), 1) * 32 for side in sides))


def _line(pixels: Array, settings: Mapping[str, Any], widest: int | None = _WIDEST_LINE) -> Array:
    _, height, width = settings["image_shape"]
    natural_width = math.ceil(height * pixels.shape[1] / pixels.shape[0])
    return _padded(resized(pixels, height, min(natural_width, widest or width)), height, width)


def _classified(pixels: Array, settings: Mapping[str, Any]) -> Array:
    is_cubic = settings.get("interpolation") == "bicubic"
    if settings.get("resize_short"):
        return _scaled(pixels, settings["resize_short"] / min(pixels.shape[:2]), is_cubic=is_cubic)
    return resized(pixels, *_pair(settings["size"])[::-1], is_cubic=is_cubic)


def _centre(pixels: Array, settings: Mapping[str, Any]) -> Array:
    width, height = _pair(settings["size"])
    top = max(pixels.shape[0] - height, 0) // 2
    left = max(pixels.shape[1] - width, 0) // 2
    return pixels[top : top + height, left : left + width]


def _to_target(pixels: Array, settings: Mapping[str, Any]) -> Array:
    """PaddleDetection states the height first, and a number for `interp`. PaddleSeg states the width first."""
    target = _pair(settings["target_size"])
    is_detector = isinstance(settings.get("interp"), int)
    is_cubic = settings.get("interp") in (_CUBIC, "CUBIC")
    if settings.get("keep_ratio", is_detector):
        factor = min(min(target) / min(pixels.shape[:2]), max(target) / max(pixels.shape[:2]))
        height, width = (round(side * factor) for side in pixels.shape[:2])
    else:
        height, width = target if is_detector else target[::-1]
    stride = settings.get("size_divisor") or 1
    return resized(pixels, _multiple(height, stride), _multiple(width, stride), is_cubic=is_cubic)


def _to_stride(pixels: Array, settings: Mapping[str, Any]) -> Array:
    stride = max(settings["stride"], 1)
    return _padded(pixels, _multiple(pixels.shape[0], stride), _multiple(pixels.shape[1], stride))


def _table(pixels: Array, settings: Mapping[str, Any]) -> Array:
    factor = settings["max_len"] / max(pixels.shape[:2])
    return resized(pixels, pixels.shape[0] * factor, pixels.shape[1] * factor)


_RESIZING: dict[str, Callable[[Array, Mapping[str, Any]], Array]] = {
    "DetResizeForTest": _page,
    "RecResizeImg": _line,
    "ClsResizeImg": lambda pixels, settings: _line(pixels, settings, widest=None),
    "ResizeTableImage": _table,
    "PaddingTableImage": lambda pixels, settings: _padded(pixels, *_pair(settings["size"])),
    "ResizeImage": _classified,
    "CropImage": _centre,
    "Resize": _to_target,
    "PadStride": _to_stride,
    "Pad": lambda pixels, settings: _padded(pixels, *_pair(settings["size"]), settings.get("fill_value", 114.0)),
    "ResizeByShort": lambda pixels, settings: _scaled(pixels, settings["short_size"] / min(pixels.shape[:2])),
    "ResizeByLong": lambda pixels, settings: _scaled(pixels, settings["long_size"] / max(pixels.shape[:2])),
}
