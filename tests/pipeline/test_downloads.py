"""Models go in as they were downloaded, and come out as model folders."""

import io
import json
import os
import shutil
import tarfile
import tempfile
import zipfile
from pathlib import Path

import onnx
import p2o
import pytest
from p2o import _archives
from pipeline.helpers import cli, metadata_of, names_in, refused, replace_in_graph

SIDE_FILES = {"inference.yml": b"label_list: [a, b]", "scaler.pkl": b"\x80\x04.", "config.json": b"{}"}


@pytest.fixture
def download(classifier):
    """A model's folder as PaddleX publishes it, inside another."""
    folder = Path(shutil.move(classifier, Path(tempfile.mkdtemp(dir="."), "cls_infer")))
    folder = folder.parent.rename("outer") / folder.name
    for suffix in (".json", ".pdiparams"):
        (folder / f"model{suffix}").rename(folder / f"inference{suffix}")
    for name, content in (SIDE_FILES | {"inference.pdiparams.info": b"\x80\x02.", "._inference.yml": b""}).items():
        (folder / name).write_bytes(content)
    return folder


@pytest.fixture(autouse=True)
def scratch(_in_own_folder, tmp_path_factory, monkeypatch):
    """Where temporary files go. None may stay."""
    folder = tmp_path_factory.mktemp("scratch")
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    yield folder
    assert names_in(folder) == []


def tree(folder):
    return {str(path.relative_to(folder)): path.is_file() and path.read_bytes() for path in Path(folder).rglob("*")}


@pytest.mark.parametrize("kind", ["tar", "gztar", "xztar", "bztar", "zip"])
def test_an_archive(download, kind):
    archive = os.path.basename(shutil.make_archive("cls_v1.5", kind, ".", "outer"))
    assert p2o.convert(archive).path == "cls_v1.5.onnx"
    model = onnx.load("cls_v1.5.onnx")
    assert model == p2o.to_onnx(download) and metadata_of(model) == {"labels": "a\nb"}
    assert p2o.inspect(archive).model == os.path.join(archive, download, "inference.json")
    assert refused(p2o.convert, archive, archive).code == "output-is-input"


def test_a_problem_inside_an_archive_is_placed_there(classifier):
    replace_in_graph(classifier, '"1.relu"', '"1.unknown"')
    shutil.make_archive("bad", "zip", ".", "classifier")
    assert refused(p2o.convert, "bad.zip").file == os.path.join("bad.zip", "classifier", "model.json")
    zipfile.ZipFile("none.zip", "w").writestr("notes.txt", "hello")
    assert refused(p2o.convert, "none.zip").message.startswith("none.zip holds no Paddle model")


@pytest.mark.parametrize("kind", ["tar", "gztar", "zip"])
def test_an_archive_that_is_cut_off(classifier, kind):
    archive = Path(shutil.make_archive("cut", kind, ".", "classifier"))
    archive.write_bytes(archive.read_bytes()[: archive.stat().st_size // 2])
    problem = refused(p2o.convert, archive)
    assert problem.code == "bad-archive" and "download it again" in problem.help


def tar_with(classifier, *members):
    with tarfile.open("odd.tar", "w") as tar:
        for name, target in members:
            member = tarfile.TarInfo(name)
            member.type, member.linkname = (tarfile.SYMTYPE, target) if target else (tarfile.REGTYPE, "")
            tar.addfile(member, io.BytesIO())
        tar.add(classifier)
    return "odd.tar"


@pytest.mark.parametrize("name", ["../escaped", "a/../../escaped", "..\\escaped", "{here}/escaped"])
def test_no_member_lands_outside(classifier, name):
    name = name.format(here=Path.cwd())
    with zipfile.ZipFile("odd.zip", "w") as zipped:
        zipped.writestr(name, "")
    for archive in ("odd.zip", tar_with(classifier, (name, None))):
        assert "would land outside" in refused(p2o.convert, archive).message
    assert names_in(Path()) == ["classifier", "odd.tar", "odd.zip"]


def test_a_link_in_an_archive_is_not_followed(classifier):
    p2o.convert(tar_with(classifier, ("door", str(Path.cwd())), ("door/escaped", None)))
    assert names_in(Path()) == ["classifier", "odd.onnx", "odd.tar"]


def test_an_archive_past_a_limit_is_refused_before_it_is_unpacked(classifier, monkeypatch):
    member = tarfile.TarInfo("model.pdiparams")
    member.size = 17 << 30
    Path("huge.tar").write_bytes(member.tobuf(tarfile.GNU_FORMAT) + bytes(1024))
    assert "holds more than 16 GiB" in refused(p2o.convert, "huge.tar").message
    monkeypatch.setattr(_archives, "_MOST_MEMBERS", 2)
    assert "more than 2 files" in refused(p2o.convert, tar_with(classifier)).message


def test_the_folder_around_a_models_folder(download, segmenter):
    shutil.copytree(download, "outer/__MACOSX/cls_infer")
    assert p2o.to_onnx("outer") == p2o.to_onnx(download)
    shutil.move(segmenter, "outer")
    problem = refused(p2o.convert, "outer")
    assert problem.code == "several-models" and "cls_infer" in problem.message and "segmenter" in problem.message


def test_bytes_in_memory(classifier):
    graph, weights = ((classifier / name).read_bytes() for name in ("model.json", "model.pdiparams"))
    clean = p2o.to_onnx(classifier)
    assert p2o.to_onnx(graph, params=weights) == clean
    assert p2o.to_onnx(bytearray(graph), params=classifier / "model.pdiparams") == clean
    assert p2o.to_onnx(b"classifier/model", params=b"classifier/model.pdiparams") == clean
    assert p2o.to_onnx(Path(shutil.make_archive("whole", "zip", classifier)).read_bytes()) == clean
    assert p2o.inspect(graph).op_counts == p2o.inspect(classifier).op_counts
    assert "name the output" in refused(p2o.convert, graph, params=weights).help
    assert "swapped: <the model's bytes> holds" in refused(p2o.to_onnx, weights, params=graph).message
    assert refused(p2o.to_onnx, graph, params=weights[:-9]).file == "<the weights' bytes>"
    assert "--params" in refused(p2o.to_onnx, graph).help
    assert refused(p2o.to_onnx, b"absent.json").message == "absent.json does not exist"


def test_a_folder_for_an_output_gets_the_models_other_files(download):
    report = p2o.convert(shutil.make_archive("cls", "tar", "outer"), "new/deep/")
    assert tree("new/deep") == SIDE_FILES | {"inference.onnx": Path(p2o.convert(download).path).read_bytes()}
    assert report.path == "new/deep/inference.onnx" and sorted(map(os.path.basename, report.copied)) == sorted(
        SIDE_FILES
    )
    before = names_in(download)
    assert p2o.convert(download, download).copied == [] and names_in(download) == sorted([*before, "inference.onnx"])


@pytest.mark.parametrize("failing", range(7))
def test_nothing_in_the_folder_is_lost_if_a_move_fails(download, monkeypatch, failing):
    Path("out").mkdir()
    for name in ("inference.onnx", "inference.yml", "scaler.pkl", "mine.txt"):
        Path("out", name).write_text(f"old {name}")
    before, moves, replace = tree("out"), iter(range(99)), os.replace

    def flaky(source, target):
        if next(moves) == failing:
            raise OSError(5, "Input/output error")
        replace(source, target)

    monkeypatch.setattr(os, "replace", flaky)
    assert refused(p2o.convert, download, "out/").code == "unwritable-file"
    assert tree("out") == before
    p2o.convert(download, "out/")
    assert tree("out").items() >= (SIDE_FILES | {"mine.txt": b"old mine.txt"}).items() and len(tree("out")) == 5


def test_a_failed_run_leaves_no_new_folder(classifier, monkeypatch):
    def reject(*_, **__):
        raise onnx.checker.ValidationError("no good")

    monkeypatch.setattr(onnx.checker, "check_model", reject)
    refused(p2o.convert, classifier, "new/deep/", check=True)
    assert names_in(Path()) == ["classifier"]


def test_one_failure_does_not_stop_the_other_models(download, segmenter, tagger):
    replace_in_graph(segmenter, '"1.relu"', '"1.unknown"')
    models = [shutil.make_archive("cls", "gztar", "outer"), segmenter, tagger / "model.json"]
    done = cli("convert", *models, "-o", "out/", status=1)
    assert done.stdout.endswith("2 of 3 models are converted\n") and done.stderr.startswith(
        "segmenter is not converted"
    )
    assert names_in(Path("out")) == ["cls", "tagger"] and names_in(Path("out/tagger")) == ["inference.onnx"]
    assert tree("out/cls").items() > SIDE_FILES.items()
    results = json.loads(cli("convert", *models[1:], "--json", status=1).stdout)
    assert [(len(own["problems"]), own.get("path")) for own in results] == [(1, None), (0, "tagger/model.onnx")]


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("a b -o out.onnx", "-o DIR/"),
        ("a/inference.json x/a.tar -o out/", "both go to out/a"),
        ("a b --params w", "--params"),
        ("a.json a.pdiparams", "write --params before it"),
        ("a.json out.onnx", "write -o before it"),
    ],
)
def test_several_models_that_are_a_wrong_call(words, said):
    assert said in cli("convert", *words.split(), status=2).stderr
