"""Attention, RMS norm and rotary embedding in many spellings: each becomes one node, with Paddle's answer."""

from collections import Counter

import numpy as np
import p2o
import paddle
import paddle.nn.functional as F
import pytest
from support.cases import assert_same, feed, fixed, floats, run, save, weight

LOWEST = float(np.finfo("float32").min)
QUERY, KEY, VALUE = (fixed(floats(2, 4, length, 8, seed=seed), 1, 3) for seed, length in enumerate([3, 5, 5]))
SHARED = [fixed(floats(2, 2, 5, 8, seed=seed), 1, 3) for seed in (1, 2)]
# The second sequence is all padding, so its queries see no key.
PADDING = fixed(np.array([[1, 1, 0, 1, 0], [0] * 5], bool).reshape(2, 1, 1, 5), 1, 2)
ANGLES = fixed(floats(3, 4), 1)


def op_types(graph):
    for node in graph.node:
        yield node.op_type
        for attribute in node.attribute:
            yield from op_types(attribute.g)


def ops_by_opset(function, inputs, folder, dynamic):
    """Asserts Paddle's answer at the default opset and at 23."""
    model, (wanted,) = save(function, inputs, folder, dynamic=dynamic, feeds=[feed(inputs)])
    counts = []
    for opset in (17, 23):
        proto = p2o.to_onnx(model, opset=opset)
        assert_same(run(proto, feed(inputs)), wanted)
        counts.append(Counter(op_types(proto.graph)))
    return counts


def logits(query, key):
    return paddle.matmul(query, key, transpose_y=True) / 8**0.5


def masked_by(apply):
    return lambda q, k, v, sees: F.softmax(apply(logits(q, k), sees)) @ v, [QUERY, KEY, VALUE, PADDING]


def additive(number):
    return masked_by(lambda x, sees: x + paddle.where(sees, paddle.zeros([1]), paddle.full([1], number)))


def filled(number):
    return masked_by(lambda x, sees: paddle.where(sees, x, paddle.full_like(x, number)))


def zeroed_after(q, k, v, sees):
    return F.softmax(logits(q, k).masked_fill(~sees, -np.inf)).masked_fill(~sees, 0) @ v


def heads_in_the_batch(q, k, v, sees):
    q, k, v = (x.flatten(0, 1) for x in (q, k, v))
    scores = logits(q, k).reshape([2, 4, 3, 5]) + (1 - sees.astype("float32")) * LOWEST
    return F.softmax(scores.reshape([8, 3, 5])) @ v


def repeated_by(repeat):
    return lambda q, k, v: F.softmax(logits(q, repeat(k))) @ repeat(v), [QUERY, *SHARED]


def in_a_loop(q, k, v):
    def step(count, x):
        return [count + 1, F.softmax(logits(x, k)) @ v]

    return paddle.static.nn.while_loop(lambda count, x: count < 2, step, [paddle.zeros([], "int64"), q])[1]


REPEATED = {
    "tiled": repeated_by(lambda x: x.unsqueeze(2).tile([1, 1, 2, 1, 1]).reshape([0, 4, -1, 8])),
    "expanded": repeated_by(lambda x: x.unsqueeze(2).expand([-1, -1, 2, -1, -1]).flatten(1, 2)),
    "interleaved": repeated_by(lambda x: x.repeat_interleave(2, 1)),
    "stacked": repeated_by(lambda x: paddle.stack([x, x], 2).flatten(1, 2)),
}
ATTENTIONS = {
    **{f"adding {number}": additive(number) for number in (-1e9, LOWEST, -np.inf)},
    **{f"filling {number}": filled(number) for number in (-1e4, -1e9, LOWEST)},
    **REPEATED,
    "zeroed after": (zeroed_after, [QUERY, KEY, VALUE, PADDING]),
    "heads in the batch": (heads_in_the_batch, [fixed(given.array) for given in (QUERY, KEY, VALUE, PADDING)]),
    "heads in turns": repeated_by(lambda x: x.tile([1, 2, 1, 1])),
    "matrices": (lambda q, k, v: F.softmax(logits(q, k)) @ v, [floats(3, 8), floats(5, 8), floats(5, 6)]),
    "one memory": (lambda q, k: F.softmax(logits(q, k)) @ k, [QUERY, fixed(floats(1, 4, 5, 8), 1, 3)]),
    "one query for all masks": (additive(-1e9)[0], [*(fixed(x.array[:1], 1, 3) for x in (QUERY, KEY, VALUE)), PADDING]),
    "in a loop": (in_a_loop, [QUERY, KEY, VALUE]),
}


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("name", ATTENTIONS)
def test_attention_is_one_node(name, dynamic, tmp_path):
    plain, fused = ops_by_opset(*ATTENTIONS[name], tmp_path, dynamic)
    assert (plain["Attention"], fused["Attention"], fused["Softmax"], fused["MatMul"]) == (0, 1, 0, 0)
    if name in REPEATED and not dynamic:
        assert not {"Tile", "Expand", "Gather", "Concat"} & {*plain, *fused}


@pytest.mark.parametrize(("batch", "queries", "keys"), [(0, 3, 5), (2, 0, 5), (2, 3, 0)])
@pytest.mark.parametrize("name", ["adding -1000000000.0", "tiled"])
def test_attention_of_nothing(name, batch, queries, keys, tmp_path):
    function, inputs = ATTENTIONS[name]
    model, _ = save(function, inputs, tmp_path, dynamic=True)
    query, key, value, *mask = (given.array[:batch] for given in inputs)
    arrays = [query[:, :, :queries], key[:, :, :keys], value[:, :, :keys], *(sees[..., :keys] for sees in mask)]
    assert_same(run(p2o.to_onnx(model, opset=23), feed(arrays)), [np.zeros((batch, 4, queries, 8), "float32")])


def test_a_fill_that_keeps_a_share_stays_as_it_is(tmp_path):
    assert "Attention" not in ops_by_opset(*filled(-2.0), tmp_path, dynamic=True)[1]


def by_halves(x, angles):
    return x * angles.cos() + paddle.concat([-x[..., 4:], x[..., :4]], -1) * angles.sin()


def by_neighbours(x, angles):
    return x * angles.cos() + paddle.stack([-x[..., 1::2], x[..., ::2]], -1).flatten(-2) * angles.sin()


def half_by_half(x, angles):
    low, high = x.chunk(2, -1)
    return paddle.concat([low * angles.cos() - high * angles.sin(), high * angles.cos() + low * angles.sin()], -1)


ROTATIONS = {
    "halves": (lambda x, angles: by_halves(x, paddle.concat([angles, angles], -1)), 1),
    "heads last": (lambda x, angles: by_halves(x.transpose([0, 2, 1, 3]), angles.tile([1, 2]).unsqueeze(1)), 1),
    "stored": (lambda x, angles: by_halves(x, weight(np.tile(floats(3, 4), 2))) + angles.sum(), 1),
    "neighbours": (lambda x, angles: by_neighbours(x, paddle.stack([angles, angles], -1).flatten(-2)), 1),
    "half by half": (half_by_half, 1),
    "other angles for each half": (lambda x, angles: by_halves(x, paddle.concat([angles, angles * 2], -1)), 0),
    "the angles of the other pairing": (lambda x, angles: by_neighbours(x, angles.tile([1, 2])), 0),
}


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("name", ROTATIONS)
def test_rotary_embedding(name, dynamic, tmp_path):
    function, count = ROTATIONS[name]
    assert ops_by_opset(function, [QUERY, ANGLES], tmp_path, dynamic)[1]["RotaryEmbedding"] == count


@pytest.mark.parametrize(
    "norm",
    [
        lambda x: x * paddle.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6) * weight(floats(8)),
        lambda x: weight(floats(8)) * (x / paddle.sqrt((x * x).mean(3, keepdim=True) + 1e-6)),
        lambda x: (x.square().mean(-1, keepdim=True) + 1e-6) ** -0.5 * x,
    ],
)
def test_rms_norm(norm, tmp_path):
    assert ops_by_opset(norm, [QUERY], tmp_path, dynamic=True)[1] == {"RMSNormalization": 1}
