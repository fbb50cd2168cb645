"""A float model and real inputs: `--int8`, `--int8-within`, and what overflows in half precision."""

import json
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import p2o
import paddle
import pytest
from onnx import numpy_helper
from onnx.reference import ReferenceEvaluator
from paddle import nn
from PIL import Image
from support.cases import floats, run
from support.usage import cli

SHAPE = (1, 3, 24, 24)
SAMPLES = [{"x": floats(*SHAPE, seed=seed)} for seed in range(8)]
UNSEEN = {"x": floats(*SHAPE, seed=99)}
SETTINGS = "PreProcess: {transform_ops: [{ResizeImage: {size: 24}}, {NormalizeImage: {}}, {%s: null}]}"


class Affine(nn.Layer):
    def forward(self, x):
        return x * 1.7 + 0.3


class Residual(nn.Sequential):
    def forward(self, x):
        return nn.functional.relu(super().forward(x) + x)


def wide():
    return nn.Conv2D(64, 64, 3, padding=1)


def saved(folder, *layers, shape=SHAPE, dtype="float32"):
    net = nn.Sequential(*layers)
    net.eval()
    paddle.jit.save(net, str(Path(folder, "model")), [paddle.static.InputSpec(shape, dtype, name="x")])
    return Path(folder)


@pytest.fixture(autouse=True)
def seeded():
    paddle.seed(0)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    paddle.seed(0)
    mobile = nn.Hardswish(), Affine(), nn.Conv2D(64, 64, 3, padding=1, groups=64), nn.ReLU6()
    body = Residual(wide(), nn.ReLU(), wide()), nn.MaxPool2D(2), wide(), *mobile, wide()
    return saved(tmp_path_factory.mktemp("model"), nn.Conv2D(3, 64, 3, padding=1), nn.ReLU(), *body)


def noise(model, proto, feeds=UNSEEN):
    [wanted] = run(p2o.to_onnx(model), feeds)
    return (run(proto, feeds)[0] - wanted).std() / wanted.std()


def kernels(proto):
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.optimized_model_filepath = "optimized.onnx"
    onnxruntime.InferenceSession(proto.SerializeToString(), options, providers=["CPUExecutionProvider"])
    return Counter(node.op_type for node in onnx.load("optimized.onnx").graph.node)


def filter_types(proto):
    return [numpy_helper.to_array(stored).dtype.name for stored in proto.graph.initializer if stored.dims[2:] == [3, 3]]


def test_a_float_model_runs_in_integers_from_end_to_end_and_always_alike(model):
    report = p2o.convert(model, "out.onnx", int8=True, inputs=iter(SAMPLES), check=True, verify=True)
    proto = onnx.load("out.onnx")
    found = kernels(proto)
    assert found["QLinearConv"] >= 5
    assert [found[op] for op in ("QuantizeLinear", "DequantizeLinear", "QLinearAdd", "QLinearMul")] == [1, 1, 1, 1]
    assert noise(model, proto) < 0.06
    reduction = report.reduction
    assert (reduction.calibrated_on, reduction.compared_on, reduction.held_out) == (6, 2, True)
    assert reduction.size_ratio < 0.3
    assert 0 < reduction.agreements[0].drift < 0.06
    assert p2o.to_onnx(model, int8=True, inputs=SAMPLES) == proto


def test_weak_channels_are_raised_between_two_layers():
    first, second = wide(), wide()
    gains = np.where(np.arange(64) % 8, 1, 16).astype("float32")
    first.weight.set_value(first.weight.numpy() * gains[:, None, None, None])
    second.weight.set_value(second.weight.numpy() / gains[:, None, None])
    model = saved(".", nn.Conv2D(3, 64, 3), first, nn.ReLU(), second)
    proto = p2o.to_onnx(model, int8_within=10, inputs=SAMPLES)
    assert kernels(proto)["QLinearConv"] >= 2
    assert noise(model, proto) < 0.06


def test_narrow_layers_stay_in_floats_and_a_large_weight_still_shrinks():
    model = saved(".", nn.Conv2D(3, 8, 1), nn.Hardswish(), nn.Conv2D(8, 8, 1), nn.Conv2DTranspose(8, 64, 3))
    proto = p2o.to_onnx(model, int8=True, inputs=SAMPLES)
    assert not kernels(proto).keys() & {"QLinearConv", "QuantizeLinear", "DequantizeLinear", "Cast"}
    assert filter_types(proto) == ["int8"]
    assert noise(model, proto) < 0.02


def test_products_run_in_integers():
    model = saved(".", nn.Linear(128, 256), nn.GELU(), nn.Linear(256, 128), shape=(1, 32, 128))
    proto = p2o.to_onnx(model, int8=True, inputs=[{"x": floats(1, 32, 128, seed=seed)} for seed in range(4)])
    assert kernels(proto)["MatMulIntegerToFloat"] == 2
    assert noise(model, proto, {"x": floats(1, 32, 128, seed=9)}) < 0.05


def test_a_gelu_between_integers_is_one_kernel():
    model = saved(".", nn.Conv2D(3, 64, 3), wide(), nn.GELU(), wide())
    found = kernels(p2o.to_onnx(model, int8_within=10, inputs=SAMPLES))
    assert found["QLinearConv"] >= 2
    assert (found["Gelu"], found["Erf"]) == (1, 0)


def test_no_pool_runs_on_integers_with_the_channels_first():
    model = saved(".", nn.MaxPool2D(2), wide(), shape=(1, 64, 24, 24))
    assert kernels(p2o.to_onnx(model, int8_within=10, inputs={"x": floats(1, 64, 24, 24)}))["QLinearConv"] == 1
    nodes = [node.op_type for node in onnx.load("optimized.onnx").graph.node]
    assert nodes.index("MaxPool") < nodes.index("QuantizeLinear")


def with_a_touchy_layer(size):
    """Its large weights cancel on two equal channels, and leave no digits for the others."""
    first, touchy = nn.Conv2D(3, 64, 3), nn.Conv2D(64, 64, 3)
    before, weights = first.weight.numpy(), touchy.weight.numpy()
    before[1] = before[0]
    weights[:, 0] += size
    weights[:, 1] -= size
    first.weight.set_value(before)
    touchy.weight.set_value(weights)
    return saved(".", first, nn.Tanh(), touchy, nn.ReLU(), nn.Conv2D(64, 64, 3))


@pytest.mark.parametrize("options", [{"int8": True}, {"int8_within": 0.1}])
def test_a_layer_that_does_harm_keeps_its_floats(options):
    model = with_a_touchy_layer(30)
    report = p2o.convert(model, "out.onnx", inputs=SAMPLES, **options)
    proto = onnx.load("out.onnx")
    assert len(report.kept_fp32) == 1
    assert kernels(proto)["QLinearConv"] == 1
    assert noise(model, proto) < 0.05
    assert "int8" in options or 0 < report.int8_error <= 0.1


def test_a_file_that_no_longer_agrees_is_refused_with_the_layers_to_blame(model):
    louder = [{"x": feeds["x"] * (50 if index % 4 == 3 else 1)} for index, feeds in enumerate(SAMPLES)]
    with pytest.raises(p2o.ConversionError, match=r"(?s)no longer agrees.*most harm is done by `.*conv2d") as refused:
        p2o.convert(model, "out.onnx", int8=True, inputs=louder)
    assert refused.value.problems[0].code == "mismatch"
    assert not Path("out.onnx").exists()


def test_keep_fp32_goes_with_int8(model):
    proto = p2o.to_onnx(model, int8=True, inputs=SAMPLES[0], keep_fp32=["Residual*"])
    assert filter_types(proto).count("float32") >= 2
    assert kernels(proto)["QLinearConv"] in (2, 3, 4)


@pytest.mark.parametrize(("target", "dtype"), [("tensorrt", "int8"), ("openvino", "uint8")])
def test_other_targets_get_their_own_scheme(model, target, dtype):
    pytest.importorskip("openvino")
    proto = p2o.to_onnx(model, int8=True, inputs=SAMPLES[:4], target=target, check=True, verify=True)
    stored = {weight.name: numpy_helper.to_array(weight) for weight in proto.graph.initializer}
    zeros = [stored[node.input[2]] for node in proto.graph.node if node.op_type == "QuantizeLinear"]
    assert {zero.dtype.name for zero in zeros} == {dtype}
    assert dtype == "uint8" or not np.any(zeros)
    assert "int32" not in {weight.dtype.name for weight in stored.values()}


@pytest.fixture
def pictures():
    Path("pictures/more").mkdir(parents=True)
    Path("pictures/labels.txt").write_text("no picture")
    for name in ("a.png", "b.JPG", "c.png", "more/d.png"):
        pixels = np.random.default_rng([*name.encode()]).integers(0, 256, (30, 40, 3), np.uint8)
        Image.fromarray(pixels).save(f"pictures/{name}")
    return saved("net", nn.Conv2D(3, 64, 3), nn.ReLU(), wide())


@pytest.mark.parametrize(
    ("words", "count"),
    [
        (["pictures"], 4),
        (["pictures/a.png", "pictures/c.png", "pictures/more"], 3),
        (["pictures/*.png"], 2),
        (["pictures/[ac].png"], 2),
    ],
)
def test_the_command_takes_folders_and_patterns(pictures, words, count):
    (pictures / "inference.yml").write_text(SETTINGS % "ToCHWImage")
    done = cli("convert", "--int8", "--inputs", *words, "net", "-o", "out.onnx", "--json")
    reduction = json.loads(done.stdout)["reduction"]
    assert (reduction["calibrated_on"], reduction["compared_on"]) == (count - 1, 1)


def test_pictures_are_never_prepared_by_a_guess(pictures):
    with pytest.raises(p2o.ConversionError, match=r"no inference\.yml says how"):
        p2o.to_onnx(pictures, int8=True, inputs="pictures")
    proto = p2o.to_onnx(pictures, int8=True, inputs="pictures", mean=128, std=64)
    raw = np.random.default_rng(0).uniform(64, 192, SHAPE).astype("float32")
    [wanted] = run(p2o.to_onnx(pictures), {"x": (raw - 128) / 64})
    assert (run(proto, {"x": raw})[0] - wanted).std() < 0.05 * wanted.std()
    (pictures / "inference.yml").write_text(SETTINGS % "WarpAffine")
    with pytest.raises(p2o.ConversionError, match="`WarpAffine`, which p2o cannot follow"):
        p2o.to_onnx(pictures, int8=True, inputs="pictures")


def test_inputs_that_show_nothing_are_refused():
    last = nn.Conv2D(3, 1, 3)
    last.bias.set_value(np.float32([-50]))
    model = saved(".", last, nn.Sigmoid())
    with pytest.raises(p2o.ConversionError, match="finds nothing in these inputs"):
        p2o.to_onnx(model, int8=True, inputs=SAMPLES)
    Path("empty").mkdir()
    with pytest.raises(p2o.ConversionError, match="there is no picture"):
        p2o.to_onnx(model, int8=True, inputs="empty")


@pytest.fixture
def overflowing():
    layers = [nn.Conv2D(3, 8, 3), nn.Conv2D(8, 8, 3), nn.Conv2D(8, 4, 1), nn.Conv2D(4, 4, 1)]
    for layer, factor in zip(layers, (300, 300, 1e-3, 1), strict=True):
        layer.weight.set_value(layer.weight.numpy() * factor)
    first, second, third, last = layers
    return saved(".", first, nn.ReLU(), second, nn.Hardswish(), nn.MaxPool2D(2), third, nn.ReLU(), last)


def test_verify_sees_an_overflow_that_the_cpu_hides(overflowing):
    assert noise(overflowing, p2o.to_onnx(overflowing, fp16=True)) < 0.01
    with pytest.raises(p2o.ConversionError, match="differs from Paddle's"):
        p2o.to_onnx(overflowing, fp16=True, verify=True)


@pytest.mark.parametrize(
    ("options", "float_filters"),
    [
        ({"fp16": True, "inputs": SAMPLES}, 2),
        ({"fp16_within": 0.02}, 2),
        ({"fp16": True, "inputs": SAMPLES, "target": "rknn"}, 0),
    ],
)
def test_nothing_overflows_in_true_half_precision(overflowing, options, float_filters):
    proto = p2o.to_onnx(overflowing, **options)
    filters = [stored for stored in proto.graph.initializer if len(stored.dims) == 4]
    assert sum(stored.data_type == onnx.TensorProto.FLOAT for stored in filters) == float_filters
    [wanted] = run(p2o.to_onnx(overflowing), UNSEEN)
    [got] = ReferenceEvaluator(proto).run(None, UNSEEN)
    assert np.abs(got - wanted).max() < 0.02 * np.abs(wanted).max()


def test_a_tied_embedding_is_stored_once_in_half_precision():
    class Tied(nn.Embedding):
        def forward(self, x):
            return paddle.matmul(paddle.tanh(super().forward(x)), self.weight, transpose_y=True)

    model = saved(".", Tied(5000, 64), shape=(1, 7), dtype="int64")
    proto = p2o.to_onnx(model, fp16=True)
    assert proto.ByteSize() < 5000 * 64 * 2 * 1.05
    assert noise(model, proto, {"x": np.arange(7)[None]}) < 0.01
