"""A runner takes an ONNX file's path and a list of feeds, and gives the list of outputs for each."""

from functools import partial

import onnxruntime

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
