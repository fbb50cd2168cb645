"""A folder for an output: which files it gets, and which are never replaced."""

import json
import os
import shutil
import stat
from pathlib import Path

import onnx
import p2o
import pytest
from support.fixtures import SIDE_FILES
from support.usage import cli, names_in, posix_only, refused, replace_in_graph

NORMALISING = "PreProcess:\n  transform_ops:\n  - NormalizeImage: {mean: [0.5], std: [0.5]}\n"


def tree(folder):
    return {str(path.relative_to(folder)): path.is_file() and path.read_bytes() for path in Path(folder).rglob("*")}


def test_a_folder_for_an_output_gets_the_models_other_files(download):
    report = p2o.convert(shutil.make_archive("cls", "tar", "outer"), "new/deep/")
    assert tree("new/deep").items() > SIDE_FILES.items() and len(tree("new/deep")) == 4
    assert onnx.load(report.path).graph == p2o.to_onnx(download).graph
    assert report.path == "new/deep/inference.onnx" and sorted(map(os.path.basename, report.copied)) == sorted(
        SIDE_FILES
    )
    before = names_in(download)
    assert p2o.convert(download, download).copied == [] and names_in(download) == sorted([*before, "inference.onnx"])


@pytest.mark.parametrize("failing", range(8))
def test_nothing_in_the_folder_is_lost_if_a_move_fails(download, tagger, monkeypatch, failing):
    for name in "inference.yml", "scaler.pkl", "vocab.txt":
        (tagger / name).write_text(f"old {name}")
    p2o.convert(tagger, "out/")
    Path("out/mine.txt").write_text("old mine.txt")
    before = tree("out")
    moves = iter(range(99))
    replace = os.replace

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
    assert [(len(result["problems"]), result.get("path")) for result in results] == [
        (1, None),
        (0, os.path.join("tagger", "model.onnx")),
    ]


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


@pytest.mark.parametrize("models", [["m.tar", "m"], ["m/model.json", "m/model.pdmodel"], ["m.zip", "./M.tar.gz"]])
def test_two_models_never_share_a_default_output(classifier, models):
    classifier.rename("m")
    Path("m/model.pdmodel").touch()
    for archive, kind in ("m", "tar"), ("m", "zip"), ("M", "gztar"):
        shutil.make_archive(archive, kind, "m")
    assert "would both go to" in cli("convert", *models, status=2).stderr
    assert not [*Path().rglob("*.onnx")]


def test_only_the_models_files_are_copied(classifier):
    for name in ("client_secret.json", "notes.txt", "compose.yaml", "users.pkl", "config.json"):
        (classifier / name).write_text("{}")
    assert p2o.convert(classifier, "out/").copied == []
    (classifier / "config.json").unlink()
    wanted = ["infer_cfg.yml", "ppocrv5_dict.txt", "tokenizer_config.json", "vocab.txt"]
    for name in wanted:
        (classifier / name).write_text("{}")
    p2o.convert(classifier, "out/")
    assert names_in(Path("out")) == sorted([*wanted, "inference.onnx"])


@posix_only
@pytest.mark.parametrize("is_packed", [False, True])
def test_a_private_file_stays_private(download, is_packed):
    (download / "config.json").chmod(0o600)
    cli("convert", shutil.make_archive("m", "tar", "outer") if is_packed else download, "-o", "out/", umask=0o022)
    assert [stat.S_IMODE(Path("out", name).stat().st_mode) for name in SIDE_FILES] == [0o644, 0o644, 0o600]


@pytest.mark.parametrize("name", ["config.json", "inference.yml", "deploy.yaml"])
def test_a_file_that_no_conversion_put_there_is_neither_replaced_nor_adopted(download, name):
    Path("out").mkdir()
    Path("out", name).write_text("mine")
    assert name in refused(p2o.convert, download, "out/").message
    assert tree("out") == {name: b"mine"}


def test_a_copy_that_was_edited_is_kept(download):
    p2o.convert(download, "out/")
    Path("out/inference.yml").write_text("label_list: [edited]")
    before = tree("out")
    refused(p2o.convert, download, "out/")
    assert tree("out") == before


def test_an_equal_file_of_the_users_never_becomes_ours(download):
    Path("out").mkdir()
    shutil.copy(download / "inference.yml", "out")
    p2o.convert(download, "out/")
    (download / "inference.yml").write_text("label_list: [c]")
    refused(p2o.convert, download, "out/")


def test_the_last_models_files_go_with_it(download, tagger):
    p2o.convert(download, "out/")
    first = tree("out")
    p2o.convert(download, "out/")
    assert tree("out") == first
    Path("out/mine.txt").touch()
    (tagger / "inference.yml").write_text("character_dict: [x]")
    p2o.convert(tagger, "out/")
    assert names_in(Path("out")) == ["inference.onnx", "inference.yml", "mine.txt"]
    assert Path("out/inference.yml").read_text() == "character_dict: [x]"


@pytest.mark.parametrize("options", [{"mean": 127.5, "std": 127.5}, {"pixels": "nhwc"}, {"swap_channels": True}])
def test_no_settings_say_to_prepare_the_image_again(download, options):
    (download / "inference.yml").write_text(NORMALISING)
    p2o.convert(download, "out/")
    report = p2o.convert(download, "out/", **options)
    assert "gets no `inference.yml`" in report.warnings[-1] and not Path("out/inference.yml").exists()
    assert "inference.yml" in refused(p2o.convert, download, download, **options).message


def test_a_side_file_is_an_input(download):
    assert refused(p2o.convert, download, download / "config.json").code == "output-is-input"
