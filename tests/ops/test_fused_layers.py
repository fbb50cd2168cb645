"""The fused layers of Paddle's GPU builds, in graphs written directly, against their kernels' formulas in numpy."""

import numpy as np
import p2o
import paddle
import paddle.nn.functional as F
import pytest
from support.cases import assert_same, floats, ints, run
from support.graphs import data, op, tensor_type, write

UNQUANTIZED = {"quant_scale": -1.0, "quant_round_type": 0, "quant_max_bound": 0.0, "quant_min_bound": 0.0}
X = floats(2, 3, 4, 8)


def check(kind, operands, wanted, folder, **attributes):
    """An operand that is None is absent."""
    feeds = {f"x{at}": array for at, array in enumerate(operands, 1) if array is not None}
    kinds = {"float32": "f32", "int64": "i64"}
    ops = [data(int(name[1:]), *x.shape, dtype=kinds[x.dtype.name], name=name) for name, x in feeds.items()]
    results = {100 + at: tensor_type(*array.shape) for at, array in enumerate(wanted)}
    ops.append(op(kind, [0 if x is None else at for at, x in enumerate(operands, 1)], results, **attributes))
    for at, array in enumerate(wanted):
        ops.append(op("fetch", [100 + at], {200 + at: tensor_type(*array.shape)}, name=f"y{at}", col=at))
    for opset in (17, 23):
        proto = p2o.to_onnx(write(folder, ops), opset=opset)
        assert_same(run(proto, feeds), [array.astype("float32") for array in wanted])
    return [node.op_type for node in proto.graph.node]


def normalized(x):
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)


def test_layer_norm(tmp_path):
    bias, scale, shift = (floats(8, seed=seed) for seed in range(3))
    residual = floats(*X.shape, seed=1)
    total = X + bias + 0.5 * residual
    settings = {"epsilon": 1e-5, "residual_alpha": 0.5, "begin_norm_axis": 3, **UNQUANTIZED}
    for operands, wanted in [
        ([X, bias, residual, scale, shift], [normalized(total) * scale + shift, total]),
        ([X, bias, None, scale, None], [normalized(X) * scale]),
        ([X, bias, residual, None, None], [total]),
    ]:
        check("fused_bias_residual_layernorm", operands, wanted, tmp_path, **settings)


@pytest.mark.parametrize(
    ("method", "function"), {"gelu": F.gelu, "relu": F.relu, "geglu": F.gelu, "swiglu": F.silu}.items()
)
def test_bias_activation(method, function, tmp_path):
    total = paddle.to_tensor(X + floats(8))
    wanted = function(total[..., :4]) * total[..., 4:] if method.endswith("glu") else function(total)
    settings = {"act_method": method, "compute_dtype": "default", **UNQUANTIZED}
    check("fused_bias_act", [X, floats(8), None, None, None], [wanted.numpy()], tmp_path, **settings)
    with pytest.raises(p2o.ConversionError, match="quantised"):
        check("fused_bias_act", [X, None, None, None, None], [X], tmp_path, **settings | {"quant_scale": 1.0})


@pytest.mark.parametrize("has_tables", [False, True])
@pytest.mark.parametrize("time_major", [False, True])
@pytest.mark.parametrize("neox", [False, True])
def test_rotary_embedding(neox, time_major, has_tables, tmp_path):
    positions = ints(2, 3, low=0, high=6) if has_tables else np.arange(3)[None]
    angles = floats(6, 8) if has_tables else np.outer(np.arange(6), 100.0 ** -(np.arange(8) // 2 / 4))
    partners = np.arange(8) ^ (1 if neox else 4)
    signs = np.sign(np.arange(8) - partners)
    picked = angles[positions][:, :, None]
    given = [X, floats(2, 3, 2, 8)]
    wanted = [x * np.cos(picked) + x[..., partners] * signs * np.sin(picked) for x in given]
    if time_major:
        given, wanted = ([x.swapaxes(0, 1).copy() for x in arrays] for arrays in (given, wanted))
    tables = [np.sin(angles)[None, :, None], np.cos(angles)[None, :, None], positions] if has_tables else [None] * 3
    settings = {"use_neox_rotary_style": neox, "time_major": time_major, "rotary_emb_base": 100.0}
    ops = check("fused_rotary_position_embedding", [*given, None, *tables], wanted, tmp_path, **settings)
    assert ops.count("RotaryEmbedding") == (2 if neox and not has_tables else 0)


@pytest.mark.parametrize(("mode", "factor"), [("upscale_in_train", 1), ("downgrade_in_infer", 0.75)])
def test_dropout_and_add(mode, factor, tmp_path):
    settings = {"p": 0.25, "is_test": True, "mode": mode, "seed": 0, "fix_seed": False}
    check("fused_dropout_add", [X, X**2, None], [X * factor + X**2], tmp_path, **settings)


def test_masked_softmaxes(tmp_path):
    x = floats(2, 3, 4, 4)
    mask = floats(2, 1, 4, 4)
    check("fused_softmax_mask", [x, mask], [F.softmax(paddle.to_tensor(x + mask)).numpy()], tmp_path)
    lower = np.tril(np.exp(x))
    check("fused_softmax_mask_upper_triangle", [x], [lower / lower.sum(-1, keepdims=True)], tmp_path)
