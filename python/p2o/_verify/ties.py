"""Judges a quantised model. A value that lies between two levels may take either, and every later layer then differs.

So the file is run with each quantiser's readers given Paddle's levels. Each step then starts from Paddle's values, and
must give Paddle's levels wherever its input is no tie. A wrong scale moves values that are none.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from . import measure
from .in_child import Array
from .pairing import Pairing
from .runners import OnnxRunner, PaddleRunner

_ROUNDING = 1e-5
_NEAR_A_TIE = 1e-4  # of the largest magnitude; a step between 8-bit levels is 80 times that


class Ties(NamedTuple):
    levels: dict[str, Array]  # Paddle's, by the file's name for the value
    found: int
    wrong: set[str]  # the values that also differ where there is no tie


def is_quantiser(op: str) -> bool:
    return "quantize" in op.replace("dequantize", "")


def find_ties(paddle: PaddleRunner, onnx: OnnxRunner, pairing: Pairing, feeds: Mapping[str, Array]) -> Ties | None:
    """None if the file does not show its quantisers' results."""
    steps = list(_steps(paddle, pairing))
    if not steps or not onnx.toolchain.shows_inner_values:
        return None
    names = [pairing.inner[result] for result, _ in steps]
    values = paddle.run([value for step in steps for value in step], feeds)
    levels = dict(zip(names, values[::2], strict=True))
    counts = {}
    results = onnx.run(names, pairing.onnx_feeds(feeds), held=levels)
    for (result, _), got, want, x in zip(steps, results, values[::2], values[1::2], strict=True):
        gives_values = "dequantize" in paddle.flow["origins"][result]["op"]
        counts[pairing.inner[result]] = None if measure.type_gap(got, want) else _count(got, want, x, gives_values)
    return Ties(levels, sum(filter(None, counts.values())), {name for name, count in counts.items() if count is None})


def _steps(paddle: PaddleRunner, pairing: Pairing) -> Iterator[tuple[int, int]]:
    """Each value on a grid that the file shows, and the value that was rounded to give it."""
    origins = paddle.flow["origins"]
    seen = set()
    for value, name in pairing.inner.items():
        origin = origins[value]
        if origin["op"] == "dequantize_linear":
            origin = origins[origin["operands"][0]]
        if is_quantiser(origin["op"]) and origin["result"] == 0 and name not in seen:
            seen.add(name)
            yield value, origin["operands"][0]


def _count(got: Array, want: Array, x: Array, gives_values: bool) -> int | None:
    """How many elements differ, or None if one of them is no tie."""
    differing = ~(np.abs(got - want) <= _ROUNDING * np.abs(want))
    if not differing.any():
        return 0
    between = (got[differing] + want[differing]) / 2
    step, slack = 1.0, _NEAR_A_TIE * measure.scale(x)
    if not gives_values:  # the step that would make these ties must also explain Paddle's other levels
        step = float(np.median(x[differing] / np.where(between == 0, np.nan, between)))
        unclipped = np.abs(want) < np.abs(want).max()
        if not (np.abs(x - want * step)[unclipped] <= step / 2 + slack).all():
            return None
    return int(differing.sum()) if (np.abs(x[differing] - between * step) <= slack).all() else None
