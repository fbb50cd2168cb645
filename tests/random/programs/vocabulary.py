"""The names that a step's code may use. Each works both in eager mode and while a graph is built."""

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import _C_ops


class Unfit(Exception):
    """Paddle has no one answer for this draw."""


def _guard(holds):
    """A function that passes its tensor on, and in eager mode gives up on one whose elements fail the test."""

    def guard(x, *arguments):
        if paddle.in_dynamic_mode() and not np.all(holds(np.asarray(x), *arguments)):
            raise Unfit
        return x

    return guard


def _shape_guard(holds):
    """The same for a shape, and in a graph too: its record can differ from eager mode's, as after a loop."""

    def guard(x, *arguments):
        if not holds(list(x.shape), *arguments):
            raise Unfit
        return x

    return guard


def size(x, axis):
    """As Python code gets it: a number where Paddle knows it, and otherwise a tensor."""
    return x.shape[axis] if x.shape[axis] >= 0 else paddle.shape(x)[axis]


def loop(times, body, *carried):
    def step(turn, *values):
        results = body(turn, *values)
        if any(new.dtype != old.dtype for new, old in zip(results, values, strict=True)):
            raise Unfit
        return [turn + 1, *results]

    # Paddle's loop takes over the memory of what it starts from.
    starts = [paddle.zeros([], "int64"), *map(paddle.assign, carried)]
    return paddle.static.nn.while_loop(lambda turn, *_: turn < times, step, starts)[1:]


def _append(array, value):
    length = paddle.tensor.array_length(array)
    paddle.tensor.array_write(value, paddle.to_tensor([length]) if paddle.in_dynamic_mode() else length, array)
    return []


def array_of(*values):
    array = paddle.tensor.create_array(values[0].dtype)
    for value in values:
        _append(array, value)
    return array


def collected(times, first, item):
    """A tensor array that a loop appends to."""
    array = array_of(first)
    loop(times, lambda turn: _append(array, item(turn)))
    return array


def joined(array, axis, stacks):
    if paddle.in_dynamic_mode():
        return (paddle.stack if stacks else paddle.concat)(array, axis)
    return paddle.tensor.manipulation.tensor_array_to_tensor(array, axis, stacks)[0]


def recurrent(mode, x, states, weights, is_bidirectional, lengths=None):
    shape = x.shape[2], weights[1].shape[1]
    dropout_state = paddle.zeros([1], "uint8")
    settings = 0.0, is_bidirectional, *shape, 1, mode, 0, True
    output, _, last = _C_ops.rnn(x, states, weights, lengths, dropout_state, *settings)
    return [output, *last]


def in_graph(function, x, stand_in=paddle.clone):
    """For an op that eager mode lacks. The stand-in only guides the drawing: the answers come from the graph."""
    return (stand_in if paddle.in_dynamic_mode() else function)(x)


def slope(order, function, *inputs):
    """The derivative of this order by the first input, with the result's elements weighted by their sines."""
    inputs = [paddle.clone(given).detach() for given in inputs]
    for given in inputs:
        given.stop_gradient = False
    result = function(*inputs)
    for orders_left in reversed(range(order)):
        if paddle.in_dynamic_mode():
            (result,) = paddle.grad([paddle.sin(result)], inputs[:1], create_graph=orders_left > 0)
        else:
            (result,) = paddle.static.gradients([paddle.sin(result)], inputs[:1])
    return result.detach()


GUARDS = {
    # Paddle stops at an integer division by 0.
    "divides": _guard(lambda x: x.dtype.kind == "f" or x != 0),
    # For an empty operand, `gather` and `expand_as` give shapes that contradict their own records.
    "filled": _shape_guard(lambda shape: 0 not in shape),
    # Where a loop has changed this size, Paddle reads memory that is not the tensor's.
    "sized": _shape_guard(lambda shape, axis, wanted: shape[axis] == wanted),
    "within": _guard(lambda x, low, high: (np.asarray(low) <= x) & (x <= np.asarray(high))),
    # The same, but a NaN passes.
    "not_past": _guard(lambda x, low, high: ~((x < low) | (x > high))),
    "distinct": _guard(lambda x: np.unique(x).size == x.size),
    "regular": _guard(lambda x: x.size > 0 and np.linalg.cond(x) < 50),
    "holds": _guard(lambda x, test: test(x)),
}
NAMES = {
    "paddle": paddle,
    "F": F,
    "C": _C_ops,
    "vision": paddle.vision.ops,
    "np": np,
    "S": np.s_,
    "inf": np.inf,
    "branch": paddle.static.nn.cond,
    "written": lambda x, key, value: paddle.static.setitem(x.clone(), key, value),
    **GUARDS,
    **{one.__name__: one for one in (size, loop, array_of, collected, joined, recurrent, in_graph, slope)},
}
