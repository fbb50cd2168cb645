"""The reader of Paddle 1's and 2's files, on what no Paddle writes or none can be installed to write."""

import os

import numpy as np
import p2o
import pytest
from support.cases import floats
from support.older_graphs import op, proto, record, variable, write
from support.usage import refused, run

X = floats(2, 3)
RELU = op("relu", {"X": "x"}, {"Out": "y"})
ADD_WEIGHT = op("elementwise_add", {"X": "x", "Y": "w"}, {"Out": "y"})
WEIGHT = variable("w", is_weight=True)


def relu(**attributes):
    return op("relu", {"X": "x"}, {"Out": "y"}, **attributes)


def loop(block):
    return op("while", {"Condition": "x"}, {}, sub_block=block)


@pytest.mark.parametrize(
    ("ops", "blocks", "code", "words"),
    [
        ([relu(slope=2.0)], [], "bad-attribute", "`slope` is unknown"),
        ([relu(fuse_activation="tanh")], [], "unsupported-use", "optimised this model"),
        ([op("relu", {"X": "x", "Bias": "x"}, {"Out": "y"})], [], "unsupported-use", "input `Bias`"),
        ([op("relu", {}, {"Out": "y"})], [], "bad-operand", "lacks its input `X`"),
        ([op("relu", {"X": "x x"}, {"Out": "y"})], [], "bad-operand", "has 2 variables"),
        ([op("relu", {"X": "z"}, {"Out": "y"})], [], "unsupported-use", "`z` is read"),
        ([op("transpose2", {"X": "x"}, {"Out": "y"})], [], "bad-attribute", "`axis` is missing"),
        ([op("cast", {"X": "x"}, {"Out": "y"}, out_dtype=99)], [], "bad-attribute", "99 is no element type"),
        ([op("matmul", {"X": "x", "Y": "x"}, {"Out": "y"}, alpha=1.0, head_number=2)], [], "unsupported-use", "only 1"),
        # Paddle 3 has an op of this name, which means something else.
        ([op("max", {"X": "x"}, {"Out": "y"})], [], "unsupported-op", "`max` is not supported"),
        ([op("beam_search", {"X": "x"}, {"Out": "y"})], [], "unsupported-use", "ragged (LoD) batch"),
        ([RELU, loop(0)], [], "bad-graph", "block 0 is missing, or two ops share it"),
        ([RELU, loop(1), loop(1)], [[]], "bad-graph", "block 1"),
        ([RELU, loop(-1)], [], "bad-graph", "block -1"),
        ([RELU, loop(1)], [[loop(block)] for block in range(2, 99)], "past-limit", "nesting"),
    ],
)
def test_refusals(ops, blocks, code, words, tmp_path):
    problem = refused(p2o.to_onnx, write(tmp_path / "m.pdmodel", ops, blocks=blocks))
    assert problem.code == code and words in problem.message and problem.file.endswith("m.pdmodel")


def test_one_run_names_every_problem_and_outputs_can_cut_them_off(tmp_path):
    ops = [
        op("tanh", {"X": "x"}, {"Out": "a"}, use_mkldnn=False, fuse_relu=False, out_threshold=1.0),
        op("warp", {"X": "a"}, {"Out": "b"}),
        op("relu", {"X": "b"}, {"Out": "y"}, slope=1.0),
    ]
    model = write(tmp_path / "m.pdmodel", ops, [variable("a"), variable("b")])
    assert [(one.op, one.layer) for one in p2o.inspect(model).problems] == [("warp", "b"), ("relu", "y")]
    np.testing.assert_allclose(run(p2o.to_onnx(model, outputs=["a"]), x=X)[0], np.tanh(X), atol=1e-6)


def test_a_name_means_its_variables_last_value(tmp_path):
    ops = [op("scale", {"X": source}, {"Out": "a"}, scale=2.0) for source in "xaa"]
    model = write(tmp_path / "m.pdmodel", [*ops, op("relu", {"X": "a"}, {"Out": "y"})], [variable("a")])
    found = run(p2o.to_onnx(model, outputs=["a", "a@1", "a@2"]), x=X)
    np.testing.assert_array_equal(found, [X * 8, X * 4, X * 2])


@pytest.mark.parametrize(("version", "divide"), [(2004002, np.trunc), (2006002, np.floor)])
def test_floor_division_once_rounded_toward_zero(version, divide, tmp_path):
    ops = [
        op("cast", {"X": "x"}, {"Out": "a"}, out_dtype=3),
        op("fill_constant", {}, {"Out": "b"}, dtype=3, shape=[1], str_value="4"),
        op("elementwise_floordiv", {"X": "a", "Y": "b"}, {"Out": "y"}),
    ]
    model = write(tmp_path / "m.pdmodel", ops, [variable(name, dtype="int64") for name in "ab"], version=version)
    np.testing.assert_array_equal(run(p2o.to_onnx(model), x=X * 9)[0], divide(np.trunc(X * 9) / 4))


def test_records_that_differ_from_their_variables(tmp_path):
    """Quantisation stores int8 for floats and adds axes of size 1. A variable that no op reads may be anything."""
    levels = np.int8([[[-128, 0, 127], [1, 2, -3]]])
    model = write(tmp_path / "m.pdmodel", [ADD_WEIGHT], [WEIGHT, variable("unread", [-1], is_weight=True)])
    model.with_suffix(".pdiparams").write_bytes(record(np.int64([1, 2, 3])) + record(levels))
    np.testing.assert_array_equal(run(p2o.to_onnx(model), x=X)[0], X + levels[0])


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (record(X.T), "holds float32[3, 2], and the graph expects float32[2, 3]"),
        (record(X.astype("int32")), "holds int32[2, 3]"),
        (record(X)[:-1], "cut off"),
        (record(X) + b"!", "1 more bytes"),
        (None, "the file of the weight `w` cannot be read"),
    ],
)
def test_a_bad_file_of_one_weight(content, words, tmp_path):
    write(tmp_path / "__model__", [ADD_WEIGHT], [WEIGHT])
    if content:
        (tmp_path / "w").write_bytes(content)
    assert words in refused(p2o.to_onnx, tmp_path).message


@pytest.mark.parametrize("name", ["../w", "inner/../../w", "{folder}/w"])
def test_a_name_cannot_lead_out_of_the_folder(name, tmp_path):
    name = name.format(folder=tmp_path)
    add = op("elementwise_add", {"X": "x", "Y": name}, {"Out": "y"})
    write(tmp_path / "m" / "__model__", [add], [variable(name, is_weight=True)])
    (tmp_path / "m" / "inner").mkdir()
    (tmp_path / "w").write_bytes(record(X))
    assert "outside the model's folder" in refused(p2o.to_onnx, tmp_path / "m").message


@pytest.mark.skipif(os.name != "posix", reason="needs a named pipe")
def test_a_pipe_is_not_waited_for(tmp_path):
    write(tmp_path / "__model__", [ADD_WEIGHT], [WEIGHT])
    os.mkfifo(tmp_path / "w")
    assert "no plain file" in refused(p2o.to_onnx, tmp_path).message


def test_a_file_cut_off_anywhere_is_refused(tmp_path):
    model = write(tmp_path / "m.pdmodel", [RELU])
    whole = model.read_bytes()
    version = len(proto.ProgramDesc(version={"version": 2006002}).SerializeToString())
    for length in {*range(1, len(whole))} - {len(whole) - version}:  # the oldest files have no version
        model.write_bytes(whole[:length])
        assert refused(p2o.to_onnx, model).code in ("bad-graph", "not-a-model")
