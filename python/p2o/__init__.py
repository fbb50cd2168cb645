"""Convert PaddlePaddle models to ONNX: exactly, or with the reason why not."""

from ._convert import convert, to_onnx
from ._core import __version__
from ._errors import ConversionError, Problem
from ._inspect import inspect
from ._results import Comparison, Difference, InnerValue, Inspection, Report, Tensor, Verification

__all__ = [
    "Comparison",
    "ConversionError",
    "Difference",
    "InnerValue",
    "Inspection",
    "Problem",
    "Report",
    "Tensor",
    "Verification",
    "__version__",
    "convert",
    "inspect",
    "to_onnx",
]
