"""The fused attention ops against their formula.

Paddle's CPU build can neither run nor save them, so each is written into the file that the formula was saved to.
"""

import json

import numpy as np
import p2o
import paddle
import pytest
from support.cases import assert_same, feed, fixed, floats, run, save

ATTRIBUTE_KINDS = {bool: "0.a_bool", float: "0.a_f32", str: "0.a_str"}
# The first query sees only the last key, which a causal mask hides from it, and the last query sees none.
PADDING = np.where([[0, 0, 0, 0, 1], [1, 1, 0, 1, 0], [0] * 5], floats(2, 1, 3, 5), np.float32(-np.inf))


def formula(query, key, value, bias=None, sees=None, scale=None):
    key, value = (paddle.repeat_interleave(one, query.shape[2] // one.shape[2], 2) for one in (key, value))
    query, key, value = (one.transpose([0, 2, 1, 3]) for one in (query, key, value))
    logits = paddle.matmul(query, key, transpose_y=True) * (scale or query.shape[3] ** -0.5)
    weights = paddle.exp(logits if bias is None else logits + bias)
    if sees is not None:
        weights = weights * paddle.assign(sees.astype("float32"))
    return paddle.matmul(weights / weights.sum(-1, keepdim=True).clip(min=1e-30), value).transpose([0, 2, 1, 3])


def fuse(model, name, operands, attributes):
    """Leave one op between the inputs and the output. Each operand is an input's position, or None."""
    saved = json.loads(model.read_text())
    block = saved["program"]["regions"][0]["blocks"][0]
    inputs, fetch = [op for op in block["ops"] if op["#"] == "1.data"], block["ops"][-1]
    ids = {op["A"][0]["AT"]["D"]: op["O"][0]["%"] for op in inputs}
    fused = {
        "#": f"1.{name}",
        "A": [{"N": key, "AT": {"#": ATTRIBUTE_KINDS[type(value)], "D": value}} for key, value in attributes.items()],
        "I": [{"%": 0 if position is None else ids[f"x{position}"]} for position in operands],
        "O": [{"%": fetch["I"][0]["%"], "TT": fetch["O"][0]["TT"]}],
    }
    block["ops"] = [*inputs, fused, fetch]
    model.write_text(json.dumps(saved))


def heads(queries, keys, key_heads=4):
    shapes = [(2, queries, 4, 8), (2, keys, key_heads, 8), (2, keys, key_heads, 8)]
    return [fixed(floats(*shape, seed=seed), 2, 3) for seed, shape in enumerate(shapes)]


def flash_attributes(causal, **changed):
    return {"dropout": 0.1, "causal": causal, "return_softmax": False, "is_test": True, "rng_name": "", **changed}


def flash(*inputs, sees=None, **changed):
    operands = [0, 1, 2, None, 3 if len(inputs) > 3 else None]
    attributes = flash_attributes(sees is not None, **changed)
    return lambda *given: formula(*given, sees=sees), inputs, ("flash_attn", operands, attributes)


def packed():
    def reference(x):
        return formula(x[:, :, :2].flatten(2, 3), x[:, :, 2], x[:, :, 3], sees=np.tri(3))

    inputs = [fixed(floats(2, 3, 4, 2, 8), 2, 3, 4)]
    return reference, inputs, ("flash_attn_qkvpacked", [0, None, None], flash_attributes(True))


def unpadded(causal):
    bounds = np.int32([0, 2, 7])
    sequence = np.repeat([0, 1], np.diff(bounds))
    sees = (sequence[:, None] == sequence) & (np.tri(7, dtype=bool) | (not causal))

    def reference(query, key, value, bounds):
        # Reading the bounds keeps them among the saved inputs.
        return formula(query[None], key[None], value[None], sees=sees, scale=0.4)[0] + bounds[0].astype("float32")

    inputs = [*(fixed(floats(7, 2, 8, seed=seed), 1, 2) for seed in range(3)), bounds]
    operands = [0, 1, 2, 3, 3, None, None, None, None]
    return reference, inputs, ("flash_attn_unpadded", operands, flash_attributes(causal, scale=0.4))


def efficient(*inputs, sees=None, scale=None):
    operands = [0, 1, 2, 3 if len(inputs) > 3 else None, *[None] * 6]
    attributes = {"causal": sees is not None, "dropout_p": 0.0, "scale": scale or -1.0, "is_test": True}
    fused = ("memory_efficient_attention", operands, attributes)
    return lambda *given: formula(*given, sees=sees, scale=scale), inputs, fused


CASES = {
    "plain": flash(*heads(3, 5)),
    "row_masked_whole": flash(*heads(3, 5), PADDING),
    "row_masked_with_causal": flash(*heads(3, 5), PADDING, sees=np.tri(3, 5, 2)),
    "biased": flash(*heads(3, 5), floats(2, 1, 3, 5)),
    "shared_heads": flash(*heads(3, 5, key_heads=2)),
    "causal": flash(*heads(4, 4), sees=np.tri(4)),
    "cached": flash(*heads(2, 5), sees=np.tri(2, 5, 3)),
    "more_queries_than_keys": flash(*heads(5, 3), sees=np.tri(5, 3, -2)),
    "packed": packed(),
    "unpadded": unpadded(causal=False),
    "unpadded_causal": unpadded(causal=True),
    "efficient": efficient(*heads(3, 5), floats(2, 4, 3, 5)),
    "efficient_causal": efficient(*heads(3, 5), sees=np.tri(3, 5), scale=0.2),
}


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("name", CASES)
def test_fused_attention(name, dynamic, tmp_path):
    reference, inputs, fused = CASES[name]
    model, [wanted] = save(reference, inputs, tmp_path, dynamic=dynamic, feeds=[feed(inputs)])
    fuse(model, *fused)
    for opset in (13, 17, 24):
        assert_same(run(p2o.to_onnx(model, opset=opset), feed(inputs)), wanted)


def test_dropout_in_training_mode_is_refused(tmp_path):
    reference, inputs, fused = flash(*heads(3, 5), is_test=False)
    model, _ = save(reference, inputs, tmp_path)
    fuse(model, *fused)
    with pytest.raises(p2o.ConversionError, match="training mode"):
        p2o.to_onnx(model)
