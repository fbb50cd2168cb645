"""`verify` needs outputs that say something, allows for a quantised model's ties, and takes pictures."""

import json
from pathlib import Path

import numpy as np
import onnx
import p2o
import paddle
import pytest
from onnx import helper, numpy_helper
from p2o._verify import given_inputs, inputs, pictures
from p2o._verify.pictures import Normalisation
from paddle.quantization import PTQ, QuantConfig
from paddle.quantization.observers import AbsmaxObserver
from PIL import Image
from support.usage import cli, noise, refused, save


def scaled_output(model, factor):
    name = model.graph.output[0].name
    (node,) = [node for node in model.graph.node if name in node.output]
    node.output[0] = "whole"
    model.graph.initializer.append(numpy_helper.from_array(np.float32(factor), "factor"))
    model.graph.node.append(helper.make_node("Mul", ["whole", "factor"], [name]))
    return model


class FindsSharpEdges(paddle.nn.Layer):
    """Like a text detector, it is silent on smooth blotches."""

    def forward(self, x):
        return paddle.nn.functional.sigmoid(40 * (x[..., 1:] - x[..., :-1]).abs().min(axis=1) - 55), paddle.shape(x)


def test_drawn_text_wakes_a_model_and_shows_a_zeroed_output():
    model = save(FindsSharpEdges(), Path("edges"), ([None, 3, None, None], "float32", "x"))
    result = p2o.verify(model, p2o.to_onnx(model))
    edges = [output for output in result.outputs if output.name == "fetch_name_0"]
    assert result.ok and [output.inputs for output in edges] == ["seeded", "seeded", "drawn text"]
    assert edges[0].detail == "no evidence: it is all near zero" and edges[2].detail is None

    zeroed = p2o.verify(model, scaled_output(p2o.to_onnx(model, fp16=True), 0))
    assert [(output.inputs, output.error) for output in zeroed.outputs if not output.ok] == [("drawn text", 1.0)]


class Sleeps(paddle.nn.Layer):
    def forward(self, x):
        return paddle.nn.functional.relu(x - 1000), x * 2


def test_an_output_that_nothing_wakes_needs_the_users_inputs():
    model = save(Sleeps(), Path("sleeps"), ([2, 5], "float32", "x"))
    problem = refused(p2o.convert, model, "out.onnx", verify=True)
    assert problem.code == "cannot-verify" and "`fetch_name_0`" in problem.message and "--inputs" in problem.help
    assert not Path("out.onnx").exists()

    np.save("loud.npy", noise(2, 5) + 1000)
    done = cli("convert", model, "--verify", "--inputs", "loud.npy", "--tolerance", "1e-6", "--json")
    result = json.loads(done.stdout)["verification"]
    assert result["ok"] and result["notes"] == [] and {output["tolerance"] for output in result["outputs"]} == {1e-6}


def test_a_tolerance_as_large_as_the_signal_proves_nothing():
    model = save(paddle.nn.Tanh(), Path("tanh"), ([2, 5], "float32", "x"))
    problem = refused(p2o.verify, model, scaled_output(p2o.to_onnx(model), 0), tolerance=2)
    assert problem.code == "cannot-verify" and "not far below" in problem.message


def test_a_quantised_model_may_differ_on_ties_but_not_in_a_scale():
    paddle.seed(0)
    tool = PTQ(QuantConfig(activation=AbsmaxObserver(), weight=AbsmaxObserver()))
    layer = paddle.nn.Sequential(paddle.nn.Conv2D(3, 8, 3), paddle.nn.ReLU(), paddle.nn.Conv2D(8, 4, 3))
    layer.eval()
    layer, x = tool.quantize(layer), noise(1, 3, 12, 12)
    layer(paddle.to_tensor(x))
    model = save(tool.convert(layer), Path("ptq"), ([1, 3, 12, 12], "float32", "x"))
    right = p2o.to_onnx(model)
    weights = {weight.name: weight for weight in right.graph.initializer}
    quantisers = [node for node in right.graph.node if node.op_type == "QuantizeLinear"]
    step = numpy_helper.to_array(weights[quantisers[0].input[1]])
    x[0, 0, 5] = (np.arange(12) + 0.5) * step * (1 - 1e-6)

    def with_scales(factors):
        changed = onnx.ModelProto.FromString(right.SerializeToString())
        for weight in changed.graph.initializer:
            if factor := factors.get(weight.name):
                weight.CopyFrom(
                    numpy_helper.from_array(numpy_helper.to_array(weight) * np.float32(factor), weight.name)
                )
        return changed

    (tied,) = p2o.verify(model, with_scales({quantisers[0].input[1]: 1 - 2e-6}), inputs=x).outputs
    assert tied.ok and tied.error > 1e-3 and "on a tie rounded the other way" in tied.detail

    (pair,) = [node for node in right.graph.node if node.input[0] == quantisers[1].output[0]]
    factors = {quantisers[0].input[1]: 1 - 2e-6, quantisers[1].input[1]: 1.01, pair.input[1]: 1.01}
    wrong = p2o.verify(model, with_scales(factors), inputs=x)
    assert not wrong.ok and wrong.first_difference.name == pair.output[0]


def test_paddle_dequantises_for_each_channel():
    scales, values = np.float32([1.7, 0.4, 2.5]), noise(2, 3, 4)

    class Dequantises(paddle.nn.Layer):
        def forward(self, x):
            operands = (paddle.assign(array) for array in (scales, scales * 0, scales[:1], scales[:1]))
            return paddle._C_ops.dequantize_linear(x, *operands, 1, 8, -128, 127, 0, True, False)[0]

    model = save(Dequantises(), Path("channels"), ([2, 3, 4], "float32", "x"))
    assert p2o.convert(model, verify=True, inputs=np.round(values * 30)).verification.ok


def test_pictures_are_resized_and_normalised_as_the_model_says(segmenter):
    pictures.drawn_shapes((203, 97), np.random.default_rng(0)).save("a=b.png")
    pictures.drawn_text((3000, 1000), np.random.default_rng(0)).save("page.jpg")
    (segmenter / "inference.yml").write_text("- {type: Normalize, mean: [0.2, 0.4, 0.6], std: 0.5}")
    printed = cli("convert", segmenter, "--verify", "--inputs", "a=b.png", "--inputs", "page.jpg").stdout
    assert "image=1,3,96,192" in printed and "image=1,3,320,960" in printed
    how = "goes into `image` in RGB, normalised as by --mean 51,102,153 --std 127.5"
    assert f"note: page.jpg is resized from 3000x1000 to 960x320, and {how}\n" in printed


def fed(picture, normalisation=None, **types):
    tensors = [{"name": name, "dtype": dtype, "shape": shape} for name, (dtype, shape) in types.items()]
    (given,) = given_inputs.read(picture)
    maker = inputs.Maker(tensors, {}, {}, np.random.default_rng(0), normalisation)
    return next(maker.around(given_inputs.fit(given, tensors, {}))).feeds


@pytest.mark.parametrize(
    ("shape", "fitted"),
    [
        (["n", 3, 48, "w"], (1, 3, 48, 192)),
        ([2, 1, 20, 30], (2, 1, 20, 30)),
        (["n", "h", "w", 3], (1, 96, 384, 3)),
    ],
)
def test_a_picture_takes_a_size_that_the_model_accepts(shape, fitted):
    Image.new("RGB", (390, 100)).save("wide.png")
    assert fed("wide.png", x=("float32", shape))["x"].shape == fitted


def test_a_detectors_other_inputs_follow_from_the_picture():
    Image.new("RGB", (64, 32), (255, 51, 0)).save("red.png")
    sizes = ("float32", ["n", 2])
    normalisation = Normalisation((0, 1, 5), (1, 2, 10), "BGR")
    feeds = fed("red.png", normalisation, im_shape=sizes, image=("float32", ["n", 3, "h", "w"]), scale_factor=sizes)
    assert feeds["im_shape"].tolist() == [[32, 64]] and feeds["image"][0, :, 0, 0].tolist() == [0, 25, 25]


@pytest.mark.parametrize(
    ("mode", "colour", "grey"),
    [("L", 51, 51), ("I;16", 51 * 257, 51), ("RGBA", (0, 0, 0, 0), 255), ("1", 1, 255), ("CMYK", (0, 0, 0, 255), 0)],
)
def test_a_picture_is_read_as_a_viewer_shows_it(mode, colour, grey):
    turned = Image.Exif()
    turned[0x0112] = 6
    Image.new(mode, (64, 32), colour).save("picture", "JPEG" if mode == "CMYK" else "PNG", exif=turned)
    (pixels,) = fed("picture", x=("uint8", [1, "h", "w", 3])).values()
    assert pixels.shape == (1, 64, 32, 3) and (pixels == grey).all()


def test_pictures_that_cannot_be_used(monkeypatch):
    pictures.drawn_shapes((64, 64), np.random.default_rng(0)).save("whole.png")
    Path("cut.png").write_bytes(Path("whole.png").read_bytes()[:200])
    image = ("float32", [1, 3, 32, 32])
    assert "cut.png is damaged" in refused(fed, "cut.png", x=image).message
    assert "no image input" in refused(fed, "whole.png", x=("int64", [1, 8])).message
    assert "NAME=PICTURE" in refused(fed, "whole.png", left=image, right=image).help
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 4000)
    assert refused(fed, "whole.png", x=image).code == "past-limit"
