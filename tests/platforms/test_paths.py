"""Names and paths that systems treat differently."""

import io
import os
import shutil
import tarfile
import tempfile
from pathlib import Path

import onnx
import p2o
import pytest
from p2o import _core, _windows
from support.fixtures import SIDE_FILES
from support.usage import cli, metadata_of, names_in, refused, windows_only

pytestmark = pytest.mark.usefixtures("scratch")

# Windows has this limit unless an administrator lifts it. Wine and GitHub's machines do not.
AT_MOST_259_CHARACTERS = r"""
import os, sys
def limit(event, arguments):
    for path in arguments if event == "open" or event.startswith("os.") else ():
        if isinstance(path, (str, os.PathLike)) and not os.fspath(path).startswith("\\\\?\\"):
            if len(os.path.abspath(path)) > 259:
                raise FileNotFoundError(2, "The system cannot find the path specified", path)
sys.addaudithook(limit)
"""


def tar_of(folder, name, others=()):
    with tarfile.open("m.tar", "w") as tar:
        tar.add(folder, name)
        for other in others:
            tar.addfile(tarfile.TarInfo(other), io.BytesIO())
    return "m.tar"


@pytest.fixture
def ignoring_case():
    Path("probe").touch()
    if not Path("PROBE").exists():
        pytest.skip("needs a file system that ignores letter case")


@pytest.mark.parametrize("name", ["aux", "NUL.txt", "com1 .d", "12:30", 'a?*"<>|', "dot.", "space ", "模型 一"])
def test_any_name_in_an_archive(download, name):
    report = p2o.convert(tar_of(download, f"{name}/m", [f"other/{name}", ".. /escaped"]), "out/")
    assert onnx.load(report.path).graph == p2o.to_onnx(download).graph
    assert names_in(Path("out")) == sorted([*SIDE_FILES, "inference.onnx"])


def test_names_that_windows_cannot_hold_are_respelt_and_stay_apart():
    names = ["con", "Aux.txt", "lpt1 .x", "a:b", "a?", "a.", "a ", ".. ", "a\n"]
    respelt = ["%63on", "%41ux.txt", "%6Cpt1 .x", "a%3Ab", "a%3F", "a%2E", "a%20", "..%20", "a%0A"]
    assert [*map(_windows.respelt, names)] == respelt
    assert _windows.respelt("a./nul/console/x.con/模型.json") == "a%2E/%6Eul/console/x.con/模型.json"


@pytest.mark.parametrize("twin", ["M/inference.pdiparams", "m/INFERENCE.YML"])
def test_no_member_replaces_one_in_another_letter_case(download, ignoring_case, twin):
    problem = refused(p2o.convert, tar_of(download, "m", [twin]))
    assert problem.code == "bad-archive" and "letter case" in problem.message and twin in problem.message


@pytest.mark.parametrize("typed", ["CLASSIFIER", "Classifier/MODEL.JSON", "classifier/Model"])
def test_a_model_typed_in_another_letter_case_keeps_its_dictionary(classifier, ignoring_case, typed):
    (classifier / "vocab.txt").write_text("a")
    p2o.convert(typed, "out/")
    assert names_in(Path("out")) == ["inference.onnx", "vocab.txt"]
    assert refused(p2o.convert, typed, "classifier/MODEL.pdiparams").code == "output-is-input"


def test_the_current_folder_names_its_output_plainly(classifier, monkeypatch):
    wanted = f"{classifier.absolute()}.onnx"
    monkeypatch.chdir(classifier)
    assert p2o.convert(".").path == wanted


@windows_only
@pytest.mark.parametrize("length", [175, 250, 400])
def test_a_long_output_path(download, length):
    folder = os.path.abspath("out")
    while len(folder) < length:
        folder += "\\" + "d" * min(50, length - len(folder))
    for flag in ("--check", "--external-data"):
        cli("convert", download, "-o", folder + "\\", flag, before=AT_MOST_259_CHARACTERS)
    written = Path("\\\\?\\" + folder)
    assert names_in(written) == sorted([*SIDE_FILES, "inference.onnx", "inference.onnx.data"])


@windows_only
def test_long_paths_in_an_archive(download, scratch):
    archive = tar_of(download, "/".join(["d" * 100] * 3))
    cli("convert", archive, "-o", "out\\", before=AT_MOST_259_CHARACTERS, env={"TMPDIR": tempfile.gettempdir()})
    assert metadata_of(onnx.load("out/inference.onnx"))["labels"] == "a\nb"
    assert names_in(Path("out")) == sorted([*SIDE_FILES, "inference.onnx"])


@windows_only
def test_backslashes_and_drives(classifier):
    drive, rest = os.path.splitdrive(classifier.absolute())
    wanted = p2o.to_onnx(classifier)
    shutil.make_archive("m", "zip", ".", "classifier")
    for model in (rest, f"{drive}classifier", ".\\classifier\\", f"\\\\?\\{drive}{rest}", "m.zip\\classifier\\model"):
        assert p2o.to_onnx(model) == wanted
    assert p2o.convert(classifier, "new\\deep\\").path == "new\\deep\\inference.onnx"
    assert onnx.load(p2o.convert(classifier, f"{drive}here.onnx").path) == onnx.load("here.onnx")
    absent = next(f"{letter}:\\" for letter in "QRSTUV" if not os.path.exists(f"{letter}:\\"))
    for output in (absent + "out.onnx", absent + "out\\"):
        assert refused(p2o.convert, classifier, output).code == "unwritable-file"


@windows_only
@pytest.mark.parametrize(
    ("output", "said"),
    [("12:30.onnx", "`:`"), ("what?.onnx", "`?`"), ('my out"', "backslash"), ("con", "device"), ("aux", "device")],
)
def test_an_output_that_windows_would_not_store_under_its_name(classifier, output, said):
    problem = refused(p2o.convert, classifier, output)
    assert problem.code == "bad-option" and said in str(problem)
    assert names_in(Path()) == ["classifier"]


def test_the_null_device(classifier):
    done = cli("convert", classifier, "-o", os.devnull, "--check", "--external-data")
    assert done.stdout.startswith(os.devnull) and names_in(Path()) == ["classifier"]


def test_a_failed_write_has_its_number(classifier):
    with pytest.raises(FileNotFoundError) as caught:
        _core.Model(str(classifier)).compile({}).write("absent/out.onnx")
    assert caught.value.errno == 2 and "os error" not in caught.value.strerror
