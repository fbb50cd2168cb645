"""Graphs that ONNX Runtime's optimiser would spoil. Where only version 1.20 does, the test is of the form."""

from pathlib import Path

import numpy as np
import onnxruntime
import p2o
import paddle
import paddle.nn.functional as F
import pytest
from support.cases import assert_same, case, check, feed, fixed, floats, run, save, table, weight

X = floats(2, 4, 7, 8)


@pytest.mark.parametrize("opset", [9, 17])
def test_a_zero_pad_before_a_pool_is_kept_from_old_runtimes(opset, tmp_path):
    model, _ = save(lambda x: F.max_pool2d(F.pad(x, [1, 1, 1, 1]), 3), [X], tmp_path)
    graph = p2o.to_onnx(model, opset=opset).graph
    fills = {tensor.name: tensor.raw_data for tensor in graph.initializer}
    before_pool = graph.node[[node.op_type for node in graph.node].index("MaxPool") - 1]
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


SQUARE = floats(4, 4)


def centred_layer(x):
    """A norm of the input itself is kept from being fused for another reason."""
    y = x @ weight(floats(4, 4, seed=1))
    return y - y.mean(-1, keepdim=True)


def norm(x, power=2, keepdim=True, epsilon=0.3, scale=4, centre=centred_layer):
    centred = centre(x)
    spread = ((centred**power).mean(-1, keepdim=keepdim) + epsilon).sqrt()
    return centred / spread * weight(floats(scale)) + weight(floats(scale))


def backwards(x):
    return paddle.arange(paddle.shape(x)[0] - 1, -1, -1)


test_near_misses = table(
    transposed_times_vector=case(lambda x, v: [x.T @ v, paddle.matmul(x, v, True), v @ x.T], SQUARE, floats(4)),
    transposed_stack_times_vector=case(lambda x, v: F.relu(x.transpose([0, 2, 1])) @ v, floats(2, 4, 3), floats(4)),
    falling_range=case(lambda x: x[backwards(x)], X),
    range_from_below_zero=case(lambda x: x.index_select(paddle.arange(-1, paddle.shape(x)[1]), 1), X),
    relu_then_clip=case(lambda x: [F.relu(x).clip(-1, 1), F.relu6(F.relu(-x))], X.astype("float64")),
    reciprocal_with_more_axes=case(lambda x, y: paddle.ones([1, 1]) / x * y, floats(3), floats(3, seed=1)),
    reciprocal_of_a_weight=case(lambda x, y: weight(np.ones((1, 1), "float32")) / x * y, floats(3), floats(3)),
    reciprocal_by_an_idle_sum=case(
        lambda x, y: paddle.ones([1]) / x * (y.exp() - weight(np.zeros(1, "float32"))), floats(3), floats(3)
    ),
    expanded_to_nothing=case(lambda x: x.expand([-1, 0]).exp(), fixed(floats(3, 1), 1)),
    gelu_of_a_scalar=case(lambda x: [F.gelu(x, True), F.gelu(x * 2)], floats()),
    relu_then_negative_clip=case(lambda x: F.relu(x).clip(max=-1.7), X),
    comparison_of_halves=case(lambda x: [x.cast("float16") <= 3.0, x.cast("float16") > 3.0], 3 + X / 1000),
    gelu_beside_another_half=case(lambda x, y: [F.gelu(x, True).exp(), x * paddle.full([], 0.5) * y], X, X),
    gelu_with_a_shared_half=case(
        lambda x: [(half := x * 0.5).exp(), half * (((x + x**3 * 0.044715) * 0.7978845608).tanh() + 1)], SQUARE
    ),
    fourth_power=case(lambda x: norm(x, power=4), fixed(SQUARE, 1)),
    axis_dropped=case(lambda x: norm(x, keepdim=False), fixed(SQUARE, 1)),
    mean_first=case(lambda x: norm(x, centre=lambda x: x.mean(-1, keepdim=True) - x), fixed(SQUARE, 1)),
    uncentred_axis_dropped=case(lambda x: norm(x, keepdim=False, centre=lambda x: x), fixed(SQUARE, 1)),
    epsilon_with_more_axes=case(lambda x: norm(x, epsilon=paddle.full([1, 1, 1], 0.3)), fixed(SQUARE, 1)),
    scale_that_broadcasts=case(lambda x: norm(x[:, :1], centre=lambda x: x), SQUARE),
)


@pytest.mark.parametrize(("settings", "adds"), [({}, "Add"), ({"scale": 1}, "Sub")])
def test_only_a_true_norm_is_left_to_be_fused(settings, adds, tmp_path):
    nodes = [node.op_type for node in check(case(lambda x: norm(x, **settings), SQUARE), tmp_path).graph.node]
    assert nodes[nodes.index("Sqrt") - 1] == adds


def test_what_shape_inference_reads_stays_in_the_file(tmp_path):
    inputs = feed([floats(200, 8)])
    model, (wanted,) = save(lambda x: (x @ weight(floats(8, 99))).split(200), inputs.values(), tmp_path, feeds=[inputs])
    report = p2o.convert(model, tmp_path / "out.onnx", external_data=True, check=True)
    assert Path(report.data_path).stat().st_size == 8 * 99 * 4
    assert_same(onnxruntime.InferenceSession(report.path).run(None, inputs), wanted)


@pytest.mark.parametrize("dynamic", [False, True])
def test_no_batch_norm_follows_a_batched_product(dynamic, tmp_path):
    def normalized(x):
        mean, scale, shift = (weight(floats(5, seed=seed)) for seed in range(3))
        rows = F.linear(x, weight(floats(8, 5))).reshape([-1, 5])
        return F.batch_norm(rows, mean, weight(floats(5, low=0.5)), scale, shift)

    graph = check(case(normalized, fixed(X, -1)), tmp_path, dynamic=dynamic).graph
    assert [node.op_type for node in graph.node] == ["MatMul", "Reshape", "Mul", "Add"]


@pytest.mark.parametrize("order", [[1, 0, 2], [1, 2, 0]])
def test_a_linear_layer_after_a_moved_batch_axis_loads_in_half_precision(order, tmp_path):
    x = floats(8, 8, 8)
    model, ((wanted,),) = save(lambda x: x.transpose(order) @ weight(floats(8, 5)), [x], tmp_path, feeds=[feed([x])])
    np.testing.assert_allclose(run(p2o.to_onnx(model, fp16=True), feed([x]))[0], wanted, atol=2e-2)
