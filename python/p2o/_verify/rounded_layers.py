"""Judges a file with rounded weights layer by layer.

On made-up tokens and a made-up cache, a deep model magnifies any rounding until its answer is another. So each layer
with rounded weights gets Paddle's input, and must give Paddle's result but for that rounding.
"""

from typing import NamedTuple

import numpy as np

from .._runtimes.runtime import Array
from . import measure
from .trial import Trial

# The noise over the signal, by the bits. Rounding alone leaves about 0.1 and 0.01.
MOST_NOISE = {"4": 0.25, "8": 0.05}


class RoundedLayers(NamedTuple):
    noises: dict[str, float]  # by the file's name for the layer's result
    outputs: list[Array]  # the file's, from Paddle's results of those layers


def find_rounded_layers(trial: Trial) -> RoundedLayers | None:
    """None if the file does not show their results."""
    if not (trial.onnx.runtime.shows_inner_values and len(trial.batches) == 1):
        return None
    values = {name: value for value, name in trial.pairing.inner.items()}
    names = trial.onnx.first_after_rounding({*values})
    if not names:
        return None
    wanted = dict(zip(names, trial.paddle.run([values[name] for name in names], trial.feeds), strict=True))
    shown = [*dict.fromkeys(names + trial.output_names)]
    found = dict(zip(shown, trial.run_file(shown, held=wanted), strict=True))
    noises = {name: _noise(found[name], want) for name, want in wanted.items()}
    return RoundedLayers(noises, [wanted.get(name, found[name]) for name in trial.output_names])


def _noise(got: Array, want: Array) -> float:
    if measure.type_gap(got, want):
        return np.inf
    ordinary = measure.is_ordinary(want)
    got, want = (array[ordinary].astype(np.float64) for array in (got, want))
    noise = np.linalg.norm(got - want) / max(float(np.linalg.norm(want)), measure.SMALLEST_SCALE)
    return float(np.nan_to_num(noise, nan=np.inf))
