"""Does for a command line what other systems' shells do, and those of Windows leave to the program."""

import glob
import os
import re

from .._errors import refusal
from .._windows import IS_WINDOWS


def with_home(words: list[str]) -> list[str]:
    return [os.path.expanduser(word) if IS_WINDOWS and word.startswith(("~/", "~\\")) else word for word in words]


def matches(pattern: str) -> list[str]:
    """As in `dir`, `*` and `?` are the wildcards, and a bracket stands for itself."""
    if not (IS_WINDOWS and re.search(r"[*?]", os.path.splitdrive(pattern)[1])):
        return [pattern]
    found = sorted(glob.glob(pattern.replace("[", "[[]")))
    if not found:
        raise refusal("unreadable-file", f"no file matches {pattern}", file=pattern)
    return found
