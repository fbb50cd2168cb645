"""Choosing a target, and cutting off an NMS. `scripts/probe_target.py` runs the files in the runtimes themselves."""

import json
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import onnx
import p2o
import paddle
import pytest
from p2o import _core
from p2o._runtimes import RUNTIMES
from support.usage import cli, metadata_of, noise, refused, run, save

SHAPES = {"image": [1, 3, 32, 32]}


class Detector(paddle.nn.Layer):
    def __init__(self, rounds=1):
        super().__init__()
        self.rounds = rounds

    def forward(self, corners, logits):
        boxes, scores = corners * 2, paddle.nn.functional.sigmoid(logits)
        settings = (10, 10, 0.5, True, 1.0, -1)
        return [paddle._C_ops.multiclass_nms3(boxes, scores, None, 0.1 * i, *settings)[0] for i in range(self.rounds)]


def detector(rounds=1, coordinates=4):
    return save(
        Detector(rounds),
        Path("detector"),
        ([1, 20, coordinates], "float32", "corners"),
        ([1, 3, 20], "float32", "logits"),
    )


@pytest.mark.parametrize("target", _core.TARGETS)
def test_every_target_gives_the_same_answer(segmenter, target):
    name = p2o.inspect(segmenter).inputs[0].name
    report = p2o.convert(segmenter, "out.onnx", target=target, input_shapes={name: [1, 3, 32, 32]}, check=True)
    assert report.target == metadata_of(onnx.load("out.onnx")).get("p2o.target", "onnxruntime") == target
    feeds = {name: noise(1, 3, 32, 32)}
    for got, wanted in zip(run("out.onnx", **feeds), run(p2o.to_onnx(segmenter), **feeds), strict=True):
        np.testing.assert_allclose(got, wanted, atol=1e-5)


def test_the_list_says_what_was_never_run():
    (line,) = (line for line in cli("targets").stdout.splitlines() if "ran none" in line)
    assert line.startswith("tensorrt")
    listed = json.loads(cli("targets", "--json").stdout)
    assert [target["name"] for target in listed] == [*_core.TARGETS]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"target": "nccn"}, "nccn"),
        ({"target": "tract", "opset": 9}, "15 to 18"),
    ],
)
def test_options_that_do_not_fit(classifier, options, words):
    problem = refused(p2o.to_onnx, classifier, **options)
    assert problem.code == "bad-option"
    assert words in problem.message


def test_a_target_that_takes_only_fixed_sizes_says_so(classifier):
    assert "--input-shape image=" in refused(p2o.to_onnx, classifier, target="rknn").help


def test_a_target_without_a_batch_refuses_one(classifier):
    assert (
        "batch of 2" in refused(p2o.to_onnx, classifier, target="ncnn", input_shapes={"image": [2, 3, 32, 32]}).message
    )


@pytest.mark.parametrize("target", ["ncnn", "rknn"])
def test_an_nms_is_refused_with_the_way_out(target):
    model = detector()
    errors = cli("convert", model, "-o", "out.onnx", "--target", target, status=1).stderr
    assert "multiclass_nms3" in errors and "--no-nms" in errors
    assert ("--fixed-nms" in errors) == (target == "rknn")
    if target == "rknn":
        assert not {"Loop", "If"} & {
            node.op_type for node in p2o.to_onnx(model, target=target, fixed_nms=True).graph.node
        }
    else:
        with pytest.raises(p2o.ConversionError) as caught:
            p2o.to_onnx(model, target=target, fixed_nms=True)
        assert "--fixed-nms" not in str(caught.value)
    assert not Path("out.onnx").exists()
    assert p2o.inspect(model, target=target).problems
    assert not p2o.inspect(model).problems


class Cache(paddle.nn.Layer):
    """Grows from nothing, as a decoder's keys do."""

    def forward(self, x):
        start = [paddle.zeros([], "int64"), paddle.zeros([0, 3])]
        rounds = x.sum().cast("int64")
        return paddle.static.nn.while_loop(lambda i, _: i < rounds, lambda i, y: [i + 1, paddle.concat([y, x])], start)[
            1
        ]


def test_a_loop_may_start_from_an_empty_tensor_where_the_runtime_takes_that():
    model = save(Cache(), Path("cache"), ([1, 3],))
    for target in "openvino", "mnn":
        assert p2o.inspect(model, target=target).problems == []
    assert "without elements" in refused(p2o.convert, model, target="opencv").message


class Resizer(paddle.nn.Layer):
    def forward(self, x):
        resize = paddle.nn.functional.interpolate
        return [resize(x, [46, 22]), resize(x, [82, 82]), resize(x, scale_factor=0.7, mode="bilinear")]


@pytest.mark.parametrize("size", [(14, 26), (41, 41), (90, 10)])
def test_resizes_for_openvino_keep_paddles_cells(size):
    model, x = save(Resizer(), Path("resizer"), ([1, 1, -1, -1], "float32", "x")), noise(1, 1, *size)
    got = run(p2o.to_onnx(model, target="openvino"), x=x)
    for resized, wanted in zip(got, Resizer()(paddle.to_tensor(x)), strict=True):
        np.testing.assert_allclose(resized, wanted.numpy(), atol=1e-4)


def test_no_nms_gives_what_the_nms_would_get():
    model = p2o.to_onnx(detector(), no_nms=True, target="ncnn")
    assert [output.name for output in model.graph.output] == ["boxes", "scores"]
    corners, logits = noise(1, 20, 4), noise(1, 3, 20)
    boxes, scores = run(model, corners=corners, logits=logits)
    np.testing.assert_allclose(boxes, corners * 2)
    np.testing.assert_allclose(scores, 1 / (1 + np.exp(-logits)), atol=1e-6)


def test_no_nms_cuts_a_rotated_detector_too():
    model = p2o.to_onnx(detector(coordinates=8), no_nms=True, target="ncnn")
    corners = noise(1, 20, 8)
    np.testing.assert_allclose(run(model, corners=corners, logits=noise(1, 3, 20))[0], corners * 2)


def test_no_nms_needs_just_one(classifier):
    assert "has none" in refused(p2o.to_onnx, classifier, no_nms=True).message
    assert "2 places" in refused(p2o.to_onnx, detector(2), no_nms=True).message


def test_verify_runs_the_file_in_its_own_runtime(classifier):
    p2o.convert(classifier, "out.onnx", target="onnx", input_shapes=SHAPES)
    assert "reference evaluator" in cli("verify", classifier, "out.onnx").stdout


def test_a_missing_runtime_gets_the_install_command(classifier):
    p2o.convert(classifier, "out.onnx")
    hide = "import sys; sys.modules['tract'] = None"
    assert (
        "pip install tract" in cli("verify", classifier, "out.onnx", "--target", "tract", status=1, before=hide).stderr
    )


@pytest.mark.parametrize(("backend", "target"), [("tensorrt", "tensorrt"), ("others", None)])
def test_a_backend_picks_the_target(classifier, backend, target):
    done = cli("--model_dir", classifier, "--save_file", "out.onnx", "--deploy_backend", backend)
    assert metadata_of(onnx.load("out.onnx")).get("p2o.target") == target
    assert ("warning" in done.stderr) == (target is None)


def test_a_backend_refuses_as_its_target_does(classifier):
    done = cli("--model_dir", classifier, "--save_file", "out.onnx", "--deploy_backend", "rknn", status=1)
    assert "--input-shape" in done.stderr and not Path("out.onnx").exists()


@pytest.mark.parametrize("target", ["ncnn", "tract", "opencv", "openvino", "mnn"])
def test_verify_names_the_layer_in_each_runtime_with_external_data(classifier, target):
    if not all(map(find_spec, RUNTIMES[target].modules)):
        pytest.skip("the runtime is not installed")
    assert p2o.convert(classifier, "out.onnx", target=target, external_data=True, verify=True).verification.ok
    model = onnx.load("out.onnx")
    conv = [node for node in model.graph.node if node.op_type == "Conv"][1]
    (weight,) = [weight for weight in model.graph.initializer if weight.name == conv.input[1]]
    weight.CopyFrom(onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(weight) * 1.1, weight.name))
    assert p2o.verify(classifier, model).first_difference.layer == "/Sequential/Conv2D_1/"
