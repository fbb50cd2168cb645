"""Draws a program step by step. Each step runs eagerly on every feed, and stays only if Paddle takes it."""

import contextlib
import itertools
import random
import re
from dataclasses import dataclass, replace
from functools import cache, reduce
from operator import or_

import numpy as np
import paddle

from .exclusions import EXTREME
from .holes import Holes
from .interpreter import Eager
from .program import Block, Leaf, Program, Step, count_steps
from .recipe import ANY
from .recipes import FAMILIES
from .values import EXTREME_STYLES, USUAL_STYLES, Value, elements, in_feed, size_of
from .vocabulary import Unfit

SIZES = [1, 1, 2, 2, 3, 3, 4, 4, 4, 5, 6, 8]
RANKS = [0, 1, 1, 2, 2, 2, 3, 3, 3, 4, 4, 4, 4, 5]
DEEPEST_NESTING = 2
FIRST_STEP_TRIES = 8


@dataclass(frozen=True)
class Settings:
    """What programs may hold. Each share is of all programs, but for `control_flow`, which is of all steps."""

    steps: tuple[int, int] = (3, 30)
    families: tuple[str, ...] = tuple(FAMILIES)
    favour: str = ""  # half of all steps come from the recipes whose family or template this pattern finds
    dtypes: tuple[str, ...] = ANY
    unknown_sizes: float = 0.5
    empty: float = 0.2
    extremes: float = 0.3
    control_flow: float = 0.04


def draw(seed, settings):
    # Seeds take the recipes in turn for their first step, so that a long enough run leaves none out.
    recipes = _recipes(settings.families, settings.favour)
    return Drawing(seed, settings).program(recipes[seed % len(recipes)])


@cache
def _recipes(families, pattern=""):
    listed = ((family, recipe) for family in families for recipe in FAMILIES[family])
    return [recipe for family, recipe in listed if re.search(pattern, f"{family} {recipe.template}")]


@cache
def _recipes_for(families, pattern, dtype, rank):
    found = [recipe for recipe in _recipes(families, pattern) if dtype in recipe.dtypes and rank in recipe.ranks]
    return found, list(itertools.accumulate(recipe.weight for recipe in found))


class Drawing:
    def __init__(self, seed, settings):
        self.random, self._rng, self.settings = random.Random(seed), np.random.default_rng(seed), settings
        self._is_dynamic, self._has_empty, self._has_extremes = (
            self.random.random() < share for share in (settings.unknown_sizes, settings.empty, settings.extremes)
        )
        self._eagers = [Eager() for _ in range(1 + self._is_dynamic)]
        self._numbers = itertools.count()
        self._leaves = []
        # Few sizes, so that unrelated axes are often equally long.
        self._sizes = [self._new_size() for _ in range(self.random.randint(1, 4))]
        # The state of the block that is being drawn.
        self._feeds, self._depth = range(len(self._eagers)), 0
        self.values, self._steps = [], []

    def program(self, first):
        for _ in range(FIRST_STEP_TRIES):
            with contextlib.suppress(Unfit):
                self._apply(first, self._new_input(first))
                break
        self._extend(self.random.randint(*self.settings.steps))
        read = set().union(*(step.reads() for step in self._steps))
        made = (name for step in self._steps for name in step.targets)
        outputs = tuple(name for name in made if name not in read or self.random.random() < 0.05)
        ranks = frozenset().union(*(eager.ranks for eager in self._eagers))
        return Program(tuple(self._leaves), tuple(self._steps), outputs, ranks).pruned()

    def _new_size(self):
        choices = SIZES + [0] * 4 * self._has_empty + [17] * (self.random.random() < 0.3)
        first = self.random.choice(choices)
        varies = self._is_dynamic and self.random.random() < 0.6
        return size_of({0: first, 1: self.random.choice(choices)}) if varies else first

    def some_size(self):
        return self.random.choice(self._sizes) if self.random.random() < 0.8 else self.random.choice(SIZES)

    def leaf(self, shape, dtype, style=None, kind=None):
        is_extreme = self._has_extremes and self.random.random() < 0.4
        style = style or self.random.choice(EXTREME_STYLES if is_extreme else USUAL_STYLES)
        shapes = [tuple(in_feed(size, feed) for size in shape) for feed in range(len(self._eagers))]
        kind = "input" if len(set(shapes)) > 1 else kind or self.random.choice(["input", "weight", "constant"])
        if kind != "input" and (0 in shapes[0] or dtype in ("float16", "int16", "int8", "uint8")):
            kind = "input"  # Paddle stores no such constant.
        arrays = [elements(self._rng, one, dtype, style) for one in shapes]
        arrays = arrays if kind == "input" else arrays[:1] * len(arrays)
        may_hide = kind == "input" and self._is_dynamic and not callable(style)
        declared = tuple(
            -1 if len(set(sizes)) > 1 or (may_hide and self.random.random() < 0.1) else sizes[0]
            for sizes in zip(*shapes, strict=True)
        )
        name = self._name({"input": "x", "weight": "w", "constant": "c"}[kind])
        for eager, array in zip(self._eagers, arrays, strict=True):
            eager.bind([name], [paddle.to_tensor(array)])
        self._leaves.append(Leaf(name, kind, tuple(arrays), declared))
        return self._value(name)

    def _name(self, prefix):
        return f"{prefix}{next(self._numbers)}"

    def _value(self, name):
        arrays = {feed: self._eagers[feed].arrays[name] for feed in self._feeds}
        return Value(name, arrays, reduce(or_, (self._eagers[feed].oddities[name] for feed in self._feeds)))

    def _extend(self, count):
        for _ in range(count * 5):
            room = count - count_steps(self._steps)
            if room <= 0:
                return
            nests = room > 3 and self._depth < DEEPEST_NESTING and self.random.random() < self.settings.control_flow
            with contextlib.suppress(Unfit):
                if nests and self.values:
                    self.random.choice([self._add_branch, self._add_loop])(min(room - 1, 8))
                else:
                    self._add_recipe()

    def _recent(self):
        return self.values[-1 - min(int(self.random.expovariate(0.6)), len(self.values) - 1)]

    def _add_recipe(self):
        among = self.settings.families, self.settings.favour if self.random.random() < 0.5 else ""
        if self.values and self.random.random() < 0.88:
            x = self._recent()
            recipes, weights = _recipes_for(*among, x.dtype, x.rank)
            if not recipes:
                raise Unfit
            (recipe,) = self.random.choices(recipes, cum_weights=weights)
        else:
            recipe = self.random.choice(_recipes(*among))
            x = self._new_input(recipe)
        self._apply(recipe, x)

    def _new_input(self, recipe):
        dtypes = [dtype for dtype in recipe.dtypes if dtype in self.settings.dtypes]
        if not dtypes:
            raise Unfit
        dtype = dtypes[0] if self.random.random() < 0.65 else self.random.choice(dtypes)
        rank = self.random.choice([rank for rank in RANKS if rank in recipe.ranks])
        x = self.leaf([self.some_size() for _ in range(rank)], dtype, kind="input")
        self.values.append(x)
        return x

    def _apply(self, recipe, x):
        renamed = {}
        for line in Holes(self, x).fill(recipe.template).split("; "):
            local, code = re.fullmatch(r"(?:(\w+) = )?(.*)", line).groups()
            code = re.sub(r"(?<![\w.'])[a-z]\w*\b(?!=)", lambda word: renamed.get(word[0], word[0]), code)
            renamed[local] = self._add(Step((), code, recipe.rounding))[0].name
        if not recipe.is_read:
            self.values.pop()

    def _add(self, step):
        try:
            results = [self._eagers[feed].evaluate(step) for feed in self._feeds]
            step = replace(step, targets=tuple(self._name("v") for _ in results[0]))
            for feed, tensors in zip(self._feeds, results, strict=True):
                self._eagers[feed].bind(step.targets, tensors)
        except (NameError, SyntaxError):
            raise
        except Exception as error:
            raise Unfit(step.code) from error
        made = [self._value(name) for name in step.targets]
        if not made or not all(map(self._is_wanted, made)):
            raise Unfit(step.code)
        self._steps.append(step)
        self.values += made
        return made

    def _is_wanted(self, value):
        is_one_kind = len({(array.dtype, array.ndim) for array in value.arrays.values()}) == 1
        is_allowed = (self._has_empty or not value.is_empty) and (self._has_extremes or not value.oddities & EXTREME)
        return is_one_kind and is_allowed and value.dtype in self.settings.dtypes

    @contextlib.contextmanager
    def _inside(self, feeds):
        outer = self._feeds, self.values, self._steps
        self._feeds, self._steps = feeds, []
        self.values = [self._value(value.name) for value in self.values]
        self._depth += 1
        try:
            yield
        finally:
            self._feeds, self.values, self._steps = outer
            self._depth -= 1

    def _block(self, parameters, results):
        return Block(self._name("block"), tuple(parameters), tuple(self._steps), tuple(map(repr, results)))

    def _last_like(self, model, other_ranks=0.0):
        """The newest value of the element type of `model`, and of its rank but for a share of the calls."""
        any_rank = self.random.random() < other_ranks
        alike = [one for one in self.values if one.dtype == model.dtype and (any_rank or one.rank == model.rank)]
        if not alike:
            raise Unfit
        return alike[-1]

    def _add_branch(self, room):
        x = self._recent()
        by_size = "paddle.full([], {count()}, 'int64') > {whole(0, 3)}"
        template = self.random.choice([by_size, by_size, "within({x}, -99, 99).cast('float32').sum() > 0.3"])
        (condition,) = self._add(Step((), Holes(self, x).fill(template)))
        blocks, first = [], None
        for side in self.random.sample([True, False], 2):
            # Only the feeds that take a side need suit it, so it may rely on the condition.
            with self._inside([feed for feed in self._feeds if condition.arrays[feed] == side] or self._feeds):
                self._extend(self.random.randint(0, room // 2))
                first = first or self.values[-1]
                blocks.insert(0 if side else 1, self._block([], [self._last_like(first)]))
        self._add(Step((), f"branch({condition}, {blocks[0].name}, {blocks[1].name})", blocks=tuple(blocks)))

    def _add_loop(self, room):
        starts = [self._recent() for _ in range(self.random.randint(1, 2))]
        turns = self.leaf([], "int64", lambda rng, _: rng.integers(0, 4))
        times = self.random.choice([turns, Holes(self, turns).fill("within({count()}, -9, 5)")])
        parameters = [self._name("v") for _ in range(1 + len(starts))]
        for feed in self._feeds:
            eager = self._eagers[feed]
            eager.bind(parameters, [paddle.zeros([], "int64"), *(eager.names[start.name] for start in starts)])
        with self._inside(self._feeds):
            self.values += map(self._value, parameters)
            self._extend(self.random.randint(1, room))
            body = self._block(parameters, [self._last_like(start, 0.3) for start in starts])
        self._add(Step((), f"loop({times}, {body.name}, {', '.join(map(repr, starts))})", blocks=(body,)))
