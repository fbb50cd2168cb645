"""Models in Paddle 2's format."""

from pathlib import Path

import numpy as np
import onnx
import p2o
from support.older_graphs import op, record, variable, write
from support.usage import cli, names_in, noise, python, refused, run

SAVE_IN_THE_OLD_FORMAT = """
import numpy as np, paddle
paddle.enable_static()
image = paddle.static.data("image", [None, 3, None, None])
layers = paddle.nn.Sequential(paddle.nn.Conv2D(3, 4, 3), paddle.nn.BatchNorm2D(4), paddle.nn.AvgPool2D(2))
layers.eval()
result = layers(image)
paddle.static.create_parameter([5, 2], "float32", name="unused")
executor = paddle.static.Executor(paddle.CPUPlace())
executor.run(paddle.static.default_startup_program())
program = paddle.static.default_main_program()
np.save("answer.npy", executor.run(program, {"image": np.load("image.npy")}, [result])[0])
paddle.static.save_inference_model("old/inference", [image], [result], executor, skip_prune_program=True)
"""


def test_a_pdmodel_converts_and_verifies(capfd):
    image = noise(2, 3, 10, 8)
    np.save("image.npy", image)
    saving = python("-c", SAVE_IN_THE_OLD_FORMAT, env={"FLAGS_enable_pir_api": "0"})
    assert saving.returncode == 0, saving.stderr
    Path("old/inference.yml").write_text("label_list: [a, b]")

    report = p2o.convert("old", verify=True)

    np.testing.assert_allclose(run(report.path, image=image)[0], np.load("answer.npy"), atol=1e-5)
    assert report.verification.ok and any("`labels`" in note for note in report.notes)
    assert names_in(Path("old")) == ["inference.pdiparams", "inference.pdmodel", "inference.yml"]
    assert capfd.readouterr() == ("", "")


def test_a_damaged_pdmodel():
    Path("cut.pdmodel").write_bytes(b"\x0a\xff\x7f\x08\x00\x10\xff\xff")
    problem = refused(p2o.convert, "cut.pdmodel")
    assert problem.code == "bad-graph" and "cut off" in problem.message
    Path("other.pdmodel").write_bytes(b"something else")
    assert "does not start as a Paddle 2 model" in refused(p2o.convert, "other.pdmodel").message


WITHOUT_PADDLE = "import sys; sys.modules['paddle'] = None"


def three_steps(path="m.pdmodel", factor=2.0):
    ops = [
        op("elementwise_add", {"X": "x", "Y": "w"}, {"Out": "sum"}, axis=-1),
        op("scale", {"X": "sum"}, {"Out": "scaled"}, scale=factor, bias=0.0, bias_after_scale=True),
        op("tanh", {"X": "scaled"}, {"Out": "y"}),
    ]
    Path(path).with_suffix(".pdiparams").write_bytes(record(noise(2, 3)))
    return write(Path(path), ops, [variable("w", is_weight=True), variable("sum"), variable("scaled")])


def test_converting_needs_no_paddle_and_inspecting_no_weights():
    model = three_steps()
    cli("convert", model, before=WITHOUT_PADDLE)
    assert {"sum", "scaled"} <= {node.output[0] for node in onnx.load("m.onnx").graph.node}
    Path("m.pdiparams").unlink()
    assert "scaled" in cli("inspect", model, "--json", before=WITHOUT_PADDLE).stdout


def test_verify_names_the_variable_that_differs():
    result = p2o.verify(three_steps(), p2o.to_onnx(three_steps("other.pdmodel", factor=3.0)))
    assert not result.ok and result.first_difference.name == "scaled"
    (remedy,) = result.notes
    assert "--no-optimize" in remedy


def test_a_value_is_named_as_inspect_lists_it():
    cut = p2o.to_onnx(three_steps(), outputs=["sum"])
    np.testing.assert_allclose(run(cut, x=noise(2, 3))[0], noise(2, 3) * 2)
    assert "add.2" in refused(p2o.to_onnx, "m.pdmodel", outputs=["add.2"]).message


def test_verify_sees_each_value_of_a_variable_that_is_written_twice():
    def model(path, factor):
        ops = [
            op("scale", {"X": "x"}, {"Out": "t"}, scale=factor, bias=0.0, bias_after_scale=True),
            op("tanh", {"X": "t"}, {"Out": "t"}),
            op("sin", {"X": "t"}, {"Out": "y"}),
        ]
        return write(Path(path), ops, [variable("t")])

    assert p2o.verify(model("m.pdmodel", 2.0), p2o.to_onnx(model("other.pdmodel", 3.0))).first_difference.name == "t@1"


def test_ties_that_explain_an_error_of_any_size_pass():
    x = np.arctanh((np.arange(-127, 127) + 0.5) * 0.9 / 127).astype("float32")[None]
    slots = {"X": "t", "InScale": "range"}, {"Out": "q", "OutScale": "after"}
    ops = [
        op("tanh", {"X": "x"}, {"Out": "t"}),
        op("fake_quantize_dequantize_moving_average_abs_max", *slots, bit_length=8, is_test=True, round_type=1),
        op("elementwise_sub", {"X": "q", "Y": "t"}, {"Out": "q"}, axis=-1),
        op("scale", {"X": "q"}, {"Out": "y"}, scale=600.0, bias=0.0, bias_after_scale=True),
    ]
    declared = [variable(name, x.shape) for name in "xytq"] + [
        variable("range", [1], is_weight=True),
        variable("after"),
    ]
    Path("m.pdiparams").write_bytes(record(np.float32([0.9])))
    (output,) = p2o.convert(write(Path("m.pdmodel"), ops, declared), verify=True, inputs=x).verification.outputs
    assert output.error > 1 and "on a tie" in output.detail


def test_verify_keeps_equal_values_in_order():
    x = np.tile(np.float32([1, 0, 1, 2]), (2, 50))
    ops = [op("top_k_v2", {"X": "x"}, {"Out": "best", "Indices": "at"}, k=70, axis=-1, largest=True, sorted=True)]
    ops.append(op("cast", {"X": "at"}, {"Out": "y"}, in_dtype=3, out_dtype=5))
    declared = [variable("x", x.shape), *(variable(name, [2, 70]) for name in ("best", "at", "y"))]
    assert p2o.convert(write(Path("m.pdmodel"), ops, declared), verify=True, inputs=x).verification.ok


def test_a_warning_about_an_output_goes_when_that_is_cut_off():
    nms = op(
        "multiclass_nms", {"BBoxes": "b", "Scores": "s"}, {"Out": "y"}, score_threshold=0.1, nms_top_k=5, keep_top_k=5
    )
    ops = [op("relu", {"X": "x"}, {"Out": "b"}), op("transpose2", {"X": "x"}, {"Out": "s"}, axis=[0, 2, 1]), nms]
    declared = [variable("x", [-1, 8, 4]), variable("b", [-1, 8, 4]), variable("s", [-1, 4, 8]), variable("y", [-1, 6])]
    model = write(Path("m.pdmodel"), ops, declared)
    assert "at a time" in p2o.convert(model).warnings[0]
    assert p2o.convert(model, no_nms=True).warnings == p2o.convert(model, outputs=["b"]).warnings == []


def test_verify_says_where_paddle_3_runs_the_file_differently():
    bounds = dict(axes=[1], starts=[2], ends=[-1], strides=[-1], infer_flags=[1], decrease_axis=[])
    model = write(Path("m.pdmodel"), [op("strided_slice", {"Input": "x"}, {"Out": "y"}, **bounds)])
    result = p2o.verify(model, p2o.to_onnx(model))
    assert not result.ok and "runs this file differently" in result.notes[0] and "goes backwards" in result.notes[0]


def test_verify_says_that_paddle_3_cannot_run_the_file():
    model = write(Path("m.pdmodel"), [op("flatten", {"X": "x"}, {"Out": "y"}, axis=1)])
    problem = refused(p2o.verify, model, p2o.to_onnx(model))
    assert (
        problem.code == "cannot-verify"
        and "installed Paddle" in problem.message
        and "2.6.2" in problem.message + problem.help
    )
