"""This platform writes the same bytes as the one that saved `--references`, and they give Paddle's answers here too."""

import json

import numpy as np
import p2o
import pytest
from platforms.references import INDEX, outcome
from support.running import assert_same, run


@pytest.fixture
def folder(request):
    return request.config.invocation_params.dir / request.config.getoption("--references")


def pytest_generate_tests(metafunc):
    folder = metafunc.config.getoption("--references")
    index = json.loads((folder / INDEX).read_bytes()) if folder else []
    if "answered" in metafunc.fixturenames:
        index = [entry for entry in index if entry["answer"]]
    (name,) = {"entry", "answered"} & {*metafunc.fixturenames}
    metafunc.parametrize(name, index, ids=[entry["model"].lstrip("./") for entry in index])


def test_the_same_bytes(folder, entry):
    for options, wanted in entry["outcomes"]:
        assert outcome(folder / entry["model"], options, "out.onnx") == wanted, options


def test_paddles_answer(folder, answered):
    with np.load(folder / answered["answer"]) as arrays:
        inputs = {name.removeprefix("in/"): arrays[name] for name in arrays if name.startswith("in/")}
        wanted = [arrays[name] for name in arrays if name.startswith("out/")]
    assert_same(run(p2o.to_onnx(folder / answered["model"]), inputs, varies_in_rank=True), wanted)
