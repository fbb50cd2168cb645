"""Runs a program's steps: into a graph, or eagerly on one feed."""

from functools import lru_cache, partial

import numpy as np
import paddle

from .exclusions import excluded_from, oddities
from .program import NAME
from .vocabulary import NAMES, Unfit

MOST_ELEMENTS = 4096
HIGHEST_RANK = 6


@lru_cache(maxsize=256)
def _compiled(code):
    return compile(code, "<step>", "eval")


class Interpreter:
    def __init__(self):
        self.names = dict(NAMES)

    def evaluate(self, step):
        for block in step.blocks:
            self.names[block.name] = partial(self._call, block)
        return paddle.utils.flatten(eval(_compiled(step.code), self.names))

    def bind(self, targets, tensors):
        self.names.update(zip(targets, tensors, strict=True))

    def run(self, step):
        self.bind(step.targets, self.evaluate(step))

    def _call(self, block, *arguments):
        self.bind(block.parameters, arguments)
        for step in block.steps:
            self.run(step)
        # Paddle's branches and loops want results of their own.
        return [paddle.assign(self.names[name]) for name in block.results]


def _is_infinite_half(tensor):
    return tensor.dtype == paddle.float16 and np.isinf(tensor.numpy()).any()


class Eager(Interpreter):
    """Keeps each value as an array too, and raises `Unfit` where a step gets or gives what it is not tried on."""

    def __init__(self):
        super().__init__()
        self.arrays = {}
        self.oddities = {}
        self.ranks = set()

    @classmethod
    def after(cls, program, feed, *arguments):
        eager = cls(*arguments)
        for leaf in program.leaves:
            eager.bind([leaf.name], [paddle.to_tensor(leaf.arrays[feed])])
        for step in program.steps:
            eager.run(step)
        return eager

    def evaluate(self, step):
        if not self._suits(step):
            raise Unfit
        results = super().evaluate(step)
        if any(map(_is_infinite_half, results)) and not self._reads_infinity(step):
            raise Unfit  # docs/limits.md lists that an overflow of float16 may not happen
        return results

    def _reads_infinity(self, step):
        return any(np.isinf(self.arrays[name]).any() for name in step.reads())

    def _suits(self, step):
        return not any(self.oddities[name] & excluded_from(step.code) for name in NAME.findall(step.code))

    def _call(self, block, *arguments):
        results = super()._call(block, *arguments)
        # In a graph, unlike in eager mode, a block that gives an empty tensor leaves the variable as it was.
        if any(0 in result.shape for result in results):
            raise Unfit
        return results

    def bind(self, targets, tensors):
        super().bind(targets, tensors)
        for name, tensor in zip(targets, tensors, strict=True):
            array = tensor.numpy()
            if array.size > MOST_ELEMENTS or array.ndim > HIGHEST_RANK or array.dtype.kind == "c":
                raise Unfit
            self.arrays[name] = array
            self.oddities[name] = oddities(array)
            self.ranks.add((name, array.ndim))
