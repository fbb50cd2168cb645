"""Tensors that turn out to have no elements, in files for unknown sizes."""

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import nn
from support.cases import case, fixed, floats, table, weight


def size(x, axis):
    return paddle.shape(x)[axis]


def on_shapes(function, *shapes, known=(), **options):
    """One file for all the shapes. Only the axes in `known` have a fixed size in it."""
    first = fixed(floats(*shapes[0]), *known) if known else floats(*shapes[0])
    return case(function, first, more=[(floats(*shape),) for shape in shapes[1:]], **options)


def convolved(x):
    return F.conv2d(x, weight(floats(4, 3, 3, 3)), stride=2, padding=1)


IMAGES = (2, 3, 4, 5), (0, 3, 4, 5), (2, 3, 0, 5), (0, 3, 4, 0), (0, 3, 0, 0)
ONE_ZERO = (2, 3, 4), (0, 3, 4), (2, 0, 4)

test_reshapes = table(
    flatten_pixels=on_shapes(lambda x: x.flatten(2), *IMAGES, known=[1]),
    flatten_middle=on_shapes(lambda x: x.flatten(1, 2), *IMAGES),
    flatten_front=on_shapes(lambda x: x.flatten(0, 2), *IMAGES),
    flatten_features=on_shapes(lambda x: convolved(x).flatten(2), *IMAGES[:2], known=[1]),
    boxes=on_shapes(lambda x: convolved(x).transpose([0, 2, 3, 1]).reshape([0, -1, 2]), *IMAGES[:2], known=[1]),
    rest_beside_a_copy=on_shapes(lambda x: x.reshape([0, -1]), *ONE_ZERO[:2]),
    rest_beside_a_size=on_shapes(lambda x: x.reshape([size(x, 0), -1, 2]), *ONE_ZERO),
    rest_beside_a_moved_size=on_shapes(lambda x: x.reshape([-1, size(x, 0)]), *ONE_ZERO),
    rest_beside_a_product=on_shapes(lambda x: x.reshape([size(x, 0) * size(x, 1), -1]), *IMAGES[:3]),
    swapped_sizes=on_shapes(lambda x: x.reshape([size(x, 1), size(x, 0), 2, 2]), *ONE_ZERO, (0, 0, 4), known=[2]),
    chain=on_shapes(lambda x: x.unsqueeze(1).flatten(3).flatten(0, 1), *IMAGES),
    size_of_another=case(
        lambda x, y: x.reshape([size(y, 0), -1]), floats(6, 2), floats(3), more=[(floats(0, 2), floats(0))]
    ),
    sizes_from_data=case(
        paddle.reshape,
        floats(2, 3),
        fixed(np.array([0, -1])),
        more=[
            (floats(*shape), np.array(target))
            for shape, target in [((0, 3), [0, -1]), ((3, 0), [0, 5]), ((3, 0), [-1, 2]), ((2, 3), [-1, 0])]
        ],
    ),
)


def written_past_the_segments(x):
    """A runtime can work out the number of rows, and so that none is written."""
    sums = paddle.geometric.segment_sum(x, paddle.to_tensor([2]).sort())
    return paddle.static.setitem(sums, np.s_[3:, :1:-1], weight(floats(1)))


test_other_moves = table(
    split=on_shapes(lambda x: [x.split(2, 2), x.split([1, -1], -1)], *ONE_ZERO),
    put=case(lambda x, index: x.put_along_axis(index, 7.0, 1), floats(0, 3), np.array([[1]]), dynamic=False),
    write_at_stored_sizes=case(written_past_the_segments, fixed(floats(1, 5), 0)),
    roll=on_shapes(lambda x: x.roll(1), *ONE_ZERO),
    repeat=on_shapes(lambda x: x.repeat_interleave(2, 1), *ONE_ZERO),
    diagonal=on_shapes(lambda x: x.diagonal(0, 1, 2), *ONE_ZERO),
)


test_sums = table(
    einsum=on_shapes(lambda x: paddle.einsum("bij,bkj->bik", x, x), *ONE_ZERO, (2, 3, 0)),
    einsum_of_a_known_zero=case(
        lambda x, y: paddle.einsum("...i,ij->...j", x, y), fixed(floats(2, 0, 1), 0, 1, 2), fixed(floats(1, 3), 0)
    ),
    lengths=on_shapes(lambda x: [paddle.linalg.vector_norm(x, p, 1) for p in (np.inf, -np.inf, -2, 0, 3)], *ONE_ZERO),
    topk=on_shapes(lambda x: [x.topk(2)[0], x.cast("int64").topk(1)[0]], (2, 3), (2, 0), known=[0]),
    sort=on_shapes(lambda x: [x.sort(), x.kthvalue(2)[0]], (2, 3), (0, 3)),
    last_axis=on_shapes(lambda x: [x.sum(-1), x.max(-1), x.argmax(-1)], *ONE_ZERO[:2]),
    by_a_vector=on_shapes(lambda x: x @ weight(floats(4)), *ONE_ZERO, known=[2]),
    median_of_integers=on_shapes(lambda x: paddle._C_ops.nanmedian(x.cast("int32"), [], False, "min")[0], *ONE_ZERO),
    hidden_by_an_empty_factor=case(
        lambda x, y: [x.argmax() * y, x.argmin(1)[:, None] * y], floats(2, 0), np.zeros((2, 0), "int64")
    ),
    mode=on_shapes(lambda x: list(x.mode(-1)), *ONE_ZERO, (2, 3, 0)),
    spectrum=on_shapes(lambda x: paddle.as_real(paddle.fft.rfft(x, norm="ortho")), (6,), (0,)),
    distance=on_shapes(lambda x: paddle.dist(x, x * 2, float("inf")), *ONE_ZERO),
    instance_norm=on_shapes(lambda x: F.instance_norm(x * x), *IMAGES, known=[1]),
    gumbel=on_shapes(lambda x: F.gumbel_softmax(x, hard=True).sum(-1), *ONE_ZERO, (2, 3, 0), newest_opset=21),
    median=on_shapes(lambda x: [paddle.nanmedian(x), paddle.nanmedian(x, 1)], *ONE_ZERO),
    group_norm=on_shapes(lambda x: F.group_norm(-x, 3, 0.1, weight(floats(3)), weight(floats(3))), *IMAGES, known=[1]),
)


def recurrent(kind, **settings):
    """Paddle gives no final state for an empty batch."""

    def outputs(x):
        layer = kind(3, 4, **settings)
        layer.eval()
        return layer(x)[0]

    return on_shapes(outputs, (2, 5, 3), (0, 5, 3), known=[2])


test_recurrent = table(
    lstm=recurrent(nn.LSTM),
    lstm_deep=recurrent(nn.LSTM, num_layers=2),
    gru=recurrent(nn.GRU),
    tanh=recurrent(nn.SimpleRNN),
)
