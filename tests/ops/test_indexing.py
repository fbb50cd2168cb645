import numpy as np
import onnxruntime
import p2o
import paddle
import paddle.nn.functional as F
from paddle import _C_ops
from support.cases import assert_same, bools, case, feed, fixed, floats, ints, save, table, weight

X = floats(3, 4, 5)
LARGER = floats(4, 6, 7)
MATRIX = floats(4, 3)
S = np.s_


def index(*values, dtype="int64"):
    return np.array(values, dtype)


def number(value):
    return np.array(value, "int64")


def reads(*keys):
    return case(lambda x: [x[key] for key in keys], X, more=[(LARGER,)])


def written(x, key, value):
    return paddle.static.setitem(x.clone(), key, value)


def writes(value, *keys):
    return case(lambda x: [written(x, key, value) for key in keys], X, more=[(LARGER,)])


def put(x, places, values, how, *, keeps_own=True):
    return _C_ops.put_along_axis(x, places, values, 0, how, keeps_own)


def puts(dtype):
    ways = [(how, keeps) for how in ("add", "mul", "mean", "amax", "amin") for keeps in (True, False)]
    return case(
        lambda x, places, values: [put(x, places, values, how, keeps_own=keeps) for how, keeps in ways],
        ints(4, 3, dtype=dtype),
        index([0, 1], [0, 3], [2, 1]),
        ints(3, 2, dtype=dtype),
    )


test_slices = table(
    ranges=reads(S[1:], S[:, -3:-1], S[..., -99:99], S[2:1], S[1:2, :, :3]),
    integers=reads(S[1], S[-1], S[:, -2], S[0, -1, 2], S[-1, 1:3], S[None, 1, ..., None]),
    steps=reads(S[::2], S[:, 1::3, ::2], S[1, ::2], S[-1, :, ::2]),
    backwards=reads(S[::-1], S[:, 2::-2], S[..., 99:1:-1], S[..., -2:-99:-1], S[-4::-1], S[:, :-1:-1], S[-9:-99:-2]),
    backwards_to_the_largest=case(lambda x: paddle.strided_slice(x, [1], [2], [2**31 - 1], [-1]), X),
    negative_axes=case(lambda x: paddle.slice(x, [-1, 0], [1, 0], [3, -1]), bools(3, 4)),
    computed_index=case(lambda x, i: [x[i], x[:, i]], X, number(0), more=[(X, number(2)), (X, number(-2))]),
    computed_range=case(lambda x, i: [x[i:], x[:, :i], x[i::-1]], X, number(-1), more=[(X, number(2))]),
    computed_steps=case(
        lambda x, a, b, c: paddle.strided_slice(x, [2], a, b, c),
        X,
        *(fixed(index(bound)) for bound in (1, 9, 2)),
        more=[(X, index(a), index(b), index(c)) for a, b, c in ((-1, -9, -2), (-6, -9, -1), (-5, -9, -1), (-9, 3, 1))],
    ),
    bounds_of_unknown_length=case(lambda x, a, b: _C_ops.slice(x, [2], a, b, [-1], []), X, index(-3), index(9)),
    of_a_weight=case(lambda x: x + weight(floats(4, 5))[-1] + weight(floats(9, 5))[: paddle.shape(x)[1]], X),
    crop=case(lambda x: [paddle.crop(x, [2, -1, 3], [1, 1, 0]), paddle.crop(x, [1, 2, 3])], X),
    crop_computed=case(paddle.crop, MATRIX, fixed(index(2, -1, dtype="int32")), fixed(index(1, 1, dtype="int32"))),
    view=case(lambda x: _C_ops.view_shape(x, [4, -1]), X, reference=lambda x: x.reshape([4, -1])),
    select_view=case(lambda x: _C_ops.index_select_strided(x, 2, 1), X, reference=lambda x: x[:, 2]),
    as_strided=case(
        lambda x: _C_ops.as_strided(x, [2, 3], [1, 3], 4), MATRIX, reference=lambda x: x[:3, 1:].T, op="as_strided"
    ),
)

test_gathers = table(
    gather=case(lambda x, i: [x.gather(i), x.gather(i, -1), x.gather(i[0], 1)], X, index(2, 0, -1, dtype="int32")),
    gather_column=case(lambda x, i: x.gather(i, 1), X, fixed(index([1], [3]), 1)),
    gather_nothing=case(paddle.gather, X, index()),
    index_select=case(lambda x, i: [x.index_select(i), x.index_select(i, -2)], bools(3, 4, 2), index(2, 2, -3)),
    gather_nd=case(
        lambda x, i: [x.gather_nd(i), x.gather_nd(i[0]), x.gather_nd(i[:, :1])],
        X,
        fixed(index([0, 1], [-1, 3], dtype="int32"), 1),
        more=[(X, index([1, 1], dtype="int32"))],
    ),
    gather_nd_whole=case(paddle.gather_nd, MATRIX, fixed(ints(2, 0), 1)),
    advanced=case(lambda x, i: [x[i], x[:, i], x[i, :, i], x[1:, i, i[:1]], x[[0, 2]]], X, index(2, -1)),
    advanced_in_the_middle=case(lambda x, i: [x[:, i], x[..., i], x.transpose([1, 2, 0])[i]], X, index([2], [-1])),
    by_mask=case(lambda x: [x[x > 0], x[x[:, 0, 0] > 0], x[x > 9]], X),
    take_along_axis=case(lambda x, i: [x.take_along_axis(i, axis, False) for axis in (0, -1)], X, ints(2, 2, 2) % 3),
    take_along_axis_broadcast=case(lambda x, i: x.take_along_axis(i, 1), MATRIX, index([-1, 0]), dynamic=False),
    index_sample=case(paddle.index_sample, ints(2, 4), index([0, 3, 3], [1, 2, 0], dtype="int32")),
    masked_select=case(lambda x, m: [x.masked_select(m), x.masked_select(x > 9)], X, bools(4, 1)),
    masked_select_rank_0=case(paddle.masked_select, floats(), np.array(True)),
    multiplex=case(
        lambda x, i: paddle.multiplex([x, -x], i), MATRIX, fixed(index([1], [0], [0], [1], dtype="int32"), 1)
    ),
    gather_tree=case(
        F.gather_tree, ints(4, 2, 3), ints(4, 2, 3, low=0, high=3), more=[(ints(1, 1, 2), ints(1, 1, 2) % 2)]
    ),
    embedding=case(
        lambda i: [F.embedding(i, weight(MATRIX), padding) for padding in (None, 0, -1)], index([0, 3], [1, 0])
    ),
    embedding_rank_0=case(F.embedding, np.array(2, "int32"), fixed(MATRIX)),
    one_hot=case(lambda i: [F.one_hot(i, 4), F.one_hot(i[0, 0], 3)], index([0, 3], [1, 0], dtype="int32")),
    one_hot_computed=case(F.one_hot, index(0, 2), number(3), more=[(index(), number(2))]),
    shard_index=case(lambda i: paddle.shard_index(i, 20, 3, 1), fixed(index([1], [7], [13], [14]), 1)),
)

test_scatters = table(
    scatter=case(
        lambda x, i, v: [x.scatter(i, v), x.scatter(i, v, False), x.scatter(i[0], v[0])],
        MATRIX,
        index(2, -1, 2, dtype="int32"),
        floats(3, 3),
    ),
    repeated_constant_indices=case(
        lambda x, v: [
            x.scatter(paddle.assign(np.array([1, 0, 1])), v),
            x.index_put((paddle.assign(np.array([3, -1, 0])),), v),
            put(x, paddle.assign(np.array([[1, 0, 2], [1, 1, 2], [0, 1, 2]])), v, "assign"),
        ],
        MATRIX,
        floats(3, 3),
    ),
    put_extremes_of_nan=case(
        lambda x, i, v: [put(x, i, v, "amax"), put(x, i, v, "amin")],
        np.float32([[0, np.nan, 1]]),
        index([0, 0, 0]),
        np.float32([[np.nan, 5, -1]]),
    ),
    put_a_nan_first=case(
        lambda x, i, v: [put(x, i, v, how, keeps_own=False) for how in ("amax", "amin")],
        floats(2, 2),
        index([0, 0], [0, 0]),
        np.float32([[np.nan, 5], [1, np.nan]]),
    ),
    index_put_overwrites=case(
        lambda x, i, j, v: x.index_put((i, j), v), MATRIX, index(1, -3, 0, 1), index(2, -1, 0, 1), floats(4)
    ),
    scatter_spare_rows=case(paddle.scatter, ints(4, 2), index(1), ints(3, 2)),
    scatter_nd_add=case(
        lambda x, i, v: [x.scatter_nd_add(i, v), x.scatter_nd_add(i[0], v[0])],
        X,
        fixed(index([0, 1], [-1, -2], [0, 1]), 1),
        fixed(floats(3, 5), 1),
        dynamic=False,
    ),
    scatter_nd_rows=case(paddle.scatter_nd_add, ints(4, 3), fixed(index([1], [1]), 1), ints(2, 3)),
    scatter_nd=case(lambda i, v: paddle.scatter_nd(i, v, [3, 4]), fixed(index([0, 1], [2, 3]), 1), floats(2)),
    index_add=case(lambda x, i, v: x.index_add(i, -2, v), X, index(3, 0, 3), floats(3, 3, 5)),
    index_add_float16=case(
        lambda x, i: x.index_add(i, 0, x[:2]), MATRIX.astype("float16"), index(1, 1), op="index_add"
    ),
    index_put=case(
        lambda x, i, j, v: [x.index_put((i, j), v, adds) for adds in (False, True)],
        X,
        index([0], [2]),
        index(1, -1, dtype="int32"),
        floats(5),
    ),
    index_put_repeats=case(lambda x, i, v: x.index_put((i,), v, True), MATRIX, index(1, 1, 0), floats(3, 1)),
    index_put_mask=case(
        lambda x, m, v: [x.index_put((m,), one, adds) for adds in (False, True) for one in (v, v[0], v[0, 0])],
        MATRIX,
        index(1, 0, 0, 1, dtype="bool"),
        floats(2, 3),
    ),
    index_put_short_mask=case(
        lambda x, v: [x.index_put((paddle.to_tensor(m),), v) for m in ([True], [False, True])],
        MATRIX,
        floats(1),
        dynamic=False,
    ),
    index_put_mixed=case(
        lambda x, m, i, v: x.index_put((m, i), v), MATRIX, index(1, 0, 0, 1, dtype="bool"), index(2, 0), floats(2)
    ),
    put_along_axis=case(lambda x, i, v: put(x, i, v, "assign"), MATRIX, index([0, -1], [2, 1]), floats(3, 3)),
    put_number=case(lambda x, i: x.put_along_axis(i, 7.0, -1), MATRIX, index([1]), dynamic=False),
    put_floats=puts("float32"),
    put_integers=puts("int64"),
)

test_assignments = table(
    one_axis=writes(1.5, S[1], S[-1], S[:, 1:3], S[..., -2:], S[:, :-1], S[2:1], S[:], S[-2:1]),
    several_axes=writes(-np.inf, S[1, 2], S[:, 1:3, 2:], S[0, -1, 2], S[1:, None, :2]),
    steps=writes(2, S[::2], S[..., 1::2], S[::-1, 3:0:-2], S[-9::-1]),
    array=case(lambda x: [written(x, key, floats(2, 1)) for key in (S[1:, 2], S[0, :2], S[0, 3:0:-2])], X),
    backwards_into_a_constant=case(lambda x: written(paddle.zeros([3, 2]), S[::-1], x), fixed(floats(3, 2), 0, 1)),
    other_types=case(lambda x, m: [written(x, 1, 2**40 + 1), written(m, S[:, 0], True)], ints(3), bools(2, 2)),
    tensor=case(
        lambda x, v: [written(x, key, v) for key in (S[:2], S[:, 2], S[1, ::-2], S[:, None, 1])],
        X,
        floats(5),
        op="set_value_with_tensor",
    ),
    tensor_over_gaps=case(
        lambda x, v: [written(x, S[:, 1], v), written(x, S[:, 1], v[None]), written(x, S[:, None, 1], v[:, None])],
        X,
        floats(3, 5),
    ),
    computed_bounds=case(
        lambda x, i: [written(x, key, 0.5) for key in (S[i], S[:, i:], S[i:2, :i])],
        X,
        number(1),
        more=[(X, number(-2)), (X, number(-1))],
    ),
    advanced=case(lambda x, i: [written(x, key, 3.0) for key in (S[i], S[1:, i], S[i, :, i], x > 0)], X, index(2, 0)),
    of_a_constant=case(lambda x: x + written(paddle.zeros([3, 4, 5]), S[1:, :2, 3], 4.0), X),
)


def test_the_last_write_stays_with_many_threads(tmp_path):
    inputs = floats(4, 64), ints(20000, low=0, high=4), floats(20000, 64)
    model, (wanted,) = save(paddle.scatter, inputs, tmp_path, feeds=[feed(inputs)])
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 4
    session = onnxruntime.InferenceSession(p2o.to_onnx(model).SerializeToString(), options)
    for _ in range(10):
        assert_same(session.run(None, feed(inputs)), wanted)
