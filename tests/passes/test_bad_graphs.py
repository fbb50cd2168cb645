"""Each kind of bad file gets exit 1 and its own message, under a cap on memory and processor time."""

import subprocess
import sys

import onnx
import p2o
import pytest
from support.graphs import data, fetch, op, parameter, record, record_head, tensor_type, write

CAPPED = """
import sys
from p2o._cli import main
if sys.platform == "linux":
    import resource
    resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))
    resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
sys.exit(main())
"""
VECTOR, IMAGE = tensor_type(2), tensor_type(1, 1, 4, 4)


def refusal(model):
    out = model.with_name("out.onnx")
    out.write_text("older")
    done = subprocess.run([sys.executable, "-c", CAPPED, "convert", model, "-o", out], capture_output=True, text=True)
    assert (done.returncode, out.read_text()) == (1, "older"), done.stderr
    assert "Traceback" not in done.stderr
    assert "help:" in done.stderr
    return done.stderr


def on_vector(*ops):
    return [data(1, 2), *ops, fetch(2, 2)]


def pool(kernel=(2, 2), size=4, **changes):
    settings = {"strides": [1, 1], "paddings": [0, 0], "ceil_mode": False, "exclusive": True, "data_format": "NCHW"}
    settings |= {"pooling_type": "avg", "global_pooling": False, "adaptive": False, "padding_algorithm": "EXPLICIT"}
    sizes = op("full_int_array", [], {2: tensor_type(2, dtype="i64")}, value=list(kernel), dtype="int64")
    return [data(1, 1, 1, size, size), sizes, op("pool2d", [1, 2], {3: IMAGE}, **settings | changes), fetch(3)]


def nested(depth):
    inner = [op("2.yield", [1], {})]
    for level in range(depth):
        inner = [
            op("if", [9], {100 + level: VECTOR}, inner, [op("2.yield", [1], {})]),
            op("2.yield", [100 + level], {}),
        ]
    return [data(1, 2), data(9, dtype="bool", name="c"), inner[0], fetch(99 + depth, 2)]


def splits(count):
    """Each is a short line of the file that makes 60,000 values."""
    axis = op("full", [], {2: tensor_type(1, dtype="i32")}, shape=[1], value=0, dtype="int32")
    pieces = [op("split_with_num", [1, 2], {3 + at: {"#": "0.t_vec", "D": []}}, num=60_000) for at in range(count)]
    return [data(1, -1), axis, *pieces, fetch(1)]


GRAPHS = {
    "much work": (splits(100), "the number of values", "split_with_num, op"),
    "undefined id": (on_vector(op("relu", [7], {2: VECTOR})), "value %7 is used where nothing", "relu, op 1"),
    "repeated id": (on_vector(op("relu", [1], {1: VECTOR})), "value %1 is defined twice", "relu, op 1"),
    "cycle": (on_vector(op("relu", [3], {2: VECTOR}), op("relu", [2], {3: VECTOR})), "cycle", "relu, op 1"),
    "operand count": (on_vector(op("relu", [1, 1], {2: VECTOR})), "2 operands; expected 1", "relu, op 1"),
    "missing attribute": (on_vector(op("softmax", [1], {2: VECTOR})), "`axis` is missing", "softmax, op 1"),
    "unknown attribute": (on_vector(op("relu", [1], {2: VECTOR}, leak=0.5)), "`leak` is unknown", "relu, op 1"),
    "attribute type": (pool(strides="two"), '`strides` is "two"; expected a list', "pool2d, op 2"),
    "attribute word": (pool(pooling_type="lp"), 'is "lp"; expected "avg" or "max"', "pool2d, op 2"),
    "stride of 0": (pool(strides=[0, 1]), "each must be at least 1", "pool2d, op 2"),
    "huge pad": (pool(paddings=[2**62, 0]), "the limit is", "pool2d, op 2"),
    "input that overflows": ([data(1, 2**40, 2**40), fetch(1)], "the number of elements in an input", "data, op 0"),
    "size past 64 bits": ([data(1, 2**63), fetch(1)], "overflows", "column"),
    "constant that overflows": (
        [op("full", [], {1: VECTOR}, shape=[2**32, 2**32], value=1.0, dtype="float32"), fetch(1)],
        "the number of elements",
        "full, op 0",
    ),
    "rank": ([data(1, *[1] * 17), fetch(1)], "rank is 17", "data, op 0"),
    "nesting": (nested(17), "the nesting of branches and loops", "if, op"),
    "deep nesting": (nested(60), "nests too deeply", "model.json"),
    "no outputs": ([data(1, 2)], "no outputs", "model.json"),
}


@pytest.mark.parametrize("name", GRAPHS)
def test_a_bad_graph(name, tmp_path):
    ops, cause, place = GRAPHS[name]
    message = refusal(write(tmp_path, ops))
    assert cause in message
    assert place in message
    assert "model.json" in message


WEIGHTS = {
    "missing": (None, "weights"),
    "cut off in a record": (record(2)[:-1], "cut off after 7"),
    "cut off in a head": (record(2)[:10], "is missing"),
    "of another model": (record(3), "holds float32[3], and the graph expects float32[2]"),
    "trailing bytes": (record(2) + b"xyz", "3 bytes follow"),
    "long description": (bytes(16) + b"\xff\xff\xff\x7f", "claims a description of 2147483647 bytes"),
}


@pytest.mark.parametrize("name", WEIGHTS)
def test_bad_weights(name, tmp_path):
    weights, cause = WEIGHTS[name]
    message = refusal(write(tmp_path, [parameter(1, "w", 2), fetch(1, 2)], weights))
    assert cause in message
    assert "model.pdiparams" in message


def test_a_record_that_claims_more_than_the_file_has(tmp_path):
    model = write(tmp_path, [parameter(1, "w", 2**40), fetch(1)], record_head(2**40))
    assert "needs 4398046511104 bytes" in refusal(model)


def test_a_cut_off_graph(tmp_path):
    model = write(tmp_path, on_vector(op("relu", [1], {2: VECTOR})))
    model.write_text(model.read_text()[:200])
    assert "cut off" in refusal(model)


def test_a_graph_file_past_the_limit(tmp_path):
    model = write(tmp_path, [])
    with model.open("r+b") as file:
        file.truncate(2**30 + 1)
    assert "the graph file's size in bytes" in refusal(model)


def test_too_many_ops(tmp_path):
    assert "the number of ops is 2000001" in refusal(write(tmp_path, [{"#": "x"}] * 2_000_001))


def test_one_run_names_every_unsupported_op(tmp_path):
    unknown = [op(kind, [at], {at + 1: VECTOR}, struct_name=f"/L{at}/") for at, kind in enumerate("aba", 1)]
    with pytest.raises(p2o.ConversionError) as refused:
        p2o.to_onnx(write(tmp_path, [data(1, 2), *unknown, fetch(4, 2)]))
    assert [(one.op, one.count, one.layer) for one in refused.value.problems] == [("a", 2, "/L1/"), ("b", 1, "/L2/")]


def test_a_huge_constant_stays_a_node(tmp_path):
    huge = op("full", [], {1: VECTOR}, shape=[2**20, 2**20], value=1.0, dtype="float32")
    assert [node.op_type for node in p2o.to_onnx(write(tmp_path, [huge, fetch(1)])).graph.node] == ["ConstantOfShape"]


def test_huge_adaptive_bins_stay_nodes(tmp_path):
    assert p2o.to_onnx(write(tmp_path, pool([2**23, 2**23], 2**23 + 1, adaptive=True))).ByteSize() < 10_000


def test_the_deepest_nesting_converts(tmp_path):
    onnx.checker.check_model(p2o.to_onnx(write(tmp_path, nested(16))))


def test_a_long_chain_needs_no_deep_stack(tmp_path):
    chain = [op("tanh", [at], {at + 1: VECTOR}) for at in range(1, 50_001)]
    assert len(p2o.to_onnx(write(tmp_path, [data(1, 2), *chain, fetch(50_001, 2)])).graph.node) == 50_000


def test_a_newer_format_is_tried_with_a_warning(tmp_path):
    model = write(tmp_path, on_vector(op("relu", [1], {2: VECTOR})), version=5)
    (warning,) = p2o.convert(model, tmp_path / "out.onnx").warnings
    assert "format version 5" in warning
