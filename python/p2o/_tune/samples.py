"""The user's inputs as the file takes them. Each is read when it is needed, so their number costs no memory."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import TypeVar

import numpy as np

from .._errors import bad_option, refusal
from .._options import Options
from .._runtimes.onnx_file import OnnxFile
from .._sources import Source
from .._verify import given_inputs, pictures, preprocessing
from .._verify.given_inputs import Picture
from .._verify.input_rounds import Round, input_rounds
from .._verify.pairing import pair_inputs
from .._verify.wording import listed

_Item = TypeVar("_Item")

_KINDS_OF_PICTURE = 2
_FOLLOW_FROM_A_PICTURE = ("im_shape", "scale_factor")


def evenly(items: Sequence[_Item], most: int) -> list[_Item]:
    count = min(len(items), most)
    return [items[index * len(items) // count] for index in range(count)]


def spooled(inputs: object, scratch: str) -> list[object]:
    """An iterator can be read only once, so what it gives goes to disk."""
    if not given_inputs.is_stream(inputs):
        return [*given_inputs.each(inputs)]
    items: list[object] = []
    for item in given_inputs.each(inputs):
        given = given_inputs.read_one(item)
        arrays = {name: value for name, value in given.items() if isinstance(value, np.ndarray)}
        if (
            isinstance(item, Mapping)
            and len(arrays) == len(given)
            and not any(a.dtype.hasobject for a in arrays.values())
        ):
            item = os.path.join(scratch, f"input-{len(items)}.npz")
            np.savez(item, allow_pickle=False, **arrays)
        items.append(item)
    return items


class Samples:
    def __init__(self, source: Source, file: OnnxFile, options: Options) -> None:
        self._settings = source.settings
        self._file = file
        self._options = options
        self._model = source.model.inspect({})
        self.pairing = pair_inputs(self._model, file, options["rename"] or {})

    def of(self, item: object) -> Round:
        return input_rounds(
            self._model, self._file, self.pairing, [given_inputs.read_one(item)], {}, self._settings, 0
        ).usual[0]

    def made_up(self) -> list[Round]:
        """Seeded inputs, and drawn pictures."""
        rounds = input_rounds(self._model, self._file, self.pairing, [], {}, self._settings, seed=0)
        drawn = _KINDS_OF_PICTURE if any(map(pictures.is_image, self._model["inputs"])) else 0
        return [rounds.usual[0], *rounds.waking[: drawn + 1]]

    def refuse_guesses(self, item: object) -> None:
        """Ranges from other numbers than the file will get would spoil it, and no check would show that."""
        tensors = self._model["inputs"]
        given = given_inputs.fit(given_inputs.read_one(item), tensors, self.pairing.names, self.pairing.pixels)
        images = [tensor for tensor in tensors if isinstance(given.get(tensor["name"]), Picture)]
        if not images:
            return
        arrays = "give the prepared arrays, in .npy or .npz files"
        if step := preprocessing.unknown_step(self._settings.steps):
            raise refusal("bad-inputs", f"inference.yml prepares pictures by `{step}`, which p2o cannot follow", arrays)
        if missing := [t["name"] for t in tensors if t["name"] not in (*given, *_FOLLOW_FROM_A_PICTURE)]:
            raise refusal(
                "bad-inputs", f"the model also takes {listed(missing)}, which a picture does not give", arrays
            )
        is_stated = self._settings.normalisation or preprocessing.takes_raw_pixels(self._settings.steps)
        is_given = self._options["pixels"] or self._options["mean"] or self._options["std"]
        if not (is_stated or is_given or images[0]["dtype"] == "uint8"):
            advice = f"add --mean and --std, with which the file takes pixels from 0 to 255; or {arrays}"
            raise bad_option("--inputs", "no inference.yml says how the model's pictures are normalised", advice)
