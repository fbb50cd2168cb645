"""Reads and checks the user's own inputs."""

from __future__ import annotations

import os
import zipfile
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from .._errors import bad_option, refusal, unreadable
from .._text import listed, tensor_type
from .in_child import Array

if TYPE_CHECKING:
    from .._core import TensorFields


def read(inputs: object) -> dict[str, Array]:
    """Arrays by name, from a .npz or .npy file, one array, or a mapping to arrays or .npy files."""
    if isinstance(inputs, Mapping):
        return {name: _array(value) for name, value in inputs.items()}
    loaded = _load(inputs) if isinstance(inputs, (str, os.PathLike)) else _array(inputs)
    return loaded if isinstance(loaded, dict) else {"arr_0": loaded}  # numpy's name for an array without one


def fit(arrays: Mapping[str, Array], inputs: Sequence[TensorFields], aliases: Mapping[str, str]) -> dict[str, Array]:
    """`arrays` under Paddle's names and in its types. `aliases` holds Paddle's name by the ONNX file's."""
    names = [tensor["name"] for tensor in inputs]
    if [*arrays] == ["arr_0"] and len(names) == 1:
        arrays = {names[0]: arrays["arr_0"]}
    if not arrays.keys() <= set(names):
        arrays = {aliases.get(name, name): array for name, array in arrays.items()}
    if arrays.keys() != set(names):
        message = f"the model's inputs are {listed(names)}, but the given ones are {listed([*arrays]) or 'none'}"
        raise refusal("bad-inputs", message, "give one array for each input, under its name")
    return {tensor["name"]: _converted(arrays[tensor["name"]], tensor) for tensor in inputs}


def _converted(array: Array, tensor: TensorFields) -> Array:
    rank_fits = tensor["shape"] is None or len(tensor["shape"]) == array.ndim
    if tensor["dtype"] == "bfloat16" or not rank_fits or not np.can_cast(array.dtype, tensor["dtype"], "same_kind"):
        wanted, given = tensor_type(tensor["dtype"], tensor["shape"]), tensor_type(array.dtype.name, array.shape)
        raise refusal("bad-inputs", f"input `{tensor['name']}` is {wanted}, but the given array is {given}")
    return np.array(array, dtype=tensor["dtype"], order="C")


def _array(value: Any) -> Array:
    if not isinstance(value, (str, os.PathLike)):
        try:
            return np.asarray(value)
        except (TypeError, ValueError) as error:
            raise bad_option("--inputs", f"not an array: {error}") from None
    loaded = _load(value)
    if isinstance(loaded, dict):
        raise bad_option("--inputs", f"{value} holds named arrays, so give it without NAME=")
    return loaded


def _load(source: str | os.PathLike[str]) -> Array | dict[str, Array]:
    path = os.fspath(source)
    try:
        with open(path, "rb") as file:
            loaded = np.load(file, allow_pickle=False)
            return loaded if isinstance(loaded, np.ndarray) else {name: np.asarray(loaded[name]) for name in loaded}
    except OSError as error:
        raise unreadable(path, error) from None
    except (ValueError, EOFError, zipfile.BadZipFile):
        message = f"{path} is not a .npy or .npz file of plain arrays"
        raise refusal("bad-inputs", message, "write it with numpy.save or numpy.savez", file=path) from None
