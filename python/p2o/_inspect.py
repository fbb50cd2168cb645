"""Describes a model without converting it."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING

from ._errors import Problem
from ._options import InspectKeywords, ModelArg, checked, spelt_out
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
    chosen = checked(InspectKeywords, options)
    with opened(model, reads_weights=False) as source:
        found = source.model.inspect(chosen)
    return Inspection(
        model=source.name,
        inputs=[Tensor(**fields) for fields in found["inputs"]],
        outputs=[Tensor(**fields) for fields in found["outputs"]],
        values=[
            InnerValue(
                name=value["name"], dtype=value["dtype"], shape=value["shape"], op=value["op"], layer=value["layer"]
            )
            for value in found["values"]
        ],
        op_counts=dict(Counter(found["op_counts"]).most_common()),
        weight_count=found["weight_count"],
        weight_bytes=found["weight_bytes"],
        lowest_opset=found["lowest_opset"],
        problems=[Problem(**fields | {"file": source.name}) for fields in found["problems"]],
        warnings=found["warnings"],
    )
