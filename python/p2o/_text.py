"""Small pieces of text for people."""

import reprlib
from collections.abc import Mapping, Sequence


def escaped(text: str) -> str:
    """`text` on one line, with nothing that a terminal would act on. Names from a model can hold anything."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() or c == "\u3000" else ascii(c)[1:-1] for c in text)


def byte_size(count: int) -> str:
    for unit, scale in (("GB", 10**9), ("MB", 10**6), ("kB", 10**3)):
        if count >= scale:
            return f"{count / scale:.1f} {unit}"
    return f"{count} bytes"


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def tensor_type(dtype: str, shape: Sequence[int | str] | None) -> str:
    return f"{dtype}[...]" if shape is None else f"{dtype}[{', '.join(map(str, shape))}]"


def listed(names: Sequence[str], most: int = 12) -> str:
    shown = ", ".join(f"`{name}`" for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most} more"


def table(rows: Sequence[Sequence[str]], indent: str = "  ") -> list[str]:
    cells = [[escaped(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return [(indent + "  ".join(map(str.ljust, row, widths))).rstrip() for row in cells]


def replaced(text: str, replacements: Mapping[str, str]) -> str:
    for old, new in replacements.items():
        text = text.replace(old, new)
    return text


def shortened(text: str, most: int = 80) -> str:
    return text if len(text) <= most else f"{text[: most // 2]}...{text[3 - most // 2 :]}"


def quoted(value: object) -> str:
    """A value of the user's, in less than a line."""
    return shortened(repr(value) if isinstance(value, str) and len(value) < 80 else reprlib.repr(value))
