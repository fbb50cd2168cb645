"""Convert PaddlePaddle models to ONNX: exactly, or with the reason why not."""

from importlib import import_module
from typing import TYPE_CHECKING

from ._api import convert, inspect, to_onnx
from ._core import __version__
from ._errors import ConversionError, Problem
from ._results import (
    Agreement,
    Comparison,
    Difference,
    InnerValue,
    Inspection,
    Reduction,
    Report,
    RuleRecord,
    Tensor,
    Verification,
)

__all__ = [
    "Agreement",
    "Comparison",
    "ConversionError",
    "CustomOp",
    "Difference",
    "InnerValue",
    "Inspection",
    "Problem",
    "Reduction",
    "Report",
    "RuleRecord",
    "Tensor",
    "Verification",
    "__version__",
    "convert",
    "export",
    "inspect",
    "to_onnx",
    "verify",
]

# These need numpy, onnx or Paddle, which converting does without, so they load on first use.
if TYPE_CHECKING:
    from ._custom import CustomOp
    from ._export import export
    from ._verify import verify
else:
    _LAZY = {"CustomOp": "._custom", "export": "._export", "verify": "._verify"}

    def __getattr__(name: str) -> object:
        if name not in _LAZY:
            raise AttributeError(f"module 'p2o' has no attribute {name!r}")
        return getattr(import_module(_LAZY[name], __name__), name)

    def __dir__() -> list[str]:
        return __all__
