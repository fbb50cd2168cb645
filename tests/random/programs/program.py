"""A program is a list of Python expressions over named tensors, so that it prints as the code that repeats it."""

import re
from dataclasses import dataclass, replace
from enum import Enum

import numpy as np

NAME = re.compile(r"\b[vxwc]\d+\b")


class Rounding(Enum):
    """How far two right implementations of a step may differ."""

    EXACT = "not at all"
    ELEMENTWISE = "in the last digits of each element"
    SUMMING = "in the last digits of the largest element"
    CANCELLING = "in the last digits of 1, or of a larger element"


@dataclass(frozen=True)
class Leaf:
    name: str
    kind: str  # "input", "weight" or "constant"
    arrays: tuple[np.ndarray, ...]  # one for each feed
    shape: tuple[int, ...]  # as declared, with -1 for an unknown size


@dataclass(frozen=True)
class Block:
    """A branch, or a loop's body: a function that its step's code calls by name."""

    name: str
    parameters: tuple[str, ...]
    steps: tuple["Step", ...]
    results: tuple[str, ...]


@dataclass(frozen=True)
class Step:
    targets: tuple[str, ...]
    code: str
    rounding: Rounding = Rounding.EXACT
    blocks: tuple[Block, ...] = ()

    def reads(self):
        names = set(NAME.findall(self.code))
        for block in self.blocks:
            inner = set(block.results).union(*(step.reads() for step in block.steps))
            names |= inner.difference(block.parameters, *(step.targets for step in block.steps))
        return names


@dataclass(frozen=True)
class Program:
    leaves: tuple[Leaf, ...]
    steps: tuple[Step, ...]
    outputs: tuple[str, ...]
    ranks: frozenset[tuple[str, int]] = frozenset()  # each value with each rank that it has, in any feed or round

    @property
    def inputs(self):
        return [leaf for leaf in self.leaves if leaf.kind == "input"]

    @property
    def feeds(self):
        return range(len(self.leaves[0].arrays) if self.leaves else 1)

    def pruned(self):
        """Without what no output needs."""
        steps = _needed(self.steps, self.outputs)
        read = set(self.outputs).union(*(step.reads() for step in steps))
        return replace(self, leaves=tuple(leaf for leaf in self.leaves if leaf.name in read), steps=steps)

    def source(self):
        lines = [f"{leaf.name} = {_describe(leaf)}" for leaf in self.leaves]
        return "\n".join([*lines, *_lines(self.steps, self.outputs)])


def all_steps(steps):
    for step in steps:
        yield step
        for block in step.blocks:
            yield from all_steps(block.steps)


def count_steps(steps):
    return len(list(all_steps(steps)))


def _needed(steps, results):
    wanted, kept = set(results), []
    for step in reversed(steps):
        if wanted.intersection(step.targets):
            blocks = tuple(replace(block, steps=_needed(block.steps, block.results)) for block in step.blocks)
            kept.append(replace(step, blocks=blocks))
            wanted |= kept[-1].reads()
    return tuple(reversed(kept))


def _describe(leaf):
    arrays = leaf.arrays if leaf.kind == "input" else leaf.arrays[:1]
    shown = (f"{list(one.shape)} {np.array2string(one.ravel(), 999, 4, threshold=12)}" for one in arrays)
    return f"{leaf.kind}({list(leaf.shape)}, '{arrays[0].dtype}')  # {'; '.join(shown)}"


def _lines(steps, results):
    for step in steps:
        for block in step.blocks:
            yield f"def {block.name}({', '.join(block.parameters)}):"
            yield from (f"    {line}" for line in _lines(block.steps, block.results))
        yield f"{', '.join(step.targets)} = {step.code}"
    yield f"return {', '.join(results)}"
