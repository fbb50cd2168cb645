"""Refusals as data, and how they read."""

from __future__ import annotations

import errno
import re
from collections.abc import Iterable
from dataclasses import dataclass

NO_ROOM = (errno.ENOSPC, errno.EFBIG, errno.EDQUOT)
_LONGEST_QUOTE = 300


@dataclass(kw_only=True)
class Problem:
    """One cause of a refusal.

    Attributes:
        code: The kind of problem, such as `unsupported-op`. Programs can match on it, since a code never changes.
        message: What is wrong.
        help: What to do about it.
        file: The file in which it lies.
        op: The Paddle op.
        index: That op's position in the graph file.
        layer: The layer that made the op, if the model records one.
        count: How many ops share the problem. The fields above describe the first.
        lowest_opset: The opset that would solve it.
    """

    code: str
    message: str
    help: str | None = None
    file: str | None = None
    op: str | None = None
    index: int | None = None
    layer: str | None = None
    count: int = 1
    lowest_opset: int | None = None

    def __post_init__(self) -> None:
        """A name or a path of any length may be quoted, also by the core."""
        if self.file and len(self.file) > _LONGEST_QUOTE:
            self.message = self.message.replace(self.file, shortened(self.file))
        self.message = _brief(self.message)
        self.help = self.help and _brief(self.help)

    def __str__(self) -> str:
        lines = [f"error[{self.code}]: {self.message}"]
        if place := _place(self):
            lines.append(f"  at: {place}")
        if self.help:
            lines.append(f"  help: {self.help}")
        return "\n".join(map(escaped, lines))


def _brief(text: str) -> str:
    def short(quote: re.Match[str]) -> str:
        return shortened(quote[0]) if len(quote[0]) > _LONGEST_QUOTE else quote[0]

    return re.sub(r"`[^`]*`|[^\s`]+", short, text)


def _place(problem: Problem) -> str:
    parts = [problem.op] if problem.op else []
    file = problem.file and shortened(problem.file, _LONGEST_QUOTE)
    if problem.index is not None:
        parts.append(f"op {problem.index} of {file}" if file else f"op {problem.index}")
    elif file and file not in problem.message and file == problem.file:
        parts.append(file)
    if problem.layer:
        parts.append(f"layer {problem.layer}")
    place = ", ".join(parts)
    return f"{place} (the first of {problem.count})" if problem.count > 1 else place


class ConversionError(Exception):
    """p2o cannot do what was asked. `problems` lists every cause."""

    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = list(problems)
        super().__init__(self.problems)

    def __str__(self) -> str:
        return "\n".join(map(str, self.problems))


def refusal(code: str, message: str, help: str | None = None, *, file: str | None = None) -> ConversionError:
    return ConversionError([Problem(code=code, message=message, help=help, file=file)])


def bad_option(option: str, complaint: str, help: str | None = None) -> ConversionError:
    return refusal("bad-option", f"{option}: {complaint}", help)


def escaped(text: str) -> str:
    """`text` on one line, with nothing that a terminal would act on. Names from a model can hold anything."""
    return "".join(c if c.isprintable() or c == "\u3000" else ascii(c)[1:-1] for c in text)


def shortened(text: str, most: int = 80) -> str:
    return text if len(text) <= most else f"{text[: most // 2]}...{text[3 - most // 2 :]}"
