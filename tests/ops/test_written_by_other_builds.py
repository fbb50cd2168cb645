"""Ops that only Paddle 2 or a GPU build saves, in graphs written directly. The truth is other Paddle ops, or numpy."""

import numpy as np
import p2o
import paddle
import paddle.nn.functional as F
import pytest
from support.cases import assert_same, floats, run
from support.graphs import data, fetch, op, tensor_type, write


@pytest.mark.parametrize("position", [0, 1])
def test_select_input(position, tmp_path):
    choices = [floats(2, 1), floats(2, 3)]
    inputs = [data(1, dtype="i32", name="at"), data(2, 2, 1, name="a"), data(3, 2, 3, name="b")]
    model = write(tmp_path, [*inputs, op("select_input", [1, 2, 3], {4: tensor_type(2, -1)}), fetch(4, 2, -1)])
    feeds = {"at": np.array(position, "int32"), "a": choices[0], "b": choices[1]}
    assert_same(run(p2o.to_onnx(model), feeds), [choices[position]])


@pytest.mark.parametrize("kind", ["memcpy", "memcpy_d2h", "memcpy_h2d"])
def test_a_move_between_devices(kind, tmp_path):
    model = write(tmp_path, [data(1, 2), op(kind, [1], {2: tensor_type(2)}, dst_place_type=0), fetch(2, 2)])
    assert_same(run(p2o.to_onnx(model), {"x": floats(2)}), [floats(2)])


@pytest.mark.parametrize(
    ("kind", "function", "axes"),
    [
        ("depthwise_conv2d_bias", F.conv2d, 2),
        ("depthwise_conv3d_bias", F.conv3d, 3),
        ("conv2d_transpose_bias", F.conv2d_transpose, 2),
    ],
)
def test_a_convolution_with_its_bias(kind, function, axes, tmp_path):
    feeds = {"x": floats(1, 2, *[5] * axes), "filter": floats(2, 1, *[3] * axes), "bias": floats(2)}
    inputs = [data(at, *array.shape, name=name) for at, (name, array) in enumerate(feeds.items(), 1)]
    settings = {"strides": [2] * axes, "paddings": [1] * axes, "dilations": [1] * axes, "groups": 2}
    settings |= {"padding_algorithm": "EXPLICIT", "data_format": "NCHW"}
    operands = [1, 2, 3]
    if "transpose" in kind:
        operands, settings = [*operands, 0], settings | {"output_padding": []}
    model = write(tmp_path, [*inputs, op(kind, operands, {4: tensor_type()}, **settings), fetch(4)])
    wanted = function(*map(paddle.to_tensor, feeds.values()), stride=2, padding=1, groups=2)
    assert_same(run(p2o.to_onnx(model), feeds), [wanted.numpy()])
