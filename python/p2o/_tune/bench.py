"""Runs conversions of one model on one set of inputs, in ONNX Runtime. The float32 file stands for Paddle."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from .. import _core
from .._errors import bad_option
from .._options import Options
from .._runtimes import RUNTIMES, onnx_file, onnx_runner
from .._runtimes.child import Child, ChildError
from .._runtimes.runtime import Array, Feeds
from .._sources import Source, temporary_folder
from .._verify import given_inputs, measure, pictures
from .._verify.input_rounds import Round, input_rounds
from .._verify.pairing import InputPairing, pair_inputs

_KINDS_OF_PICTURE = 2


class Bench:
    """`flag` is the option that asks for the measurements."""

    def __init__(self, child: Child, scratch: str, flag: str) -> None:
        self._child = child
        self._scratch = scratch
        self._flag = flag
        self._path = Path(scratch, "model.onnx")
        self._outputs: list[str] = []
        self._answers: list[tuple[Feeds, list[Array]]] = []

    def take_reference(self, exact: _core.Plan, source: Source, options: Options) -> None:
        """Records the exact file's answers to the user's inputs, or else to seeded ones and drawn pictures."""
        try:
            self._load(exact)
            file = self._child.call(onnx_file.describe, str(self._path))
        except ChildError as failure:
            complaint = f"ONNX Runtime cannot load the model, so no error can be measured: {failure}"
            raise bad_option(self._flag, complaint, "use --fp16 with --keep-fp32") from None
        model = source.model.inspect({})
        pairing = pair_inputs(model, file, options["rename"] or {})
        given = [] if options["inputs"] is None else given_inputs.read(options["inputs"])
        rounds = input_rounds(model, file, pairing, given, {}, source.settings.normalisation, seed=0)
        chosen = rounds.usual
        if not rounds.are_given:
            drawn = _KINDS_OF_PICTURE if any(map(pictures.is_image, model["inputs"])) else 0
            chosen = [rounds.usual[0], *rounds.waking[: drawn + 1]]
        self._answers = [self._first_accepted(alternatives, pairing) for alternatives in chosen]

    def error_of(self, plan: _core.Plan) -> float:
        """The worst over all inputs and outputs; infinite if the file fails."""
        try:
            self._load(plan)
            return max(
                _error(got, want)
                for feeds, wanted in self._answers
                for got, want in zip(self._run(feeds), wanted, strict=True)
            )
        except ChildError:
            return math.inf

    def _load(self, plan: _core.Plan) -> None:
        data = self._path.with_name("weights")
        for path in self._path, data:
            path.unlink(missing_ok=True)  # the last session may still have it mapped
            path.touch()
        plan.write(self._path, (data, data.name) if plan.needs_external_data else None)
        self._outputs = [output["name"] for output in plan.outputs]
        self._child.call(onnx_runner.load_in_child, RUNTIMES["onnxruntime"], str(self._path), self._scratch, [], {})

    def _run(self, feeds: Feeds) -> list[Array]:
        return self._child.call(onnx_runner.run_in_child, self._outputs, feeds)

    def _first_accepted(self, alternatives: Round, pairing: InputPairing) -> tuple[Feeds, list[Array]]:
        failure = None
        for inputs in alternatives:
            feeds = pairing.for_file(inputs.feeds)
            try:
                return feeds, self._run(feeds)
            except ChildError as error:
                failure = failure or error
        raise bad_option(self._flag, f"the model fails on the inputs: {failure}", "give others with --inputs")


@contextmanager
def bench_for(flag: str, exact: _core.Plan, source: Source, options: Options) -> Iterator[Bench]:
    with temporary_folder() as scratch, Child() as child:
        bench = Bench(child, scratch, flag)
        bench.take_reference(exact, source, options)
        yield bench


def _error(got: Array, want: Array) -> float:
    if measure.looks_like_detections(want) and (order := measure.detection_order(got, want)) is not None:
        got = got[order]
    gap = measure.sigmoid_gap(got, want) if _holds_probabilities(want) else measure.gap(got, want)
    return math.inf if gap.error is None else gap.error


def _holds_probabilities(array: Array) -> bool:
    """A sigmoid's results, not a softmax's. A detector that finds nothing gives only the rounding of its sigmoid."""
    is_within = array.dtype.kind == "f" and bool(((array >= 0) & (array <= 1)).all())
    return is_within and not np.allclose(np.atleast_1d(array).sum(axis=-1), 1, atol=1e-3)
