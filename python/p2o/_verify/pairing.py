"""Decides which input or output of an ONNX file stands for which of a Paddle model."""

from __future__ import annotations

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from .._errors import refusal
from .._text import listed
from .in_child import Array, OnnxFile
from .raw_pixels import RawPixels

if TYPE_CHECKING:
    from .._core import Flow, Survey


@dataclass
class Pairing:
    inputs: dict[str, str]  # Paddle's name by ONNX's
    outputs: dict[str, int]  # the id of Paddle's value by ONNX's name
    inner: dict[int, str]  # ONNX's name by the id, for each of Paddle's values that the file shows
    pixels: RawPixels | None
    notes: list[str]

    def onnx_feeds(self, feeds: Mapping[str, Array]) -> dict[str, Array]:
        if self.pixels:
            feeds = {**feeds, self.pixels.input: self.pixels.for_file(feeds[self.pixels.input])}
        return {name: feeds[paddle_name] for name, paddle_name in self.inputs.items()}


def pair(survey: Survey, flow: Flow, file: OnnxFile, old_names: Mapping[str, str]) -> Pairing:
    """By name, or else by position. `old_names` undoes the renaming, where that is known."""
    paddle_inputs = [tensor["name"] for tensor in survey["inputs"]]
    inputs = _by_name_or_position("input", {name: old_names.get(name, name) for name in file.inputs}, paddle_inputs)

    fetched = {tensor["name"]: value for tensor, value in zip(survey["outputs"], flow["outputs"], strict=True)}
    inner = {value["name"]: value for value in survey["values"]} if file.is_ours else {}
    guesses = {}
    for name in file.outputs:
        old = old_names.get(name, name)
        node = next((node for node in file.output_nodes[name] if node in inner), None)
        if old not in fetched and old not in inner and node:  # renamed, but its node still tells
            old = inner[node]["fetched_as"] or node
        guesses[name] = old
    cut = {name: old for name, old in guesses.items() if old not in fetched and old in inner}
    rest = _by_name_or_position("output", {name: old for name, old in guesses.items() if name not in cut}, [*fetched])
    outputs = {name: fetched[rest[name]] if name in rest else inner[cut[name]]["id"] for name in guesses}

    left_out = [name for name in fetched if name not in rest.values()]
    notes = [f"the ONNX file leaves out Paddle's {listed(left_out)}"] if left_out else []
    output_names = {old: name for name, old in (rest | cut).items()}
    shown = {
        value["id"]: found
        for name, value in inner.items()
        if (
            found := name
            if name in file.values
            else output_names.get(name) or output_names.get(value["fetched_as"] or "")
        )
    }
    return Pairing(inputs, outputs, shown, _recorded_pixels(file, survey), notes)


def _recorded_pixels(file: OnnxFile, survey: Survey) -> RawPixels | None:
    if file.pixels is None:
        return None
    images = [tensor["name"] for tensor in survey["inputs"] if len(tensor["shape"] or ()) == 4]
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
