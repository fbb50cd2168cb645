"""Windows neither removes nor replaces a file that is open or read-only."""

import os
import shutil
import stat
from pathlib import Path

import numpy as np
import p2o
import pytest
from p2o._sources import opened
from support.usage import names_in, noise, refused, replace_in_graph, windows_only

pytestmark = pytest.mark.usefixtures("scratch")


def test_the_weights_are_closed_although_a_plan_lives_on(classifier):
    with opened(classifier) as source:
        plan = source.model.compile({})
        assert plan.to_bytes()
    assert refused(plan.to_bytes).code == "unreadable-file"


def test_an_error_that_is_kept_holds_no_file_open(classifier, scratch):
    replace_in_graph(classifier, '"1.relu"', '"1.unknown"')
    archive = shutil.make_archive("m", "tar", classifier)
    with pytest.raises(p2o.ConversionError) as from_archive:
        p2o.convert(archive)
    with pytest.raises(p2o.ConversionError) as from_folder:
        p2o.convert(classifier)
    shutil.rmtree(classifier)
    os.remove(archive)
    assert names_in(scratch) == names_in(Path()) == []
    assert from_archive.value.problems[0].code == from_folder.value.problems[0].code == "unsupported-op"


@pytest.mark.parametrize("option", ["fp16", "int8"])
def test_measuring_in_onnx_runtime_leaves_nothing_open(classifier, option):
    Path("inputs").mkdir()
    for position, image in enumerate(noise(8, 1, 3, 32, 32)):
        np.save(f"inputs/{position}.npy", image)
    archive = shutil.make_archive("m", "tar", classifier)
    report = p2o.convert(archive, "输出.onnx", inputs=os.path.join("inputs", "*.npy"), check=True, **{option: True})
    assert report.reduction is not None
    shutil.rmtree("inputs")
    assert names_in(Path()) == ["classifier", "m.tar", "输出.onnx"]


@windows_only
@pytest.mark.parametrize("held", ["out.onnx", "out.onnx.data"])
def test_an_output_that_another_program_holds_open(classifier, tagger, held):
    p2o.convert(tagger, "out.onnx", external_data=True)
    before = {path: path.read_bytes() for path in Path().glob("out*")}
    with open(held, "rb"):
        problem = refused(p2o.convert, classifier, "out.onnx", external_data=held.endswith(".data"))
    assert problem.code == "unwritable-file" and "close" in problem.help
    assert {path: path.read_bytes() for path in Path().glob("out*")} == before
    assert names_in(Path()) == ["classifier", "out.onnx", "out.onnx.data", "tagger"]


@windows_only
@pytest.mark.parametrize("external_data", [False, True])
def test_a_read_only_output_is_kept(classifier, external_data):
    Path("out.onnx").write_text("old")
    os.chmod("out.onnx", stat.S_IREAD)
    assert "read-only" in refused(p2o.convert, classifier, "out.onnx", external_data=external_data).message
    assert Path("out.onnx").read_text() == "old" and names_in(Path()) == ["classifier", "out.onnx"]


def test_a_read_only_model_gives_a_folder_that_can_be_written_again(download):
    for path in download.iterdir():
        path.chmod(stat.S_IREAD)
    for model in (download, shutil.make_archive("m", "zip", download), download):
        assert len(p2o.convert(model, "out/").copied) == 3
    assert len(names_in(Path("out"))) == 4
