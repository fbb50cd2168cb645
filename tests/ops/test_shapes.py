import numpy as np
import onnxruntime
import p2o
import paddle
import pytest
from paddle import _C_ops
from support.cases import assert_same, bools, case, check, fixed, floats, ints, save, table, weight

X = floats(2, 3, 4)
MATRIX = floats(3, 5)


def number(value, dtype="int64"):
    return np.array(value, dtype)


def as_complex(function):
    """The function on complex numbers, from pairs and back."""
    return lambda pairs: paddle.as_real(function(paddle.as_complex(pairs)))


test_reshapes = table(
    reshape=case(lambda x: [x.reshape(s) for s in ([0, -1], [-1], [4, 0, 2], [0, 0, 2, -1], [24, 1])], X),
    reshape_computed=case(
        lambda x: [
            x.reshape([paddle.shape(x)[1], paddle.shape(x)[0], -1]),
            x.reshape([paddle.shape(x)[0], paddle.shape(x)[2], paddle.shape(x)[1]]),
        ],
        X,
        more=[(floats(5, 1, 2),)],
    ),
    reshape_by_tensor=case(
        paddle.reshape, X, fixed(number([0, -1, 2], "int32")), more=[(X, number([4, 0, 2], "int32"))]
    ),
    reshape_rank_0=case(lambda x, y: [x.reshape([1, -1]), y.reshape([])], floats(), bools(1, 1)),
    reshape_empty=case(
        lambda x: [x.reshape(s) for s in ([0, 8], [-1, 4], [0, -1], [3, 0, 0])], floats(2, 0, 4), dynamic=False
    ),
    reshape_empty_rest=case(lambda x: [x.reshape([0, -1]), x.reshape([-1, 0, 2])], fixed(floats(4, 0, 2), 1, 2)),
    reshape_empty_by_its_sizes=case(
        lambda x: x.reshape(paddle.concat([paddle.shape(x)[::-1], paddle.full([1], -1, "int64")])),
        fixed(floats(3, 0, 0), 2),
    ),
    reshape_empty_by_data=case(
        paddle.reshape,
        fixed(floats(2, 0), 0, 1),
        fixed(number([0, -1]), 0),
        more=[(floats(2, 0), number(shape)) for shape in ([-1, 0], [0, 5], [-1, 2])],
    ),
    reshape_empty_batch=case(lambda x: x.reshape([0, -1]), fixed(floats(0, 3, 4), 1, 2), more=[(X,)]),
    flatten=case(lambda x: [x.flatten(), x.flatten(1), x.flatten(0, -2), x.flatten(1, 1), x[None].flatten(2)], X),
    flatten_edges=case(lambda x, y: [x.flatten(), y.flatten(1), y.flatten()], floats(), ints(0, 2, 3)),
    squeeze=case(lambda x: [x.squeeze(0), x.squeeze([-2, 0]), x.squeeze([1, 2])], fixed(floats(1, 3, 1, 2), 0, 1, 2)),
    squeeze_all_and_go_on=case(lambda x: x.squeeze().exp(), fixed(floats(2, 1, 3), 1)),
    squeeze_all=case(lambda x, y: [x.squeeze(), y.squeeze(0)], fixed(floats(2, 1, 3, 1), 1, 3), floats()),
    unsqueeze=case(lambda x: [x.unsqueeze(axes) for axes in (0, -1, [0, 0], [2, 0], [-1, -2, 1])], X),
    unsqueeze_computed=case(paddle.unsqueeze, X, fixed(number([1])), refused="axes to insert"),
    transpose=case(lambda x: [x.transpose([2, 0, 1]), x.transpose([-1, 1, 0]), x.T], bools(2, 3, 4)),
    numel=case(lambda x, y: [paddle.numel(x), paddle.numel(y), paddle.is_empty(x)], X, floats(), op="numel"),
    shape=case(lambda x: [paddle.shape(x), _C_ops.shape(x)], X, op="shape64"),
    complex=case(
        as_complex(lambda z: paddle.concat([z, z], -1).reshape([0, -1]).T.unsqueeze(-1)[1:].flip(0).squeeze(-1)),
        fixed(floats(2, 3, 4, 2), -1),
    ),
)

test_joins = table(
    concat=case(lambda x, y: [paddle.concat([x, y, x], -2), paddle.concat([x])], X, floats(2, 1, 4)),
    concat_empty=case(lambda x, y: [paddle.concat([x, y]), paddle.concat([y, y])], bools(2, 3), bools(0, 3)),
    concat_computed_axis=case(lambda x, axis: paddle.concat([x, x], axis), X, number(1), refused="the axis"),
    stack=case(lambda x, y: [paddle.stack([x, x * 2], -1), paddle.stack([x], 1), paddle.stack([y, y])], X, ints()),
    split=case(lambda x: [x.split([1, -1, 1], -1), x.split([0, 3], 1), x.split([-1], 0)], X, op="split"),
    split_computed=case(lambda x, n: x.split([n, -1], 2), X, number(1), more=[(X, number(3))]),
    split_computed_rest=case(lambda x, n: x.split([n, 1], 2), X, number(-1), more=[(X, number(3))]),
    split_evenly=case(lambda x: [x.split(2, -1), x.split(1), x.chunk(3, 1)], X, op="split_with_num"),
    split_weight=case(lambda x: [x + part for part in weight(floats(4, 4)).split(2)], floats(2, 4)),
    unbind=case(lambda x: [x.unbind(-2), paddle.unstack(x, 1)], fixed(X, 1), op="unstack"),
    unbind_weight=case(lambda x: [x + row for row in weight(floats(2, 4)).unbind()], X),
)

test_copies = table(
    expand=case(lambda x: [x.expand([2, -1, 4]), x.expand([3, 5]), x.expand([3, 0])], floats(3, 1)),
    expand_computed=case(lambda x, y: x.expand([paddle.shape(y)[0], -1, paddle.shape(y)[2]]), bools(3, 1), X),
    expand_by_tensor=case(paddle.expand, floats(3, 1), fixed(number([2, -1, 4], "int32"))),
    expand_as=case(lambda x, y, z: [x.expand_as(y), z.expand_as(y)], floats(3, 1), X, floats(), op="expand_as"),
    broadcast_tensors=case(
        lambda *tensors: paddle.broadcast_tensors(tensors),
        floats(3, 1),
        floats(2, 1, 4),
        more=[(floats(1, 2), floats(1, 3, 1))],
    ),
    meshgrid=case(paddle.meshgrid, ints(2), ints(3), ints(), ints(1)),
    tile=case(lambda x: [x.tile([2]), x.tile([2, 1, 3]), x.tile([1, 0]), x.tile([1, 1])], bools(2, 3)),
    tile_computed=case(lambda x, n: [x.tile([n, 2]), n.tile([3])], MATRIX, number(2)),
    repeat=case(lambda x: [x.repeat_interleave(2, axis) for axis in (0, -1, None)], X),
    repeat_long=case(lambda x: x.repeat_interleave(3, 0), ints(2000, 2), more=[(ints(0, 2),)]),
    repeat_by_tensor=case(
        lambda x, times: x.repeat_interleave(times, 1),
        X,
        number([2, 0, 3], "int32"),
        op="repeat_interleave_with_tensor_index",
    ),
    kron=case(lambda x, y: [paddle.kron(x, y), paddle.kron(y, x)], X, floats(3, 2)),
    flip=case(lambda x: [x.flip(0), x.flip([-1, 1]), x.rot90(1, [1, 2])], X, more=[(floats(0, 1, 2),)]),
    reverse=case(lambda x: _C_ops.reverse(x, [0, -1]), X, op="reverse"),
    roll=case(
        lambda x: [x.roll(1, 0), x.roll([-5, 7], [-1, 1]), x.roll(5), x.roll(4, 2), x.roll([1, 1], [1, 1])],
        X,
        more=[(floats(3, 1, 5),)],
    ),
    roll_computed=case(lambda x, n: x.roll(n, 1), MATRIX, fixed(number([-7])), more=[(MATRIX, number([2]))]),
)

test_diagonals = table(
    triangles=case(lambda x: [x.tril(), x.triu(1), x.tril(-1), x.triu(-9), (x > 0).tril(2)], X),
    triangle_indices=case(lambda x: [x, paddle.tril_indices(3, 4, -1), paddle.triu_indices(4, 3, 1, "int32")], X),
    eye=case(
        lambda x: [paddle.eye(paddle.shape(x)[0]), paddle.eye(paddle.shape(x)[0], paddle.shape(x)[1], "int64"), x],
        MATRIX,
    ),
    diag_of_matrix=case(lambda x: [x.diag(k) for k in (0, 3, -1, 5)], MATRIX, more=[(floats(6, 5),)]),
    diag_of_vector=case(lambda x: [x.diag(), x.diag(2, 1.5), x.diag(-1), x.diagflat()], floats(3)),
    diagonal=case(lambda x: [x.diagonal(), x.diagonal(1, -1, 0), x.diagonal(-1, 1, 2), x.diagonal(7)], X),
    diagonal_of_nothing=case(lambda x: x.diagonal(0, 1, 2), fixed(floats(0, 2, 3), 1, 2)),
    trace=case(lambda x, y: [x.trace(), x.trace(1, 2, 1), y.trace(-1)], X, ints(3, 3, dtype="int32")),
    diag_embed=case(lambda x: [x.diag_embed(), x.diag_embed(1, 0, 2), x.diag_embed(-2, -1, 0)], ints(2, 3)),
    fill_diagonal=case(
        lambda x: [_C_ops.fill_diagonal(x, 9.0, k, wrap) for k in (0, 1, -1) for wrap in (False, True)], floats(8, 3)
    ),
    diagonal_scatter=case(lambda x, y: paddle.diagonal_scatter(x, y, -1), fixed(MATRIX), fixed(floats(2))),
    fill_diagonal_tensor=case(lambda x, y: _C_ops.fill_diagonal_tensor(x, y, 1, 2, 1), X, floats(2, 2), dynamic=False),
)

test_series = table(
    full=case(
        lambda x: [x, paddle.full([2], 2**40 + 1, "int64"), paddle.full([], -np.inf), paddle.ones([0, 2], "bool")], X
    ),
    assign=case(lambda x: [paddle.assign(x), paddle.assign(MATRIX), paddle.assign(bools(3))], X, op="assign_value"),
    assign_out=case(lambda x: paddle.assign(x * 2, paddle.zeros_like(x)) + 1, X, op="assign_out"),
    share_data=case(lambda x: _C_ops.share_data_(x * 2), X, op="share_data"),
    print=case(lambda x: paddle.static.Print(x) * 2, floats(1), op="print"),
    full_like=case(
        lambda x: [paddle.full_like(x, 1.5), paddle.ones_like(x, "bool"), paddle.full_like(x, -3.7, "int32")], X
    ),
    full_like_rank_0=case(lambda x: paddle.full_like(x, 0.1), floats(dtype="float64")),
    fill=case(lambda x: _C_ops.fill(x * 2, 1.5), X, op="fill"),
    full_with_tensor=case(
        lambda x, value: [
            paddle.full([paddle.shape(x)[1], 2], value, "int64"),
            paddle.full(paddle.shape(x), 2.5, "float16"),
        ],
        X,
        fixed(floats(1)),
        op="full_with_tensor",
    ),
    full_batch_size_like=case(
        lambda x: _C_ops.full_batch_size_like(x, [5, -1], paddle.int64, 3.0, 2, 1, paddle.CPUPlace()), X
    ),
    empty=case(
        lambda x: [paddle.empty([paddle.shape(x)[0], 2]), paddle.empty_like(x, "int64")],
        X,
        reference=lambda x: [paddle.zeros([paddle.shape(x)[0], 2]), paddle.zeros_like(x, "int64")],
    ),
    arange=case(
        lambda x: [
            paddle.arange(paddle.shape(x)[2]),
            paddle.arange(paddle.shape(x)[1], dtype="float32"),
            paddle.arange(9, 0, -4),
            x,
        ],
        X,
    ),
    arange_of_floats=case(
        lambda x: [x, paddle.arange(0, 0.3, 0.1), paddle.arange(0, 1000, 0.1), paddle.arange(1, 0, -0.3, "float64")], X
    ),
    arange_computed=case(
        lambda a, b, c: [paddle.arange(a, b, c, "float32"), paddle.arange(a * 10, b * 10, c * 10, "int32")],
        *(number(value, "float32") for value in (0, 0.3, 0.1)),
        more=[tuple(number(value, "float32") for value in values) for values in ((2, -1, -0.7), (1, 1, 1))],
    ),
    range=case(
        lambda x: [
            x,
            paddle.range(0, 5),
            paddle.range(1, 0, -0.3),
            paddle.range(0, 0.3, 0.1),
            paddle.range(1, 8, 3, "int64"),
        ],
        X,
        op="range_v2",
    ),
    linspace=case(
        lambda x: [x, *(paddle.linspace(-1, 9, n, dtype) for n in (1, 2, 7) for dtype in ("float32", "int64"))], X
    ),
    linspace_computed=case(paddle.linspace, floats(), floats(seed=1), number(5, "int32")),
    logspace=case(lambda x: [x, paddle.logspace(-1, 2, 5, 3), paddle.logspace(0, 3, 4, 2, "int32")], X),
)


@pytest.mark.parametrize(
    ("function", "nodes"),
    [
        (lambda x: x.reshape([paddle.shape(x)[0], paddle.shape(x)[1], 2, 2]), ["Reshape"]),
        (lambda x: x.reshape([paddle.shape(x)[0] * paddle.shape(x)[1], 4]), ["Reshape"]),
        (lambda x: x.flatten(1), ["Flatten"]),
        (lambda x: x[:, -1], ["Gather"]),
        (lambda x: x[:, [2, 0]], ["Gather"]),
        (lambda x: x.split(2, -1), ["Split"]),
        (lambda x: x.repeat_interleave(2, -1), ["Gather"]),
    ],
)
def test_unknown_sizes_need_no_shape_node(function, nodes, tmp_path):
    proto = check(case(function, fixed(X, 2)), tmp_path, dynamic=True)
    assert [node.op_type for node in proto.graph.node] == nodes


def test_squeeze_drops_an_unknown_size_that_turns_out_to_be_one(tmp_path):
    inputs = {"x0": floats(1, 1, 3)}
    model, (wanted,) = save(paddle.squeeze, [fixed(floats(2, 1, 3), 1, 2)], tmp_path, dynamic=True, feeds=[inputs])
    session = onnxruntime.InferenceSession(p2o.to_onnx(model).SerializeToString())
    assert_same(session.run(None, inputs), wanted)
