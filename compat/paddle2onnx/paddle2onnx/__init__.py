"""A stand-in for paddle2onnx that only calls p2o, for tools and scripts that ask for that converter by name."""

from importlib import import_module

from ._calls import dygraph2onnx, export

# PaddleX pins this release, so `paddlex --install paddle2onnx` finds it present and leaves it.
__version__ = "2.0.2rc3+p2o"
__all__ = ["__version__", "dygraph2onnx", "export"]


def __getattr__(name: str) -> object:
    """`command` loads on first use, or `python -m paddle2onnx.command` would load it twice."""
    if name != "command":
        raise AttributeError(f"this paddle2onnx is a stand-in that calls p2o, and has no {name!r}")
    return import_module(".command", __name__)
