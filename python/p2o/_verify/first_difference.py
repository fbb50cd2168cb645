"""Finds where a file of ours parts from Paddle. Its inner values bear the names of the Paddle results they equal."""

from __future__ import annotations

from collections.abc import Iterator
from math import prod
from typing import TYPE_CHECKING

import numpy as np

from .._results import Difference
from . import measure

if TYPE_CHECKING:
    from .._core import InnerValue
    from .trial import Trial

_MOST_ELEMENTS_A_RUN = 2**26  # each inner value is held twice, so a large model takes several runs
_UNKNOWN_SIZE = 64
_ROUNDING = 1e-5
_LEAP = 50


def find(trial: Trial, values: list[InnerValue], tolerance: float) -> Difference | None:
    origins, file = trial.paddle.flow["origins"], trial.onnx.file
    shared = [
        (trial.pairing.inner[value["id"]], value)
        for value in values
        if value["id"] in trial.pairing.inner and value["dtype"] != "bfloat16" and not origins[value["id"]]["is_random"]
        # The graph that Paddle is given has lost what `dequantize_linear` keeps for training.
        if value["op"] != "dequantize_linear" or origins[value["id"]]["result"] == 0
    ]
    agreed: set[int] = set()
    worst = 0.0
    leap: tuple[InnerValue, measure.Gap] | None = None
    for part in _parts(shared):
        wanted = trial.paddle.run([value["id"] for _, value in part], trial.feeds)
        found = trial.onnx.run(
            [name for name, _ in part], trial.pairing.onnx_feeds(trial.feeds), trial.ties and trial.ties.levels
        )
        for (name, value), got, want in zip(part, found, wanted, strict=True):
            if got.dtype == np.float16:  # --fp16 leaves inner values in half precision
                got = got.astype(want.dtype)
            gap = (measure.sigmoid_gap if origins[value["id"]]["computed_by"] == "sigmoid" else measure.gap)(got, want)
            if trial.ties and name in trial.ties.levels and name not in trial.ties.wrong:  # it differs only on ties
                gap = measure.Gap(0.0)
            # A small fault shows as a leap out of the rounding noise, maybe long before it passes the tolerance.
            if leap is None and not file.has_half_precision and not gap.within(max(_ROUNDING, _LEAP * worst)):
                leap = value, gap
            if not gap.within(tolerance):
                return _difference(trial, values, *(leap or (value, gap)), agreed)
            if leap is None:
                agreed.add(value["id"])
                worst = max(worst, gap.error or 0.0)
    return _difference(trial, values, *leap, agreed) if leap else None


def _parts(shared: list[tuple[str, InnerValue]]) -> Iterator[list[tuple[str, InnerValue]]]:
    start = elements = 0
    for end, (_, value) in enumerate(shared, 1):
        elements += prod(size if isinstance(size, int) else _UNKNOWN_SIZE for size in value["shape"] or ())
        if elements >= _MOST_ELEMENTS_A_RUN or end == len(shared):
            yield shared[start:end]
            start, elements = end, 0


def _difference(
    trial: Trial, values: list[InnerValue], value: InnerValue, gap: measure.Gap, agreed: set[int]
) -> Difference:
    origins = trial.paddle.flow["origins"]
    behind: set[int] = set()
    pending = [value["id"]]
    while pending:
        operands = {own for own in origins[pending.pop()]["operands"] if own in origins} - agreed - behind
        behind |= operands
        pending += operands
    # A batch norm folded into a convolution bears the batch norm's name, but the fault may be in either.
    weights = {own for own in behind if origins[own]["op"] == "parameter"}
    folded = [inner for inner in values if inner["id"] in behind and weights & {*origins[inner["id"]]["operands"]}]
    merged = [inner["layer"] or inner["name"] for inner in folded]
    return Difference(
        name=value["name"],
        op=value["op"],
        layer=value["layer"],
        merged=[name for name in dict.fromkeys(merged) if name != value["layer"]],
        error=gap.error,
        detail=gap.detail,
    )
