"""The `p2o` command: turns every way that a run can end into a message and an exit status."""

import os
import signal
import sys
from contextlib import suppress

from .._errors import ConversionError, refusal
from . import arguments, other_converters, summaries, terminal, windows_shell

DONE, REFUSED, WRONG_CALL = 0, 1, 2


def _interrupt(number: int, _: object) -> None:
    """Unwind as Ctrl-C does, so that no temporary file stays."""
    raise KeyboardInterrupt(number)


def main() -> int:
    for name in ("SIGTERM", "SIGHUP", "SIGBREAK"):
        if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) == signal.SIG_DFL:  # not under nohup
            signal.signal(getattr(signal, name), _interrupt)
    terminal.use_utf8_on_windows()
    try:
        return _run(windows_shell.with_home(sys.argv[1:]))
    except KeyboardInterrupt as interruption:
        terminal.tell("p2o: interrupted")
        number = int(interruption.args[0] if interruption.args else signal.SIGINT)
    if os.name == "posix":  # a shell stops its loop only for a program that dies of the signal
        signal.signal(number, signal.SIG_DFL)
        os.kill(os.getpid(), number)
    return 128 + number


def _run(words: list[str]) -> int:
    try:
        call = other_converters.parse(words) or arguments.parse(words)
        return DONE if call.run(call) else REFUSED
    except ConversionError as refused:
        error = refused
    except MemoryError:
        error = refusal("out-of-memory", "there is not enough memory for this model")
    except Exception as fault:
        if os.environ.get("P2O_TRACEBACK"):
            raise
        advice = "report this as a fault in p2o, with the output of a run with P2O_TRACEBACK=1"
        error = refusal("internal", f"{type(fault).__name__}: {fault}", advice)
    terminal.tell(summaries.of_problems(error.problems))
    if "--json" in words:
        with suppress(ConversionError):  # standard output is full
            terminal.show(terminal.as_json({"problems": error.problems}))
    return WRONG_CALL if any(problem.code == "bad-option" for problem in error.problems) else REFUSED
