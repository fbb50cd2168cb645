"""For TensorRT, a bounded loop whose values grow carries buffers of fixed sizes, and still gives Paddle's answer."""

import numpy as np
import p2o
import paddle
import paddle.nn.functional as F
import pytest
from paddle.static import nn
from support.cases import assert_same, feed, fixed, floats, run, save

ROUNDS = 6
WIDTH = 8
HEADS = 2
WORDS = 11
END = 3


def constant(*shape, seed):
    return paddle.assign(floats(*shape, seed=seed))


def counter():
    return paddle.zeros([], "int64")


def first_tokens(x):
    return paddle.ones([paddle.shape(x)[0], 1], "int64")


def unknown_length(x, axis):
    """Paddle wants a value that changes its shape to enter the loop with an unknown size."""
    return paddle.slice(x, [axis], [0], [paddle.shape(x)[axis]])


def heads(x):
    return x.reshape([0, 0, HEADS, WIDTH // HEADS]).transpose([0, 2, 1, 3])


def attend(query, keys, values, bias=0.0):
    """With the heads in the batch, as in BART."""
    batch = paddle.shape(query)[0]
    query, keys, values = (one.reshape([batch * HEADS, -1, WIDTH // HEADS]) for one in (query, keys, values))
    mixed = F.softmax(paddle.matmul(query, keys, transpose_y=True) + bias) @ values
    return mixed.reshape([batch, HEADS, -1, WIDTH // HEADS]).transpose([0, 2, 1, 3]).reshape([0, 0, WIDTH])


def with_a_cache(memory):
    """Stops when every row has ended. The first round fills the cache of the memory."""
    words, positions = constant(WORDS, WIDTH, seed=1), constant(ROUNDS, WIDTH, seed=2)
    empty = paddle.zeros([paddle.shape(memory)[0], HEADS, 0, WIDTH // HEADS])

    def step(i, goes_on, tokens, cache, seen):
        x = F.embedding(tokens[:, -1:], words) + positions[paddle.shape(cache)[2]]
        longer = paddle.concat([cache, heads(x)], 2)
        x = x + attend(heads(x), longer, longer * 2)
        filled = nn.cond(paddle.shape(seen)[2] == paddle.shape(memory)[1], lambda: seen, lambda: heads(memory))
        x = x + 3 * attend(heads(x), filled, filled)
        tokens = paddle.concat([tokens, (x @ constant(WIDTH, WORDS, seed=3)).argmax(-1)], 1)
        has_ended = (tokens == END).astype("int64").cumsum(1)[:, -1] > 0
        return [i + 1, ~has_ended.all(), tokens, longer, filled]

    entries = [unknown_length(first_tokens(memory), 1), unknown_length(empty, 2), unknown_length(empty, 2)]
    start = [counter(), paddle.ones([], "bool"), *entries]
    return nn.while_loop(lambda i, goes_on, *_: (i < ROUNDS) & goes_on, step, start)[2:4]


def without_a_cache(memory):
    """Reads all its tokens again in each round, under a causal mask, and appends none after the end."""
    words, positions = constant(WORDS, WIDTH, seed=1), constant(50, WIDTH, seed=2)

    def step(i, has_ended, tokens):
        length = paddle.shape(tokens)[1]
        x = F.embedding(tokens, words) + positions[:length] + memory.mean(1, keepdim=True)
        causal = paddle.triu(paddle.full([length, length], -np.inf), 1)
        x = F.layer_norm(x + attend(heads(x), heads(x), heads(x), causal), [WIDTH])
        token = (x[:, -1] @ constant(WIDTH, WORDS, seed=3)).argmax(-1, keepdim=True)
        has_ended = (token == END).any()
        i, tokens = nn.cond(has_ended, lambda: [i, tokens], lambda: [i + 1, paddle.concat([tokens, token], 1)])
        return [i, has_ended, tokens]

    start = [counter(), paddle.zeros([], "bool"), unknown_length(first_tokens(memory), 1)]
    return nn.while_loop(lambda i, has_ended, _: (i < ROUNDS) & ~has_ended, step, start)[2]


def appending(step, goes_on=lambda i, rows: i < ROUNDS):
    def model(memory):
        def body(i, rows):
            return [i + 1, paddle.concat([rows, step(rows).reshape([0, -1, WIDTH])], 1)]

        return nn.while_loop(goes_on, body, [counter(), unknown_length(memory[:, :1], 1)])[1]

    return model


def on_prefixes(memory):
    def body(i, total):
        return [i + 1, total + F.softmax(memory[:, : i + 1], 1).max(1)]

    return nn.while_loop(lambda i, _: i < 4, body, [counter(), memory[:, 0]])[1]


def up_to_an_input(memory, most):
    return appending(lambda rows: F.softmax(rows, 1)[:, -1] + rows[:, -2:].mean(1), lambda i, _: i < most)(memory)


def pooled(rows):
    return rows.mean(1) + rows.max(1) - rows.min(1) + rows.tanh().prod(1) + rows.argmin(1).astype("float32")


def counted_out(rows):
    places = paddle.arange(paddle.shape(rows)[1])
    return (rows * (7 // (paddle.shape(rows)[1] - places)).astype("float32").unsqueeze(1)).mean(1)


DECODERS = {
    "with_a_cache": with_a_cache,
    "without_a_cache": without_a_cache,
    "on_prefixes": on_prefixes,
    "pooled": appending(pooled),
    "infinite_in_the_padding": appending(
        lambda rows: (rows.abs().log().transpose([0, 2, 1]) @ (1 / rows)).mean(1).tanh() + 2
    ),
    "counted_out": appending(counted_out),
    "in_a_window": appending(lambda rows: rows[:, -3:].sum(1)),
    "two_at_a_time": appending(lambda rows: paddle.stack([rows[:, -1] + 1, rows.sum(1)], 1)),
    "broadcast_in_the_first_round": appending(lambda rows: (rows[:, -2:] * paddle.ones([2, 1])).sum(1)),
    "up_to_a_length": appending(lambda rows: rows.sum(1), lambda _, rows: paddle.shape(rows)[1] <= 5),
    "perhaps_never": appending(lambda rows: rows[:, -1] + 0.5, lambda i, rows: (i < ROUNDS) & (rows[0, -1, 0] < 0.5)),
}
MEMORIES = [floats(batch, 5, WIDTH, seed=seed) for batch in (2, 1, 3) for seed in range(4)]


def assert_fixed_shapes(proto):
    (loop,) = (node for node in proto.graph.node if node.op_type == "Loop")
    body = loop.attribute[0].g
    assert [given.type for given in body.input[2:]] == [given.type for given in body.output[1:]]


@pytest.mark.parametrize("dynamic", [False, True], ids=["static", "dynamic"])
@pytest.mark.parametrize("name", DECODERS)
def test_a_decoder_gives_paddles_answer(name, dynamic, tmp_path):
    feeds = [feed([memory]) for memory in (MEMORIES if dynamic else MEMORIES[:4])]
    model, answers = save(DECODERS[name], [fixed(MEMORIES[0], 1, 2)], tmp_path, dynamic=dynamic, feeds=feeds)
    if dynamic and name in ("with_a_cache", "without_a_cache", "perhaps_never"):
        assert len({answer[0].shape[1] for answer in answers}) > 1, "no input stops it early"
    for optimize in (True, False):
        proto = p2o.to_onnx(model, target="tensorrt", optimize=optimize)
        assert_fixed_shapes(proto)
        for inputs, wanted in zip(feeds, answers, strict=True):
            assert_same(run(proto, inputs), wanted)


def test_an_input_may_give_the_bound(tmp_path):
    given = [[MEMORIES[0], np.array(most, "int64")] for most in (4, 0, 1, 9)]
    feeds = [feed(inputs) for inputs in given]
    model, answers = save(up_to_an_input, given[0], tmp_path, feeds=feeds)
    proto = p2o.to_onnx(model, target="tensorrt")
    assert_fixed_shapes(proto)
    for inputs, wanted in zip(feeds, answers, strict=True):
        assert_same(run(proto, inputs), wanted)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (appending(lambda rows: rows[:, -1] + 1, lambda _, rows: rows.max() < 9), "change their shapes"),
        (appending(lambda rows: rows.flip(1)[:, 0]), "an axis that grows is cut with a step"),
        (appending(lambda rows: rows[:, 0] + rows.reshape([-1, WIDTH])[1]), "mixes an axis that grows"),
    ],
    ids=["unbounded", "reversed", "flattened"],
)
def test_what_cannot_be_padded_is_refused(model, message, tmp_path):
    path, _ = save(model, [MEMORIES[0]], tmp_path)
    with pytest.raises(p2o.ConversionError, match=message):
        p2o.to_onnx(path, target="tensorrt")
