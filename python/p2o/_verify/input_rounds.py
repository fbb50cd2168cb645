"""Chooses the inputs for a model and its ONNX file. They are the model's; `InputPairing` gives the file's."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from .._errors import refusal
from .._runtimes.onnx_file import OnnxFile
from . import given_inputs
from .given_inputs import Given
from .inputs import InputSet, Maker, Shape
from .pairing import InputPairing
from .pictures import Normalisation
from .wording import listed

if TYPE_CHECKING:
    from .._core import Inspection
    from .._sources import Settings

# Sets of inputs that are one another's fallback: the first that the model takes is used.
Round = Iterator[InputSet]
Dims = Sequence[int | str]


class Rounds(NamedTuple):
    usual: list[Round]
    waking: list[Round]  # for a model that says nothing to the usual ones
    are_given: bool


def input_rounds(
    model: Inspection,
    file: OnnxFile,
    pairing: InputPairing,
    given: list[Given],
    shapes: Mapping[str | None, Dims],
    settings: Settings,
    seed: int,
) -> Rounds:
    given = [given_inputs.fit(inputs, model["inputs"], pairing.names, pairing.pixels) for inputs in given]
    narrowed = _narrowed_shapes(model, file, pairing, shapes)
    if given:  # the model is known to take these sizes
        narrowed |= {name: value.shape for name, value in given[0].items() if isinstance(value, np.ndarray)}
    normalisation = Normalisation(**settings.normalisation) if settings.normalisation else None
    random = np.random.default_rng(seed)
    maker = Maker(
        model["inputs"],
        narrowed,
        model["index_limits"],
        random,
        normalisation,
        pairing.pixels,
        model["cache_axes"],
        settings.steps,
    )
    # Both seeded rounds draw on one series of sizes, so they take the first two that the model accepts.
    usual = [maker.around(inputs) for inputs in given] or [maker.seeded()] * 2
    if model["cache_axes"] and not given:
        usual.append(maker.with_empty_cache())
    return Rounds(usual, maker.waking(), are_given=bool(given))


def _narrowed_shapes(
    model: Inspection, file: OnnxFile, pairing: InputPairing, asked: Mapping[str | None, Dims]
) -> dict[str, Shape]:
    """By Paddle's name for an input: the sizes that the user fixes, and for the rest the ONNX file's."""
    saved = {tensor["name"]: tensor["shape"] for tensor in model["inputs"]}
    narrowed: dict[str, Shape] = {
        pairing.names[name]: shape for name, shape in file.inputs.items() if shape is not None
    }
    pixels = pairing.pixels
    if pixels and len(narrowed.get(pixels.input, ())) == 4:
        narrowed[pixels.input] = pixels.models_sizes(narrowed[pixels.input])
    for asked_name, dims in asked.items():
        name = _input_named(asked_name, [*saved], pairing)
        known = narrowed.get(name, saved[name])
        if known is not None and len(known) != len(dims):
            raise refusal("bad-inputs", f"--input-shape gives {len(dims)} sizes for `{name}`, which has {len(known)}")
        if pixels and known and name == pixels.input and pixels.are_files_sizes(dims, known):
            dims = pixels.models_sizes(dims)
        narrowed[name] = _merged(name, dims, known)
    return narrowed


def _input_named(name: str | None, inputs: list[str], pairing: InputPairing) -> str:
    if name is None:
        if len(inputs) != 1:
            raise refusal("bad-inputs", f"--input-shape must name one of the inputs: {listed(inputs)}")
        return inputs[0]
    name = name if name in inputs else pairing.names.get(name, name)
    if name not in inputs:
        raise refusal("bad-inputs", f"--input-shape names `{name}`, but the inputs are {listed(inputs)}")
    return name


def _merged(name: str, dims: Dims, known: Shape | None) -> Shape:
    merged = []
    for size, known_size in zip(dims, known or [None] * len(dims), strict=True):
        if isinstance(size, int) and size > 0 and isinstance(known_size, int) and size != known_size:
            raise refusal("bad-inputs", f"--input-shape gives {dims} for `{name}`, but the ONNX file takes {known}")
        merged.append(known_size if size == -1 or isinstance(known_size, int) else size)
    return merged
