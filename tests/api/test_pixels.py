"""`--pixels`, `--swap-channels`, `--mean` and `--std`."""

from pathlib import Path

import numpy as np
import onnx
import p2o
import paddle
import pytest
from p2o import _inference_yml
from p2o._verify.pictures import Normalisation
from paddle import nn
from PIL import Image
from support.usage import cli, refused, run, save

MEAN, STD = [123.675, 116.28, 103.53], [58.395, 57.12, 30.0]
PIXELS = np.random.default_rng(0).integers(0, 256, (2, 10, 12, 3), np.uint8)


class ResizesBack(nn.Layer):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2D(3, 4, 2, stride=2)

    def forward(self, x):
        return nn.functional.interpolate(self.conv(x), paddle.shape(x)[2:])


# Each model's layout, and the steps that its first layer cannot take over: with a swap, and without.
MODELS = {
    "unpadded": (lambda: nn.Sequential(nn.Conv2D(3, 4, 3), nn.BatchNorm2D(4)), "nchw", "", ""),
    "padded": (lambda: nn.Conv2D(3, 4, 3, padding=1, bias_attr=False), "nchw", "Sub", "Sub"),
    "channels-last": (lambda: nn.Conv2D(3, 4, 3, data_format="NHWC"), "nhwc", "", ""),
    "depthwise": (lambda: nn.Conv2D(3, 3, 3, groups=3), "nchw", "Sub Gather", ""),
    "padded-groups": (lambda: nn.Conv2D(3, 6, 3, groups=3, padding=1), "nchw", "Sub Gather", "Sub"),
    "pool": (lambda: nn.MaxPool2D(2), "nchw", "Sub Gather Div", "Sub Div"),
    "reads-the-size": (ResizesBack, "nchw", "", ""),
}


def laid_out(image, layout):
    return np.ascontiguousarray(image.transpose(0, 3, 1, 2) if layout == "nchw" else image)


@pytest.mark.parametrize("name", MODELS)
def test_the_file_gives_paddles_answer_to_the_normalised_image(name):
    make, models_layout, with_swap, without = MODELS[name]
    layer = make()
    model = save(
        layer,
        Path("model"),
        ([None, 3, None, None] if models_layout == "nchw" else [None, None, None, 3], "float32", "x"),
    )
    for layout, swap, opset in [("nhwc", True, 17), ("nchw", True, 9), ("nhwc", False, 11), (None, True, 17)]:
        image = ((PIXELS[..., ::-1] if swap else PIXELS) - np.float32(MEAN)) / np.float32(STD)
        want = layer(paddle.to_tensor(laid_out(image, models_layout))).numpy()
        options = {"pixels": layout, "swap_channels": swap, "mean": MEAN, "std": STD, "check": True}
        options["opset"] = max(opset, p2o.inspect(model).lowest_opset)
        fed = laid_out(PIXELS, layout) if layout else laid_out(PIXELS, models_layout).astype("float32")
        folded = p2o.to_onnx(model, **options)
        for converted in (folded, p2o.to_onnx(model, optimize=False, **options)):
            np.testing.assert_allclose(run(converted, x=fed)[0], want, atol=2e-5)
        steps = [
            node for node in folded.graph.node if node.op_type in ("Sub", "Gather", "Div") and "data." in node.name
        ]
        assert {node.op_type for node in steps} == set((with_swap if swap else without).split())


@pytest.mark.parametrize("sizes", ["1,32,48,3", "1,3,32,48"])
def test_sizes_may_be_given_in_either_order(segmenter, sizes):
    done = cli(
        "convert", segmenter, "--pixels", "NHWC", "--mean", "-1,", "2,", "3", "--std=255", "--input-shape", sizes
    )
    assert "uint8[1, 32, 48, 3]" in done.stdout


def test_verify_feeds_each_side_what_it_takes(segmenter):
    options = {"pixels": "nhwc", "swap_channels": True, "mean": MEAN, "std": STD, "rename": {"image": "raw"}}
    assert p2o.convert(segmenter, "out.onnx", verify=True, **options).verification.ok
    Image.fromarray(PIXELS[0]).save("photo.png")
    np.save("pixels.npy", PIXELS)
    model = onnx.load("out.onnx")
    result = p2o.verify(segmenter, model, inputs=["photo.png", "pixels.npy"])
    assert result.ok and [output.input_shapes["image"] for output in result.outputs[::2]] == [
        [1, 3, 32, 32],
        [2, 3, 10, 12],
    ]
    (record,) = model.metadata_props
    record.value = record.value.replace('"swap_channels":true', '"swap_channels":false')
    assert not p2o.verify(segmenter, model, inputs=PIXELS).ok


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"pixels": "hwc"}, "--pixels"),
        ({"mean": [1, 2]}, "--mean: 2 numbers are given, for 3 channels"),
        ({"mean": [float("nan")]}, "--mean"),
        ({"mean": []}, "--mean"),
        ({"std": [1, 0, 1]}, "--std"),
        ({"std": "1,2,3"}, "--std"),
    ],
)
def test_a_bad_option(classifier, options, said):
    problem = refused(p2o.convert, classifier, **options)
    assert problem.code == "bad-option" and problem.message.startswith(said)


def test_a_model_without_a_colour_image(tagger):
    assert "exactly one image" in refused(p2o.convert, tagger, pixels="nhwc").message
    grey = save(nn.Conv2D(1, 2, 3), Path("grey"), ([1, 1, 8, 8],))
    assert "3 channels" in refused(p2o.convert, grey, swap_channels=True).message
    assert p2o.convert(grey, pixels="nhwc", std=255).inputs[0].shape == [1, 8, 8, 1]


@pytest.mark.parametrize(
    ("steps", "flags", "order"),
    [
        (
            "[DecodeImage: {img_mode: BGR}, NormalizeImage: {std: [1, 1, 2], scale: 1./255.}]",
            "--mean 123.675,116.28,103.53 --std 255,255,510",
            "BGR",
        ),
        ("- NormalizeImage: {mean: [0.2], std: [0.4], scale: 0.00392156862745098}", "--mean 51 --std 102", "RGB"),
        ("- {type: NormalizeImage, is_scale: false, mean: [9, 8, 7], std: [1]}", "--mean 9,8,7 --std 1", "RGB"),
        ("- {type: NormalizeImage, norm_type: none, mean: [0], std: [1]}", "--mean 0 --std 255", "RGB"),
        ("- {type: NormalizeImage, is_scale: no, norm_type: ~, mean: [9], std: [2]}", "--mean 9 --std 2", "RGB"),
        ("- {type: NormalizeImage, is_scale: OFF, norm_type: Null, mean: 0, std: 2}", "--mean 0 --std 2", "RGB"),
        ("- &a {mean: [0.2], std: [0.4]}\n- NormalizeImage: {<<: *a, scale: ~}", "--mean 51 --std 102", "RGB"),
        ("- DecodeImage: {img_mode: bgr}\n- Normalize:", "--mean 127.5 --std 127.5", "BGR"),
        ("- Normalize:", "--mean 127.5 --std 127.5", "RGB"),
        ("- {type: Normalize}", "--mean 127.5 --std 127.5", "RGB"),
        ("- RecResizeImg: {image_shape: [3, 48, 320]}", "--mean 127.5 --std 127.5", "RGB"),
        ("- NormalizeImage: {scale: __import__('os')}", None, None),
        ("- NormalizeImage: {std: [0]}", None, None),
    ],
)
def test_what_inference_yml_states(steps, flags, order):
    Path("inference.yml").write_text(steps)
    found = _inference_yml.read("inference.yml").normalisation
    found = found and Normalisation(**found)
    assert (found and found.flags, found and found.order) == (flags, order)


def test_the_summary_shows_the_flags_that_match_inference_yml(classifier):
    assert "multiplying by 255" in p2o.convert(classifier, pixels="nhwc", mean=0.5, std=0.5).warnings[0]
    (classifier / "inference.yml").write_text("- NormalizeImage: {mean: [0.2, 0.2, 0.2], std: [0.4, 0.4, 0.4]}")
    (note,) = p2o.convert(classifier).notes
    assert "add --pixels nhwc --mean 51,51,51 --std 102,102,102, and --swap-channels unless they are in RGB" in note
    matching = p2o.convert(classifier, pixels="nhwc", mean=51, std=102)
    assert matching.notes == matching.warnings == []
    assert "inference.yml says --mean 51,51,51" in p2o.convert(classifier, pixels="nhwc").warnings[0]


@pytest.mark.parametrize("pixels", [None, "nhwc"])
@pytest.mark.parametrize("given", ["photo.png", "floats.npy", "pixels.npy"])
def test_fp16_within_measures_on_what_the_file_takes(pixels, given):
    paddle.seed(0)
    model = save(nn.Sequential(nn.Conv2D(3, 8, 3), nn.Tanh()), Path("steep"), ([1, 3, 10, 12], "float32", "x"))
    image = PIXELS[:1]
    fed = image if pixels else laid_out(image, "nchw").astype("float32")
    Image.fromarray(image[0, ..., ::-1]).save("photo.png")
    np.save("floats.npy", laid_out((image[..., ::-1] - np.float32(MEAN)) / np.float32(STD), "nchw"))
    np.save("pixels.npy", fed.astype("uint8"))
    options = {"pixels": pixels, "swap_channels": True, "mean": MEAN, "std": STD, "rename": {"x": "raw"}}
    report = p2o.convert(model, "out.onnx", fp16_within=0.1, inputs=given, **options)
    (want,) = run(p2o.to_onnx(model, **options), raw=fed)
    (got,) = run("out.onnx", raw=fed)
    assert report.fp16_error == pytest.approx(np.abs(got - want).max() / np.abs(want).max(), rel=0.02)
