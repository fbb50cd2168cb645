"""Describes a model without converting it."""

from __future__ import annotations

from . import _core
from ._errors import ConversionError
from ._files import ModelFiles
from ._options import checked_path, checked_shapes
from ._results import InnerValue, Inspection, Tensor

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ._options import PathArg, Shapes, ShapesArg


def inspect(model: PathArg, *, input_shapes: ShapesArg | None = None) -> Inspection:
    """Describe a saved Paddle model, and what would stop its conversion. Needs neither Paddle nor the weights."""
    shapes = checked_shapes(input_shapes)
    with ModelFiles(checked_path("MODEL", model), needs_weights=False) as files:
        found = survey(files, shapes)
    return Inspection(
        model=files.source,
        inputs=[Tensor(**fields) for fields in found["inputs"]],
        outputs=[Tensor(**fields) for fields in found["outputs"]],
        values=[
            InnerValue(name=v["name"], dtype=v["dtype"], shape=v["shape"], op=v["op"], layer=v["layer"])
            for v in found["values"]
        ],
        op_counts=dict(sorted(found["op_counts"].items(), key=lambda entry: (-entry[1], entry[0]))),
        weight_count=found["weight_count"],
        weight_bytes=found["weight_bytes"],
        lowest_opset=found["lowest_opset"],
        problems=files.problems(found["problems"]),
        warnings=found["warnings"],
    )


def survey(files: ModelFiles, input_shapes: Shapes) -> _core.Survey:
    try:
        return _core.survey(files.graph, input_shapes=input_shapes)
    except _core.Refusal as refused:
        raise ConversionError(files.problems(refused.args[0])) from None
