"""Refusals as data, and how they read."""

from __future__ import annotations

import errno
import re
from collections.abc import Iterable
from dataclasses import dataclass
from importlib.util import find_spec

from ._text import escaped, shortened

NO_ROOM = (errno.ENOSPC, errno.EFBIG, errno.EDQUOT)
_LONGEST_QUOTE = 300


@dataclass(kw_only=True)
class Problem:
    """One cause of a refusal."""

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
        self.message, self.help = _brief(self.message), self.help and _brief(self.help)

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


def unreadable(path: str, error: OSError) -> ConversionError:
    return refusal("unreadable-file", f"cannot read {path}: {error.strerror or error}", file=path)


def require_packages(purpose: str, *modules: str) -> None:
    """Refuse unless `modules` are installed. Imports none of them."""
    # Never advise `p2o[...]`: on PyPI that name is another project's.
    missing = " ".join({"paddle": "paddlepaddle"}.get(name, name) for name in modules if find_spec(name) is None)
    if missing:
        raise refusal("missing-package", f"{purpose} needs more than is installed: pip install {missing}")
