"""The `p2o` command: turns every way that a run can end into a message and an exit status."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]  # `signal` would import `enum`, a tenth of a small conversion
import os
import sys

from .._errors import ConversionError, refusal
from . import commands, terminal

DONE, REFUSED, WRONG_CALL = 0, 1, 2


class _Terminated(KeyboardInterrupt):
    """SIGTERM, unwinding as Ctrl-C does so that no temporary file stays."""


def _terminate(*_: object) -> None:
    raise _Terminated


def main() -> int:
    _signal.signal(_signal.SIGTERM, _terminate)
    try:
        return _run(sys.argv[1:])
    except KeyboardInterrupt as stop:
        terminal.tell("p2o: interrupted")
        return 128 + int(_signal.SIGTERM if isinstance(stop, _Terminated) else _signal.SIGINT)


def _run(words: list[str]) -> int:
    as_json = "--json" in words
    try:
        return DONE if _dispatch(words) else REFUSED
    except ConversionError as error:
        return _refuse(error, as_json)
    except MemoryError:
        return _refuse(refusal("out-of-memory", "there is not enough memory for this model"), as_json)
    except Exception as error:
        if os.environ.get("P2O_TRACEBACK"):
            raise
        advice = "report this as a fault in p2o, with the output of a run with P2O_TRACEBACK=1"
        return _refuse(refusal("internal", f"{type(error).__name__}: {error}", advice), as_json)


def _dispatch(words: list[str]) -> bool:
    if plain := commands.plain_conversion(words):
        return commands.convert(plain)
    from .arguments import parse

    command, arguments = parse(words)
    return command(arguments)


def _refuse(error: ConversionError, as_json: bool) -> int:
    terminal.tell(str(error))
    if as_json:
        try:
            terminal.show_json({"problems": error.problems})
        except ConversionError:  # standard output is full
            return REFUSED
    return WRONG_CALL if any(problem.code == "bad-option" for problem in error.problems) else REFUSED
