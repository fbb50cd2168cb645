"""A forked process to call functions in, since Paddle and the runtimes crash on some programs."""

import ctypes
import multiprocessing
import os
import signal
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool

MOST_SECONDS = 60
STDERR = 2
M_PERTURB = -6  # of glibc's mallopt


class Died(Exception):
    """The process crashed or hung."""


class Worker:
    def __init__(self):
        self._pool = None

    def call(self, function, *arguments):
        self._pool = self._pool or ProcessPoolExecutor(1, multiprocessing.get_context("fork"), _silence)
        try:
            return self._pool.submit(_in_time, function, *arguments).result()
        except BrokenProcessPool:
            self.stop()
            raise Died from None

    def stop(self):
        """The next call gets a fresh process."""
        if self._pool:
            self._pool.shutdown()
        self._pool = None


def _silence():
    os.dup2(os.open(os.devnull, os.O_WRONLY), STDERR)


def fill_new_memory(byte):
    """Lets a result that Paddle never wrote differ from one run to the next. Only glibc can."""
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(M_PERTURB, byte)


def _in_time(function, *arguments):
    signal.alarm(MOST_SECONDS)
    try:
        return function(*arguments)
    finally:
        signal.alarm(0)
