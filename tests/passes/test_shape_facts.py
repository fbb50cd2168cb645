"""What is known of a size or a rank holds only on the paths where it was learnt."""

import numpy as np
import onnx
import onnxruntime
import p2o
import paddle
import pytest
from paddle import tensor as T
from paddle.static import nn
from support.cases import assert_same, case, feed, fixed, floats, save, table

LENGTHS = [(floats(rows, 3),) for rows in (1, 2, 4, 7)]


def by_length(function):
    return case(function, fixed(floats(5, 3), 1), more=LENGTHS)


def repeat(times, step, *values):
    first = paddle.zeros([], "int64")
    return nn.while_loop(lambda i, *_: i < times, lambda i, *carried: [i + 1, *step(i, *carried)], [first, *values])[1:]


def padded_if_short(x):
    missing = 4 - paddle.shape(x)[0]
    padded = nn.cond(missing > 0, lambda: paddle.concat([x, paddle.ones([missing, 3])]), lambda: x)
    return padded, missing // 2, missing.maximum(paddle.zeros_like(missing)), paddle.arange(missing + 9)[missing:]


def padded_or_cropped(x):
    missing = 4 - paddle.shape(x)[0]
    return nn.cond(missing >= 0, lambda: paddle.concat([x, paddle.ones([missing, 3])]), lambda: x[:missing])


def sized_in_a_loop(x):
    spare = paddle.shape(x)[0] - 4
    (total,) = repeat(spare, lambda _, total: [total + paddle.ones([spare, 2]).sum()], x.sum())
    return total, spare // 2, x[:spare]


def joined_only_if_equal(x):
    doubled = x * 2
    same = nn.cond(paddle.shape(x)[0] == 2, lambda: paddle.concat([doubled, paddle.ones([2, 1])], 1), lambda: x)
    return same.sum(), doubled.reshape([-1]), paddle.shape(doubled)


test_sizes = table(
    padded_if_short=by_length(padded_if_short),
    padded_or_cropped=by_length(padded_or_cropped),
    sized_in_a_loop=by_length(sized_in_a_loop),
    joined_only_if_equal=case(joined_only_if_equal, fixed(floats(2, 3), 1), more=LENGTHS),
)


def summed(x, times):
    return repeat(times, lambda i, total: [total + x[i]], paddle.zeros([1]))[0]


def read_inside(x, times):
    def step(i, total, peaks):
        return [total + x[i], peaks + total.max(-1).sum()]

    return repeat(times, step, paddle.ones([1]), paddle.zeros([]))[1]


def collected(x, times, first):
    array = T.create_array("float32")
    T.array_write(first, T.array_length(array), array)

    def step(i):
        T.array_write(x[i], T.array_length(array), array)
        return []

    repeat(times, step)
    return T.array_read(array, times.reshape([1])).cumsum(-1)


RANKS = {
    "last axis": lambda x, n: [
        summed(x, n).sum(-1),
        summed(x, n).argmax(-1),
        paddle.nn.functional.softmax(summed(x, n)),
    ],
    "from a scalar": lambda x, n: repeat(n, lambda i, total: [total + x[i]], paddle.zeros([]))[0].unsqueeze(-1).sum(0),
    "shape": lambda x, n: paddle.shape(summed(x, n)),
    "broadcast away": lambda x, n: (summed(x, n) * x).flip(-1),
    "two at once": lambda x, n: paddle.concat([summed(x, n), summed(-x, n) * 3], -1).cumsum(-1),
    "inside the body": read_inside,
    "shrinking": lambda x, n: repeat(n, lambda _, y: [y.sum(0)], x)[0].reshape([-1]),
    "expanded to a scalar's record": lambda x, n: x.sum().expand_as(
        repeat(n, lambda i, total: [total + x[i]], paddle.zeros([]))[0]
    ),
    "squeezed": lambda x, n: x[: n + 1, :1].squeeze().cumsum(-1).sum(-1),
    "too low for a triangle": lambda x, n: x[: n + 2, 0].squeeze().tril(),
    "too low for a cubic": lambda x, n: paddle.nn.functional.interpolate(
        paddle.stack([x, -x])[:, : n + 2].squeeze(), scale_factor=2, mode="bicubic"
    ),
    "too low for a recurrent layer": lambda x, n: paddle.nn.GRU(5, 2, time_major=True)(x[: n + 2].squeeze())[0],
    "array": lambda x, n: collected(x, n, x[0, 0]),
    "array of one rank": lambda x, n: paddle.shape(collected(x, n, x[0, :1])),
}


@pytest.mark.parametrize("name", RANKS)
def test_a_rank_that_depends_on_the_path(name, tmp_path):
    feeds = [feed([floats(3, 4, 5), np.array(times)]) for times in (3, 1, 0)]
    model, answers = save(RANKS[name], feeds[0].values(), tmp_path, feeds=feeds)
    proto = p2o.to_onnx(model)
    onnx.checker.check_model(proto, full_check=True)
    session = onnxruntime.InferenceSession(proto.SerializeToString())
    for inputs, wanted in zip(feeds, answers, strict=True):
        assert_same(session.run(None, inputs), wanted)


def test_an_output_of_two_ranks_is_a_warning(tmp_path):
    model, _ = save(summed, [floats(3, 4, 5), np.array(2)], tmp_path)
    (warning,) = p2o.convert(model, tmp_path / "out.onnx").warnings
    assert "decide this output's rank" in warning


def test_a_rank_that_grows_with_each_iteration_is_refused(tmp_path):
    model, _ = save(lambda x, n: repeat(n, lambda _, y: [y.unsqueeze(0)], x), [floats(3), np.array(2)], tmp_path)
    with pytest.raises(p2o.ConversionError, match="not known until run time"):
        p2o.to_onnx(model)


def test_a_branch_gives_the_type_that_paddle_computes_and_not_the_one_that_it_records(tmp_path):
    inputs = feed([np.array([1, 2, 3])])
    model, (wanted,) = save(lambda x: nn.cond(x[0] > 0, x.exp, x.log), inputs.values(), tmp_path, feeds=[inputs])
    assert_same(onnxruntime.InferenceSession(p2o.to_onnx(model).SerializeToString()).run(None, inputs), wanted)


def test_a_zero_enters_a_loop_in_its_own_rank_and_not_the_one_that_paddle_records(tmp_path):
    def counted(x, rounds):
        size = paddle.shape(x)[0]
        start = paddle.zeros(paddle.arange(size, size))
        first = [paddle.zeros([], "int64"), start.sum(None, keepdim=True) * start]
        return nn.while_loop(lambda done, _: done < rounds, lambda done, total: [done + 1, total + 1], first)[1]

    inputs = feed([floats(2), np.array(3)])
    model, (wanted,) = save(counted, inputs.values(), tmp_path, feeds=[inputs])
    assert wanted[0].shape == ()
    assert_same(onnxruntime.InferenceSession(p2o.to_onnx(model).SerializeToString()).run(None, inputs), wanted)


def test_the_rest_of_an_empty_tensor_is_the_size_that_is_left(tmp_path):
    def turned(x):
        return x.reshape([-1, paddle.shape(x)[0]])

    inputs = feed([floats(0, 5)])
    model, (wanted,) = save(turned, inputs.values(), tmp_path, dynamic=True, feeds=[inputs])
    assert_same(onnxruntime.InferenceSession(p2o.to_onnx(model).SerializeToString()).run(None, inputs), wanted)
