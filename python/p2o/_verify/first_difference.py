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
    agreed: set[int] = set()
    worst = 0.0
    leap: tuple[InnerValue, measure.Gap] | None = None
    for value, gap in _gaps(trial, values):
        # A small fault shows as a leap out of the rounding noise, maybe long before it passes the tolerance.
        if leap is None and not trial.onnx.file.has_fp16 and not gap.within(max(_ROUNDING, _LEAP * worst)):
            leap = value, gap
        if not gap.within(tolerance):
            return _difference(trial, values, *(leap or (value, gap)), agreed)
        if leap is None:
            agreed.add(value["id"])
            worst = max(worst, gap.error or 0.0)
    return _difference(trial, values, *leap, agreed) if leap else None


def _gaps(trial: Trial, values: list[InnerValue]) -> Iterator[tuple[InnerValue, measure.Gap]]:
    origins = trial.paddle.flow["origins"]
    ties = trial.ties
    shared = [(trial.pairing.inner[value["id"]], value) for value in values if _is_comparable(trial, value)]
    for part in _parts(shared):
        wanted = trial.paddle.run([value["id"] for _, value in part], trial.feeds)
        found = trial.run_file([name for name, _ in part], held=ties.quantized if ties else None)
        for (name, value), got, want in zip(part, found, wanted, strict=True):
            if ties and name in ties.quantized and name not in ties.wrong:  # it differs only on ties
                yield value, measure.Gap(0.0)
                continue
            if got.dtype == np.float16:  # --fp16 leaves inner values so
                got = got.astype(want.dtype)
            yield value, measure.for_op(origins[value["id"]]["computed_by"])(got, want)


def _is_comparable(trial: Trial, value: InnerValue) -> bool:
    if value["id"] not in trial.pairing.inner or value["dtype"] == "bfloat16":
        return False
    origin = trial.paddle.flow["origins"][value["id"]]
    # The graph that Paddle is given has lost what `dequantize_linear` keeps for training.
    is_lost = value["op"] == "dequantize_linear" and origin["result"] > 0
    return not (origin["is_random"] or is_lost)


def _parts(shared: list[tuple[str, InnerValue]]) -> Iterator[list[tuple[str, InnerValue]]]:
    start = elements = 0
    for end, (_, value) in enumerate(shared, 1):
        elements += prod(size if isinstance(size, int) else _UNKNOWN_SIZE for size in value["shape"] or ())
        if elements >= _MOST_ELEMENTS_A_RUN or end == len(shared):
            yield shared[start:end]
            start = end
            elements = 0


def _difference(
    trial: Trial, values: list[InnerValue], value: InnerValue, gap: measure.Gap, agreed: set[int]
) -> Difference:
    origins = trial.paddle.flow["origins"]
    behind: set[int] = set()
    pending = [value["id"]]
    while pending:
        operands = (origins.keys() & origins[pending.pop()]["operands"]) - agreed - behind
        behind |= operands
        pending += operands
    # A batch norm folded into a convolution bears the batch norm's name, but the fault may be in either.
    weights = {operand for operand in behind if origins[operand]["op"] == "parameter"}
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
