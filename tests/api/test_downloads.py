"""Models go in as they were downloaded, and come out as model folders."""

import gzip
import io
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
from support.usage import cli, metadata_of, names_in, needs_paddle, posix_only, refused, replace_in_graph

pytestmark = pytest.mark.usefixtures("scratch")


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
    assert p2o.to_onnx(Path(shutil.make_archive("whole", "zip", classifier)).read_bytes()) == clean
    assert p2o.inspect(graph).op_counts == p2o.inspect(classifier).op_counts
    assert "name the output" in refused(p2o.convert, graph, params=weights).help
    assert "swapped: <the model's bytes> holds" in refused(p2o.to_onnx, weights, params=graph).message
    assert refused(p2o.to_onnx, graph, params=weights[:-9]).file == "<the weights' bytes>"
    assert "--params" in refused(p2o.to_onnx, graph).help
    assert refused(p2o.to_onnx, b"classifier/model.json").code == "not-a-model"


@needs_paddle
def test_bytes_need_no_temporary_file_until_paddle_runs_them(classifier, monkeypatch):
    graph, weights = ((classifier / name).read_bytes() for name in ("model.json", "model.pdiparams"))
    assert p2o.convert(graph, "out.onnx", params=weights, verify=True).verification.ok
    monkeypatch.setattr(tempfile, "tempdir", "absent")
    assert p2o.to_onnx(graph, params=weights) == onnx.load("out.onnx")


def packed(folder, kind="w"):
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode=kind) as tar:
        tar.add(folder)
    return content.getvalue()


@pytest.mark.parametrize("kind", ["gztar", "xztar", "bztar", "zip"])
def test_no_flipped_bit_changes_the_weights(download, kind):
    clean = p2o.to_onnx(download)
    whole = Path(shutil.make_archive("whole", kind, ".", "outer")).read_bytes()
    refusals = 0
    for position in [*range(20, len(whole), len(whole) // 20), *range(len(whole) - 12, len(whole))]:
        damaged = bytearray(whole)
        damaged[position] ^= 4
        try:
            assert p2o.to_onnx(damaged) == clean
        except p2o.ConversionError:
            refusals += 1
    assert refusals >= 15


def test_the_checksum_at_the_end_is_read(download):
    whole = gzip.compress(packed(download) + bytes(3 << 20))
    assert p2o.to_onnx(whole) == p2o.to_onnx(download)
    assert refused(p2o.to_onnx, whole[:-8] + bytes(4) + whole[-4:]).code == "bad-archive"
    assert refused(p2o.to_onnx, whole[:-4]).code == "bad-archive"


@pytest.mark.parametrize(
    "damage",
    [
        lambda before, header, after: before,
        lambda before, header, after: before + header[:100],
        lambda before, header, after: before + b"X" + header[1:] + after,
        lambda before, header, after: before + bytes(len(header)) + after,
    ],
    ids=["cut-between-members", "cut-in-a-header", "damaged-header", "blank-header"],
)
def test_a_tar_never_loses_its_last_members(download, damage):
    whole = packed(download)
    with tarfile.open(fileobj=io.BytesIO(whole)) as tar:
        yml = tar.getmember(f"{download.as_posix()}/inference.yml")
    damaged = damage(whole[: yml.offset], whole[yml.offset : yml.offset_data], whole[yml.offset_data :])
    assert refused(p2o.to_onnx, damaged).code == "bad-archive"


@posix_only
def test_links_within_an_archive_are_followed(download):
    clean = p2o.to_onnx(download)
    Path("outer/.blobs").mkdir()
    Path("outer/store").symlink_to(".blobs")
    (download / "inference.yml").rename("outer/.blobs/1")
    (download / "inference.yml").symlink_to("../store/1")
    os.link(download / "inference.pdiparams", "outer/.blobs/2")
    assert p2o.to_onnx(packed("outer")) == clean
    with zipfile.ZipFile("linked.zip", "w") as zipped:
        for path in [*Path("outer").glob("[.c]*/*"), Path("outer/store")]:
            entry = zipfile.ZipInfo(str(path))
            entry.external_attr = path.lstat().st_mode << 16
            zipped.writestr(entry, os.readlink(path) if path.is_symlink() else path.read_bytes())
    assert p2o.to_onnx("linked.zip") == clean


@posix_only
@pytest.mark.parametrize("target", ["absent.yml", "inference.yml", "../../../mine.yml", "{here}/mine.yml"])
def test_a_models_file_that_is_a_link_to_no_member_is_refused(download, target):
    Path("mine.yml").write_text("label_list: [secret]")
    (download / "inference.yml").unlink()
    (download / "inference.yml").symlink_to(target.format(here=Path.cwd()))
    assert "which the archive does not hold" in refused(p2o.to_onnx, packed("outer")).message


def test_a_zip_from_windows(download):
    with zipfile.ZipFile("windows.zip", "w") as zipped:
        zipped.writestr("outer\\", "")
        for path in download.iterdir():
            zipped.writestr(f"outer\\m\\{path.name}", path.read_bytes())
    assert p2o.to_onnx("windows.zip") == p2o.to_onnx(download)


def test_one_of_several_models_in_an_archive_can_be_named(download, tagger):
    wanted = p2o.to_onnx(tagger)
    shutil.move(tagger, "outer")
    shutil.make_archive("both", "zip", "outer")
    assert str(Path("both.zip/tagger/model.json")) in refused(p2o.convert, "both.zip").message
    assert p2o.to_onnx("both.zip/tagger/model.json", params="both.zip/tagger/model.pdiparams") == wanted
    assert p2o.convert("both.zip/tagger").path == "both-tagger.onnx"
    assert f"{Path('both.zip/absent')} does not exist" in refused(p2o.convert, "both.zip/absent").message


@posix_only
@pytest.mark.parametrize("most", [0, 10_000])
def test_a_full_disk_is_not_blamed_on_the_archive(download, most):
    Path("m.tar").write_bytes(packed(download))
    limit = f"import resource; resource.setrlimit(resource.RLIMIT_FSIZE, ({most}, {most}))"
    assert "set TMPDIR" in cli("convert", "m.tar", before=limit, status=1).stderr
