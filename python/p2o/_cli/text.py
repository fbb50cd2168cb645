"""Small pieces of the summaries."""

from collections.abc import Sequence

from .._errors import escaped


def byte_size(count: int) -> str:
    for unit, scale in (("GB", 10**9), ("MB", 10**6), ("kB", 10**3)):
        if count >= scale:
            return f"{count / scale:.1f} {unit}"
    return f"{count} bytes"


def table(rows: Sequence[Sequence[str]], indent: str = "  ") -> list[str]:
    cells = [[escaped(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return [(indent + "  ".join(map(str.ljust, row, widths))).rstrip() for row in cells]


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def tensor_type(dtype: str, shape: Sequence[int | str] | None) -> str:
    return f"{dtype}[...]" if shape is None else f"{dtype}[{', '.join(map(str, shape))}]"
