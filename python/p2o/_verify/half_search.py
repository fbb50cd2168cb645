"""Finds the layers that must stay in float32 for a half-precision file to be within an error of the full one.

The full file is exact, so it stands for Paddle here. Every file is run in ONNX Runtime.
"""

from __future__ import annotations

import math
import os
import tempfile
from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path

import numpy as np

from .. import _core
from .._child import Child, ChildError
from .._errors import bad_option
from .._inference_yml import Normalisation
from . import given_inputs, in_child, measure, pictures
from .in_child import Array
from .inputs import InputSet, Maker
from .toolchains import TOOLCHAINS

# Each costs a conversion and a run. In a model with more layers, neighbours are tried together.
_MOST_TRIALS = 96
_KINDS_OF_PICTURE = 2
# Real inputs have shown several times the error of made-up ones.
MADE_UP_MARGIN = 2


def input_series(
    plan: _core.Plan,
    given: object,
    rename: Mapping[str, str],
    index_limits: Mapping[str, int],
    normalisation: Normalisation | None,
) -> list[Iterator[InputSet]]:
    """For each set of inputs, its candidates: the user's, or else seeded ones and drawn pictures."""
    limits = {rename.get(name, name): limit for name, limit in index_limits.items()}
    maker = Maker(plan.inputs, {}, limits, np.random.default_rng(0), normalisation)
    if given is not None:
        return [maker.around(given_inputs.fit(own, plan.inputs, rename)) for own in given_inputs.read(given)]
    has_image = any(map(pictures.is_image, plan.inputs))
    return [maker.seeded(), *maker.waking()[: _KINDS_OF_PICTURE * has_image + 1]]


def layers_to_keep(
    full: _core.Plan,
    halved: Callable[[list[str]], _core.Plan],
    layers: Sequence[_core.HalfLayer],
    series: list[Iterator[InputSet]],
    limit: float,
) -> tuple[list[str], float]:
    """Gives the layers' names, and the error with them kept. `halved` converts all but the named ones."""
    with tempfile.TemporaryDirectory(prefix="p2o-") as scratch, Child() as child:
        runner = _Runner(child, scratch)
        try:
            runner.load(full)
        except ChildError as failure:
            complaint = f"ONNX Runtime cannot load the model, so no error can be measured: {failure}"
            raise bad_option("--fp16-within", complaint, "use --fp16 with --keep-fp32") from None
        trials = [runner.first_accepted(candidates) for candidates in series]

        @cache
        def error_keeping(names: tuple[str, ...]) -> float:
            try:
                runner.load(halved([*names]))
                pairs = [pair for feeds, wanted in trials for pair in zip(runner.run(feeds), wanted, strict=True)]
            except ChildError:
                return math.inf
            return max(_error(got, want) for got, want in pairs)

        kept = () if error_keeping(()) <= limit else _search(error_keeping, layers, limit)
        if (error := error_keeping(kept)) > limit:
            complaint = "the model gives another answer each time, even in float32, so no error can be measured"
            raise bad_option("--fp16-within", complaint, "use --fp16 with --keep-fp32")
        return [*kept], error


def _search(
    error_keeping: Callable[[tuple[str, ...]], float], layers: Sequence[_core.HalfLayer], limit: float
) -> tuple[str, ...]:
    """Ranks the layers by the harm that each does alone for the bytes that it saves, and keeps the worst few."""
    weighted = [layer for layer in layers if layer["size"]]
    step = max(1, math.ceil(len(weighted) / _MOST_TRIALS))
    groups = [weighted[start : start + step] for start in range(0, len(weighted), step)]
    usual_size = sum(layer["size"] for layer in weighted) / max(len(groups), 1)

    def harm(group: list[_core.HalfLayer]) -> float:
        alone = error_keeping(tuple(layer["name"] for layer in weighted if layer not in group))
        # Independent errors add up as squares. Each layer counts for some bytes, so that few are kept.
        return alone * alone / (sum(layer["size"] for layer in group) + usual_size / 4)

    groups.sort(key=harm, reverse=True)
    choices = [tuple(layer["name"] for group in groups[:count] for layer in group) for count in range(len(groups) + 1)]
    first_good = bisect_left(choices, True, key=lambda names: error_keeping(names) <= limit)
    return choices[first_good] if first_good < len(choices) else tuple(layer["name"] for layer in layers)


def _error(got: Array, want: Array) -> float:
    if measure.looks_like_detections(want) and (order := measure.detection_order(got, want)) is not None:
        got = got[order]
    error = (measure.sigmoid_gap if _holds_chances(want) else measure.gap)(got, want).error
    return math.inf if error is None else error


def _holds_chances(array: Array) -> bool:
    """A sigmoid's results, not a softmax's. A detector that finds nothing gives only the rounding of its sigmoid."""
    is_within = array.dtype.kind == "f" and bool(((array >= 0) & (array <= 1)).all())
    return is_within and not np.allclose(np.atleast_1d(array).sum(axis=-1), 1, atol=1e-3)


class _Runner:
    def __init__(self, child: Child, scratch: str) -> None:
        self._child = child
        self._scratch = scratch
        self._outputs: list[str] = []

    def load(self, plan: _core.Plan) -> None:
        path, data = (os.path.join(self._scratch, name) for name in ("model.onnx", "weights"))
        for own in path, data:
            Path(own).unlink(missing_ok=True)  # the last session may still have it mapped
            Path(own).touch()
        plan.write(path, (data, "weights") if plan.needs_external_data else None)
        self._outputs = [output["name"] for output in plan.outputs]
        self._child.call(in_child.load_in_toolchain, TOOLCHAINS["onnxruntime"].load, path, self._scratch, [], {})

    def run(self, feeds: dict[str, Array]) -> list[Array]:
        return self._child.call(in_child.run_in_toolchain, self._outputs, feeds)

    def first_accepted(self, candidates: Iterator[InputSet]) -> tuple[dict[str, Array], list[Array]]:
        failure = None
        for inputs in candidates:
            try:
                return inputs.feeds, self.run(inputs.feeds)
            except ChildError as error:
                failure = failure or error
        raise bad_option("--fp16-within", f"the model fails on the inputs: {failure}", "give others with --inputs")
