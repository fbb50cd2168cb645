"""A recipe is a line of code with holes, which the generator fills.

    on(FLOATS, "F.$(softmax|log_softmax)({x}, {axis(x)})", rank=range(1, 7))

`x` is a value of the program so far, of one of these element types and ranks. `$(a|b)` makes one recipe for each
alternative. Braces hold Python, with the methods of `Holes` in reach. A pattern of several steps reads
`a = ...; b = ...; result`, and later steps of the program may use `a` and `b` too.
"""

import itertools
from dataclasses import dataclass

from .program import Rounding

SINGLE = ("float32",)
FLOATS = ("float32", "float64", "float16")
WIDE_FLOATS = ("float32", "float64")
INDICES = ("int64", "int32")
INTEGERS = (*INDICES, "int16", "int8", "uint8")
NUMBERS = (*FLOATS, *INTEGERS)
BOOLS = ("bool",)
ANY = (*NUMBERS, *BOOLS)

ALL_RANKS = range(7)
WITH_AXES = range(1, 7)
MATRICES = range(2, 7)

EXACT, ELEMENTWISE, SUMMING, CANCELLING = Rounding


@dataclass(frozen=True)
class Recipe:
    template: str
    dtypes: tuple[str, ...]
    ranks: range
    rounding: Rounding
    weight: float
    is_read: bool


def on(dtypes, *templates, rank=ALL_RANKS, rounding=EXACT, weight=1.0, is_read=True):
    """With `is_read=False`, no later step takes the result."""
    ranks = range(rank, rank + 1) if isinstance(rank, int) else rank
    spelled = (one for template in templates for one in _spelled_out(template))
    return [Recipe(template, dtypes, ranks, rounding, weight, is_read) for template in spelled]


def _spelled_out(template):
    before, opening, rest = template.partition("$(")
    if not opening:
        return [template]
    depths = itertools.accumulate((letter == "(") - (letter == ")") for letter in rest)
    end = list(depths).index(-1)
    return [one for choice in rest[:end].split("|") for one in _spelled_out(before + choice + rest[end + 1 :])]
