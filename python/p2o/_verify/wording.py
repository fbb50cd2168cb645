"""The parts of a verification in words, for its summary and for the error that a mismatch becomes."""

from collections.abc import Mapping, Sequence

from .._errors import ConversionError, refusal
from .._results import Comparison, Difference


def describe_inputs(shapes: Mapping[str, Sequence[int]]) -> str:
    return " ".join(f"{name}={','.join(map(str, shape))}" for name, shape in shapes.items())


def describe_error(output: Comparison) -> str:
    measured = None if output.error is None else f"error {output.error:.2g} (tolerance {output.tolerance:.2g})"
    return "; ".join(filter(None, (measured, output.detail)))


def describe_difference(difference: Difference) -> str:
    layer = f" in layer {difference.layer}" if difference.layer else ""
    size = difference.detail if difference.error is None else f"error {difference.error:.2g}"
    merged = f"; the same step computes {', '.join(difference.merged)}" if difference.merged else ""
    return f"the first to differ is {difference.op}{layer}, value `{difference.name}`: {size}{merged}"


def listed(names: Sequence[str], most: int = 12) -> str:
    shown = ", ".join(f"`{name}`" for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most} more"


def unreadable(path: str, error: OSError) -> ConversionError:
    return refusal("unreadable-file", f"cannot read {path}: {error.strerror or error}", file=path)
