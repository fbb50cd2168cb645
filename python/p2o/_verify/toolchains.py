"""The programs that can run an ONNX file for `verify`. Each is one `Toolchain`; nothing else here knows them apart."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib.util import find_spec

from .._errors import refusal, require_packages
from . import loaders
from .loaders import Session


@dataclass(frozen=True)
class Toolchain:
    """`load` runs in a child process. It takes the file and an empty folder, and gives a function from the names of the
    outputs and the inputs by name to the outputs. Either may raise or crash."""

    title: str
    modules: tuple[str, ...]  # that must be installed
    install: str  # what follows `pip install`
    load: Callable[[str, str], Session]
    tolerance: float = 1e-4  # for a file in single precision
    shows_inner_values: bool = True  # whether any value of the file can be made an output
    note: str = ""


TOOLCHAINS = {
    "onnxruntime": Toolchain("ONNX Runtime", ("onnxruntime",), "onnxruntime", loaders.onnxruntime),
    "onnx": Toolchain("ONNX's reference evaluator", ("onnx",), "onnx", loaders.reference),
    "openvino": Toolchain("OpenVINO", ("openvino",), "openvino", loaders.openvino),
    "opencv": Toolchain("OpenCV", ("cv2",), "opencv-python-headless", loaders.opencv),
    "tract": Toolchain("tract", ("tract",), "tract", loaders.tract),
    "mnn": Toolchain("MNN", ("MNN",), "--no-deps MNN", loaders.mnn),
    "ncnn": Toolchain("ncnn", ("ncnn", "pnnx"), "--no-deps ncnn pnnx", loaders.ncnn),
    "rknn": Toolchain("RKNN's simulator", ("rknn",), "rknn-toolkit2", loaders.rknn, tolerance=0.03),
    "ezkl": Toolchain("ezkl", ("ezkl",), "ezkl", loaders.ezkl, tolerance=0.02, shows_inner_values=False),
    "tensorrt": Toolchain(
        "ONNX Runtime",
        ("onnxruntime",),
        "onnxruntime",
        loaders.onnxruntime,
        note="the file was not run in TensorRT itself",
    ),
}


def installed(target: str | None) -> Toolchain:
    """A target's toolchain; or a refusal, unless both it and Paddle are there."""
    toolchain = TOOLCHAINS.get(target or "", TOOLCHAINS["onnxruntime"])
    if toolchain.install == "onnxruntime":
        require_packages("verifying", "paddle", "onnxruntime")
    if not all(map(find_spec, toolchain.modules)):
        message = f"verifying in {toolchain.title} needs more than is installed: pip install {toolchain.install}"
        raise refusal("missing-package", message, "or check the file in ONNX Runtime: p2o verify --target onnxruntime")
    require_packages("verifying", "paddle")
    return toolchain
