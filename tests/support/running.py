"""Runs a converted model, and compares its answer with Paddle's."""

import numpy as np
import onnx
import onnxruntime

TOLERANCE = {"float16": 1e-2, "float32": 1e-5, "float64": 1e-7}


def run(proto, inputs, varies_in_rank=False):
    """Check an ONNX model strictly, then run it in ONNX Runtime."""
    onnx.checker.check_model(proto, full_check=True)
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(proto.SerializeToString(), options, providers=["CPUExecutionProvider"])
    outputs = session.run(None, {given.name: inputs[given.name] for given in session.get_inputs()})
    for declared, output in zip(proto.graph.output, outputs, strict=True):
        sizes = declared.type.tensor_type.shape.dim
        stated = [size.dim_value if size.HasField("dim_value") else None for size in sizes]
        if varies_in_rank and not any(stated):
            continue
        assert all(size in (None, real) for size, real in zip(stated, output.shape, strict=True)), "false shape"
    return outputs


def assert_same(outputs, wanted):
    for got, want in zip(outputs, wanted, strict=True):
        assert (got.dtype, got.shape) == (want.dtype, want.shape)
        if want.dtype.kind != "f":
            np.testing.assert_array_equal(got, want)
            continue
        # The lowest float marks an empty window, and must not set the scale.
        scale = np.abs(want[np.abs(want.astype("float64")) < 1e38]).max(initial=1e-6)
        np.testing.assert_allclose(got, want, rtol=0, atol=TOLERANCE[want.dtype.name] * float(scale))
