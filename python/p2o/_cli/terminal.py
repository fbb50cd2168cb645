"""Writes to the standard streams, whatever their encoding and whether or not anyone still reads them."""

import errno
import io
import json
import os
import sys
from typing import TextIO

from .._errors import refusal
from .._windows import IS_WINDOWS

_READER_LEFT = (errno.EPIPE, errno.EINVAL) if IS_WINDOWS else (errno.EPIPE,)


def use_utf8_on_windows() -> None:
    """A pipe or a file would get the code page there, which cannot spell every name."""
    for stream in (sys.stdout, sys.stderr):
        if IS_WINDOWS and isinstance(stream, io.TextIOWrapper) and "PYTHONIOENCODING" not in os.environ:
            stream.reconfigure(encoding="utf-8", errors=stream.errors)


def show(text: str, *, aside: bool = False) -> None:
    """Print a result. `aside` sends it to standard error, for when the model itself goes to standard output."""
    error = _write(sys.stderr if aside else sys.stdout, text)
    if error and error.errno not in _READER_LEFT:  # as in `p2o ops | head`, which is no failure
        raise refusal("unwritable-file", f"cannot write to standard output: {error.strerror or error}")


def as_json(result: object) -> str:
    finite = json.loads(json.dumps(result, default=vars), parse_constant=lambda _: None)  # JSON has no infinity or NaN
    return json.dumps(finite, indent=2)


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
