"""Exports a live layer: Paddle saves it to a temporary folder, p2o checks what was saved, and converts that."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from .._api import convert_to_file
from .._errors import ConversionError
from .._options import ExportKeywords, PathArg, checked, spelt_out
from .._results import Report
from .._runtimes.packages import require_packages
from .._sources import checked_path, temporary_folder
from .live_run import compare_with_layer
from .saving import save

if TYPE_CHECKING:
    from typing_extensions import Unpack


@spelt_out(ExportKeywords)
def export(
    layer: Any, output: PathArg, input_spec: Sequence[Any] | None = None, **options: Unpack[ExportKeywords]
) -> Report:
    """Export a `paddle.nn.Layer` in eval mode, and leave it and Paddle as they were.

    Paddle's tracing can lose a write in place, such as `y.add_(x)`. So the saved program and the layer both run, on the
    example tensors and on made-up inputs, and the export is refused if they differ by more than 1e-4, or by 2e-2 in
    float16 or on an accelerator. A branch that these inputs do not take is not compared. If they cannot run at all, the
    report has a warning; give example tensors then. The export is also refused if the layer reads a tensor that a
    function such as `clip_` has written, or if one call changes the answer of the next.

    It also guards against four faults of `paddle.jit.save` in Paddle 3.3.1, which can crash on a loop that defines a
    variable, can crash after an earlier save has failed, never ends on `[f(row) for row in x]` if the size is unknown,
    and saves `return x + 1` as `return x`.

    Several threads may export at once, and take turns. Paddle has one name generator for the process, so do not build
    layers in one thread while another exports.

    Args:
        layer: The model.
        output: The ONNX file to write.
        input_spec: For each argument of `forward`, an `InputSpec`, or an example tensor or array whose sizes are then
            fixed. May be left out if `forward` has one from `paddle.jit.to_static`. An input without a name takes the
            argument's, and one that no output needs stays an input.
    """
    chosen = checked(ExportKeywords, options)
    path = checked_path("output", output)
    require_packages("p2o.export", "paddle")
    with temporary_folder() as folder:
        prefix = os.path.join(folder, "model")
        try:
            warnings = save_checked(layer, prefix, input_spec)
            report = convert_to_file(prefix, path, chosen)
        except ConversionError as error:
            for problem in error.problems:
                if problem.file and problem.file.startswith(prefix):
                    problem.file = None  # it is about to be deleted
            raise
    report.warnings += warnings
    return report


def save_checked(layer: Any, prefix: str, input_spec: Any) -> list[str]:
    """Save `layer`, and refuse unless the saved program computes what it does. Gives the warnings."""
    trace = save(layer, prefix, input_spec)
    return [*trace.warnings, *compare_with_layer(layer, prefix, trace)]
