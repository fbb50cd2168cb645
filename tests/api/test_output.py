"""Nothing is lost: the output path holds the old file or the whole new one."""

import os
import shutil
import signal
import stat
import subprocess
import threading
from pathlib import Path

import numpy as np
import onnx
import p2o
import pytest
from support.usage import (
    cli,
    edit_graph,
    names_in,
    needs_paddle,
    noise,
    posix_only,
    refused,
    replace_in_graph,
    run,
    save,
)

OLD = {"out.onnx": b"old model", "out.onnx.data": b"old data"}


def contents(folder):
    return {path.name: path.is_file() and path.read_bytes() for path in folder.iterdir()}


@pytest.fixture
def out():
    """An output path that holds an older pair."""
    Path("out").mkdir()
    for name, content in OLD.items():
        Path("out", name).write_bytes(content)
    return Path("out/out.onnx")


def test_two_runs_give_the_same_bytes(segmenter):
    for seed in "12":
        cli("convert", segmenter, "-o", f"{seed}.onnx", env={"PYTHONHASHSEED": seed})
    assert Path("1.onnx").read_bytes() == Path("2.onnx").read_bytes()


def test_a_refusal_keeps_the_old_file(classifier, out):
    replace_in_graph(classifier, '"1.relu"', '"1.unknown"')
    refused(p2o.convert, classifier, out)
    assert contents(out.parent) == OLD


def test_a_file_that_fails_the_check_is_not_placed(classifier, out, monkeypatch):
    def reject(*_, **__):
        raise onnx.checker.ValidationError("no good")

    monkeypatch.setattr(onnx.checker, "check_model", reject)
    assert "no good" in refused(p2o.convert, classifier, out, check=True).message
    assert contents(out.parent) == OLD


@posix_only
@pytest.mark.parametrize("words", [[], ["--external-data"]])
def test_running_out_of_space_keeps_the_old_file(classifier, out, words):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000))"
    assert f"cannot write {out}" in cli("convert", classifier, "-o", out, *words, before=limit, status=1).stderr
    assert contents(out.parent) == OLD


SIGNAL_WHILE_WRITING = """
import os, signal, p2o._output as output
# A child inherits ignored signals, as when the tests run in the background or under nohup.
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGHUP, signal.SIG_DFL)
fill = output._fill
output._fill = lambda path, plan, split, _: fill(path, plan, split, lambda *_: os.kill(os.getpid(), {}))
"""


@posix_only
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP"])
def test_an_interruption_leaves_no_trace(classifier, out, name):
    number = getattr(signal, name).value
    done = cli("convert", classifier, "-o", out, before=SIGNAL_WHILE_WRITING.format(number), status=-number)
    assert done.stderr == "p2o: interrupted\n"
    assert contents(out.parent) == OLD


@posix_only
def test_a_kill_keeps_the_old_file(classifier, out):
    cli("convert", classifier, "-o", out, before=SIGNAL_WHILE_WRITING.format(9), status=-9)
    assert contents(out.parent).items() >= OLD.items()


STOP_AT_MOVE = """
import itertools, os
replace, moves = os.replace, itertools.count()
def stopping(source, target):
    if next(moves) == {}:
        {}
    replace(source, target)
os.replace = stopping
"""


@pytest.mark.parametrize("move", range(4))
def test_a_failure_while_placing_a_pair_puts_the_old_one_back(classifier, out, move):
    before = STOP_AT_MOVE.format(move, "raise OSError(5, 'Input/output error')")
    cli("convert", classifier, "-o", out, "--external-data", before=before, status=1)
    assert contents(out.parent) == OLD


@pytest.mark.parametrize("move", range(4))
def test_after_a_kill_no_model_points_at_another_runs_data(classifier, out, move):
    cli("convert", classifier, "-o", out, "--external-data", before=STOP_AT_MOVE.format(move, "os._exit(9)"), status=9)
    assert not out.exists() or contents(out.parent).items() >= OLD.items()
    assert set(OLD.values()) <= {path.read_bytes() for path in out.parent.rglob("*") if path.is_file()}


def test_a_pair_replaces_the_old_one_and_can_be_moved(classifier, out):
    report = p2o.convert(classifier, out, external_data=True, check=True)
    assert names_in(out.parent) == ["out.onnx", "out.onnx.data"]
    assert report.size == out.stat().st_size + Path(report.data_path).stat().st_size
    assert out.stat().st_size < report.size / 2
    shutil.move("out", "moved")
    image = noise(1, 3, 32, 32)
    np.testing.assert_array_equal(run("moved/out.onnx", image=image), run(p2o.to_onnx(classifier), image=image))


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


@needs_paddle
def test_a_model_past_2_gib_gets_external_data():
    import paddle

    rows, columns = 2**19 + 10, 1024
    model = save(paddle.nn.Embedding(7, columns), Path("big"), ([None], "int64", "ids"))
    edit_graph(model, lambda ops: ops[0]["O"]["TT"]["D"].__setitem__(1, [rows, columns]))
    last_row = noise(columns)
    descriptor = b"\x08\x05\x10" + varint(rows) + b"\x10" + varint(columns)
    with open(model / "model.pdiparams", "wb") as file:
        file.write(bytes(16) + len(descriptor).to_bytes(4, "little") + descriptor)
        file.seek((rows - 1) * columns * 4, os.SEEK_CUR)  # a hole: all zeros
        file.write(last_row.tobytes())
    try:
        assert "p2o.convert" in refused(p2o.to_onnx, model).help
        report = p2o.convert(model)
        assert report.data_path == "big.onnx.data" and report.size > 2**31
        np.testing.assert_array_equal(run("big.onnx", ids=np.array([rows - 1, 3]))[0], [last_row, np.zeros(columns)])
    finally:
        Path("big.onnx.data").unlink(missing_ok=True)
        shutil.rmtree(model)


@pytest.mark.parametrize("name", ["model.json", "model.pdiparams", "inference.yml", "../classifier/model.json"])
def test_an_output_that_is_an_input_is_refused(classifier, name):
    (classifier / "inference.yml").write_text("a: b")
    before = contents(classifier)
    assert refused(p2o.convert, classifier, classifier / name).code == "output-is-input"
    assert contents(classifier) == before


@posix_only
@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_a_link_to_an_input_is_refused(classifier, link):
    link(classifier / "model.pdiparams", "out.onnx.data")
    assert refused(p2o.convert, classifier, "out.onnx.data").code == "output-is-input"
    assert refused(p2o.convert, classifier, "out.onnx", external_data=True).code == "output-is-input"


def test_a_folder_or_a_missing_folder_for_an_output(classifier):
    Path("inference.onnx").mkdir()
    assert "it is a folder" in refused(p2o.convert, classifier, ".").message
    assert "there is no folder absent" in refused(p2o.convert, classifier, "absent/out.onnx").message


@posix_only
def test_permissions(classifier):
    cli("convert", classifier, "--external-data", umask=0o027)
    assert {stat.S_IMODE(path.stat().st_mode) for path in Path().glob("*.onnx*")} == {0o640}
    Path("classifier.onnx").chmod(0o600)
    cli("convert", classifier, umask=0o022)
    assert stat.S_IMODE(Path("classifier.onnx").stat().st_mode) == 0o600


@posix_only
def test_a_link_stays_a_link(classifier, out):
    Path("latest.onnx").symlink_to(out)
    p2o.convert(classifier, "latest.onnx")
    assert Path("latest.onnx").is_symlink() and onnx.load(out) == p2o.to_onnx(classifier)


@posix_only
def test_dev_null_is_written_to(classifier):
    assert cli("convert", classifier, "-o", os.devnull, "--check", "--external-data").stdout.startswith(os.devnull)
    assert stat.S_ISCHR(os.stat(os.devnull).st_mode) and not os.path.exists(os.devnull + ".data")


@posix_only
def test_a_named_pipe_is_written_to(classifier):
    os.mkfifo("pipe")
    assert "second file" in refused(p2o.convert, classifier, "pipe", external_data=True).message
    received = []
    reader = threading.Thread(target=lambda: received.append(Path("pipe").read_bytes()), daemon=True)
    reader.start()
    p2o.convert(classifier, "pipe")
    reader.join()
    assert Path("pipe").is_fifo() and onnx.load_from_string(received[0]) == p2o.to_onnx(classifier)


@posix_only
def test_standard_output_gets_only_the_model(classifier):
    expected = Path(p2o.convert(classifier).path).read_bytes()
    piped = cli("convert", classifier, "-o", "/dev/stdout", stdout=subprocess.PIPE, encoding=None)
    assert piped.stdout == expected and b"opset 17" in piped.stderr
    with open("redirected.onnx", "wb") as file:
        cli("convert", classifier, "-o", "/dev/stdout", stdout=file)
    assert Path("redirected.onnx").read_bytes() == expected
