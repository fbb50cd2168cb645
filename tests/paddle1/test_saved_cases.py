"""Files that Paddle 1.8.5 saved, against its own answers. `make_cases.py` wrote them."""

import tarfile
from pathlib import Path

import numpy as np
import p2o
import pytest
from support.running import assert_same, run

NAMES = ["elementwise", "scalars", "shapes", "pads", "resizes", "recogniser", "loop", "branches", "classifier"]
SEQUENCES = ["text_layers", "dynamic_rnn", "matching", "mask_rcnn"]
FROZEN = ["frozen_whole", "frozen_channels"]


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    folder = tmp_path_factory.mktemp("paddle1")
    with tarfile.open(Path(__file__).with_name("cases.tar.xz")) as archive:
        archive.extractall(folder, filter="data")
    return folder


@pytest.mark.parametrize("optimize", [True, False])
@pytest.mark.parametrize("name", NAMES + SEQUENCES + FROZEN)
def test_paddle_1s_answer(cases, name, optimize):
    proto = p2o.to_onnx(cases / name, optimize=optimize)
    for batch in (1, 2):
        arrays = dict(np.load(cases / name / f"batch{batch}.npz"))
        assert_same(run(proto, {"x": arrays.pop("x")}), [*arrays.values()])


@pytest.mark.parametrize("name", FROZEN)
def test_a_frozen_model_is_in_the_form_that_runtimes_know(cases, name):
    nodes = p2o.to_onnx(cases / name, optimize=False).graph.node
    makers = {node.output[0]: node.op_type for node in nodes}
    factors = [[makers.get(name) for name in node.input[:2]] for node in nodes if node.op_type in ("Conv", "MatMul")]
    assert factors == [["DequantizeLinear"] * 2] * 3
