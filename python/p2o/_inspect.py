"""Describes a model without converting it."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING

from ._declaring import spelt_out
from ._options import InspectKeywords, ModelArg, checked
from ._results import InnerValue, Inspection, Tensor
from ._sources import opened

if TYPE_CHECKING:
    from typing_extensions import Unpack


@spelt_out(InspectKeywords)
def inspect(model: ModelArg, **options: Unpack[InspectKeywords]) -> Inspection:
    """Describe a saved Paddle model, and what would stop its conversion. Needs neither Paddle nor the weights.

    Args:
        model: As for `convert`.
    """
    checked(InspectKeywords, options)
    with opened(model, needs_weights=False) as source:
        found = source.inspect(**options)
        problems = source.problems(found["problems"])
    for problem in problems:
        problem.file = problem.file and source.shown(problem.file)
    return Inspection(
        model=source.shown(source.name),
        inputs=[Tensor(**fields) for fields in found["inputs"]],
        outputs=[Tensor(**fields) for fields in found["outputs"]],
        values=[
            InnerValue(name=v["name"], dtype=v["dtype"], shape=v["shape"], op=v["op"], layer=v["layer"])
            for v in found["values"]
        ],
        op_counts=dict(Counter(found["op_counts"]).most_common()),
        weight_count=found["weight_count"],
        weight_bytes=found["weight_bytes"],
        lowest_opset=found["lowest_opset"],
        problems=problems,
        warnings=found["warnings"],
    )
