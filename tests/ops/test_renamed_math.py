"""Ops that this build of Paddle cannot save. Each takes the place of another op in a saved file."""

import json

import numpy as np
import p2o
import paddle
import pytest
from paddle import _C_ops
from support.cases import assert_same, feed, fixed, floats, run, save, weight

X = floats(2, 4, 3, 6)
KINDS = {bool: "0.a_bool", int: "0.a_i32", float: "0.a_f32", str: "0.a_str"}


def attribute(value):
    if isinstance(value, list):
        return {"#": "0.a_array", "D": [attribute(item) for item in value]}
    return {"#": KINDS[type(value)], "D": value}


def rename(model, name, operands, attributes):
    """Replace the op before the output. Each operand is a position among the old op's, or None."""
    saved = json.loads(model.read_text())
    op = saved["program"]["regions"][0]["blocks"][0]["ops"][-2]
    op["#"], op["I"] = f"1.{name}", [{"%": 0} if position is None else op["I"][position] for position in operands]
    op["A"] = [{"N": key, "AT": attribute(value)} for key, value in attributes.items()]
    model.write_text(json.dumps(saved))


def two_results(x):
    return _C_ops.rrelu(x, 0.1, 0.2, True)


LRN = {"n": 3, "k": 2.0, "alpha": 0.3, "beta": 0.6}


@pytest.mark.parametrize(
    ("name", "stand_in", "operands", "attributes"),
    [
        ("soft_relu", paddle.abs, [0], {"threshold": 1.0}),
        ("lrn", two_results, [0], {**LRN, "data_format": "NCHW"}),
        ("lrn", two_results, [0], {**LRN, "data_format": "NHWC"}),
        (
            "legacy_matmul",
            lambda x: paddle.matmul(x, x, transpose_y=True),
            [0, 1],
            {"transpose_x": False, "transpose_y": True, "alpha": 0.3},
        ),
    ],
)
def test_ops_of_paddle_2(name, stand_in, operands, attributes, tmp_path):
    model, _ = save(stand_in, [X], tmp_path)
    rename(model, name, operands, attributes)
    wanted = paddle.jit.load(str(tmp_path / "model"))(paddle.to_tensor(X)).numpy()
    assert_same(run(p2o.to_onnx(model), feed([X])), [wanted])


def test_legacy_reshape(tmp_path):
    model, (wanted,) = save(lambda x: x.reshape([0, -1, 6]), [X], tmp_path, feeds=[feed([X])])
    rename(model, "legacy_reshape", [0, 1], {})
    assert_same(run(p2o.to_onnx(model), feed([X])), wanted)


def test_lookup_table_drops_the_last_axis_of_its_ids(tmp_path):
    ids, rows = np.array([[4], [2], [0]]), floats(5, 3)
    model, _ = save(lambda x: paddle.nn.functional.embedding(x, weight(rows)), [ids], tmp_path)
    rename(model, "lookup_table", [1, 0], {"padding_idx": 2, "is_sparse": False})
    assert_same(run(p2o.to_onnx(model), feed([ids])), [rows[ids[:, 0]] * (ids != 2)])


FUSED = {"begin_norm_axis": 3, "quant_scale": -1.0, "quant_round_type": 0, "quant_max_bound": 0.0}


@pytest.mark.parametrize(
    ("name", "operands", "attributes", "axes"),
    [
        ("rms_norm", [0, 1], {"normalized_shape": [6]}, [3]),
        ("rms_norm", [0, 1], {"normalized_shape": [3, 6]}, [2, 3]),
        ("fused_rms_norm_ext", [0, 1], {}, [3]),
        ("rms_norm", [0, None, None, 1, None], FUSED, [3]),
        ("fused_rms_norm_quant", [0, None, 0, 1, None], FUSED, [3]),
    ],
)
def test_rms_norm_against_its_formula(name, operands, attributes, axes, tmp_path):
    def formula(x, scale):
        with_residual = x * operands.count(0)
        return with_residual * paddle.rsqrt(with_residual.square().mean(axes, keepdim=True) + 0.1) * scale

    inputs = fixed(X, 2, 3), fixed(floats(*X.shape[axes[0] :]))
    model, _ = save(paddle.multiply, inputs, tmp_path, dynamic=True)
    rename(model, name, operands, {"epsilon": 0.1, **attributes})
    _, [wanted] = save(formula, inputs, tmp_path / "formula", feeds=[feed(inputs)])
    assert_same(run(p2o.to_onnx(model), feed(inputs)), wanted)
