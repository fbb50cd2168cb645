"""Judges a quantized model. A value on a tie may round either way, and every later layer then differs.

So the file is run with Paddle's quantized values in place of each quantizer's. Each layer then starts from Paddle's
values, and must round as Paddle does wherever its input is no tie. A wrong scale moves values that are none.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from .._runtimes.onnx_runner import OnnxRunner
from .._runtimes.paddle import PaddleRunner
from .._runtimes.runtime import Array, Feeds
from . import measure
from .pairing import Pairing

_ROUNDING = 1e-5
_NEAR_A_TIE = 1e-4  # of the largest magnitude; an 8-bit scale is 80 times that


class Ties(NamedTuple):
    quantized: Feeds  # Paddle's, by the file's name for the value
    found: int
    wrong: set[str]  # the values that also differ where there is no tie


class _Quantizer(NamedTuple):
    name: str  # of its result, in the file
    result: int
    operand: int
    dequantizes: bool  # whether its result is in the operand's units


def is_quantizer(op: str) -> bool:
    return "quantize" in op.replace("dequantize", "")


def find_ties(paddle: PaddleRunner, onnx: OnnxRunner, pairing: Pairing, feeds: Mapping[str, Array]) -> Ties | None:
    """None if the file does not show its quantizers' results."""
    quantizers = [*_quantizers(paddle, pairing)]
    if not quantizers or not onnx.runtime.shows_inner_values:
        return None
    values = paddle.run([value for quantizer in quantizers for value in (quantizer.result, quantizer.operand)], feeds)
    wanted = {quantizer.name: want for quantizer, want in zip(quantizers, values[::2], strict=True)}
    found = onnx.run([*wanted], pairing.inputs.for_file(feeds), held=wanted)
    counts = {
        quantizer.name: _count(got, wanted[quantizer.name], x, quantizer.dequantizes)
        for quantizer, got, x in zip(quantizers, found, values[1::2], strict=True)
    }
    wrong = {name for name, count in counts.items() if count is None}
    return Ties(wanted, sum(filter(None, counts.values())), wrong)


def _quantizers(paddle: PaddleRunner, pairing: Pairing) -> Iterator[_Quantizer]:
    """Those whose results the file shows."""
    origins = paddle.flow["origins"]
    seen = set()
    for value, name in pairing.inner.items():
        origin = origins[value]
        dequantizes = "dequantize" in origin["op"]
        if origin["op"] == "dequantize_linear":
            origin = origins[origin["operands"][0]]
        if is_quantizer(origin["op"]) and origin["result"] == 0 and name not in seen:
            seen.add(name)
            yield _Quantizer(name, value, origin["operands"][0], dequantizes)


def _count(got: Array, want: Array, x: Array, dequantizes: bool) -> int | None:
    """How many elements differ, or None if one of them is no tie."""
    if measure.type_gap(got, want):
        return None
    differing = ~(np.abs(got - want) <= _ROUNDING * np.abs(want))
    if not differing.any():
        return 0
    between = (got[differing] + want[differing]) / 2
    slack = _NEAR_A_TIE * measure.scale(x)
    scale = 1.0
    if not dequantizes:  # the scale that would make these ties must also explain Paddle's other values
        scale = float(np.median(x[differing] / np.where(between == 0, np.nan, between)))
        unclipped = np.abs(want) < np.abs(want).max()
        if not (np.abs(x - want * scale)[unclipped] <= scale / 2 + slack).all():
            return None
    are_ties = (np.abs(x[differing] - between * scale) <= slack).all()
    return int(differing.sum()) if are_ties else None
