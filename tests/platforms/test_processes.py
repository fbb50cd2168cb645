"""The shell before p2o, the pipes after it, Ctrl-C, and its child processes."""

import json
import os
import shutil
import subprocess
import venv
from pathlib import Path

import p2o
import pytest
from support.usage import ENVIRONMENT, cli, names_in, needs_paddle, python, replace_in_graph, windows_only

pytestmark = pytest.mark.usefixtures("scratch")


@windows_only
def test_the_patterns_that_cmd_leaves_as_they_are(classifier, tagger):
    for model in (classifier, tagger):
        shutil.make_archive(f"[新] 模型/{model}", "tar", model)
    cli("convert", "[新] 模型\\*.TAR", "-o", "out\\")
    assert names_in(Path("out")) == ["classifier", "tagger"]
    cli("convert", "tag??r", "-o", "one.onnx")
    assert Path("one.onnx").is_file()
    assert "no file matches *.zip" in cli("convert", "*.zip", status=1).stderr


@windows_only
def test_a_tilde_is_the_home_folder(classifier):
    shutil.copytree(classifier, "home/m")
    cli("convert", "~\\m", "-o", "~/out/", env={"USERPROFILE": os.path.abspath("home")})
    assert names_in(Path("home/out")) == ["inference.onnx"] and not Path("~").exists()


def test_chinese_reaches_a_pipe_as_utf8(classifier):
    replace_in_graph(classifier, '"image"', '"图像"')
    summary = cli("convert", classifier, "-o", "输出.onnx").stdout
    assert summary.startswith("输出.onnx: ") and "图像" in summary
    assert "没有 does not exist" in cli("convert", "没有", status=1).stderr


@pytest.mark.parametrize("words", ["ops", "convert classifier"])
def test_a_reader_that_has_left_is_no_failure(classifier, words):
    reader, writer = os.pipe()
    os.close(reader)
    assert cli(*words.split(), stdout=writer).stderr == ""
    os.close(writer)


KEYS_WHILE_WRITING = """
import signal, p2o._output as output
signal.signal(signal.SIGINT, signal.default_int_handler)
fill = output._fill
output._fill = lambda path, plan, split, _: fill(path, plan, split, lambda *_: signal.raise_signal(signal.{}))
"""


@windows_only
@pytest.mark.parametrize(("name", "status"), [("SIGINT", 130), ("SIGBREAK", 149)])
def test_ctrl_c_and_ctrl_break_leave_no_trace(classifier, scratch, name, status):
    archive = shutil.make_archive("m", "tar", classifier)
    done = cli("convert", archive, before=KEYS_WHILE_WRITING.format(name), env={"TMPDIR": str(scratch)}, status=status)
    assert done.stderr == "p2o: interrupted\n"
    assert names_in(Path()) == ["classifier", "m.tar"]


INTERRUPTED_CHILD = """
import signal
from p2o._runtimes.child import Child, ChildError
signal.signal(signal.SIGINT, signal.default_int_handler)
with Child() as child:
    try:
        child.call(signal.raise_signal, signal.SIGINT)
    except ChildError as error:
        print(error)
"""


def test_ctrl_c_ends_a_child_at_once():
    """On Windows the parent notices Ctrl-C only once its read returns, and Paddle may compute for minutes."""
    assert python("-c", INTERRUPTED_CHILD).stdout.startswith("its process ended")


WHO_IS_THE_CHILD = """
import json, os, sys
from p2o._runtimes.child import Child
with Child() as child:
    prefix = child.call(eval, "__import__('sys').prefix")
    print(json.dumps([child.call(os.getpid) == child._process.pid, prefix == sys.prefix != sys.base_prefix]))
"""


@windows_only
def test_in_a_virtual_environment_the_child_is_the_process_that_is_waited_for():
    venv.create("环境")
    command = [os.path.abspath("环境/Scripts/python.exe"), "-c", WHO_IS_THE_CHILD]
    assert json.loads(subprocess.check_output(command, env=ENVIRONMENT)) == [True, True]


def test_a_script_needs_no_main_guard(classifier):
    Path("脚本.py").write_text("import p2o; print(p2o.convert('classifier', fp16_within=0.1).fp16_error < 0.1)")
    assert python("脚本.py").stdout == "True\n"


@needs_paddle
def test_paddle_verifies_a_model_with_a_chinese_name(classifier):
    folder = classifier.rename("我的 模型")
    for suffix in (".json", ".pdiparams"):
        (folder / f"model{suffix}").rename(folder / f"分类{suffix}")
    assert p2o.convert(folder, "输出 文件/", external_data=True, verify=True).verification.ok
    shutil.rmtree(folder)


@needs_paddle
def test_paddle_verifies_the_older_format_in_a_chinese_folder():
    shutil.unpack_archive(Path(__file__).parents[1] / "paddle1/cases.tar.xz", "旧 模型", filter="data")
    assert p2o.convert("旧 模型/classifier", "输出.onnx", verify=True).verification.ok


@needs_paddle
def test_a_layer_is_exported_for_a_user_with_a_chinese_name(monkeypatch):
    import paddle

    Path("张三").mkdir()
    monkeypatch.setattr("tempfile.tempdir", os.path.abspath("张三"))
    report = p2o.export(paddle.nn.Linear(4, 3), "线性.onnx", [paddle.static.InputSpec([None, 4])])
    assert report.warnings == [] and names_in(Path("张三")) == []
