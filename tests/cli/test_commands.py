"""The command line: what it prints, how it ends, and what it loads."""

import json
import os
import sys
from pathlib import Path

import onnx
import p2o
import pytest
from support.usage import cli, metadata_of, needs_paddle, posix_only, python, replace_in_graph, save


def test_the_summary(classifier):
    done = cli("convert", classifier, "-o", "out.onnx", "--input-shape", "n,3,32,32")
    first, *rest = done.stdout.splitlines()
    assert first.startswith(f"out.onnx: {Path('out.onnx').stat().st_size / 1000:.1f} kB, opset 17, ")
    assert rest == ["  input   image         float32[n, 3, 32, 32]", "  output  fetch_name_0  float32[n, 10]"]
    assert done.stderr == ""


def test_quiet_keeps_only_warnings(classifier):
    (classifier / "inference.yml").write_text("[")
    done = cli("convert", classifier, "--quiet")
    assert done.stdout == "" and done.stderr.startswith("warning: cannot read")


def test_every_option_reaches_the_file(segmenter):
    Path("about.txt").write_text("two\nlines")
    words = "--opset 13 --input-shape image=1,3,h,? --rename image=x --rename fetch_name_0=y --outputs fetch_name_0"
    words += " --metadata a=b=c --metadata about=@about.txt --no-optimize --external-data --check"
    report = json.loads(cli("convert", segmenter, "--json", *words.split()).stdout)
    model = onnx.load(report["path"])
    assert (report["opset"], report["data_path"]) == (13, "segmenter.onnx.data")
    assert report["inputs"][0]["shape"][:3] == [1, 3, "h"]
    assert [value.name for value in (*model.graph.input, *model.graph.output)] == ["x", "y"]
    assert metadata_of(model) == {"a": "b=c", "about": "two\nlines"}
    assert "BatchNormalization" in {node.op_type for node in model.graph.node}


def test_a_refusal_as_json(classifier):
    replace_in_graph(classifier, '"1.relu"', '"1.unknown"')
    done = cli("convert", classifier, "--json", status=1)
    (problem,) = json.loads(done.stdout)["problems"]
    assert (problem["code"], problem["op"], problem["count"]) == ("unsupported-op", "unknown", 1)
    assert done.stderr.startswith("error[unsupported-op]: ")


@pytest.mark.parametrize(
    ("words", "named"),
    [
        ("", "COMMAND"),
        ("covert classifier -o out.onnx", "covert"),
        ("convert", "MODEL"),
        ("convert classifier --fast", "--fast"),
        ("convert classifier -o", "-o"),
        ("convert classifier --opset 8", "--opset"),
        ("convert classifier --opset new", "--opset"),
        ("convert classifier --input-shape image=1x3x32x32", "--input-shape"),
        ("convert classifier --input-shape 1,,32,32", "--input-shape"),
        ("convert classifier --input-shape image=1 --input-shape image=2", "--input-shape"),
        ("convert classifier --rename image", "--rename"),
        ("convert classifier --outputs a,", "--outputs"),
        ("convert classifier --metadata words=@absent.txt", "--metadata"),
        ("convert classifier --pixels hwc", "--pixels"),
        ("verify classifier out.onnx --tolerance nan", "--tolerance"),
        ("verify classifier out.onnx --seed -1", "--seed"),
        ("verify classifier out.onnx --inputs a.npy --inputs x=b.npy", "--inputs"),
        ("convert classifier --tolerance 0.1", "--verify"),
        ("--model_dir classifier", "--save_file"),
        ("-m classifier -s out.onnx -ov 99", "--opset_version"),
        ("-m classifier -s out.onnx --enable_onnx_checker maybe", "--enable_onnx_checker"),
    ],
)
def test_a_wrong_call_exits_2_and_names_the_option(classifier, words, named):
    done = cli(*words.split(), status=2)
    assert named in done.stderr and done.stdout == ""


@pytest.mark.parametrize(
    "words", ["--rename nothing=x", "--outputs nothing", "--input-shape nothing=1", "--input-shape 1,5,32,32"]
)
def test_what_does_not_suit_the_model_exits_1(classifier, words):
    assert cli("convert", classifier, *words.split(), status=1).stderr.startswith("error[")


@pytest.mark.parametrize("command", [[], ["convert"], ["inspect"], ["verify"], ["ops"]])
def test_help_has_examples(command):
    assert f"\n  p2o {' '.join(command)}" in cli(*command, "--help").stdout.split("example")[1]


def test_version():
    assert cli("--version").stdout == f"p2o {p2o.__version__}\n"


def test_ops():
    ops = json.loads(cli("ops", "--json").stdout)
    assert {"pool2d", "conv2d_transpose"} <= {op["name"] for op in ops}
    assert {op["name"] for op in ops} <= {line.split(" ")[0] for line in cli("ops").stdout.splitlines()}


def test_ops_gives_the_reason_for_each_that_is_refused():
    reasons = {op["name"]: op["reason"] for op in json.loads(cli("ops", "--refused", "--json").stdout)}
    assert reasons["adam"].startswith("training only")
    assert any(line.startswith("svd ") and reasons["svd"] in line for line in cli("ops").stdout.splitlines())


def test_inspect(classifier):
    found = json.loads(cli("inspect", classifier, "--json").stdout)
    text = cli("inspect", classifier, "--values").stdout
    assert f"the lowest opset is {found['lowest_opset']}" in text
    assert found["values"] and all(value["name"] in text for value in found["values"])
    replace_in_graph(classifier, '"1.relu"', '"1.unknown"')
    assert "error[unsupported-op]" in cli("inspect", classifier).stdout


def test_control_characters_in_names_are_escaped(classifier):
    replace_in_graph(classifier, '"image"', r'"im\u001b[2J\n\u009b\u202eage"')
    printed = cli("convert", classifier).stdout + cli("inspect", classifier, "--values").stdout
    assert printed.count(r"im\x1b[2J\n\x9b\u202eage") >= 2
    replace_in_graph(classifier, '"1.relu"', r'"1.re\u001b[2Jlu"')
    printed += cli("convert", classifier, status=1).stderr + cli("inspect", classifier, "--json").stdout
    assert printed.replace("\n", "").isprintable()


def test_a_terminal_that_is_not_utf8(classifier):
    replace_in_graph(classifier, '"image"', '"图像"')
    assert r"\u56fe\u50cf" in cli("convert", classifier, env={"PYTHONIOENCODING": "ascii"}).stdout


@posix_only
@pytest.mark.parametrize("words", ["ops", "--help", "convert classifier"])
def test_a_closed_pipe_is_no_failure(classifier, words):
    reader, writer = os.pipe()
    os.close(reader)
    assert cli(*words.split(), stdout=writer).stderr == ""
    os.close(writer)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_full_standard_output_is_a_failure():
    with open("/dev/full", "w") as full:
        assert "standard output" in cli("ops", "--json", stdout=full, status=1).stderr


SLOW_WRITING = """
import time, p2o._output as output, p2o._cli.progress as progress
progress._DELAY_SECONDS = {delay}
fill = output._fill
def slowly(*arguments):
    size = fill(*arguments)
    time.sleep(0.3)
    return size
output._fill = slowly
"""


def on_a_terminal(*words, before):
    import pty
    import termios

    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 80)) if hasattr(termios, "tcsetwinsize") else None
    cli(*words, before=before, stderr=theirs)
    os.write(theirs, b"end")
    shown = b""
    while not shown.endswith(b"end"):
        shown += os.read(ours, 4096)
    os.close(ours)
    os.close(theirs)
    return shown.decode().removesuffix("end")


@posix_only
def test_a_progress_bar_shows_only_for_a_slow_run_on_a_terminal(classifier):
    assert "writing 100%" in on_a_terminal("convert", classifier, before=SLOW_WRITING.format(delay=0))
    assert on_a_terminal("convert", classifier, before=SLOW_WRITING.format(delay=600)) == ""
    assert on_a_terminal("convert", classifier, "--quiet", before=SLOW_WRITING.format(delay=0)) == ""
    assert cli("convert", classifier, before=SLOW_WRITING.format(delay=0)).stderr == ""


def test_converting_imports_only_the_standard_library(classifier):
    code = "import sys; start = set(sys.modules); import p2o._cli; p2o._cli.main(); print(*set(sys.modules) - start)"
    loaded = python("-c", code, "convert", classifier, "-o", "out.onnx", "--opset", "17", "--quiet").stdout.split()
    assert Path("out.onnx").exists()
    assert {name.partition(".")[0] for name in loaded} - sys.stdlib_module_names == {"p2o"}


@needs_paddle
@pytest.mark.parametrize(
    ("absent", "words", "package"),
    [
        ("paddle", "convert classifier --verify", "paddlepaddle setuptools"),
        ("onnxruntime", "verify classifier classifier.onnx", "onnxruntime"),
    ],
)
def test_a_missing_extra_is_one_line(classifier, absent, words, package):
    p2o.convert(classifier)
    (line,) = cli(*words.split(), before=f"import sys; sys.modules['{absent}'] = None", status=1).stderr.splitlines()
    assert line.endswith(f"pip install {package}")


@pytest.mark.parametrize(
    "words",
    [
        "--model_dir classifier --model_filename model.json --params_filename model.pdiparams --save_file out.onnx"
        " --opset_version 13 --enable_auto_update_opset False --enable_onnx_checker True --enable_dist_prim_all False"
        " --optimize_tool None --enable_verbose True",
        "-m classifier -mf model.json -pf model.pdiparams -s out.onnx -ov 13",
        "--save_file=out.onnx --model_dir=classifier --opset_version=13 --optimize_tool=polygraphy",
        "classifier/model.json classifier/model.pdiparams out.onnx --opset 13 --strict",
        "--opset 13 classifier/model.json classifier/model.pdiparams out.onnx",
    ],
)
def test_other_converters_command_lines(classifier, words):
    cli(*words.split())
    assert onnx.load("out.onnx") == p2o.to_onnx(classifier, opset=13)


@needs_paddle
def test_paddle2onnxs_form_may_raise_the_opset_and_says_so(classifier):
    import paddle

    class Warp(paddle.nn.Layer):
        def forward(self, x, grid):
            return paddle.nn.functional.grid_sample(x, grid)

    lowest = p2o.inspect(save(Warp(), Path("warp"), ([1, 2, 5, 5],), ([1, 3, 3, 2],))).lowest_opset
    words = ["-m", "warp", "-s", "out.onnx", "-ov", "9"]
    assert f"raised from 9 to {lowest}" in cli(*words).stdout
    assert "opset-too-low" in cli(*words, "--enable_auto_update_opset", "False", status=1).stderr
    assert "raised from 7 to 9" in cli("-m", classifier, "-s", "out.onnx", "-ov", "7").stdout


@needs_paddle
def test_the_many_nodes_of_one_refused_op_make_one_message():
    import paddle

    class Suppress(paddle.nn.Layer):
        def forward(self, boxes, scores):
            return paddle._C_ops.multiclass_nms3(boxes, scores, None, 0.1, 10, 5, 0.5, True, 1.0, -1)[0]

    model = save(Suppress(), Path("nms"), ([1, 20, 4], "float32", "boxes"), ([1, 3, 20], "float32", "scores"))
    done = cli("convert", model, "--target", "ncnn", "--json", status=1)
    problems = json.loads(done.stdout)["problems"]
    assert done.stderr.count("error[") == 1 and f"{len(problems) - 1} more problems" in done.stderr
