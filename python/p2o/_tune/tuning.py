"""The searches over one model's plans: which layers stay in floats, and which in float32."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache

from .. import _core
from .._runtimes.runtime import Array
from .._verify import decisions
from . import search
from .bench import Bench, Case, largest_error
from .samples import evenly
from .search import Names

# The drift that the default for integers aims at, by the measure. See "How a file is judged" in docs/precision.md.
_AIMS = {"best classes": 0.08, "labels": 0.05, "mask": 0.05, "boxes": 0.1, "signal to noise": 0.1}
# Rounding the weights alone may use this much of the aim, and leaves the rest to the activations.
_SHARE_FOR_WEIGHTS = 0.7
_MOST_INTEGER_TRIALS = 40
_MOST_WEIGHT_TRIALS = 24

Measure = Callable[[list[list[Array]], Sequence[Case]], float]


@dataclass
class Tuner:
    """`config` holds the choices made so far. Each measurement is of that, with some changes."""

    model: _core.Model
    bench: Bench
    announce: Callable[[str], None]
    config: dict[str, object] = field(default_factory=dict)
    _trials: int = 0

    def compile(self, **changes: object) -> _core.Plan:
        return self.model.compile({**self.config, **changes})

    def strain(self, answers: list[list[Array]], cases: Sequence[Case]) -> float:
        """The drift of the worst output over its aim, so 1 is the most that the default allows."""
        agreements = self.bench.agreements(answers, cases)
        strains = [found.drift / _AIMS[found.measure] for found in agreements]
        return max(strains) + (not all(map(decisions.holds, agreements)))

    def error(self, answers: list[list[Array]], cases: Sequence[Case]) -> float:
        """No bound is wide enough for a file that has gone blank."""
        is_blank = any(found.is_blank for found in self.bench.agreements(answers, cases))
        return math.inf if is_blank else largest_error(answers, cases)

    def measured(self, measure: Measure, cases: Sequence[Case], **changes: object) -> float:
        self._trials += 1
        self.announce(f"choosing layers, trial {self._trials}")
        return measure(self.bench.answers(self.compile(**changes), cases), cases)

    def keep_fp32_within(self, measure: Measure, cases: Sequence[Case], limit: float) -> float:
        """For half precision. Gives what is then measured, which is over `limit` only if float32 is too."""
        layers = self.compile().layers
        keeping = cache(lambda names: self.measured(measure, cases, fp32_layers=names))
        kept: Names = ()
        if keeping(kept) > limit:
            sizes = _sizes(layers)
            groups = search.ranked(sizes, lambda group: keeping(_others(sizes, group)))
            kept = search.fewest(groups, lambda names: keeping(names) <= limit) or tuple(one["name"] for one in layers)
        self.config["fp32_layers"] = kept
        return keeping(kept)

    def keep_floats_within(self, measure: Measure, cases: Sequence[Case], limit: float) -> float:
        """The same for integers. A layer first gives up its integer kernel, and only then its 8-bit weights."""
        first = self.compile()
        keeping = cache(lambda floats, fp32: self.measured(measure, cases, float_layers=floats, fp32_layers=fp32))
        if (found := measure(self.bench.answers(first, cases), cases)) <= limit:
            return found
        few = evenly(cases, math.ceil(len(cases) / 2))
        sizes = _sizes([layer for layer in first.layers if layer["is_weighted"]])
        everything = tuple(layer["name"] for layer in first.layers)
        fp32: Names = ()
        if keeping(everything, fp32) > limit * _SHARE_FOR_WEIGHTS:
            groups = self.harmful_weights(sizes, few, float_layers=everything)
            fp32 = (
                search.fewest(groups, lambda names: keeping(everything, names) <= limit * _SHARE_FOR_WEIGHTS)
                or everything
            )
        self.config["fp32_layers"] = fp32
        groups = self.harmful_integers(self.compile().layers if fp32 else first.layers, few)
        floats = search.fewest(groups, lambda names: keeping(names, fp32) <= limit)
        self.config["float_layers"] = everything if floats is None else floats
        return keeping(self.config["float_layers"], fp32)

    def harmful_integers(self, layers: Sequence[_core.Layer], cases: Sequence[Case]) -> list[Names]:
        savings = {layer["name"]: layer["saving"] for layer in layers if layer["saving"]}
        return search.ranked(
            savings, lambda group: self.measured(self.strain, cases, trial_layers=group), _MOST_INTEGER_TRIALS
        )

    def harmful_weights(self, sizes: Mapping[str, float], cases: Sequence[Case], **changes: object) -> list[Names]:
        def harm_alone(group: Names) -> float:
            return self.measured(self.strain, cases, fp32_layers=_others(sizes, group), **changes)

        return search.ranked(sizes, harm_alone, _MOST_WEIGHT_TRIALS)

    def most_harmful(self, cases: Sequence[Case]) -> Names:
        """The three layers that alone move the answer most."""
        # The layers are listed only where some are named, so this names one that there is not.
        layers = self.compile(fp32_layers=self.config.get("fp32_layers") or [""]).layers
        alike = [layer | {"saving": 1.0} for layer in layers if layer["saving"]]
        groups = self.harmful_integers(alike, cases) or self.harmful_weights(dict.fromkeys(_sizes(layers), 1), cases)
        return tuple(name for group in groups for name in group)[:3]


def _sizes(layers: Sequence[_core.Layer]) -> dict[str, float]:
    return {layer["name"]: layer["size"] for layer in layers if layer["size"]}


def _others(layers: Mapping[str, float], group: Names) -> Names:
    return tuple(name for name in layers if name not in group)
