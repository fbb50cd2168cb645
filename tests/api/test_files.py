"""Finding a model's files, and the files that people pass by mistake."""

import io
import json
import os
import pickle
import shutil
import sys
import tarfile
from pathlib import Path

import p2o
import pytest
from support.usage import MODELS, cli, names_in, needs_paddle, posix_only, refused

LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 12\n"


@pytest.fixture(scope="module")
def clean():
    return p2o.to_onnx(MODELS / "tiny_classifier")


@pytest.mark.parametrize(
    ("model", "output"),
    [
        ("classifier/model.json", "classifier/model.onnx"),
        ("classifier/model", "classifier/model.onnx"),
        ("classifier", "classifier.onnx"),
        ("classifier/", "classifier.onnx"),
    ],
)
def test_each_way_to_name_a_model_and_its_default_output(classifier, clean, model, output):
    (classifier / "config.json").write_text('{"name": "not a model"}')
    assert Path(p2o.convert(model).path) == Path(output)
    assert p2o.to_onnx(model) == clean


def test_a_prefix_may_hold_a_dot(classifier):
    for suffix in (".json", ".pdiparams"):
        shutil.copy(classifier / f"model{suffix}", f"net_x1.5{suffix}")
    assert p2o.convert("net_x1.5").path == "net_x1.5.onnx"


def test_an_unrelated_json_file_does_not_hide_the_model(classifier, clean):
    Path("classifier.json").write_text('{"images": []}')
    assert p2o.to_onnx("classifier") == clean
    assert p2o.convert("classifier").path == "classifier.onnx"


def test_weights_elsewhere(classifier, clean):
    (classifier / "model.pdiparams").rename("weights.bin")
    assert "model.pdiparams" in str(refused(p2o.convert, classifier))
    assert p2o.to_onnx(classifier, params="weights.bin") == clean


def test_a_folder_with_two_models_or_none(classifier):
    shutil.copy(classifier / "model.json", classifier / "other.json")
    problem = refused(p2o.convert, classifier)
    assert problem.code == "several-models" and "model.json" in problem.message and "other.json" in problem.message
    Path("empty/inner").mkdir(parents=True)
    assert "holds no Paddle model" in refused(p2o.convert, "empty").message


@pytest.mark.parametrize(
    "rewrite",
    [
        lambda text: json.dumps(json.loads(text), indent=4, sort_keys=True).replace("\n", "\r\n").encode(),
        lambda text: b"\n" + text.encode(),
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: ("\ufeff" + text).encode("utf-16-be"),
    ],
    ids=["pretty", "blank-line", "bom", "utf-16", "utf-16-be"],
)
def test_json_as_editors_leave_it(classifier, clean, rewrite):
    graph = classifier / "model.json"
    graph.write_bytes(rewrite(graph.read_text(encoding="utf-8")))
    assert p2o.to_onnx(classifier) == clean


def test_spaces_and_chinese_in_paths(classifier):
    folder = classifier.rename("我的 模型")
    assert "输出 文件.onnx" in cli("convert", folder, "-o", "输出 文件.onnx", "--check", env={"PYTHONUTF8": "1"}).stdout
    assert p2o.convert(folder, "再次.onnx", external_data=True, check=True).data_path == "再次.onnx.data"


@needs_paddle
@pytest.mark.skipif(sys.platform != "linux", reason="other systems take only Unicode names")
def test_a_path_that_is_not_utf8(classifier):
    name = os.fsdecode("模型".encode("gbk"))
    folder = classifier.rename(name)
    assert p2o.convert(folder, f"{name}.onnx", check=True).size
    assert p2o.convert(folder, folder / "out.onnx", check=True, verify=True, external_data=True).verification.ok


@posix_only
def test_files_that_are_links(classifier, clean):
    Path("snapshot").mkdir()
    for name in names_in(classifier):
        Path("snapshot", name).symlink_to((classifier / name).rename(f"blob-{len(name)}").resolve())
    assert p2o.to_onnx("snapshot") == clean
    Path("broken.json").symlink_to("gone.json")
    assert "is a link to gone.json" in refused(p2o.convert, "broken.json").message


def test_converting_leaves_the_models_folder_alone(classifier):
    classifier.chmod(0o555)
    before = classifier.stat().st_mtime_ns
    p2o.convert(classifier / "model.json", "out.onnx")
    assert classifier.stat().st_mtime_ns == before
    classifier.chmod(0o755)


def archive():
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as tar:
        tar.add(MODELS / "tiny_tagger", "tagger")
    return buffer.getvalue()


@pytest.mark.parametrize("name", ["model.json", "model.pdiparams"])
@pytest.mark.parametrize(
    ("content", "said"),
    [
        (LFS_POINTER, "Git LFS pointer"),
        (pickle.dumps({"weight": [1.0]}, protocol=4), "training checkpoint"),
        (b"<!DOCTYPE html>\n<html>", "web page"),
        (archive(), "archive"),
    ],
    ids=["lfs", "checkpoint", "html", "tar"],
)
def test_each_mistaken_file_gets_its_own_message(classifier, name, content, said):
    (classifier / name).write_bytes(content)
    problem = refused(p2o.convert, classifier)
    assert said in problem.message and problem.file == str(classifier / name) and problem.help


def test_a_checkpoint_is_never_unpickled():
    class LeavesAMark:
        def __reduce__(self):
            return os.mkdir, ("unpickled",)

    Path("best.pdparams").write_bytes(pickle.dumps(LeavesAMark()))
    for model in ("best.pdparams", "best", "."):
        assert "export the model first" in refused(p2o.convert, model).help
    assert names_in(Path()) == ["best.pdparams"]


def test_swapped_files(classifier):
    graph, weights = classifier / "model.json", classifier / "model.pdiparams"
    assert f"swapped: {weights} holds the weights" in refused(p2o.convert, weights, params=graph).message
    assert str(graph) in refused(p2o.convert, weights).help
    assert "graph, not its weights" in refused(p2o.convert, graph, params=graph).message


@pytest.mark.parametrize("name", ["config.json", "absent.json"])
def test_the_model_beside_a_wrong_file_is_named(classifier, name):
    (classifier / "config.json").write_text('{"Global": {"model_name": "x"}}')
    problem = refused(p2o.convert, classifier / name)
    assert name in str(problem) and problem.help == f"the model beside it is {classifier / 'model.json'}"


def test_an_empty_file_and_an_onnx_file(classifier):
    Path("empty.json").touch()
    assert "is empty" in refused(p2o.convert, "empty.json").message
    assert "ONNX file already" in refused(p2o.convert, p2o.convert(classifier).path, "out.onnx").message


@pytest.mark.parametrize("name", ["model.json", "model.pdiparams"])
def test_a_file_cut_short_is_named(classifier, name):
    path = classifier / name
    path.write_bytes(path.read_bytes()[:-100])
    assert str(path) in cli("convert", classifier, status=1).stderr


def test_another_models_weights(classifier, segmenter):
    assert refused(p2o.convert, classifier, params=segmenter / "model.pdiparams").code == "bad-weights"


@posix_only
def test_a_pipe_for_a_model_is_refused_without_waiting():
    os.mkfifo("model.json")
    assert "is a pipe" in cli("convert", "model.json", status=1, timeout=60).stderr
