"""A runner takes an ONNX file's path and a list of feeds, and gives the list of outputs for each."""

import tempfile
from functools import partial

import numpy as np
import onnx
import onnxruntime
from p2o._runtimes import RUNTIMES, providers

LEVELS = onnxruntime.GraphOptimizationLevel


def _onnxruntime(level, path, feeds):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = level
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"], enable_fallback=False)
    return [session.run(None, feed) for feed in feeds]


optimised = partial(_onnxruntime, LEVELS.ORT_ENABLE_ALL)
unoptimised = partial(_onnxruntime, LEVELS.ORT_DISABLE_ALL)


def on_webgpu(path, feeds):
    session = providers.load("WebGpuExecutionProvider", path, "")
    return [session(None, feed) for feed in feeds]


def of_target(path, feeds):
    """The one that the file was written for."""
    model = onnx.load(path)
    target = next(entry.value for entry in model.metadata_props if entry.key == "p2o.target")
    with tempfile.TemporaryDirectory() as scratch:
        session = RUNTIMES[target].load(path, scratch)
        return [list(map(np.asarray, session([output.name for output in model.graph.output], feed))) for feed in feeds]
