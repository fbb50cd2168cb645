"""The `p2o` command: turns every way that a run can end into a message and an exit status."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]  # `signal` would import `enum`, a tenth of a small conversion
import gc
import os
import sys

from .._errors import ConversionError, refusal
from . import commands, terminal

DONE, REFUSED, WRONG_CALL = 0, 1, 2


def _interrupt(number: int, _: object) -> None:
    """Unwind as Ctrl-C does, so that no temporary file stays."""
    raise KeyboardInterrupt(number)


def main() -> int:
    for name in ("SIGTERM", "SIGHUP"):
        if hasattr(_signal, name) and _signal.getsignal(getattr(_signal, name)) == _signal.SIG_DFL:  # not under nohup
            _signal.signal(getattr(_signal, name), _interrupt)
    try:
        return _run(sys.argv[1:])
    except KeyboardInterrupt as interruption:
        terminal.tell("p2o: interrupted")
        number = int(interruption.args[0] if interruption.args else _signal.SIGINT)
    if os.name == "posix":  # a shell stops its loop only for a program that dies of the signal
        _signal.signal(number, _signal.SIG_DFL)
        os.kill(os.getpid(), number)
    return 128 + number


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
        # Else the collector walks every module's objects on exit, which takes a twentieth of a small conversion.
        gc.freeze()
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
