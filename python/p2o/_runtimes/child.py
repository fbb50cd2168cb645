"""Calls functions in a second Python process, where Paddle or a runtime can print, abort and set flags at will."""

from __future__ import annotations

import os
import pickle
import re
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from typing import ParamSpec, TypeVar, cast

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")

_START = "import sys; sys.path[:] = sys.argv[1:]; from p2o._runtimes.child import serve; serve()"
_ENVIRONMENT = {
    # Paddle's plain CPU kernels are the reference: oneDNN's give other answers for some windows.
    "FLAGS_use_mkldnn": "0",
    "FLAGS_use_onednn": "0",
    "FLAGS_pir_apply_inplace_pass": "0",
    # Left to its own order, the executor can read a tensor array before a nested loop has filled it.
    "FLAGS_new_executor_sequential_run": "1",
    "GLOG_minloglevel": "2",
    "ORT_DISABLE_TELEMETRY": "1",
}


class ChildError(Exception):
    """The function raised, or its process died. The message is one line."""


class Child:
    """Starts on the first call, and again after a crash."""

    def __init__(self, *, sees_gpus: bool = False) -> None:
        self._environment = _ENVIRONMENT if sees_gpus else _ENVIRONMENT | {"CUDA_VISIBLE_DEVICES": ""}
        self._process: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> Child:
        self._log = tempfile.TemporaryFile()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop()
        self._log.close()

    def call(
        self, function: Callable[_Arguments, _Result], *args: _Arguments.args, **kwargs: _Arguments.kwargs
    ) -> _Result:
        process = self._process or self._start()
        assert process.stdin and process.stdout
        try:
            pickle.dump((function, args, kwargs), process.stdin)
            process.stdin.flush()
            succeeded, answer = pickle.load(process.stdout)
        except (OSError, EOFError, pickle.UnpicklingError):
            raise ChildError(self._cause_of_death(process)) from None
        if not succeeded:
            raise ChildError(answer)
        return cast(_Result, answer)

    def _start(self) -> subprocess.Popen[bytes]:
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("FLAGS_")}
        program = sys.executable
        if sys.platform == "win32" and sys.prefix != sys.base_prefix:
            # A virtual environment's python.exe only launches the real one, which would outlive it and hold our files.
            inherited["__PYVENV_LAUNCHER__"] = program
            program = getattr(sys, "_base_executable", program)
        try:
            self._process = subprocess.Popen(
                [program, "-c", _START, *map(str, sys.path)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._log,
                env=inherited | self._environment,
            )
        except OSError as error:
            raise ChildError(f"cannot start {sys.executable}: {error.strerror}") from None
        return self._process

    def _cause_of_death(self, process: subprocess.Popen[bytes]) -> str:
        with suppress(subprocess.TimeoutExpired):
            process.wait(5)
        self._stop()
        self._log.seek(0)
        last_words = self._log.read().decode(errors="replace")
        self._log.seek(0)
        self._log.truncate()
        status = process.returncode
        ending = f"signal {-status}" if status < 0 else f"status {status}"
        fatal = re.search(r"FatalError: .*|what\(\): .*|^\w*Error: .*", last_words, re.MULTILINE)
        return f"its process ended with {ending}" + (f" ({gist(fatal[0])})" if fatal else "")

    def _stop(self) -> None:
        if process := self._process:
            self._process = None
            process.kill()
            with suppress(OSError), process:  # closes the pipes and waits
                pass


def serve() -> None:
    # Ctrl-C reaches this process too. On Windows, the parent notices it only once this one has answered or ended.
    if signal.getsignal(signal.SIGINT) == signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    requests = os.fdopen(0, "rb")
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever is printed goes to the log
    while requests.peek(1):
        try:
            function, args, kwargs = pickle.load(requests)
            answer = (True, function(*args, **kwargs))
        except BaseException as error:  # a panic in a Rust runtime is no Exception
            answer = (False, gist(str(error)) or type(error).__name__)
        pickle.dump(answer, answers)
        answers.flush()


def gist(message: str) -> str:
    """Paddle puts the model author's call stack before the cause, and its own source lines after."""
    if causes := list(re.finditer(r"^\s*(\(\w+\) |\w+Error: )", message, re.MULTILINE)):
        message = message[causes[-1].start() :]
    message = re.sub(r"\[Hint: .*?\](?=\s*\(at )|\(at \S+:\d+\)", "", message, flags=re.DOTALL)
    gist = " ".join(message.split())
    return gist if len(gist) <= 600 else gist[:600] + " ..."
