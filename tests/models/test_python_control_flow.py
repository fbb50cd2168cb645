"""Python's own control flow, as `paddle.jit.save` translates it, against the function run eagerly."""

import numpy as np
import onnx
import p2o
import paddle
import pytest
from paddle.static import InputSpec
from support.cases import assert_same, floats, run


def early_return(x):
    if x.mean() > 0.5:
        return x * 2
    if x.mean() < -0.5:
        return x[:, :2]
    return x + 1


def break_and_continue(x):
    total = paddle.zeros([3])
    for i in range(x.shape[0]):
        if x[i, 0] < -1:
            continue
        if total.sum() > 3:
            break
        total += x[i]
    return total


def over_rows(x):
    rows = []
    for at, row in enumerate(x):
        rows.append(row * at if row.sum() > 0 else -row)
    return paddle.stack(rows), paddle.concat(rows)


def assigned_in_a_loop(x):
    out = paddle.zeros_like(x)
    for i in range(x.shape[0]):
        out[i, 1:] = x[i, :2] + out[i - 1, 0]
        out[i, 0] = 1.5
    return out


def assigned_in_a_branch(x):
    y = x * 1.5
    if x.sum() > 0:
        y[:, 0] = 0
    return y


def defined_on_one_path(x):
    if x.shape[0] > 1:
        extra = x[1:].sum(0)
        x = x + extra
    return x


def defined_in_a_loop(x):
    for i in range(x.shape[0]):
        last = x[i].exp()
    return last


def popped(x):
    stack = [x[0]]
    for i in range(x.shape[0]):
        stack.append(x[i] * 2)
    top = stack.pop()
    return top, paddle.stack(stack)


def greedy_decoding(x):
    tokens = paddle.zeros([x.shape[0], 1], "int64")
    done = paddle.zeros([x.shape[0]], "bool")
    while paddle.shape(tokens)[1] < 6 and not done.all():
        chosen = (x * (tokens[:, -1:] + 1).astype("float32")).sin().argmax(-1)
        tokens = paddle.concat([tokens, chosen[:, None]], 1)
        done = done | (chosen == 2)
    return tokens


def maybe_nothing_found(x):
    found = paddle.nonzero(x[:, 0] > 0).reshape([-1])
    if found.shape[0] == 0:
        return paddle.zeros([1, 3])
    return paddle.gather(x, found)


def python_numbers(x):
    steps, scale = 0, 1.0
    while x.abs().max() * scale < 20:
        steps += 1
        scale *= 2
    return x * scale + steps


def checked(x):
    assert x.shape[0] > 0
    return x if x.shape[0] % 2 == 0 or x.max() > 9 else -x


FUNCTIONS = [
    early_return,
    break_and_continue,
    over_rows,
    assigned_in_a_loop,
    assigned_in_a_branch,
    defined_on_one_path,
    defined_in_a_loop,
    popped,
    greedy_decoding,
    maybe_nothing_found,
    python_numbers,
    checked,
]


class Calls(paddle.nn.Layer):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


@pytest.mark.parametrize("optimize", [True, False])
@pytest.mark.parametrize("function", FUNCTIONS)
def test_each_path_gives_paddles_answer(function, optimize, tmp_path):
    # Not `paddle.jit.save`, which alone can crash on a loop that defines a variable.
    report = p2o.export(Calls(function), tmp_path / "out.onnx", [InputSpec([None, 3], name="x")], optimize=optimize)
    proto = onnx.load(report.path)
    assert {"If", "Loop"} & {node.op_type for node in proto.graph.node}
    for x in (floats(5, 3), np.abs(floats(4, 3)), -np.abs(floats(1, 3))):
        wanted = [output.numpy() for output in paddle.utils.flatten(function(paddle.to_tensor(x)))]
        assert_same(run(proto, {"x": x}), wanted)
