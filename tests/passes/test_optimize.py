"""The passes on real models: the graph that they leave, and that it still gives Paddle's answer."""

import numpy as np
import onnx
import onnxruntime
import p2o
import paddle
import paddle.nn.functional as F
import pytest
from support.cases import case, check, feed, fixed, floats, run, save, weight

X = fixed(floats(2, 4, 8, 8), 1)


def conv(x, outputs=4, inputs=4, **options):
    return F.conv2d(x, weight(floats(outputs, inputs, 3, 3)), weight(floats(outputs)), **options)


def norm(x, channels=4, **options):
    mean, scale, shift = (weight(floats(channels, seed=seed)) for seed in range(3))
    return F.batch_norm(x, mean, weight(floats(channels, low=0.5)), scale, shift, **options)


def nhwc_block(x):
    y = F.relu(norm(conv(x, padding=1, data_format="NHWC"), data_format="NHWC"))
    gate = F.sigmoid(F.adaptive_avg_pool2d(y, 1, data_format="NHWC"))
    return conv(F.pad(y * gate + y, [1, 0, 0, 1], data_format="NHWC"), data_format="NHWC")


def shared_filter(x):
    shared = weight(floats(4, 4, 3, 3))
    return norm(F.conv2d(x, shared)) + F.conv2d(x, shared)


def keeping_the_width(x):
    width = paddle.shape(x)[3]
    pad = (width - ((width - 3) // 1 + 1)) // 2
    return conv(F.pad(x, [pad, pad, 0, 0], "reflect"))


CASES = {
    "bias_norm_scale": (lambda x: norm(conv(x)) * 0.5 + 2, "Conv"),
    "grouped_transposed": (
        lambda x: norm(F.conv2d_transpose(x, weight(floats(4, 3, 2, 2)), groups=2), 6),
        "ConvTranspose",
    ),
    "shared_filter": (shared_filter, "Conv BatchNormalization Add"),
    "pad_conv": (lambda x: conv(F.pad(x, [1, 2, 0, 1]), padding=1), "Conv"),
    "pad_average": (lambda x: F.avg_pool2d(F.pad(x, [1, 0, 0, 1]), 3), "AveragePool"),
    "pad_exclusive_average": (lambda x: F.avg_pool2d(F.pad(x, [1, 0, 0, 1]), 5, 1, 1), "Pad AveragePool"),
    "pad_max": (lambda x: F.max_pool2d(F.pad(x - 9, [1, 1, 1, 1]), 3), "Add Pad MaxPool Max"),
    "relu_pad_max": (lambda x: F.max_pool2d(F.pad(F.relu(x), [1, 1, 1, 1]), 3), "ThresholdedRelu MaxPool"),
    "reflect_conv": (lambda x: conv(F.pad(x, [1, 1, 1, 1], "reflect")), "Pad Conv"),
    "pads_from_sizes": (keeping_the_width, "Pad Conv"),
    "linear": (lambda x: F.linear(x.sum([2, 3]), weight(floats(4, 5)), weight(floats(5))), "ReduceSum Gemm"),
    "dropout": (lambda x: F.dropout(x, training=False).exp().clone(), "Exp"),
}


def ops(proto):
    return " ".join(node.op_type for node in proto.graph.node)


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("name", CASES)
def test_tidied_graph(name, dynamic, tmp_path):
    function, wanted = CASES[name]
    assert ops(check(case(function, X), tmp_path, dynamic=dynamic)) == wanted


def test_nhwc_layers_keep_one_transpose_at_each_end(tmp_path):
    proto = check(case(nhwc_block, floats(2, 8, 8, 4)), tmp_path)
    assert ops(proto) == "Transpose Conv ThresholdedRelu GlobalAveragePool Sigmoid Add Mul Conv Transpose"


def test_no_optimize_keeps_the_layers_apart(tmp_path):
    model, _ = save(lambda x: norm(conv(x)), [X], tmp_path)
    assert ops(p2o.to_onnx(model, optimize=False)) == "Conv Add BatchNormalization"


@pytest.mark.parametrize("transposed", [False, True])
def test_a_filter_larger_than_the_writers_buffer_is_scaled_rightly(transposed, tmp_path):
    def layer(x):
        if transposed:
            return norm(F.conv2d_transpose(x, weight(floats(202, 151, 3, 3)), groups=2), 302)
        return norm(conv(x, 301, 202), 301)

    assert len(check(case(layer, floats(1, 202, 3, 3)), tmp_path).graph.node) == 1


def test_a_weight_used_many_times_is_stored_once(tmp_path):
    def repeated(x):
        shared = weight(floats(64, 64, low=-0.2, high=0.2))
        for _ in range(10):
            x = paddle.matmul(x, shared, transpose_y=True).tanh()
        return x

    proto = check(case(repeated, floats(2, 64)), tmp_path)
    assert [list(tensor.dims) for tensor in proto.graph.initializer] == [[64, 64]]


def test_fixed_sizes_give_a_plain_static_graph(tmp_path):
    def net(x):
        y = F.max_pool2d(conv(x, stride=2, padding="SAME"), 3, 2, ceil_mode=True)
        y = F.conv2d_transpose(y, weight(floats(4, 4, 3, 3)), stride=2, padding="SAME")
        return y.reshape([paddle.shape(x)[0], paddle.shape(y)[2], -1])

    model, (wanted,) = save(net, [X], tmp_path, dynamic=True, feeds=[feed([X])])
    proto = p2o.to_onnx(model, input_shapes={"x0": [2, 4, 8, 8]})
    assert ops(proto) == "Conv MaxPool Max ConvTranspose Slice Reshape"
    for node in (proto.graph.node[position] for position in (0, 1, 3)):
        names = {attribute.name for attribute in node.attribute}
        assert names >= {"kernel_shape", "strides", "pads"}
        assert not names & {"auto_pad", "ceil_mode", "output_shape"}
    described = [*proto.graph.value_info, *proto.graph.output]
    assert {value.name for value in described} == {node.output[0] for node in proto.graph.node}
    assert all(size.dim_value > 0 for value in described for size in value.type.tensor_type.shape.dim)
    np.testing.assert_allclose(run(proto, feed([X]))[0], wanted[0], atol=1e-3)


def test_nodes_bear_their_layers_name(tmp_path):
    net = paddle.nn.Sequential(paddle.nn.Conv2D(3, 4, 3), paddle.nn.BatchNorm2D(4), paddle.nn.ReLU())
    p2o.export(net, tmp_path / "out.onnx", input_spec=[paddle.static.InputSpec([1, 3, 8, 8])])
    names = [node.name for node in onnx.load(tmp_path / "out.onnx").graph.node]
    assert [name.split("/")[-2] for name in names] == ["Conv2D", "ReLU"]
    assert "/BatchNorm2D/batch_norm" in onnx.load(tmp_path / "out.onnx").graph.node[0].output[0]


def test_a_negative_gate_keeps_the_nan_of_an_infinity(tmp_path):
    inputs = feed([np.array([[[1, np.inf], [-np.inf, 2]]], "float32")])
    model, (wanted,) = save(lambda x: x + x * paddle.full([1, 1, 1], -2.5), inputs.values(), tmp_path, feeds=[inputs])
    (got,) = onnxruntime.InferenceSession(p2o.to_onnx(model).SerializeToString()).run(None, inputs)
    assert np.isnan(wanted[0]).sum() == 2
    np.testing.assert_array_equal(got, wanted[0])
