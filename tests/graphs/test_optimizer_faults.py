"""Graphs that ONNX Runtime's optimiser would spoil. Where only version 1.20 does, the test is of the form."""

import numpy as np
import p2o
import paddle.nn.functional as F
import pytest
from support.cases import case, check, feed, fixed, floats, run, save, weight

X = floats(2, 4, 7, 8)


@pytest.mark.parametrize("opset", [9, 17])
def test_a_zero_pad_before_a_pool_is_kept_from_old_runtimes(opset, tmp_path):
    model, _ = save(lambda x: F.max_pool2d(F.pad(x, [1, 1, 1, 1]), 3), [X], tmp_path)
    graph = p2o.to_onnx(model, opset=opset).graph
    fills = {tensor.name: tensor.raw_data for tensor in graph.initializer}
    before_pool = graph.node[-2]
    assert before_pool.op_type == ("Concat" if opset == 9 else "Pad")
    assert opset == 9 or fills[before_pool.input[2]] == b"\0\0\0\x80"


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int64", "float64"])
def test_a_layer_norm_after_a_cast_loads_at_old_opsets(dtype, tmp_path):
    def normalized(x):
        return F.layer_norm(x.astype("float32"), [8], weight(floats(8)), weight(floats(8)))

    check(case(normalized, floats(3, 8, low=-3, high=9).clip(0).astype(dtype)), tmp_path)


@pytest.mark.parametrize("opset", [13, 21])
def test_a_written_out_layer_norm_loads_in_half_precision(opset, tmp_path):
    def normalized(x):
        y = F.linear(x, weight(floats(8, 8)))
        centred = y - y.mean(-1, keepdim=True)
        return centred / ((centred**2).mean(-1, keepdim=True) + 0.1).sqrt() * weight(floats(8)) + weight(floats(8))

    model, ((wanted,),) = save(normalized, [X], tmp_path, feeds=[feed([X])])
    (found,) = run(p2o.to_onnx(model, opset=opset, fp16=True), feed([X]))
    np.testing.assert_allclose(found, wanted, atol=2e-2)


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
@pytest.mark.parametrize("order", [[0, 2, 3, 1], [0, 3, 1, 2]])
@pytest.mark.parametrize("mode", ["nearest", "bilinear", "bicubic"])
def test_a_resize_between_transposes_runs(mode, order, layout, dynamic, tmp_path):
    def resized(x):
        y = F.interpolate(x.transpose(order).exp(), [2, 3], mode=mode, data_format=layout)
        return y.transpose(np.argsort(order).tolist())

    check(case(resized, X), tmp_path, dynamic=dynamic)


def test_a_single_scale_after_a_norm_is_a_scalar(tmp_path):
    def normalized(x):
        return x / ((x**2).mean(-1, keepdim=True) + 0.1).sqrt() * weight(floats(1)) + weight(floats(1, seed=1))

    graph = check(case(normalized, X), tmp_path).graph
    ranks = {tensor.name: len(tensor.dims) for tensor in graph.initializer}
    assert [(node.op_type, ranks[node.input[1]]) for node in graph.node[-2:]] == [("Mul", 0), ("Add", 0)]


@pytest.mark.parametrize("dynamic", [False, True])
def test_no_batch_norm_follows_a_batched_product(dynamic, tmp_path):
    def normalized(x):
        mean, scale, shift = (weight(floats(5, seed=seed)) for seed in range(3))
        rows = F.linear(x, weight(floats(8, 5))).reshape([-1, 5])
        return F.batch_norm(rows, mean, weight(floats(5, low=0.5)), scale, shift)

    graph = check(case(normalized, fixed(X, -1)), tmp_path, dynamic=dynamic).graph
    assert [node.op_type for node in graph.node] == ["MatMul", "Reshape", "Mul", "Add"]
