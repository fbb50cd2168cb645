"""Runs conversions of one model in ONNX Runtime. The float32 file stands for Paddle."""

from __future__ import annotations

import math
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from .. import _core
from .._errors import ConversionError, Problem
from .._options import Options
from .._results import Agreement
from .._runtimes import onnx_file, onnx_runner, onnxruntime
from .._runtimes.child import Child, ChildError
from .._runtimes.runtime import Array, Feeds
from .._sources import Source, temporary_folder
from .._verify import decisions, measure
from .._verify.input_rounds import Round
from . import observing
from .samples import Samples

_TIMED_SECONDS = 1.0
_FEWEST_TIMED_ROUNDS = 3
_MOST_TIMED_ROUNDS = 50
# On Windows, the clock of a thread ticks only every 16 ms.
_clock = time.perf_counter if sys.platform == "win32" else time.thread_time


class Case(NamedTuple):
    feeds: Feeds
    wanted: list[Array]


class CannotRunError(ConversionError):
    """ONNX Runtime does not take the float32 file."""


class Bench:
    """`flag` is the option that asks for the measurements."""

    def __init__(
        self, child: Child, scratch: str, flag: str, exact: _core.Plan, source: Source, options: Options
    ) -> None:
        self.scratch = scratch
        self._child = child
        self._flag = flag
        self._threshold = source.settings.threshold
        self._outputs = [output["name"] for output in exact.outputs]
        self._is_for_onnxruntime = options["target"] in (None, "onnxruntime")
        self._exact_path = self._written(exact, "exact")
        self._load_or_refuse(self._exact_path)
        self.samples = Samples(source, child.call(onnx_file.describe, self._exact_path), options)

    def cases(self, rounds: Iterable[Round]) -> list[Case]:
        """The exact file's answers."""
        self._load_or_refuse(self._exact_path)
        return [Case(*self._first_accepted(alternatives, self._run)) for alternatives in rounds]

    def observe(self, probed: _core.Plan, rounds: Iterable[Round]) -> dict[str, observing.Statistics]:
        self._load_or_refuse(self._written(probed, "trial"))
        probes = probed.probes or []
        for alternatives in rounds:
            self._first_accepted(
                alternatives, lambda feeds: self._child.call(observing.observe_in_child, probes, feeds) or []
            )
        return self._child.call(observing.statistics_in_child)

    def answers(self, plan: _core.Plan, cases: Sequence[Case]) -> list[list[Array]]:
        """With rounding after every node in half precision. A file that fails gives one NaN for each output."""
        path = self._written(plan, "trial")
        try:
            self._load(path)
            return [self._run(case.feeds) for case in cases]
        except ChildError:
            return [[np.array(np.nan)] * len(self._outputs)] * len(cases)

    def agreements(self, answers: list[list[Array]], cases: Sequence[Case]) -> list[Agreement]:
        return decisions.agreements(self._outputs, answers, [case.wanted for case in cases], self._threshold)

    def time_ratio(self, plan: _core.Plan, cases: Sequence[Case]) -> float | None:
        """Over that of the exact file, on one thread. `None` for another runtime's file."""
        if self._is_for_onnxruntime:
            with suppress(ChildError):
                paths = self._written(plan, "trial"), self._exact_path
                return self._child.call(_time_ratio_in_child, paths, [case.feeds for case in cases])
        return None

    def _written(self, plan: _core.Plan, name: str) -> str:
        model = Path(self.scratch, f"{name}.onnx")
        data = model.with_suffix(".data")
        for path in model, data:
            path.unlink(missing_ok=True)  # the last session may still have it mapped
            path.touch()
        plan.write(model, (data, data.name) if plan.needs_external_data else None)
        return str(model)

    def _load(self, path: str) -> None:
        runtime = onnxruntime.RUNTIME if self._is_for_onnxruntime else onnxruntime.STAND_IN
        self._child.call(onnx_runner.load_in_child, runtime, path, self.scratch, [], {})

    def _load_or_refuse(self, path: str) -> None:
        try:
            self._load(path)
        except ChildError as failure:
            message = f"{self._flag}: ONNX Runtime cannot load the model, so no error can be measured: {failure}"
            raise CannotRunError(
                [Problem(code="bad-option", message=message, help="use --fp16 with --keep-fp32")]
            ) from None

    def _run(self, feeds: Feeds) -> list[Array]:
        return self._child.call(onnx_runner.run_in_child, self._outputs, feeds)

    def _first_accepted(self, alternatives: Round, run: Callable[[Feeds], list[Array]]) -> tuple[Feeds, list[Array]]:
        failure = None
        for inputs in alternatives:
            feeds = self.samples.pairing.for_file(inputs.feeds)
            try:
                return feeds, run(feeds)
            except ChildError as error:
                failure = failure or f"the inputs ({inputs.label}): {error}"
        message = f"{self._flag}: the model fails on {failure}"
        raise CannotRunError([Problem(code="bad-option", message=message, help="give others with --inputs")])


@contextmanager
def bench_for(flag: str, exact: _core.Plan, source: Source, options: Options) -> Iterator[Bench]:
    with temporary_folder() as scratch, Child() as child:
        yield Bench(child, scratch, flag, exact, source, options)


def largest_error(answers: list[list[Array]], cases: Sequence[Case]) -> float:
    """Over all inputs and outputs; infinite if the file fails."""
    return max(
        _error(got, want)
        for found, case in zip(answers, cases, strict=True)
        for got, want in zip(found, case.wanted, strict=True)
    )


def _error(got: Array, want: Array) -> float:
    if measure.looks_like_detections(want) and (order := measure.detection_order(got, want)) is not None:
        got = got[order]
    gap = measure.sigmoid_gap(got, want) if _holds_probabilities(want) else measure.gap(got, want)
    return math.inf if gap.error is None else gap.error


def _holds_probabilities(array: Array) -> bool:
    """A sigmoid's results, not a softmax's. A detector that finds nothing gives only the rounding of its sigmoid."""
    is_within = array.dtype.kind == "f" and bool(((array >= 0) & (array <= 1)).all())
    return is_within and not np.allclose(np.atleast_1d(array).sum(axis=-1), 1, atol=1e-3)


def _time_ratio_in_child(paths: Sequence[str], all_feeds: Sequence[Feeds]) -> float:
    """The two take turns, and each counts with its best round, which other work on the machine disturbs least."""
    sessions = [onnxruntime.session(path, threads=1) for path in paths]
    rounds: list[list[float]] = []
    while len(rounds) < _FEWEST_TIMED_ROUNDS or (np.sum(rounds) < _TIMED_SECONDS and len(rounds) < _MOST_TIMED_ROUNDS):
        rounds.append([])
        for session in sessions:
            start = _clock()
            for feeds in all_feeds:
                session.run(None, feeds)
            rounds[-1].append(_clock() - start)
    reduced, exact = np.min(rounds, axis=0)
    return float(reduced / exact)
