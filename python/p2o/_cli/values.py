"""Reads an option's value from the command line. The core says whether it is a good one."""

import os
import re
import unicodedata
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from .._errors import bad_option

_COMMA = "[,\N{FULLWIDTH COMMA}\N{IDEOGRAPHIC COMMA}]"


class _Malformed(Exception):
    pass


def parse(usage: str, words: list[str]) -> object:
    """The keyword's value, from each use of the flag. `usage` is the option's, such as `--rename OLD=NEW`."""
    flag, _, form = usage.partition(" ")
    try:
        return _PARSERS[form](words)
    except _Malformed as error:
        raise bad_option(flag, str(error)) from None


def numbers(words: list[str]) -> list[object]:
    """Sizes too. Commas or spaces part them, brackets may stand around, and a Chinese keyboard may have typed all."""
    text = unicodedata.normalize("NFKC", words[-1]).replace("\N{MINUS SIGN}", "-").strip(" '\"")
    if text.startswith(("[", "(", "\N{LEFT BLACK LENTICULAR BRACKET}")):
        text = text[1:].rstrip("]) \N{RIGHT BLACK LENTICULAR BRACKET}").removesuffix(",")
    items = [item.strip("'\"[]()") for item in re.split(rf"\s*{_COMMA}\s*|\s+", text.strip())] if text.strip() else []
    return [None if item in ("?", "None") else item if item.isidentifier() else _number([item]) for item in items]


def _number(words: list[str]) -> object:
    """A word that is no number stays as it is, for the core to refuse."""
    for kind in (int, float):
        with suppress(ValueError):
            return kind(words[-1])
    return words[-1]


def _choice(words: list[str]) -> str:
    return words[-1].strip().lower()


def _names(words: list[str]) -> list[str]:
    return [name.strip() for name in re.split(_COMMA, ",".join(words))]


def _pairs(words: list[str]) -> dict[str, str]:
    for word in words:
        if "=" not in word:
            raise _Malformed(f"`{word}` is not two parts with `=` between them")
    return _each_once(word.partition("=")[::2] for word in words)


def _renamings(words: list[str]) -> dict[str, str]:
    pairs = []
    for word in words:
        path = Path(word.removeprefix("@"))
        if "=" in word or not os.path.isfile(path):
            pairs.append(word)
            continue
        try:
            lines = path.read_text(encoding="utf-8-sig").splitlines()
        except (OSError, UnicodeError) as error:
            raise _Malformed(f"{path} cannot be read as UTF-8 text: {error}") from None
        pairs += [re.sub(r"\s*=\s*", "=", line.strip()) for line in lines if line.strip()]
    return _pairs(pairs)


def _metadata(words: list[str]) -> dict[str, object]:
    return {key: Path(text[1:]) if text.startswith("@") else text for key, text in _pairs(words).items()}


def _shapes(words: list[str]) -> dict[str | None, list[object]]:
    parts = [word.replace("\N{FULLWIDTH EQUALS SIGN}", "=").rpartition("=") for word in words]
    return _each_once((key.strip() if equals else None, numbers([dims])) for key, equals, dims in parts)


def _inputs(words: list[str]) -> object:
    bare = [word for word in words if "=" not in word or os.path.exists(word)]
    if bare and len(bare) < len(words):
        raise _Malformed("give pictures or .npz files, or else NAME=FILE once for each input")
    return bare or _pairs(words)


def _each_once(pairs: Iterable[tuple[Any, Any]]) -> dict[Any, Any]:
    found = {}
    for key, value in pairs:
        if key in found:
            raise _Malformed("given twice" if key is None else f"`{key}` is given twice")
        found[key] = value
    return found


_PARSERS: dict[str, Callable[[list[str]], object]] = {
    "FILE": lambda words: words[-1],
    "NAME": _choice,
    "LAYOUT": _choice,
    "N": _number,
    "T": _number,
    "A,B": _names,
    "PATTERN": _names,
    "A,B,C": numbers,
    "OLD=NEW": _renamings,
    "KEY=VALUE": _metadata,
    "NAME=DIMS": _shapes,
    "PATH": _inputs,
}
