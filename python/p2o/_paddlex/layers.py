"""Builds PaddleX's layer, and saves its graph. This runs only in a child process, and may change Paddle there."""

import os
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

import paddle
import yaml
from safetensors import safe_open

from .. import _core
from .._errors import refusal
from .._export import save_checked
from .decoders import DECODERS
from .families import WEIGHTS, Family, Shape


def save(family: Family, folder: str, prefix: str) -> list[str]:
    """Gives the warnings."""
    model_class = getattr(import_module(f"paddlex.inference.models.{family.task}.modeling"), family.class_name)
    model = model_class.from_pretrained(folder, use_safetensors=True, convert_from_hf=True, dtype="float32")
    image = [None, *_image_shape(family, folder)]
    specs = [
        paddle.static.InputSpec([None, 2] if name in ("im_shape", "scale_factor") else image, "float32", name)
        for name in family.inputs
    ]
    _allow_eager_habits()
    warnings = save_checked(Predictor(model, DECODERS.get(family.task)), prefix, [specs])
    _require_weights(model, os.path.join(folder, WEIGHTS), prefix)
    return warnings


def _image_shape(family: Family, folder: str) -> Shape:
    """inference.yml lists the least, the usual and the largest input for TensorRT. A size is fixed if they agree."""
    path = Path(folder, "inference.yml")
    settings = yaml.safe_load(path.read_bytes()) if path.is_file() else None
    for key in ("Hpi", "backend_configs", "paddle_infer", "trt_dynamic_shapes"):
        settings = settings.get(key) if isinstance(settings, dict) else None
    for shapes in (settings or {}).values():
        if len(shapes[0]) == 4:
            by_axis = zip(family.image, [*zip(*shapes, strict=True)][1:], strict=True)
            return tuple(sizes[0] if len({*sizes}) == 1 else usual for usual, sizes in by_axis)
    return family.image


def _allow_eager_habits() -> None:
    """PaddleX's detectors do two things that only eager mode takes."""
    value = paddle.pir.Value
    multiply = value.__rmul__
    transpose = value.transpose

    def times_list(size: Any, other: Any) -> Any:
        """In `[[height, width]] * batch`, one row broadcasts to the same."""
        return other if isinstance(other, list) else multiply(size, other)

    def transpose_first_axes(x: Any, perm: list[int]) -> Any:
        """A permutation that is too short leaves the last axes in place."""
        return transpose(x, [*perm, *range(len(perm), x.ndim)])

    value.__rmul__ = times_list
    value.transpose = paddle.jit.not_to_static(transpose_first_axes)


def _require_weights(model: Any, path: str, prefix: str) -> None:
    """PaddleX leaves a weight that the file lacks at its random start."""
    with safe_open(path, framework="numpy") as file:
        stored = set(file.keys())
    tensors = model.get_hf_state_dict()
    loaded = {tensor.name for key, tensor in tensors.items() if key in stored}
    read = _core.Model(prefix, None, reads_weights=False).flow()["parameters"]
    parameters = {parameter.name for parameter in model.parameters()}
    missing = [key for key, tensor in tensors.items() if tensor.name in (parameters - loaded) and tensor.name in read]
    if missing:
        more = f" and {len(missing) - 1} more" if len(missing) > 1 else ""
        advice = "download the folder again: its config.json and its weights must be of one model"
        raise refusal("bad-weights", f"{path} lacks the weight `{missing[0]}`{more}", advice, file=path)


class Predictor(paddle.nn.Layer):  # type: ignore[misc]
    """PaddleX's classes take a list, and some give arrays.

    Paddle cannot trace the loops in which some of them decode, so a `decoder` takes the place of `forward` in the
    graph. That graph is then compared with PaddleX's own `forward`.
    """

    def __init__(self, model: Any, decoder: Callable[[Any, Any], Any] | None) -> None:
        super().__init__()
        self.model = model
        self.decoder = decoder

    def forward(self, inputs: list[Any]) -> list[Any]:
        if self.decoder is not None and not paddle.in_dynamic_mode():
            return [self.decoder(self.model, inputs[0])]
        return [paddle.to_tensor(output) for output in self.model(inputs)]
