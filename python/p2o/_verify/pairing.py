"""Decides which input or output of an ONNX file stands for which of a Paddle model."""

from __future__ import annotations

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from .._errors import refusal
from .._runtimes.onnx_file import OnnxFile
from .._runtimes.runtime import Array, Feeds
from .raw_pixels import RawPixels
from .wording import listed

if TYPE_CHECKING:
    from .._core import Flow, InnerValue, Inspection


@dataclass
class InputPairing:
    names: dict[str, str]  # Paddle's by ONNX's
    pixels: RawPixels | None

    def for_file(self, feeds: Mapping[str, Array]) -> Feeds:
        """What the ONNX file takes, where the model takes `feeds`."""
        if self.pixels:
            feeds = {**feeds, self.pixels.input: self.pixels.for_file(feeds[self.pixels.input])}
        return {name: feeds[paddle_name] for name, paddle_name in self.names.items()}


@dataclass
class Pairing:
    inputs: InputPairing
    outputs: dict[str, int]  # the id of Paddle's value by ONNX's name
    inner: dict[int, str]  # ONNX's name by the id, for each of Paddle's values that the file shows
    notes: list[str]


def pair_inputs(model: Inspection, file: OnnxFile, rename: Mapping[str, str]) -> InputPairing:
    old_names = {new: old for old, new in rename.items()}
    guesses = {name: old_names.get(name, name) for name in file.inputs}
    names = _by_name_or_position("input", guesses, [tensor["name"] for tensor in model["inputs"]])
    return InputPairing(names, _recorded_pixels(file, model))


def pair(model: Inspection, flow: Flow, file: OnnxFile, rename: Mapping[str, str]) -> Pairing:
    """By name, or else by position. `rename` is how the file was renamed, where that is known."""
    inputs = pair_inputs(model, file, rename)
    fetched = {tensor["name"]: value for tensor, value in zip(model["outputs"], flow["outputs"], strict=True)}
    inner = {value["name"]: value for value in model["values"]} if file.is_ours else {}

    old_names = {new: old for old, new in rename.items()}
    guesses = {name: old_names.get(name, name) for name in file.outputs}
    for name, guess in guesses.items():
        if guess not in fetched and guess not in inner:
            guesses[name] = _name_behind(file.output_nodes[name], inner) or guess
    cut = {name: guess for name, guess in guesses.items() if guess not in fetched and guess in inner}
    uncut = {name: guess for name, guess in guesses.items() if name not in cut}
    uncut = _by_name_or_position("output", uncut, [*fetched])
    outputs = {name: fetched[uncut[name]] if name in uncut else inner[cut[name]]["id"] for name in guesses}

    left_out = [name for name in fetched if name not in uncut.values()]
    notes = [f"the ONNX file leaves out Paddle's {listed(left_out)}"] if left_out else []
    output_names = {old: name for name, old in (uncut | cut).items()}
    return Pairing(inputs, outputs, _shown_values(inner, file, output_names), notes)


def _name_behind(nodes: list[str], inner: Mapping[str, InnerValue]) -> str | None:
    """A renamed output's node still tells which value it is."""
    return next((inner[node]["fetched_as"] or node for node in nodes if node in inner), None)


def _shown_values(inner: Mapping[str, InnerValue], file: OnnxFile, output_names: Mapping[str, str]) -> dict[int, str]:
    shown = {}
    for name, value in inner.items():
        if name in file.values:
            shown[value["id"]] = name
        elif output := output_names.get(name) or output_names.get(value["fetched_as"] or ""):
            shown[value["id"]] = output
    return shown


def _recorded_pixels(file: OnnxFile, model: Inspection) -> RawPixels | None:
    if file.pixels is None:
        return None
    images = [tensor["name"] for tensor in model["inputs"] if len(tensor["shape"] or ()) == 4]
    with suppress(TypeError, ValueError):
        if (pixels := RawPixels(**json.loads(file.pixels))).input in images:
            return pixels
    message = "the ONNX file's record of its pixels, `p2o.pixels`, does not fit this model"
    raise refusal("mismatch", message, "check that the file was made from this model")


def _by_name_or_position(role: str, guesses: dict[str, str], paddle_names: list[str]) -> dict[str, str]:
    unknown = [name for name, guess in guesses.items() if guess not in paddle_names]
    free = [name for name in paddle_names if name not in guesses.values()]
    if unknown and len(unknown) != len(free):
        message = f"the ONNX file's {role}s, {listed([*guesses])}, do not pair up with Paddle's, {listed(paddle_names)}"
        raise refusal("mismatch", message, "check that the file was made from this model")
    return guesses | dict(zip(unknown, free, strict=False))
