"""Writes to the standard streams, whatever their encoding and whether or not anyone still reads them."""

from __future__ import annotations

import os
import sys

from .._errors import refusal
from .._record import plain

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import TextIO


def show(text: str, *, aside: bool = False) -> None:
    """Print a result. `aside` sends it to standard error, for when the model itself goes to standard output."""
    error = _write(sys.stderr if aside else sys.stdout, text)
    if error and not isinstance(error, BrokenPipeError):  # as in `p2o ops | head`, which is no failure
        raise refusal("unwritable-file", f"cannot write to standard output: {error.strerror or error}")


def show_json(value: object, *, aside: bool = False) -> None:
    import json

    show(json.dumps(plain(value), indent=2), aside=aside)


def tell(text: str) -> None:
    """Print an error or a warning."""
    _write(sys.stderr, text)


def _write(stream: TextIO | None, text: str) -> OSError | None:
    if stream is None:
        return None
    encoding = stream.encoding or "utf-8"
    try:
        stream.write(text.encode(encoding, "backslashreplace").decode(encoding) + "\n")
        stream.flush()
    except OSError as error:
        # Python flushes once more as it exits, and would complain then.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        return error
    return None
