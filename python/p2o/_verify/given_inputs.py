"""Reads and checks the user's own inputs."""

from __future__ import annotations

import glob
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple

import numpy as np
from PIL import Image

from .._errors import bad_option, refusal
from .._options import INPUT_SUFFIXES
from .._runtimes.runtime import Array
from . import pictures
from .raw_pixels import RawPixels
from .wording import listed, unreadable

if TYPE_CHECKING:
    from .._core import TensorFields

_NUMPY_MAGIC = (b"\x93NUMPY", b"PK")
_NAMELESS = "arr_0"  # numpy's name for an array without one


class Picture(NamedTuple):
    path: str
    image: Image.Image


Given = dict[str, Array | Picture]


def read(inputs: object) -> list[Given]:
    return [read_one(item) for item in each(inputs)]


def is_stream(inputs: object) -> bool:
    """An iterable that is neither a list nor an array, such as a generator."""
    is_plain = isinstance(inputs, (str, bytes, list, tuple, Mapping)) or hasattr(inputs, "__array__")
    return isinstance(inputs, Iterable) and not is_plain


def each(inputs: Any) -> Iterator[object]:
    """What stands for each set of inputs, unread: a file, an array, or a mapping to either."""
    is_list = isinstance(inputs, (list, tuple)) and all(
        isinstance(item, (str, os.PathLike, Mapping)) for item in inputs
    )
    is_empty = True
    for item in inputs if (is_list and inputs) or is_stream(inputs) else [inputs]:
        is_empty = False
        yield from _files(os.fspath(item)) if isinstance(item, (str, os.PathLike)) else [item]
    if is_empty:
        raise bad_option("--inputs", "the iterable is empty")


def read_one(item: object) -> Given:
    if isinstance(item, Mapping):
        return {name: _one(value) for name, value in item.items()}
    loaded = _load(item) if isinstance(item, (str, os.PathLike)) else _one(item)
    return loaded if isinstance(loaded, dict) else {_NAMELESS: loaded}


def _files(path: str) -> list[str]:
    """Those in a folder and below it, or those that match a pattern, which the shells of Windows leave as it is."""
    is_folder = os.path.isdir(path)
    if not is_folder and (os.path.lexists(path) or not {*"*?["} & {*path}):
        return [path]
    matches = glob.glob(os.path.join(glob.escape(path), "**", "*") if is_folder else path, recursive=True)
    files = sorted(match for match in matches if match.lower().endswith(INPUT_SUFFIXES) and os.path.isfile(match))
    if not files:
        raise refusal("bad-inputs", f"there is no picture, .npy file or .npz file in {path}", file=path)
    return files


def fit(
    given: Given, inputs: Sequence[TensorFields], aliases: Mapping[str, str], pixels: RawPixels | None = None
) -> Given:
    """`given` under Paddle's names and in its types. `aliases` holds Paddle's name by the ONNX file's.

    Beside a picture, the other inputs may be left out. An array of uint8 for a file's raw `pixels` is those pixels.
    """
    tensors = {tensor["name"]: tensor for tensor in inputs}
    has_picture = any(isinstance(value, Picture) for value in given.values())
    takers = [name for name, tensor in tensors.items() if pictures.is_image(tensor) or not has_picture]
    if [*given] == [_NAMELESS] and has_picture and len(takers) != 1:
        which = f"the image inputs are {listed(takers)}" if takers else "the model has no image input"
        advice = "give NAME=PICTURE for each" if takers else "give arrays, in a .npy or .npz file"
        raise refusal("bad-inputs", f"a picture is given, but {which}", advice)
    if [*given] == [_NAMELESS] and len(takers) == 1:
        given = {takers[0]: given[_NAMELESS]}
    if not given.keys() <= tensors.keys():
        given = {aliases.get(name, name): value for name, value in given.items()}
    if not (given.keys() <= tensors.keys() if has_picture else given.keys() == tensors.keys()):
        message = f"the model's inputs are {listed([*tensors])}, but the given ones are {listed([*given]) or 'none'}"
        raise refusal("bad-inputs", message, "give one array for each input, under its name")
    if pixels and isinstance(image := given.get(pixels.input), np.ndarray) and image.ndim == 4:
        layout = pixels.layout if image.dtype == np.uint8 else pixels.model_layout
        if (channels := max(len(pixels.mean), len(pixels.std))) not in (1, image.shape[layout.index("c")]):
            message = f"{image.dtype}{list(image.shape)} is no image of {channels} channels in {layout}"
            raise refusal("bad-inputs", message, "give uint8 as the ONNX file takes it, or floats as the model does")
        given = given | {pixels.input: pixels.for_paddle(image)} if image.dtype == np.uint8 else given
    return {name: _converted(given[name], tensor) for name, tensor in tensors.items() if name in given}


def _converted(value: Array | Picture, tensor: TensorFields) -> Array | Picture:
    if isinstance(value, Picture):
        if pictures.is_image(tensor):
            return value
        given = f"{value.path} is a picture"
    else:
        rank_fits = tensor["shape"] is None or len(tensor["shape"]) == value.ndim
        if tensor["dtype"] != "bfloat16" and rank_fits and np.can_cast(value.dtype, tensor["dtype"], "same_kind"):
            return np.array(value, dtype=tensor["dtype"], order="C")
        given = f"the given array is {value.dtype}{list(value.shape)}"
    wanted = f"{tensor['dtype']}{tensor['shape'] or ''}"
    raise refusal("bad-inputs", f"input `{tensor['name']}` is {wanted}, but {given}")


def _one(value: Any) -> Array | Picture:
    if isinstance(value, Picture):
        return value
    if not isinstance(value, (str, os.PathLike)):
        try:
            return np.asarray(value)
        except (TypeError, ValueError) as error:
            raise bad_option("--inputs", f"not an array: {error}") from None
    loaded = _load(value)
    if isinstance(loaded, dict):
        raise bad_option("--inputs", f"{value} holds named arrays, so give it without NAME=")
    return loaded


def _load(source: str | os.PathLike[str]) -> Array | Picture | Given:
    path = os.fspath(source)
    try:
        with open(path, "rb") as file:
            if file.peek().startswith(_NUMPY_MAGIC):
                return _arrays(file, path)
    except OSError as error:
        raise unreadable(path, error) from None
    return Picture(path, pictures.read(path))


def _arrays(file: BinaryIO, path: str) -> Array | Given:
    try:
        loaded = np.load(file, allow_pickle=False)
        return loaded if isinstance(loaded, np.ndarray) else {name: np.asarray(loaded[name]) for name in loaded}
    except Exception as error:  # numpy passes on whatever zlib, zipfile or Python's parser raises
        message = f"{path} is damaged, or holds more than plain arrays: {error}"
        raise refusal("bad-inputs", message, "write arrays with numpy.save or numpy.savez", file=path) from None
