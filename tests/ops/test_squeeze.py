"""Paddle keeps a named axis whose size turns out not to be 1, so the inputs can decide a rank."""

import p2o
import paddle
import paddle.nn.functional as F
import pytest
from support.cases import case, check, fixed, floats, save, table, weight


def on_shapes(function, *shapes, known=1):
    more = [(floats(*shape),) for shape in shapes[1:]]
    return case(function, fixed(floats(*shapes[0]), known), more=more, varies_in_rank=True)


MAPS = (2, 3, 1, 1), (2, 3, 4, 5), (1, 3, 1, 5), (1, 3, 4, 1)


def with_cache(cache):
    """As a streaming model does: the first chunk comes with a cache of zeros for sizes."""
    cache = cache[:1].squeeze(0)
    chunk = paddle.ones([1, 3, 2])
    is_first = paddle.shape(cache)[2] == 0
    return paddle.static.nn.cond(is_first, lambda: chunk * 2, lambda: paddle.concat([cache, chunk], 2))


def squeezed_after_a_write(x):
    """The value tells ONNX's checker the unknown size."""
    return paddle.static.setitem(x, (..., slice(-2, None)), weight(floats(3, 3, 2))).squeeze().squeeze(-1)


STREAM = case(with_cache, floats(2, 1, 3, 4), more=[(floats(0, 0, 0, 0),)])

test_both_ranks = table(
    after_a_write_of_fixed_size=case(squeezed_after_a_write, fixed(floats(3, 3, 3), 0, 2), varies_in_rank=True),
    output=on_shapes(lambda x: x.squeeze([2, 3]), *MAPS, (0, 3, 1, 2), (2, 3, 1, 0), (0, 3, 0, 1)),
    softmax=on_shapes(lambda x: F.softmax(x.squeeze([2, 3]) * 2), *MAPS),
    linear=on_shapes(lambda x: F.linear(x.squeeze(1), weight(floats(3, 2))).tanh(), (2, 1, 3), (2, 4, 3), known=2),
    summed=on_shapes(lambda x: x.squeeze(0).sum(-1), *MAPS),
    sizes=on_shapes(lambda x: paddle.shape(x.squeeze([0, -1])), *MAPS),
    filled_to_its_sizes=on_shapes(lambda x: paddle.ones(paddle.shape(x.squeeze(2))), *MAPS),
    expanded_to_its_sizes=on_shapes(lambda x: x.sum().expand(paddle.shape(x.squeeze([2, 3]))), *MAPS),
    reshaped_to_its_sizes=on_shapes(lambda x: x.flatten().reshape(paddle.shape(x.squeeze(0))), *MAPS),
    reshaped=on_shapes(lambda x: x.squeeze(0).reshape([-1, 3]), *MAPS),
    twice=on_shapes(lambda x: x.squeeze(0).squeeze(-1), *MAPS),
    to_a_scalar=case(lambda x: x.squeeze(0), floats(1), more=[(floats(3),), (floats(0),)], varies_in_rank=True),
    every_axis=case(lambda x: x.squeeze().exp(), floats(2, 3, 2, 2), more=[(floats(1, 1, 1, 1),)], varies_in_rank=True),
    tiled=on_shapes(lambda x: x.squeeze().abs()[:1].tile([1, 2, 2, 2]) // 2, (3, 4, 4, 4), known=0),
    stream=STREAM,
)


@pytest.mark.parametrize(
    ("function", "nodes"),
    [
        (lambda x: x.squeeze(2).transpose([0, 2, 1]), ["Squeeze", "Transpose"]),
        (lambda x: x.squeeze(2).tanh().transpose([0, 2, 1]), ["Squeeze", "Tanh", "Transpose"]),
        (lambda x: paddle.concat([x.squeeze(2), x.sum(2)], 1), ["Squeeze", "ReduceSum", "Concat"]),
    ],
)
def test_where_only_one_rank_can_go_on_there_is_no_branch(function, nodes, tmp_path):
    proto = check(case(function, floats(2, 3, 1, 4)), tmp_path, dynamic=True)
    assert [node.op_type for node in proto.graph.node] == nodes


def test_reading_a_size_needs_no_branch_and_no_tensor_of_varying_rank(tmp_path):
    nodes = [node.op_type for node in check(STREAM, tmp_path, dynamic=True).graph.node]
    assert nodes.count("If") == 1
    assert "Reshape" not in nodes


def test_an_output_declares_the_rank_that_paddle_records(tmp_path):
    model, _ = save(lambda x: x.squeeze([2, 3]), [floats(2, 3, 1, 1)], tmp_path, dynamic=True)
    result = p2o.convert(model, tmp_path / "out.onnx")
    assert len(result.outputs[0].shape) == 2
    assert "decide this output's rank" in result.warnings[0]
