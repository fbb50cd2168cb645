"""Finds the layers that must stay in float32 for a mixed-precision file to be within an error of the float32 one."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from functools import cache

from .. import _core
from .._errors import bad_option
from .._options import Options
from .._runtimes.packages import require_packages
from .._sources import Source
from .bench import bench_for

# Each costs a conversion and a run. In a model with more layers, neighbours are tried together.
_MOST_TRIALS = 96
# Real inputs have shown several times the error of made-up ones.
_MADE_UP_MARGIN = 2

_Names = tuple[str, ...]


def compile_within(
    source: Source, options: Options, config: Mapping[str, object], first: _core.Plan
) -> tuple[_core.Plan, float]:
    """Gives the model and its error. `first` is what `config` gives, with only the user's layers in float32."""
    require_packages("--fp16-within", "onnxruntime")
    exact = source.model.compile({**config, **dict.fromkeys(("fp16", "fp16_weights", "fp16_within", "keep_fp32"))})
    limit = options["fp16_within"] or 0.0
    if options["inputs"] is None:
        limit /= _MADE_UP_MARGIN
    with bench_for("--fp16-within", exact, source, options) as bench:

        @cache
        def error_keeping(names: _Names) -> float:
            return bench.error_of(source.model.compile({**config, "fp32_layers": names}))

        kept = () if error_keeping(()) <= limit else _search(error_keeping, first.layers, limit)
        error = error_keeping(kept)
    if error > limit:
        complaint = "the model gives another answer each time, even in float32, so no error can be measured"
        raise bad_option("--fp16-within", complaint, "use --fp16 with --keep-fp32")
    inputs = "made-up inputs; --inputs takes real ones" if options["inputs"] is None else "the given inputs"
    remark = f", for an error of {error:.2g} on {inputs}"
    return source.model.compile({**config, "fp32_layers": kept, "fp32_remark": remark}), error


def _search(error_keeping: Callable[[_Names], float], layers: Sequence[_core.Layer], limit: float) -> _Names:
    """Ranks the layers by the harm that each does alone for the bytes that it saves, and keeps the worst few."""
    weighted = [layer for layer in layers if layer["size"]]
    group_size = max(1, math.ceil(len(weighted) / _MOST_TRIALS))
    groups = [weighted[start : start + group_size] for start in range(0, len(weighted), group_size)]
    usual_size = sum(layer["size"] for layer in weighted) / max(len(groups), 1)

    def harm(group: list[_core.Layer]) -> float:
        alone = error_keeping(tuple(layer["name"] for layer in weighted if layer not in group))
        # Independent errors add up as squares. Each layer counts for some bytes, so that few are kept.
        return alone * alone / (sum(layer["size"] for layer in group) + usual_size / 4)

    groups.sort(key=harm, reverse=True)
    choices = [tuple(layer["name"] for group in groups[:count] for layer in group) for count in range(len(groups) + 1)]
    first_good = bisect_left(choices, True, key=lambda names: error_keeping(names) <= limit)
    return choices[first_good] if first_good < len(choices) else tuple(layer["name"] for layer in layers)
