"""The evaluator in the `onnx` package, which follows the standard."""

from typing import Any

from .runtime import Runtime, Session


def load(path: str, _scratch: str) -> Session:
    from onnx.reference import ReferenceEvaluator

    evaluator: Any = ReferenceEvaluator(path)
    return lambda names, feeds: evaluator.run(names, feeds)


RUNTIME = Runtime("ONNX's reference evaluator", modules=("onnx",), install="onnx", load=load)
