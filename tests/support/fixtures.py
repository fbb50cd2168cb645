"""Copies of the tiny models, in a working folder that each test has to itself."""

import shutil
import tempfile
from pathlib import Path

import pytest

from support.usage import MODELS, names_in

SIDE_FILES = {"inference.yml": b"label_list: [a, b]", "scaler.pkl": b"\x80\x04.", "config.json": b"{}"}


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def scratch(in_empty_folder, tmp_path_factory, monkeypatch):
    """Where temporary files go. None may stay."""
    folder = tmp_path_factory.mktemp("scratch")
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    yield folder
    assert names_in(folder) == []


def _copy(name):
    return Path(shutil.copytree(MODELS / f"tiny_{name}", name))


@pytest.fixture
def classifier(in_empty_folder):
    return _copy("classifier")


@pytest.fixture
def segmenter(in_empty_folder):
    return _copy("segmenter")


@pytest.fixture
def tagger(in_empty_folder):
    return _copy("tagger")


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
