"""Quantised models."""

from functools import partial

import numpy as np
import p2o
import paddle
import paddle.nn.functional as F
import pytest
from onnx import TensorProto
from paddle import _C_ops, nn
from paddle.quantization import PTQ, QAT, QuantConfig
from paddle.quantization.observers import AbsmaxObserver
from paddle.quantization.quanters import FakeQuanterWithAbsMaxObserver
from support.cases import assert_same, case, check, feed, fixed, floats, ints, run, save, table, weight

X, KERNEL = floats(2, 3, 4, 4), floats(5, 3, 1, 1)
ONE_SCALE, SCALES = np.float32([1.7]), np.float32([1.7, 0.4, 2.5])
# With a scale of 127, each of these is a tie or is out of range.
TIES = np.float32([-300, -128.5, -127.5, -2.5, -1.5, -0.5, 0.49999997, 0.5, 1.5, 2.5, 126.5, 127.5, 300])


def linear(op, x, scale, axis=-1, bits=8, round_type=0, observes=False):
    top = 2 ** (bits - 1) - 1
    settings = axis, bits, -top - 1, top, round_type, True, observes
    return op(x, weight(scale), weight(scale * 0), weight(ONE_SCALE), weight(ONE_SCALE), *settings)[0]


def quantize(*arguments, **options):
    return linear(_C_ops.quantize_linear, *arguments, **options)


def dequantize_op(*arguments, **options):
    return linear(_C_ops.dequantize_linear, *arguments, **options)


def dequantize_formula(levels, scale, axis=-1, bits=8, round_type=0, observes=False):
    shape = [-1 if position == axis else 1 for position in range(levels.ndim)]
    return levels if observes else levels * weight(scale.reshape(shape)) / (2 ** (bits - 1) - 1)


def dequantizing(function, *inputs, **options):
    """Outside eager mode, Paddle 3.3 runs `dequantize_linear` with the quantising kernel, so a formula is the truth."""
    return case(partial(function, dequantize_op), *inputs, reference=partial(function, dequantize_formula), **options)


def pair(dequantize, x, *arguments, **options):
    return dequantize(quantize(x, *arguments, **options), *arguments, **options)


def learnt(op):
    return lambda x: [op(x, weight(ONE_SCALE), None, None, 0.9, 8, True, rounding)[0] for rounding in (0, 1)]


def by_own_range(x):
    return [
        *(_C_ops.fake_quantize_abs_max(x, 8, rounding) for rounding in (0, 1)),
        *(_C_ops.fake_quantize_dequantize_abs_max(x, bits, 1) for bits in (4, 8, 16)),
        *(_C_ops.fake_channel_wise_quantize_dequantize_abs_max(x, 8, axis, axis) for axis in (0, 1)),
        _C_ops.fake_channel_wise_quantize_abs_max(x, 8, 1, 1, False),
    ]


test_linear = table(
    pair=dequantizing(lambda dq, x: pair(dq, x, ONE_SCALE), X),
    ties=case(lambda x: [quantize(x, np.float32([127]), round_type=rounding) for rounding in (0, 1)], TIES),
    ties_away=dequantizing(lambda dq, x: pair(dq, x, np.float32([127]), round_type=1), TIES),
    other_widths=dequantizing(lambda dq, x: [pair(dq, x, ONE_SCALE, bits=bits) for bits in (4, 12)], X),
    channels=dequantizing(
        lambda dq, x: [pair(dq, x, SCALES, 1, round_type=rounding) for rounding in (0, 1)], fixed(X, 1)
    ),
    zero_scale=dequantizing(lambda dq, x: [quantize(x, np.float32([0])), pair(dq, x, np.float32([0]))], X),
    observer=dequantizing(lambda dq, x: pair(dq, x, ONE_SCALE, observes=True), X),
    float_weight=dequantizing(lambda dq, x: F.conv2d(x, pair(dq, weight(KERNEL), floats(5, low=1), 0)), fixed(X, 1)),
    matrix_weight=dequantizing(lambda dq, x: x @ pair(dq, weight(floats(64, 3)), SCALES, 1), floats(2, 64)),
    matrix_and_input=dequantizing(
        lambda dq, x: pair(dq, x, ONE_SCALE) @ pair(dq, weight(floats(64, 3)), SCALES, 1) + weight(SCALES),
        fixed(floats(2, 5, 64), 2),
    ),
    whole_levels=dequantizing(lambda dq, x: x + dq(weight(ints(3, 4, 4).astype("float32")), SCALES, 0), X),
    fractional_levels=dequantizing(lambda dq, x: x * dq(weight(floats(3, 4, 4)), SCALES, 0), X),
    levels_as_input=dequantizing(lambda dq, x: dq(x, ONE_SCALE), X * 200),
)


# A multiple of the first scale would put many values on ties.
UNRELATED_SCALE = np.float32([5.3171])


def between_pairs(layer, given=X, scale=UNRELATED_SCALE):
    return dequantizing(lambda dq, x: pair(dq, layer(dq, pair(dq, x, ONE_SCALE)), scale), given, dynamic=False)


def quantized_kernel(dequantize):
    return pair(dequantize, weight(KERNEL), floats(5, low=1), 0)


def quantized_matrix(dequantize):
    return pair(dequantize, weight(floats(48, 3) / 4), ONE_SCALE)


# ONNX Runtime's optimiser fuses such layers with their pairs, into something that may round otherwise or not load.
test_between_pairs = table(
    nothing=between_pairs(lambda dq, x: x),
    float_kernel=between_pairs(lambda dq, x: F.conv2d(x, weight(KERNEL))),
    float_kernel_and_relu=between_pairs(lambda dq, x: F.relu(F.conv2d(x, weight(KERNEL)))),
    float_transposed_kernel=between_pairs(lambda dq, x: F.conv2d_transpose(x, weight(floats(3, 2, 1, 1)))),
    bias=between_pairs(lambda dq, x: F.conv2d(x, quantized_kernel(dq), weight(floats(5))), floats(2, 3, 8, 8)),
    float_matrix=between_pairs(lambda dq, x: x.flatten(1) @ weight(floats(48, 3) / 4) + weight(SCALES)),
    reshaped_linear=between_pairs(lambda dq, x: x.flatten(1) @ quantized_matrix(dq) + weight(SCALES)),
    softmax=between_pairs(lambda dq, x: F.softmax(x)),
    resize=between_pairs(lambda dq, x: F.interpolate(x, [6, 6], mode="bilinear", align_corners=True), X, ONE_SCALE),
)


def read_in_a_branch(move):
    def function(dq, x):
        moved = move(pair(dq, x, ONE_SCALE))
        return paddle.static.nn.cond(x.sum() > 0, lambda: moved * 2, lambda: moved + 1)

    return dequantizing(function, X, dynamic=False)


test_levels_read_in_a_branch = table(
    sliced=read_in_a_branch(lambda x: x[::2, -1]),
    transposed=read_in_a_branch(lambda x: x.transpose([0, 2, 3, 1])),
    pooled=read_in_a_branch(lambda x: F.max_pool2d(x, 2).reshape([2, -1])),
)


@pytest.mark.parametrize("opset", [10, 13, 21])
def test_a_maximum_between_pairs_loads(opset, tmp_path):
    def top(dq, x):
        return pair(dq, pair(dq, x, ONE_SCALE).max(1), ONE_SCALE)

    model, _ = save(partial(top, dequantize_op), [X], tmp_path)
    _, [wanted] = save(partial(top, dequantize_formula), [X], tmp_path / "reference", feeds=[feed([X])])
    assert_same(run(p2o.to_onnx(model, opset=opset), feed([X])), wanted)


def test_levels_are_unsigned_since_signed_products_saturate_on_some_processors(tmp_path):
    def product(dq, x):
        return pair(dq, x, ONE_SCALE) @ pair(dq, weight(np.full((64, 3), 1.7, "float32")), ONE_SCALE)

    proto = check(dequantizing(product, fixed(floats(2, 64, low=1), 1)), tmp_path, dynamic=True)
    types = {stored.data_type for stored in proto.graph.initializer}
    assert types & {TensorProto.INT8, TensorProto.UINT8} == {TensorProto.UINT8}


@pytest.mark.parametrize(
    ("layer", "node"),
    [(lambda x: x.clip(-0.4, 0.9), "Clip"), (lambda x: F.avg_pool2d(x, 3, 2, 1, exclusive=False), "AveragePool")],
)
def test_what_openvino_would_run_on_the_levels_is_kept_from_them(layer, node, tmp_path):
    one = dequantizing(lambda dq, x: layer(pair(dq, F.relu(x), ONE_SCALE)), X)
    one.newest_opset = 21
    nodes = check(one, tmp_path, target="openvino").graph.node
    assert [made.op_type for made in nodes] == ["ThresholdedRelu", "QuantizeLinear", "DequantizeLinear", "Max", node]


def test_a_product_of_levels_is_left_to_the_integer_kernels(tmp_path):
    def layer(dq, x):
        return pair(dq, F.conv2d(pair(dq, F.relu(x), ONE_SCALE), quantized_kernel(dq)), UNRELATED_SCALE)

    nodes = check(dequantizing(layer, X), tmp_path).graph.node
    assert {node.op_type for node in nodes} == {"ThresholdedRelu", "Conv", "DequantizeLinear", "QuantizeLinear"}


@pytest.mark.parametrize(
    "layer",
    [
        lambda dq, x: x @ pair(dq, weight(floats(9, 2)), ONE_SCALE),
        lambda dq, x: F.conv2d(x, pair(dq, weight(floats(5, 3, 3, 2)), ONE_SCALE), stride=2, padding=1),
        lambda dq, x: F.conv2d(x, pair(dq, weight(floats(3, 1, 3, 3)), ONE_SCALE), groups=3),
    ],
)
def test_a_nan_passes_a_layer_whose_factors_stay_integers(layer, tmp_path):
    image = floats(2, 3, 9, 9)
    image[1, 2, 5, 0] = np.nan
    graph = check(dequantizing(lambda dq, x: layer(dq, pair(dq, x, ONE_SCALE)), image), tmp_path).graph
    makers = {node.output[0]: node for node in graph.node}
    (product,) = (node for node in graph.node if node.op_type in ("MatMul", "Conv"))
    assert [makers[factor].op_type for factor in product.input] == ["DequantizeLinear"] * 2


test_fake = table(
    own_range=case(by_own_range, X, dynamic=False),
    own_range_of_weight=case(lambda x: [x.abs(), by_own_range(weight(floats(4, 3, 2, 2)))], X, dynamic=False),
    own_range_of_zeros=case(by_own_range, X * 0, dynamic=False),
    moving_average=case(learnt(_C_ops.fake_quantize_moving_average_abs_max), X),
    moving_average_values=case(learnt(_C_ops.fake_quantize_dequantize_moving_average_abs_max), X),
    range=case(lambda x: _C_ops.fake_quantize_range_abs_max(x, weight(ONE_SCALE), None, 9, 8, True, 1)[0], X),
    dequantize=case(lambda x: _C_ops.fake_dequantize_max_abs(x, weight(ONE_SCALE), 127.0), X),
    dequantize_channels=case(
        lambda x: _C_ops.fake_channel_wise_dequantize_max_abs(x, [weight(SCALES)], [8], 1, 1), fixed(X, 1)
    ),
    dequantize_product=case(
        lambda x: _C_ops.fake_channel_wise_dequantize_max_abs(x, [weight(SCALES), weight(ONE_SCALE)], [8, 4], 0, 1),
        fixed(X, 1),
    ),
)


def test_a_quantised_convolution_is_in_the_form_that_runtimes_know(tmp_path):
    def layer(dq, x):
        return F.conv2d(pair(dq, F.relu(x), ONE_SCALE), quantized_kernel(dq))

    _, *nodes = check(dequantizing(layer, X), tmp_path).graph.node
    assert sorted(node.op_type for node in nodes) == ["Conv", "DequantizeLinear", "DequantizeLinear", "QuantizeLinear"]


@pytest.mark.parametrize(("scheme", "quanter"), [(QAT, FakeQuanterWithAbsMaxObserver), (PTQ, AbsmaxObserver)])
def test_paddles_own_tools(scheme, quanter, tmp_path):
    paddle.seed(0)
    tool = scheme(QuantConfig(activation=quanter(), weight=quanter()))
    layer = nn.Sequential(nn.Conv2D(3, 4, 3), nn.ReLU(), nn.Flatten(), nn.Linear(16, 5))
    if scheme is PTQ:
        layer.eval()
    layer = tool.quantize(layer)
    layer(paddle.to_tensor(X))
    layer = tool.convert(layer) if scheme is PTQ else layer
    layer.eval()
    wanted = layer(paddle.to_tensor(X)).numpy()
    paddle.jit.save(layer, str(tmp_path / "model"), [paddle.static.InputSpec(X.shape, name="x")])
    assert_same(run(p2o.to_onnx(tmp_path / "model.json"), {"x": X}), [wanted])
