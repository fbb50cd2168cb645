"""Checks the form of each option. Whether a value suits the model is the core's to say."""

from __future__ import annotations

import os

from . import _core
from ._errors import bad_option

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping, Sequence
    from typing import Any, Literal, TypeAlias, TypedDict

    from ._custom import CustomOp

    PathArg: TypeAlias = str | os.PathLike[str]
    Dims: TypeAlias = Sequence[int | str | None]
    ShapesArg: TypeAlias = Mapping[str, Dims] | Mapping[str | None, Dims] | Dims
    Shapes: TypeAlias = list[tuple[str | None, list[int | str]]]

    class GraphKeywords(TypedDict, total=False):
        opset: int | None
        input_shapes: ShapesArg | None
        rename: Mapping[str, str] | None
        outputs: Sequence[str] | None
        fp16: bool
        metadata: Mapping[str, PathArg] | None
        profile: Literal["default", "portable"]
        optimize: bool
        check: bool
        verify: bool
        custom_ops: Mapping[str, Callable[[CustomOp], object]] | None


PROFILES = ("default", "portable")


class Options:
    """The keywords that `convert`, `to_onnx` and `export` share, in the forms that the core takes."""

    def __init__(
        self,
        *,
        opset: int | None = None,
        input_shapes: ShapesArg | None = None,
        rename: Mapping[str, str] | None = None,
        outputs: Sequence[str] | None = None,
        fp16: bool = False,
        metadata: Mapping[str, PathArg] | None = None,
        profile: str = "default",
        optimize: bool = True,
        check: bool = False,
        verify: bool = False,
        custom_ops: Mapping[str, Callable[[CustomOp], object]] | None = None,
    ) -> None:
        if profile not in PROFILES:
            raise bad_option("--profile", f"{profile!r} is neither `default` nor `portable`")
        self.opset = None if opset is None else checked_opset("--opset", opset)
        self.may_raise_opset = opset is None
        self.input_shapes = checked_shapes(input_shapes)
        self.rename = [(_name("--rename", old), _name("--rename", new)) for old, new in _items("--rename", rename)]
        self.outputs = None if outputs is None else _outputs(outputs)
        self.fp16 = bool(fp16)
        entries = _items("--metadata", metadata)
        self.metadata = {_name("--metadata", key): _metadata_value(key, value) for key, value in entries}
        self.metadata_files = [os.fspath(value) for _, value in entries if isinstance(value, os.PathLike)]
        self.portable = profile == "portable"
        self.optimize = bool(optimize)
        self.check = bool(check)
        self.verify = bool(verify)
        self.custom_ops = {_name("custom_ops", op): lower for op, lower in _items("custom_ops", custom_ops)}
        for op, lower in self.custom_ops.items():
            if not callable(lower):
                raise bad_option("custom_ops", f"the entry for `{op}` is not a function")


def checked_path(option: str, path: PathArg) -> str:
    try:
        text = os.fsdecode(path)
    except TypeError:
        raise bad_option(option, f"expected a path, not {type(path).__name__}") from None
    if not text or "\0" in text:
        raise bad_option(option, f"{text!r} is not a path")
    return text


def checked_shapes(shapes: ShapesArg | None) -> Shapes:
    items = [(None, shapes)] if isinstance(shapes, (list, tuple)) else _items("--input-shape", shapes)
    if len(items) > 1 and any(name is None for name, _ in items):
        raise bad_option("--input-shape", "with several shapes, each needs its input's name")
    return [(name if name is None else _name("--input-shape", name), _dims(dims)) for name, dims in items]


def whole_number(value: Any) -> int | None:
    """`value` as an int if it is one, numpy's included."""
    try:
        return None if isinstance(value, bool) else int(value.__index__())
    except (AttributeError, TypeError):
        return None


def checked_opset(option: str, opset: object) -> int:
    number = whole_number(opset)
    if number is None or not _core.LOWEST_OPSET <= number <= _core.HIGHEST_OPSET:
        raise bad_option(option, f"{opset!r} is not a number from {_core.LOWEST_OPSET} to {_core.HIGHEST_OPSET}")
    return number


def _items(option: str, mapping: Any) -> list[tuple[Any, Any]]:
    if mapping is None:
        return []
    if not hasattr(mapping, "items"):
        raise bad_option(option, f"expected a dict, not {type(mapping).__name__}")
    return list(mapping.items())


def _name(option: str, name: object) -> str:
    if not isinstance(name, str) or not name:
        raise bad_option(option, f"{name!r} is not a name")
    return _unicode(option, name)


def _unicode(option: str, text: str) -> str:
    try:
        text.encode()
    except UnicodeEncodeError:
        raise bad_option(option, f"{text[:80]!a} is not valid Unicode") from None
    return text


def _dims(dims: Any) -> list[int | str]:
    if isinstance(dims, (str, bytes)) or not hasattr(dims, "__iter__"):
        raise bad_option("--input-shape", f"expected a list of sizes, such as [1, 3, 'h', 'w'], not {dims!r}")
    return [_dim(dim) for dim in dims]


def _dim(dim: object) -> int | str:
    if dim is None:
        return -1
    if isinstance(dim, str) and dim.isidentifier():
        return dim
    size = whole_number(dim)
    if size is None or not (size == -1 or 0 < size < 2**63):
        advice = "a size is a positive number, a name such as `batch`, or -1 for an unknown size"
        raise bad_option("--input-shape", f"{dim!r} is not a size", advice)
    return size


def _outputs(outputs: Sequence[str]) -> list[str]:
    if not hasattr(outputs, "__iter__"):
        raise bad_option("--outputs", f"expected a list of names, not {outputs!r}")
    names = [_name("--outputs", name) for name in ([outputs] if isinstance(outputs, str) else outputs)]
    if not names:
        raise bad_option("--outputs", "name at least one")
    if len(set(names)) < len(names):
        raise bad_option("--outputs", f"`{max(names, key=names.count)}` is named twice")
    return names


def _metadata_value(key: str, value: object) -> str:
    if isinstance(value, str):
        return _unicode("--metadata", value)
    if not isinstance(value, os.PathLike):
        raise bad_option("--metadata", f"the value of `{key}` is {type(value).__name__}, not a string or a Path")
    try:
        with open(value, encoding="utf-8-sig") as file:
            return file.read()
    except OSError as error:
        raise bad_option("--metadata", f"cannot read {os.fspath(value)}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise bad_option("--metadata", f"{os.fspath(value)} is not UTF-8 text") from None
