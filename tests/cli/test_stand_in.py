"""`compat/paddle2onnx`, called as scripts, PaddleX and the real `paddle.onnx.export` call it."""

import os
import sys
from pathlib import Path

import numpy as np
import onnx
import p2o
import pytest
from support.usage import ENVIRONMENT, ROOT, needs_paddle, noise, python, refused, run, save

STAND_IN = str(ROOT / "compat/paddle2onnx")


@pytest.fixture
def paddle2onnx(monkeypatch):
    monkeypatch.syspath_prepend(STAND_IN)
    yield __import__("paddle2onnx")
    for name in [name for name in sys.modules if name.startswith("paddle2onnx")]:
        del sys.modules[name]


def warp():
    import paddle

    class Warp(paddle.nn.Layer):
        def forward(self, x, grid):
            return paddle.nn.functional.grid_sample(x, grid), x * 2

    return Warp()


def opset_of(path):
    return onnx.load(path).opset_import[0].version


def test_the_command_as_paddlex_calls_it(classifier):
    start = f"import sys; sys.path.insert(0, {STAND_IN!r}); from paddle2onnx.command import main; main()"
    words = ["--model_dir", classifier, "--model_filename", "model.json", "--params_filename", "model.pdiparams"]
    for given, opset in (("7", 17), ("11", 11)):
        done = python("-c", start, *words, "--save_file", f"{given}/deep/inference.onnx", "--opset_version", given)
        assert done.returncode == 0, done.stderr
        assert onnx.load(f"{given}/deep/inference.onnx") == p2o.to_onnx(classifier, opset=opset)
    assert python("-c", start, "--model_dir", "absent", "--save_file", "out.onnx").returncode == 1


def test_export_writes_a_file_or_returns_bytes(paddle2onnx, classifier):
    files = [str(classifier / name) for name in ("model.json", "model.pdiparams")]
    assert paddle2onnx.export(*files, verbose=True) == p2o.to_onnx(classifier).SerializeToString()
    paddle2onnx.command.c_paddle_to_onnx(
        model_file=files[0], params_file=files[1], save_file="a/b.onnx", opset_version=11
    )
    assert onnx.load("a/b.onnx") == p2o.to_onnx(classifier, opset=11)


@needs_paddle
def test_a_backend_picks_the_target(paddle2onnx, classifier):
    import paddle

    model = save(paddle.nn.ReLU(), Path("fixed"), ([1, 2, 5, 5],))
    assert paddle2onnx.export(model, deploy_backend="rknn") == p2o.to_onnx(model, target="rknn").SerializeToString()
    assert "--input-shape" in refused(paddle2onnx.export, classifier, deploy_backend="rknn").help
    assert refused(paddle2onnx.export, classifier, deploy_backend="other").code == "bad-option"


def test_arguments_count_by_position_too(paddle2onnx, classifier):
    wanted = p2o.to_onnx(classifier, opset=13, optimize=False, target="tensorrt", fp16=True).SerializeToString()
    start = classifier, "", None, 13, True
    assert paddle2onnx.export(*start, False, False, True, True, False, None, "tensorrt", "", "", True, "None") == wanted
    assert paddle2onnx.command.c_paddle_to_onnx(*start, True, True, True, False, "tensorrt", "", "", True) == wanted


@needs_paddle
def test_no_argument_is_dropped_silently(paddle2onnx, classifier):
    import paddle

    with pytest.raises(TypeError, match="export_fp16"):
        paddle2onnx.export(classifier, export_fp16=True)
    with pytest.raises(TypeError, match="input_shape_dict"):
        paddle2onnx.dygraph2onnx(paddle.nn.ReLU(), "out.onnx", [noise(2)], input_shape_dict={})
    assert "custom_ops" in refused(paddle2onnx.export, classifier, custom_op_info={"relu": "Mine"}).help
    for name in "calibration_file", "external_file":
        with pytest.warns(UserWarning, match=name):
            paddle2onnx.export(classifier, **{name: "file"})


@pytest.mark.parametrize("save_file", [None, "out.onnx"])
def test_warnings_are_passed_on(paddle2onnx, classifier, save_file):
    (classifier / "inference.yml").write_text("label_list: [a")
    with pytest.warns(UserWarning, match="inference.yml"):
        paddle2onnx.export(classifier, None, save_file)


def test_the_command_as_a_module(classifier):
    path = os.pathsep.join([STAND_IN, ENVIRONMENT["PYTHONPATH"]])
    done = python("-m", "paddle2onnx.command", "-m", classifier, "-s", "out.onnx", env={"PYTHONPATH": path})
    assert done.stderr == "" and onnx.load("out.onnx") == p2o.to_onnx(classifier)


@needs_paddle
def test_the_opset_rises_unless_that_is_switched_off(paddle2onnx):
    model = save(warp(), Path("warp"), ([1, 2, 5, 5],), ([1, 3, 3, 2],))
    paddle2onnx.export(model, None, "out.onnx", 9)
    assert opset_of("out.onnx") == p2o.inspect(model).lowest_opset > 9
    assert refused(paddle2onnx.export, model, None, "out.onnx", 9, False).code == "opset-too-low"


@needs_paddle
def test_paddle_onnx_export(paddle2onnx):
    import paddle

    layer, x = paddle.nn.Sequential(paddle.nn.Linear(4, 3), paddle.nn.Dropout()), noise(5, 4)
    paddle.onnx.export(layer, "new/linear", [paddle.static.InputSpec([None, 4], name="x")])
    layer.eval()
    np.testing.assert_allclose(run("new/linear.onnx", x=x)[0], layer(paddle.to_tensor(x)).numpy(), atol=1e-6)
    assert opset_of("new/linear.onnx") == 9


@needs_paddle
def test_paddle_onnx_export_hands_on_its_options_for_saving(paddle2onnx):
    import paddle

    specs = [paddle.static.InputSpec([1, 2, 5, 5], name="x"), paddle.static.InputSpec([1, 3, 3, 2], name="grid")]
    layer = paddle.jit.to_static(warp(), specs, full_graph=True)
    paddle.onnx.export(layer, "pruned", specs, output_spec=[1], input_names_after_prune=["x"])
    np.testing.assert_array_equal(run("pruned.onnx", x=noise(1, 2, 5, 5)), [noise(1, 2, 5, 5) * 2])
