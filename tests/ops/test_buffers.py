"""A model that writes to its own buffers answers differently each time, which no ONNX file can."""

import p2o
import paddle
import pytest
from paddle import _C_ops
from paddle.static import nn
from support.cases import IS_PADDLE2, case, floats, table, weight

X = floats(2, 3)


def buffer(seed=0):
    stored = weight(floats(3, low=0.5, seed=seed))
    stored.stop_gradient = True
    return stored


def writing(write):
    """The result depends on the buffer as it was before the write."""

    def forward(x):
        state = buffer()
        result = x * state
        return result, write(state, x.sum(0))

    return case(forward, X, dynamic=False, refused="writes to its buffer")


def doubled(x):
    return paddle.assign(x * 2, x)


def in_a_loop(state, new):
    def step(i):
        paddle.assign(state + new, state)
        return [i + 1]

    return nn.while_loop(lambda i: i < new.sum(), step, [paddle.zeros([1])])


def normalised(x, reads_mean):
    mean, variance, scale, bias = map(buffer, range(4))
    shifted = x - mean if reads_mean else x
    return _C_ops.batch_norm(shifted, mean, variance, scale, bias, True, 0.9, 1e-3, "NCHW", False, True)[0]


def counted(x):
    calls = buffer()
    paddle.assign(calls + 1, calls)
    return x * 2


test_writes = table(
    assigned=writing(lambda state, new: paddle.assign(new, state)),
    in_a_branch=writing(lambda state, new: nn.cond(new.sum() > 0, lambda: doubled(state) + 1, lambda: new)),
    in_a_loop=writing(in_a_loop),
    statistics=case(lambda x: normalised(x, reads_mean=True), X, dynamic=False, refused="writes to its buffer"),
    statistics_unread=case(lambda x: normalised(x, reads_mean=False), X, dynamic=False),
    counter_unread=case(counted, X, dynamic=False),
    copy=case(lambda x: x * doubled(paddle.assign(buffer())), X, dynamic=False),
)


def scaled(x):
    return _C_ops.scale_(x, 2.0, 0.0, True)


def carried(state, new):
    return nn.while_loop(lambda i, _: i < 2, lambda i, held: [i + 1, scaled(held)], [paddle.zeros([1]), state])[1]


def changed_under_a_view(x):
    base = x * 2
    view = _C_ops.view_shape(base, [3, 2])
    return scaled(base), view + 1


if not IS_PADDLE2:
    test_shared_memory = table(
        in_place=writing(lambda state, _: scaled(state)),
        detached=writing(lambda state, _: scaled(_C_ops.share_data_(state))),
        viewed=writing(lambda state, _: scaled(_C_ops.view_shape(state, [3, 1]))),
        chosen=writing(lambda state, new: scaled(nn.cond(new.sum() > 0, lambda: state, lambda: new))),
        carried=writing(carried),
        only_detached=case(lambda x: x * _C_ops.share_data_(buffer()), X, dynamic=False),
        under_a_view=case(changed_under_a_view, X, dynamic=False, refused="shares its memory"),
    )


class Running(paddle.nn.Layer):
    def __init__(self, update):
        super().__init__()
        self.register_buffer("total", paddle.zeros([3]))
        self.update = update

    def forward(self, x):
        result = x + self.total
        self.update(self, result.sum(0))
        return result + self.total


def set_all(layer, new):
    layer.total[:] = new


def set_element(layer, new):
    layer.total[0] = new[0]


@pytest.mark.parametrize("update", [set_all, set_element])
def test_the_refusal_says_how_to_pass_the_state(update, tmp_path):
    paddle.jit.save(Running(update), str(tmp_path / "model"), [paddle.static.InputSpec([2, 3])])
    with pytest.raises(p2o.ConversionError, match="writes to its buffer") as refusal:
        p2o.to_onnx(tmp_path / "model.json")
    assert "argument of `forward`" in refusal.value.problems[0].help
