"""The rewrites that are for speed: the graph that each leaves, and that it still gives Paddle's answer."""

import numpy as np
import paddle
import paddle.nn.functional as F
import pytest
from support.cases import case, check, fixed, floats, weight

X, OTHER_SIZE = fixed(floats(2, 4, 8, 8), 1), floats(1, 4, 5, 7)


def conv(x, outputs=4, kernel=(1, 1), *, groups=1, bias=True, seed=0, **options):
    kernels = weight(floats(outputs, x.shape[1] // groups, *kernel, seed=seed) / 2)
    options.setdefault("padding", [size // 2 for size in kernel])
    return F.conv2d(x, kernels, weight(floats(outputs, seed=seed)) if bias else None, groups=groups, **options)


def learnt_affine(x, scale=1.7):
    return weight(np.float32([scale])) * x + weight(np.float32([-0.6]))


def norm(x):
    mean, scale, shift = (weight(floats(x.shape[1], seed=seed)) for seed in range(3))
    return F.batch_norm(x, mean, weight(floats(x.shape[1], low=0.5)), scale, shift)


def finite(x):
    """As inside a network: a ReLU that may meet a NaN has another form."""
    return F.relu(x).tanh()


def linear(x, outputs):
    return F.linear(x, weight(floats(x.shape[1], outputs)), weight(floats(outputs)))


def spread(x, outputs):
    return F.conv2d_transpose(x, weight(floats(x.shape[1], outputs, 2, 2)), weight(floats(outputs)), stride=2)


def excited(x):
    wide = conv(x, 16, bias=False)
    return wide + wide * F.sigmoid(conv(F.relu(conv(F.adaptive_avg_pool2d(wide, 1), 4)), 16))


CASES = {
    "affine_after_relu": (lambda x: learnt_affine(F.relu(conv(finite(x)))), "ThresholdedRelu Tanh Conv Clip"),
    "negative_affine_after_relu6": (lambda x: learnt_affine(F.relu6(conv(x)), -0.4), "Conv Clip"),
    "negative_affine_after_relu": (
        lambda x: learnt_affine(F.relu(conv(finite(x))), -0.4),
        "ThresholdedRelu Tanh Conv Clip",
    ),
    "affine_before_pointwise": (lambda x: conv(learnt_affine(x.tanh())), "Tanh Conv"),
    "norm_before_groups": (lambda x: conv(norm(x), 6, (3, 2), groups=2, padding=0, stride=2), "Conv"),
    "scale_before_padding": (lambda x: conv(x * weight(floats(4, 1, 1)), 4, (3, 3), groups=4), "Conv"),
    "affine_before_padding": (
        lambda x: conv(learnt_affine(conv(x).tanh()), 4, (3, 3)),
        "Conv Tanh BatchNormalization Conv",
    ),
    "two_convolutions": (lambda x: conv(conv(x, 8, (3, 3), stride=2), 3), "Conv"),
    "two_linear_layers": (lambda x: linear(linear(x.sum([2, 3]), 6), 2), "ReduceSum Gemm"),
    "branches": (lambda x: conv(x, 5, (1, 3)) + norm(conv(x, 5, (5, 3))) + conv(x, 5, (3, 1), bias=False), "Conv"),
    "strided_branches": (lambda x: conv(x, 4, (3, 3), stride=2, groups=2) + conv(x, stride=2, groups=2), "Conv"),
    "average_of_pointwise": (lambda x: F.avg_pool2d(conv(x), 2), "AveragePool Conv"),
    "cropped": (lambda x: conv(x, 4, (3, 3), stride=2, padding=2)[:, :, 1:, 1:], "Conv"),
    "detector_head": (
        lambda x: spread(F.relu(spread(finite(x), 3)), 2),
        "ThresholdedRelu Tanh Conv Relu Conv DepthToSpace",
    ),
}


def ops(graph):
    return " ".join(node.op_type for node in graph.node)


@pytest.mark.parametrize("name", CASES)
def test_faster_form(name, tmp_path):
    function, wanted = CASES[name]
    assert ops(check(case(function, X, more=[[OTHER_SIZE]]), tmp_path, dynamic=True).graph) == wanted


def test_a_squeeze_and_excite_block_makes_its_wide_map_once(tmp_path):
    found = ops(check(case(excited, X, more=[[OTHER_SIZE]]), tmp_path, dynamic=True).graph).split()
    assert found[0] == "GlobalAveragePool"
    assert [found.count(op) for op in ("Conv", "MatMul")] == [3, 1]


def test_a_shift_is_not_folded_where_it_cancels_a_large_offset(tmp_path):
    assert ops(check(case(lambda x: conv(x - 1e5), X.array + 1e5), tmp_path).graph) == "Add Conv"


def test_filters_larger_than_the_writers_buffer_are_merged_rightly(tmp_path):
    def layers(x):
        return conv(norm(x), 151, (3, 3), padding=0), conv(x, 151, (3, 3), seed=1) + conv(x, 151)

    assert ops(check(case(layers, floats(1, 202, 3, 3)), tmp_path).graph) == "Conv Conv"


@pytest.mark.parametrize("rounds", [0, 3])
def test_a_loop_computes_what_never_changes_once(rounds, tmp_path):
    def decode(x, count, row):
        matrix = weight(floats(4, 4))

        def step(done, state):
            return done + 1, ((x @ matrix).tanh() * state + paddle.gather(x, row))

        return paddle.static.nn.while_loop(lambda done, _: done < count, step, [paddle.zeros([], "int64"), x * 2])[1]

    # With no rounds, the row is never looked up, and may be out of range.
    proto = check(case(decode, floats(2, 4), np.array(rounds), np.array([1 if rounds else 9])), tmp_path)
    [loop] = (node for node in proto.graph.node if node.op_type == "Loop")
    assert {"MatMul", "Tanh"} <= set(ops(proto.graph).split()) - set(ops(loop.attribute[0].g).split())
