"""Checks the form of an option's value, and reads it from the command line. The core says if it suits the model."""

import math
import numbers
import os
import re
import unicodedata
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from . import _core
from ._declaring import Unfit
from ._text import quoted, shortened

_LONGEST_PATH = 4096
_LARGEST_FLOAT32 = 3.4e38
_COMMA = "[,\N{FULLWIDTH COMMA}\N{IDEOGRAPHIC COMMA}]"


def path(value: Any) -> str:
    if not isinstance(value, (str, os.PathLike)):
        raise Unfit(f"expected a path, not {type(value).__name__}")
    text = os.fsdecode(value)
    if not text or "\0" in text or len(text) > _LONGEST_PATH:
        raise Unfit(f"{quoted(text)} is not a path")
    return text


def path_or_content(value: object) -> str | bytes:
    return bytes(value) if isinstance(value, (bytes, bytearray, memoryview)) else path(value)


def _whole(value: Any, lowest: int, highest: float) -> int | None:
    """numpy's integers count too."""
    with suppress(AttributeError, TypeError):
        if not isinstance(value, bool) and lowest <= value.__index__() <= highest:
            return int(value)
    return None


def opset(value: object) -> int:
    if (number := _whole(value, _core.LOWEST_OPSET, _core.HIGHEST_OPSET)) is None:
        raise Unfit(f"{quoted(value)} is not a number from {_core.LOWEST_OPSET} to {_core.HIGHEST_OPSET}")
    return number


def count(value: object) -> int:
    if (number := _whole(value, 0, math.inf)) is None:
        raise Unfit(f"{quoted(value)} is not a whole number from 0 up")
    return number


def magnitude(value: object) -> float:
    if not (isinstance(value, numbers.Real) and 0 <= float(value) < math.inf):
        raise Unfit(f"{quoted(value)} is not a number from 0 up")
    return float(value)


def for_each_channel(value: Any) -> list[float]:
    items = [*value] if isinstance(value, Iterable) and not isinstance(value, (str, bytes)) else [value]
    for item in items or [value]:
        if not (isinstance(item, numbers.Real) and abs(float(item)) < _LARGEST_FLOAT32):
            raise Unfit(f"{quoted(item)} is not a finite number", "give one number, or one for each channel")
    return [float(item) for item in items]


def divisors(value: object) -> list[float]:
    if min(map(abs, found := for_each_channel(value))) < 1 / _LARGEST_FLOAT32:
        raise Unfit("it divides, so it cannot be 0")
    return found


def one_of(*choices: str) -> Callable[[object], object]:
    def check(value: object) -> object:
        if value not in choices:
            raise Unfit(f"{quoted(value)} is not one of {', '.join(choices)}")
        return value

    return check


def name(value: object) -> str:
    if not isinstance(value, str) or not value:
        raise Unfit(f"{quoted(value)} is not a name")
    return _unicode(value)


def names(value: object) -> list[str]:
    if not isinstance(value, Iterable):
        raise Unfit(f"expected a list of names, not {quoted(value)}")
    if not (found := [*_once((name(item), None) for item in ([value] if isinstance(value, str) else value))]):
        raise Unfit("name at least one")
    return found


def text_or_file(value: object) -> object:
    if not isinstance(value, (str, os.PathLike)):
        raise Unfit(f"a value is {type(value).__name__}, not a string or a Path")
    return _unicode(value) if isinstance(value, str) else value


def function(value: object) -> object:
    if not callable(value):
        raise Unfit(f"{quoted(value)} is not a function")
    return value


def by_name(check: Callable[[Any], object], key: Callable[[Any], object] = name) -> Callable[[Any], dict[Any, Any]]:
    def check_each(mapping: Any) -> dict[Any, Any]:
        if not hasattr(mapping, "items"):
            raise Unfit(f"expected a dict, not {type(mapping).__name__}")
        return {key(own): check(value) for own, value in mapping.items()}

    return check_each


def shapes(value: object) -> dict[str | None, list[int | str]]:
    """None stands for the only input, and -1 for an unknown size without a name."""
    given = {None: value} if isinstance(value, (list, tuple)) else value
    found = by_name(_dims, key=lambda key: key if key is None else name(key))(given)
    if len(found) > 1 and None in found:
        raise Unfit("with several shapes, each needs its input's name")
    return found


def _dims(dims: object) -> list[int | str]:
    if isinstance(dims, (str, bytes)) or not isinstance(dims, Iterable):
        raise Unfit(f"expected a list of sizes, such as [1, 3, 'h', 'w'], not {quoted(dims)}")
    return [_dim(-1 if dim is None else dim) for dim in dims]


def _dim(dim: object) -> int | str:
    if size := dim if isinstance(dim, str) and dim.isidentifier() else _whole(dim, -1, 2**63 - 1):
        return size
    advice = "a size is a positive number, a name such as `batch`, or -1 for an unknown size"
    raise Unfit(f"{quoted(dim)} is not a size", advice)


def _unicode(text: str) -> str:
    try:
        text.encode()
    except UnicodeEncodeError:
        raise Unfit(f"{shortened(ascii(text))} is not valid Unicode") from None
    return text


def _once(pairs: Iterable[tuple[Any, Any]]) -> dict[Any, Any]:
    found = {}
    for key, value in pairs:
        if key in found:
            raise Unfit("given twice" if key is None else f"`{key}` is given twice")
        found[key] = value
    return found


def parse_number(words: list[str]) -> object:
    """A word that is no number stays as it is, for the check to refuse."""
    for kind in (int, float):
        with suppress(ValueError):
            return kind(words[-1])
    return words[-1]


def parse_list(words: list[str]) -> list[str]:
    return [name.strip() for name in re.split(_COMMA, ",".join(words))]


def parse_pairs(words: list[str]) -> dict[str, str]:
    for word in words:
        if "=" not in word:
            raise Unfit(f"`{word}` is not two parts with `=` between them")
    return _once(word.partition("=")[::2] for word in words)


def parse_metadata(words: list[str]) -> dict[str, object]:
    return {key: Path(text[1:]) if text.startswith("@") else text for key, text in parse_pairs(words).items()}


def parse_shapes(words: list[str]) -> dict[str | None, list[object]]:
    parts = [word.replace("\N{FULLWIDTH EQUALS SIGN}", "=").rpartition("=") for word in words]
    return _once((key.strip() if equals else None, parse_numbers([dims])) for key, equals, dims in parts)


def parse_numbers(words: list[str]) -> list[object]:
    """Sizes too. Commas or spaces part them, brackets may stand around, and a Chinese keyboard may have typed all."""
    text = unicodedata.normalize("NFKC", words[-1]).replace("\N{MINUS SIGN}", "-").strip(" '\"")
    if text.startswith(("[", "(", "\N{LEFT BLACK LENTICULAR BRACKET}")):
        text = text[1:].rstrip("]) \N{RIGHT BLACK LENTICULAR BRACKET}").removesuffix(",")
    items = [item.strip("'\"[]()") for item in re.split(rf"\s*{_COMMA}\s*|\s+", text.strip())] if text.strip() else []
    return [None if item in ("?", "None") else item if item.isidentifier() else parse_number([item]) for item in items]


def parse_inputs(words: list[str]) -> object:
    bare = [word for word in words if "=" not in word or os.path.isfile(word)]
    if bare and (len(bare) < len(words) or sum(word.endswith(".npy") for word in bare) > 1):
        raise Unfit("give pictures or .npz files, or else NAME=FILE once for each input")
    return bare or parse_pairs(words)
