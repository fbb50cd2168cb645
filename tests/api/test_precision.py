"""`--int8` and the options of half precision."""

from collections import Counter

import numpy as np
import onnx
import onnxruntime
import p2o
import paddle
import pytest
from onnx import TensorProto, numpy_helper
from paddle import nn
from paddle.quantization import PTQ, QAT, QuantConfig
from paddle.quantization.observers import AbsmaxObserver
from paddle.quantization.quanters import FakeQuanterWithAbsMaxObserver
from support.cases import floats, run

X = floats(2, 3, 16, 16)


class Block(nn.Layer):
    def __init__(self):
        super().__init__()
        self.main = nn.Sequential(nn.Conv2D(8, 16, 3, 2, 1), nn.BatchNorm2D(16), nn.ReLU(), nn.Conv2D(16, 16, 3, 1, 1))
        self.short = nn.Sequential(nn.Conv2D(8, 16, 1, 2), nn.BatchNorm2D(16))
        self.relu = nn.ReLU()

    def forward(self, x):
        return self.relu(self.main(x) + self.short(x))


def network():
    paddle.seed(0)
    stem = nn.Conv2D(3, 8, 3, padding=1), nn.BatchNorm2D(8), nn.ReLU(), nn.MaxPool2D(2)
    net = nn.Sequential(*stem, Block(), nn.AdaptiveAvgPool2D(1), nn.Flatten(), nn.Linear(16, 10))
    for layer in net.sublayers():
        if isinstance(layer, nn.BatchNorm2D):
            layer.weight.set_value(floats(*layer.weight.shape))
            layer.bias.set_value(floats(*layer.bias.shape, seed=1) / 4)
    net.eval()
    return net


def saved(net, folder):
    paddle.jit.save(net, str(folder / "model"), [paddle.static.InputSpec(X.shape, name="x")])
    return folder / "model.json", net(paddle.to_tensor(X)).numpy()


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return saved(network(), tmp_path_factory.mktemp("plain"))


@pytest.fixture(scope="module")
def quantized(tmp_path_factory):
    tool = PTQ(QuantConfig(activation=AbsmaxObserver(), weight=AbsmaxObserver()))
    observed = tool.quantize(network())
    observed(paddle.to_tensor(X))
    return saved(tool.convert(observed), tmp_path_factory.mktemp("quantized"))


def error(proto, wanted):
    return np.abs(run(proto, {"x": X})[0] - wanted).max() / np.abs(wanted).max()


def kernels(proto, folder):
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.optimized_model_filepath = str(folder / "optimized.onnx")
    onnxruntime.InferenceSession(proto.SerializeToString(), options, providers=["CPUExecutionProvider"])
    return Counter(node.op_type for node in onnx.load(options.optimized_model_filepath).graph.node)


def filters(proto):
    return [numpy_helper.to_array(stored) for stored in proto.graph.initializer if len(stored.dims) == 4]


@pytest.mark.parametrize("options", [{}, {"opset": 13, "optimize": False}, {"opset": 21}])
def test_int8_keeps_integers_from_end_to_end(quantized, options, tmp_path):
    model, wanted = quantized
    proto = p2o.to_onnx(model, int8=True, **options)
    found = kernels(proto, tmp_path)
    assert [found[op] for op in ("QLinearConv", "QLinearAdd", "QuantizeLinear")] == [4, 1, 1]
    assert error(proto, wanted) < 0.03


def test_int8_weights_cannot_saturate_a_sum_of_two_products(quantized):
    stored = filters(p2o.to_onnx(quantized[0], int8=True))
    assert {(weight.dtype.name, int(np.abs(weight).max())) for weight in stored} == {("int8", 64)}


@pytest.mark.parametrize(("target", "dtype"), [("onnx", "int8"), ("openvino", "uint8"), ("tensorrt", "int8")])
def test_other_targets_get_integers_centred_on_zero(quantized, target, dtype):
    model, wanted = quantized
    proto = p2o.to_onnx(model, int8=True, target=target)
    stored = {weight.name: numpy_helper.to_array(weight) for weight in proto.graph.initializer}
    zeros = [stored[node.input[2]] for node in proto.graph.node if node.op_type == "QuantizeLinear"]
    assert {(zero.dtype.name, zero.item()) for zero in zeros} == {(dtype, 128 if dtype == "uint8" else 0)}
    assert {weight.dtype.name for weight in filters(proto)} == {"int8"}
    assert TensorProto.INT32 not in {weight.data_type for weight in proto.graph.initializer}
    assert not {node.op_type for node in proto.graph.node} & {"BatchNormalization", "Max"}
    options = onnxruntime.SessionOptions()
    # Without its integer kernels, ONNX Runtime computes what the file says on any processor.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    [got] = onnxruntime.InferenceSession(proto.SerializeToString(), options).run(None, {"x": X})
    assert np.abs(got - wanted).max() < 0.03 * np.abs(wanted).max()


def test_int8_clips_where_training_with_quantisation_did(tmp_path):
    paddle.seed(0)
    quanter = FakeQuanterWithAbsMaxObserver
    net = nn.Sequential(nn.Conv2D(3, 8, 3), nn.ReLU(), nn.Conv2D(8, 4, 3), nn.ReLU())
    net = QAT(QuantConfig(activation=quanter(), weight=quanter())).quantize(net)
    net(paddle.to_tensor(X / 3))
    net.eval()
    model, wanted = saved(net, tmp_path)
    proto = p2o.to_onnx(model, int8=True)
    assert kernels(proto, tmp_path)["QLinearConv"] == 2
    assert error(proto, wanted) < 0.05


def test_the_summary_says_how_a_quantised_model_will_run(quantized, tmp_path):
    assert "will run in floats; --int8" in p2o.convert(quantized[0], tmp_path / "exact.onnx").notes[0]
    report = p2o.convert(quantized[0], tmp_path / "fast.onnx", int8=True, verify=True, inputs=X)
    assert "5 of 5 layers" in report.notes[0]
    assert "by rounding" in report.notes[0]


def test_half_weights_leave_the_arithmetic_single(plain):
    model, wanted = plain
    proto = p2o.to_onnx(model, fp16_weights=True)
    assert {weight.dtype.name for weight in filters(proto)} == {"float16"}
    made = {value.type.tensor_type.elem_type for value in onnx.shape_inference.infer_shapes(proto).graph.value_info}
    assert TensorProto.FLOAT16 not in made
    assert 1e-6 < error(proto, wanted) < 5e-3


@pytest.mark.parametrize("mode", ["fp16", "fp16_weights"])
@pytest.mark.parametrize(
    ("patterns", "kept"), [(["Block*"], 3), (["conv2d"], 4), (["Gemm"], 0), (["Block*/ReLU*", "Conv"], 4)]
)
def test_keep_fp32_takes_layers_and_ops(plain, mode, patterns, kept):
    types = [weight.dtype.name for weight in filters(p2o.to_onnx(plain[0], keep_fp32=patterns, **{mode: True}))]
    assert (types.count("float32"), types.count("float16")) == (kept, 4 - kept)


def test_fp16_within_keeps_the_layer_that_does_the_harm(tmp_path):
    paddle.seed(0)
    net = nn.Sequential(nn.Conv2D(3, 8, 3), nn.Tanh(), nn.Conv2D(8, 8, 1), nn.Tanh(), nn.Conv2D(8, 32, 3))
    # Large weights that nearly cancel on two equal channels.
    first, middle = net[0].weight.numpy(), net[2].weight.numpy()
    first[1], middle[:, 0], middle[:, 1] = first[0], middle[:, 0] + 300, middle[:, 1] - 300
    net[0].weight.set_value(first)
    net[2].weight.set_value(middle)
    model, wanted = saved(net, tmp_path)
    assert error(p2o.to_onnx(model, fp16=True), wanted) > 0.01
    report = p2o.convert(model, tmp_path / "out.onnx", fp16_within=0.005, inputs=X)
    proto = onnx.load(report.path)
    assert [weight.shape for weight in filters(proto) if weight.dtype == np.float32] == [(8, 8, 1, 1)]
    # The search rounds after every node, which a plain run on the CPU does not.
    assert error(proto, wanted) <= report.fp16_error < 0.005


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"int8": True}, "needs inputs to calibrate on"),
        ({"int8": True, "target": "mnn"}, "no 8-bit values"),
        ({"int8": True, "fp16_within": 0.1}, "does not go with half"),
        ({"fp16": True, "fp16_weights": True}, "computes in single"),
        ({"keep_fp32": ["Block"]}, "no effect in single"),
        ({"fp16": True, "keep_fp32": ["Blok"]}, "`Blok` matches no layer"),
        ({"fp16_within": -1}, "from 0 up"),
    ],
)
def test_bad_choices_are_named(plain, options, message):
    with pytest.raises(p2o.ConversionError, match=message) as refused:
        p2o.to_onnx(plain[0], **options)
    assert refused.value.problems[0].code == "bad-option"
