"""What the generator knows of a value, and the elements of new ones."""

from dataclasses import dataclass

import numpy as np

from .exclusions import Oddity


@dataclass(frozen=True)
class Varying:
    """A size that differs between feeds. It prints as the code that reads it."""

    by_feed: dict
    code: str = ""

    def __eq__(self, other):
        return isinstance(other, Varying) and self.by_feed == other.by_feed

    def __repr__(self):
        return self.code


def size_of(by_feed, code=""):
    sizes = set(by_feed.values())
    return sizes.pop() if len(sizes) == 1 else Varying(by_feed, code)


def in_feed(size, feed):
    """Inside a branch, a size is known only for the feeds that take it. Any will do for the others."""
    return size.by_feed.get(feed, least(size)) if isinstance(size, Varying) else size


def least(size):
    return min(size.by_feed.values()) if isinstance(size, Varying) else size


class Value:
    """It prints as its name."""

    def __init__(self, name, arrays, oddities=Oddity.NONE):
        self.name = name
        self.arrays = arrays
        self.oddities = oddities
        first = next(iter(arrays.values()))
        self.dtype, self.rank = first.dtype.name, min(array.ndim for array in arrays.values())
        self.is_empty = any(array.size == 0 for array in arrays.values())
        self.shape = tuple(
            size_of({feed: array.shape[axis] for feed, array in arrays.items()}, f"size({name}, {axis})")
            for axis in range(self.rank)
        )

    def __repr__(self):
        return self.name


def _masked(rng, shape):
    array = rng.uniform(-2, 2, shape)
    rows = rng.random(shape[:-1] + (1,) * bool(shape)) < 0.3
    return np.where((rng.random(shape) < 0.3) | rows, rng.choice([-np.inf, -np.inf, -1e9, -1e4]), array)


STYLES = {
    "plain": lambda rng, shape: rng.uniform(-2, 2, shape),
    "ties": lambda rng, shape: rng.integers(-6, 7, shape) / 2,
    "positive": lambda rng, shape: rng.uniform(0.1, 4, shape),
    "chances": lambda rng, shape: rng.uniform(0.02, 0.98, shape),
    "tails": lambda rng, shape: rng.uniform(-1, 1, shape) * rng.choice([12, 30, 80]),
    "small": lambda rng, shape: rng.uniform(-1, 1, shape) * 10.0 ** rng.integers(-7, -1, shape),
    "ones": lambda rng, shape: np.ones(shape),
    "zeros": lambda rng, shape: np.zeros(shape),
    "masked": _masked,
    "edges": lambda rng, shape: rng.choice([0.0, 1.0, -1.0, np.inf, -np.inf, 0.5, 200.0, -200.0], shape),
    "holes": lambda rng, shape: np.where(rng.random(shape) < 0.2, np.nan, rng.uniform(-2, 2, shape)),
    "tiny": lambda rng, shape: rng.integers(-3, 4, shape) * rng.choice([1e-9, 3e-16, 1e-20, 1e-30]),
}
USUAL_STYLES = ["plain"] * 8 + ["ties"] * 3 + ["positive"] * 2 + ["tails"] * 2 + ["chances", "small", "ones", "zeros"]
EXTREME_STYLES = ["masked", "edges", "holes", "tiny"]


def elements(rng, shape, dtype, style):
    """`style` is a name in `STYLES`, or a function like those."""
    if callable(style):
        array = style(rng, shape)
    elif np.dtype(dtype).kind == "f" or style in ("ones", "zeros"):
        array = STYLES[style](rng, shape)
    elif dtype == "bool":
        array = rng.random(shape) < 0.5
    else:
        high = 120 if style == "tails" else 6
        array = rng.integers(1 if style == "positive" else 0 if dtype == "uint8" else -high, high, shape)
    with np.errstate(over="ignore"):
        return np.asarray(array).astype(dtype)
