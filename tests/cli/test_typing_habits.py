"""Options as people type them, and messages that stay short whatever they typed."""

import os
import shlex

import onnx
import p2o
import pytest
from p2o._cli import arguments, other_converters
from support.usage import cli, refused


def options(line):
    words = shlex.split(line)
    call = other_converters.parse(words) or arguments.parse(words)
    assert call.model in (["m"], [os.path.join("m", "")])
    return call.options


@pytest.mark.parametrize(
    "typed",
    [
        "-1,3,640,640",
        "'-1, 3, 640, 640'",
        "-1, 3, 640, 640",
        "-1 3 640 640",
        "'-1 3 640 640'",
        "[-1,3,640,640]",
        "[ -1, 3 , 640, 640 ]",
        "'(-1, 3, 640, 640,)'",
        "-1\uff0c3\uff0c640\uff0c640",
        "\u3010\uff0d1\uff0c 3\u3001640\uff0c\uff16\uff14\uff10\u3011",
    ],
)
def test_a_shape(typed):
    assert options(f"convert --input-shape {typed} m --fp16")["input_shapes"] == {None: [-1, 3, 640, 640]}
    if typed[0] != "'":
        assert options(f"convert m --input-shape x={typed}")["input_shapes"] == {"x": [-1, 3, 640, 640]}


def test_a_negative_size_reaches_the_file(segmenter):
    assert "float32[batch, 3, 64, 96]" in cli("convert", segmenter, "--input-shape", "-1,3,64,96").stdout


def test_a_list_of_names():
    assert options("convert --outputs a\uff0cb, c m")["outputs"] == ["a", "b", "c"]


@pytest.mark.parametrize(
    "typed", ["{'x':[-1,3,-1,48], 'y': [1]}", '{"x": (-1, 3, -1, 48), "y": [1]}', "'{x:[-1\uff0c3,-1,48],y:[1]}'"]
)
def test_paddle2onnxs_dictionary_of_shapes(typed):
    found = options(f"--model_dir m --save out.onnx --input_shape_dict={shlex.quote(typed)}")
    assert found["input_shapes"] == {"x": [-1, 3, -1, 48], "y": [1]}


def test_flags_from_old_tutorials_work(segmenter):
    old = ["--input_shape_dict", "{'image':[1,3,32,48]}", "--save_calibration_file", "calibration.cache"]
    done = cli("--model_dir", segmenter, "--save_file", "out.onnx", *old)
    assert onnx.load("out.onnx") == p2o.to_onnx(segmenter, input_shapes=[1, 3, 32, 48])
    assert done.stderr.startswith("warning: --save_calibration_file writes nothing")


@pytest.mark.parametrize(
    ("line", "today"),
    [
        ("convert m --opset_version 11", "--opset N"),
        ("convert m --input_shape_dict={}", "--input-shape"),
        ("convert m --input_shape 1", "--input-shape"),
        ("convert m --external_data", "--external-data"),
        ("convert m --save_file x", "-o OUT"),
        ("-m m -s x --output_names a", "--rename"),
        ("-m m -s x --input_shape_dict 1,3", "{'x'"),
    ],
)
def test_other_old_flags_get_todays_spelling(line, today):
    problem = refused(options, line)
    assert problem.code == "bad-option" and today in str(problem)


@pytest.mark.parametrize("long", ["x" * 1_000_000, "x " * 1_000_000, "x " * 1000, b"\xff " * 1_000_000], ids=len)
def test_no_message_echoes_more_than_a_line(classifier, long):
    calls = [{name: long} for name in ("model", "params", "opset", "target", "input_shapes", "outputs")]
    calls += [{"input_shapes": [long]}, {"input_shapes": {long: [1]}}, {"rename": {long: "a"}}, {"opset": [long] * 99}]
    calls += [{"output": long}, {"custom_ops": {"relu": long}}, {"verify": True, "inputs": long}]
    for call in calls:
        assert len(str(refused(p2o.convert, **{"model": classifier} | call))) < 500, [*call]
    if isinstance(long, str):
        for flag in ("--rename", "--opset", "--unknown"):
            assert (
                len(
                    str(
                        refused(
                            lambda words: p2o.convert(classifier, **arguments.parse(words).options),
                            ["convert", "m", flag, long],
                        )
                    )
                )
                < 500
            )
