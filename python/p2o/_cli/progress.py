"""A progress bar that appears on a terminal once a run has taken a second."""

from __future__ import annotations

import sys
import threading
import time

_DELAY_SECONDS = 1.0
_REFRESH_SECONDS = 0.1


class ProgressBar:
    """Drawn from a thread of its own, so that it also moves while the core or Paddle is busy."""

    def __init__(self, activity: str, after_writing: str = "", *, quiet: bool = False) -> None:
        self._activity = activity
        self._after_writing = after_writing
        self._is_watched = not quiet and sys.stderr is not None and sys.stderr.isatty()
        self._written = (0, 0)
        self._finished = threading.Event()
        self._thread = threading.Thread(target=self._draw, daemon=True)

    def __enter__(self) -> ProgressBar:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._finished.set()
        self._thread.join()

    def update(self, done: int, total: int) -> None:
        self._written = (done, total)

    def announce(self, activity: str) -> None:
        self._activity = activity

    def _draw(self) -> None:
        started = time.monotonic()
        if not self._is_watched or self._finished.wait(_DELAY_SECONDS):
            return
        from tqdm import tqdm

        with tqdm(file=sys.stderr, leave=False, unit="B", unit_scale=True, bar_format="{desc}") as bar:
            while True:
                done, total = self._written
                seconds = f"{time.monotonic() - started:.0f} s"
                if total and not (done == total and self._after_writing):
                    bar.n, bar.total = done, total
                    bar.bar_format = "writing {percentage:3.0f}%|{bar}| {n_fmt}B of {total_fmt}B, {desc}"
                    bar.set_description_str(seconds)
                else:
                    bar.bar_format = "{desc}"
                    bar.set_description_str(f"{self._after_writing if total else self._activity}, {seconds}")
                if self._finished.wait(_REFRESH_SECONDS):
                    return
