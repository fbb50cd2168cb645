import shutil
from pathlib import Path

import pytest
from pipeline.helpers import MODELS


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def _copy(name):
    return Path(shutil.copytree(MODELS / f"tiny_{name}", name))


@pytest.fixture
def classifier(_in_own_folder):
    return _copy("classifier")


@pytest.fixture
def segmenter(_in_own_folder):
    return _copy("segmenter")


@pytest.fixture
def tagger(_in_own_folder):
    return _copy("tagger")
