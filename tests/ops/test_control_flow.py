import numpy as np
import paddle
from paddle import tensor as T
from paddle.static import nn
from support.cases import case, check, fixed, floats, table, weight

X = floats(2, 3)
SIGNS = ((np.abs(floats(4, 3)),), (-np.abs(floats(1, 3)),))


def count(value):
    return np.array(value, "int64")


def looping(function, **options):
    """Runs three times, then once, then never."""
    return case(function, X, count(3), more=((floats(4, 3), count(1)), (X, count(0))), **options)


def zero():
    return paddle.zeros([], "int64")


def repeat(times, step, *values):
    return nn.while_loop(lambda i, *_: i < times, lambda i, *carried: [i + 1, *step(i, *carried)], [zero(), *values])[
        1:
    ]


def changed_in_branch(x):
    y = x * 2
    other = nn.cond(x.sum() > 0, lambda: paddle.assign(x + 5, y) * 3, lambda: -x)
    return y + other


test_if = table(
    plain=case(lambda x: nn.cond(x.sum() > 0, lambda: x * 2, lambda: x - 1), X, more=SIGNS, op="if"),
    negative_integers_after_an_elif=case(
        lambda x, n: nn.cond(x.sum() > 0, lambda: n - 5, lambda: nn.cond(x.max() > 1, lambda: n, lambda: -n)),
        X,
        count(3),
        more=[(x, count(3)) for (x,) in SIGNS],
    ),
    passes_on_outer_values=case(lambda x: nn.cond(x.sum() > 0, lambda: [x, x], lambda: [x + 1, x]), X, more=SIGNS),
    other_shapes=case(lambda x: nn.cond(x.sum() > 0, lambda: x[:, :1], lambda: x[:, 1:]) * 2, X, more=SIGNS),
    with_weights=case(
        lambda x: (lambda w: nn.cond(x.sum() > 0, lambda: x @ w, lambda: -x))(weight(floats(3, 3))),
        fixed(X, 1),
        more=SIGNS,
    ),
    nested=case(
        lambda x: nn.cond(x.sum() > 0, lambda: nn.cond(x.max() > 1, lambda: x * 3, lambda: x), lambda: x.exp()),
        X,
        more=SIGNS,
    ),
    on_a_size=case(lambda x: nn.cond(paddle.shape(x)[0] > 1, lambda: x + 1, lambda: x - 1), X, more=SIGNS),
    outer_value_changed=case(changed_in_branch, X, more=SIGNS, op="assign_out"),
)


def counted_in_place(x, times):
    steps = paddle.zeros([1], "float32")
    (y,) = repeat(times, lambda _, y: [y * paddle.increment(steps)], x)
    return y, steps + 0


def branching_step(i, y):
    return [nn.cond(i % 2 == 0, lambda: y * 2, lambda: y - 1)]


def carried_bools(x, times):
    bools = paddle.equal_all(zero(), zero() + 1), paddle.ones([2]).all()
    return repeat(
        times, lambda _, y, *carried: [y + 1, *map(paddle.assign, carried)], x * 2, *map(paddle.assign, bools)
    )


test_while = table(
    constant_bools_of_a_false_record=looping(carried_bools),
    plain=looping(lambda x, n: repeat(n, lambda i, y: [y * x + i.astype("float32")], x), op="while"),
    constant_start=looping(lambda x, n: x + repeat(n, lambda _, y: [y * 2 + 1], paddle.zeros([1]))[0]),
    swapping=looping(lambda x, n: repeat(n, lambda _, a, b: [b, a + b], x, x * 2)),
    partly_unused=looping(lambda x, n: repeat(n, lambda i, a, b, c: [c.sin(), b + c, c * 2], x, x + 1, x - 1)[1]),
    until_the_data_says=case(lambda x: nn.while_loop(lambda y: y.abs().sum() < 50, lambda y: [y * 2], [x]), X),
    branch_inside=looping(lambda x, n: repeat(n, branching_step, x)),
    nested=looping(lambda x, n: repeat(n, lambda i, y: repeat(i, lambda _, z: [z + x], y), x)),
    inside_a_branch=looping(lambda x, n: nn.cond(n > 1, lambda: repeat(n, lambda _, y: [y * x], x)[0], lambda: -x)),
    outer_value_changed=looping(counted_in_place, op="increment"),
    pylayer=case(lambda x: nn.static_pylayer(lambda y: y.tanh(), [x], lambda grad: grad) + 1, X, op="pylayer"),
)


def test_a_value_that_grows_keeps_no_stale_size(tmp_path):
    def grow(x, times):
        (y,) = repeat(times, lambda _, y: [paddle.concat([y, x])], x)
        return y.reshape([paddle.shape(y)[0], -1, 1]).sum(0)

    proto = check(looping(grow), tmp_path, dynamic=True)
    assert "Loop" in {node.op_type for node in proto.graph.node}


def listed(*values):
    array = T.create_array("float32")
    for value in values:
        T.array_write(value, T.array_length(array), array)
    return array


def filled(x, times, position=None):
    array = listed(x)

    def step(i):
        T.array_write(x * i.astype("float32"), T.array_length(array) if position is None else position(i), array)
        return []

    repeat(times, step)
    return array


def joined(array, **options):
    return paddle.tensor.manipulation.tensor_array_to_tensor(array, **options)


def at(index):
    return paddle.full([1], index, "int64")


def out_of_order(x):
    array = T.create_array("float32")
    for index in (2, 0, 1):
        T.array_write(x + index, at(index), array)
    return array


test_arrays = table(
    read=case(lambda x: T.array_read(listed(x, x + 1), at(1)), X, op="array_read"),
    copied=case(lambda x: T.array_read(paddle.assign(listed(x, -x)), at(1)), X, op="assign_array"),
    computed_read=case(lambda x, i: T.array_read(listed(x, x + 1, x * 3), i.reshape([1])), X, count(2)),
    concat=case(lambda x: joined(listed(x, -x), axis=1), X, op="array_to_tensor"),
    stack=case(lambda x: joined(listed(x, x + 1), axis=1, use_stack=True)[0], X),
    appended_in_a_loop=looping(lambda x, n: joined(filled(x, n), axis=0, use_stack=True)[0], op="array_write"),
    overwritten_in_a_loop=looping(lambda x, n: joined(filled(x, n, lambda i: i.reshape([1])), axis=0)[0]),
    written_backwards=case(lambda x, n: joined(filled(x, n, lambda i: (n - i).reshape([1])), axis=0)[0], X, count(3)),
    written_past_the_end=case(lambda x: joined(out_of_order(x), axis=0)[0], X),
    length=looping(lambda x, n: T.array_length(filled(x, n)), op="array_length"),
    last=looping(lambda x, n: filled(x, n)[-1], op="slice_array_dense"),
    sliced=case(lambda x: joined(listed(x, x + 1, x + 2)[1:3], axis=0)[0], X, op="slice_array"),
    sliced_after_a_loop=case(lambda x, n: joined(filled(x, n)[1:3], axis=0)[0], X, count(3)),
)
