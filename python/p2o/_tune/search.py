"""Finds the few layers that must keep their precision, for a file to be good enough."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Callable, Mapping

Names = tuple[str, ...]

# Each costs a conversion and a run. In a model with more layers, neighbours are tried together.
_MOST_TRIALS = 96


def ranked(
    worths: Mapping[str, float], harm_alone: Callable[[Names], float], most_trials: int = _MOST_TRIALS
) -> list[Names]:
    """Groups of layers, first those that do the most harm for what they save."""
    names = [*worths]
    size = max(1, math.ceil(len(names) / most_trials))
    groups = [tuple(names[start : start + size]) for start in range(0, len(names), size)]
    usual_worth = sum(worths.values()) / max(len(groups), 1)

    def harm(group: Names) -> float:
        # Independent errors add up as squares. Each layer counts for something, so that few are kept.
        return harm_alone(group) ** 2 / (sum(worths[name] for name in group) + usual_worth / 4)

    return sorted(groups, key=harm, reverse=True)


def fewest(groups: list[Names], is_good_keeping: Callable[[Names], bool]) -> Names | None:
    """The shortest start of `groups` that is enough, if there is one."""
    choices = [tuple(name for group in groups[:count] for name in group) for count in range(len(groups) + 1)]
    first_good = bisect_left(choices, True, key=is_good_keeping)
    return choices[first_good] if first_good < len(choices) else None
