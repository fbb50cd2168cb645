"""`--check`."""

import onnx

from .._errors import refusal
from .._sources import temporary_folder
from .paths import on_disk


def check(model: str | bytes) -> None:
    """Refuse a file, or a file's content, that breaks the standard."""
    try:
        if isinstance(model, bytes):
            onnx.checker.check_model(model, full_check=True)
        else:
            with temporary_folder() as scratch:
                onnx.checker.check_model(on_disk(model, scratch), full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        message = f"onnx {onnx.__version__} rejects the result: {' '.join(str(error).split())}"
        advice = "unless this onnx is older than the opset, or a custom op made that node, report it as a fault in p2o"
        raise refusal("check-failed", message, advice) from None
