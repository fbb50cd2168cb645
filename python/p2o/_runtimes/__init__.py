"""The programs that run a model: Paddle, and one runtime for each target. Each runs in a child process."""

from importlib.util import find_spec

from .._errors import refusal
from . import ezkl, mnn, ncnn, onnxruntime, opencv, openvino, reference, rknn, tensorrt, tract
from .packages import require_packages
from .runtime import Runtime

RUNTIMES = {
    "onnxruntime": onnxruntime.RUNTIME,
    "onnx": reference.RUNTIME,
    "openvino": openvino.RUNTIME,
    "opencv": opencv.RUNTIME,
    "tract": tract.RUNTIME,
    "mnn": mnn.RUNTIME,
    "ncnn": ncnn.RUNTIME,
    "rknn": rknn.RUNTIME,
    "ezkl": ezkl.RUNTIME,
    "tensorrt": tensorrt.RUNTIME,
}


def installed(target: str | None) -> Runtime:
    """A target's runtime; or a refusal, unless both it and Paddle are there."""
    runtime = RUNTIMES.get(target or "", onnxruntime.RUNTIME)
    if runtime.install == "onnxruntime":
        require_packages("verifying", "paddle", "onnxruntime")
    if not all(map(find_spec, runtime.modules)):
        message = f"verifying in {runtime.title} needs more than is installed: pip install {runtime.install}"
        raise refusal("missing-package", message, "or check the file in ONNX Runtime: p2o verify --target onnxruntime")
    require_packages("verifying", "paddle")
    return runtime
