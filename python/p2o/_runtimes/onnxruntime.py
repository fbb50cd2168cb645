"""ONNX Runtime, on its CPU provider."""

import os
from dataclasses import replace
from functools import partial
from typing import Any

from . import onnx_file
from .runtime import Runtime, Session


def session(path: str, *, threads: int = 0, fuses_qdq: bool = True) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # Paddle needs the cores between runs
    options.add_session_config_entry("session.disable_quant_qdq", "0" if fuses_qdq else "1")
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def load(path: str, scratch: str, *, fuses_qdq: bool = True) -> Session:
    """The CPU would hand float32 from one float16 node to the next, and so hide what overflows on a GPU."""
    if onnx_file.describe(path).has_fp16:
        rounding_path = os.path.join(scratch, "rounding.onnx")
        onnx_file.write_edited(path, rounding_path, [], {}, rounds=True)
        path = rounding_path
    run: Session = session(path, fuses_qdq=fuses_qdq).run
    return run


RUNTIME = Runtime("ONNX Runtime", modules=("onnxruntime",), install="onnxruntime", load=load)
# For another runtime's file. Its integers are then computed as written, and not by kernels that need other ranges.
STAND_IN = replace(RUNTIME, load=partial(load, fuses_qdq=False))
