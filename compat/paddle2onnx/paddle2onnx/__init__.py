"""A stand-in for paddle2onnx that only calls p2o, for tools and scripts that ask for that converter by name."""

from . import command
from ._calls import dygraph2onnx, export

# PaddleX pins this release, so `paddlex --install paddle2onnx` finds it present and leaves it.
__version__ = "2.0.2rc3+p2o"
__all__ = ["__version__", "command", "dygraph2onnx", "export"]
