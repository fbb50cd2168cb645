"""Infinities, and results so small that only a later op shows their error."""

import numpy as np
import paddle
import paddle.nn.functional as F
import pytest
from paddle import _C_ops
from paddle.static import nn
from support.cases import case, check, floats, table

LOW = np.linspace(-40, -2, 16, dtype="float32").reshape(2, 8)
EDGES = np.float32([np.inf, -np.inf, 0, 1, -1, 1e-20, -1e-20, 30, -30, 200, -200])
MASKED = np.float32([[1, -np.inf, 0], [-np.inf] * 3, [np.inf, 0, 1], [2, -1e4, -90]])


def each_element(outputs, wanted):
    for got, want in zip(outputs, wanted, strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-5, atol=0, strict=True)


def closely(function, *inputs):
    return case(function, *inputs, compare=each_element, dynamic=False)


def through_an_array(x):
    def step(turn, array):
        return turn + 1, paddle.tensor.array_write(x * (turn + 1).astype("float32"), turn, array)

    start = [paddle.zeros([], "int64"), paddle.tensor.create_array("float32")]
    _, array = nn.while_loop(lambda turn, _: turn < 2, step, start)
    return paddle.tensor.manipulation.tensor_array_to_tensor(array, 0)[0]


def amplified(x):
    return [x.log(), 1 / x, x.rsqrt(), x**0.1, x / x.sum(-1, keepdim=True), x > 0, (x.T * 3 + 1e-12).log()]


test_near_zero = table(
    best_across_rows=closely(lambda x: F.softmax(x.tanh() * 99).argmax(0), np.float32([[-9, 9, 9], [-9, 9, -9]])),
    sigmoid=closely(lambda x: amplified(F.sigmoid(x)), LOW),
    sigmoid_float64=closely(lambda x: amplified(F.sigmoid(x)), LOW.astype("float64") * 2),
    sigmoid_ordered=closely(lambda x: F.sigmoid(x - 20).argmax(-1), LOW),
    sigmoid_through_odd_functions=closely(lambda x: F.sigmoid(x).erf().sin().atan().log(), LOW / 2),
    sigmoid_complement=closely(lambda x: (1 - F.sigmoid(x)).log(), -LOW / 4),
    sigmoid_from_a_branch=closely(lambda x: nn.cond(x.sum() < 0, lambda: F.sigmoid(x), x.abs).log(), LOW),
    product_of_sigmoids=closely(lambda x: (F.sigmoid(x) * F.sigmoid(x / 2)).sqrt(), LOW),
    sigmoid_times_a_large_factor=closely(lambda x: [F.swiglu(x, x * x), F.sigmoid(x / 2) * x], LOW),
    silu_beside_a_stored_zero=closely(lambda x: (F.silu(x).abs() + paddle.arange(8.0)).sign(), LOW),
    mean_of_silu=closely(lambda x: 1 / F.silu(x).abs().mean(-1), LOW),
    silu_rounded_down=closely(lambda x: F.silu(x).floor(), LOW),
    remainder_of_mish=closely(lambda x: F.mish(x) % 3, LOW),
    mish_through_an_array=closely(lambda x: through_an_array(F.mish(x)).sign(), LOW),
    sigmoids_compared=closely(lambda x: F.sigmoid(x) > F.sigmoid(x - 1), LOW),
    running_maximum_of_mish=closely(lambda x: paddle.cummax(F.mish(x), -1)[1], LOW),
    least_of_a_softmax=closely(lambda x: F.softmax(x).argmin(-1), np.float32([[0, -70, -90]])),
    instance_norm_of_one_large_element=closely(
        lambda x: F.instance_norm(x, None, None, paddle.to_tensor([0.9]), paddle.to_tensor([0.52]), eps=0.01),
        np.float32([[543324.2], [3]]),
    ),
    silu=closely(lambda x: 1 / F.silu(x), LOW),
    softplus=closely(lambda x: [F.softplus(x).log(), 1 / F.mish(x).abs()], LOW),
    log_sigmoid=closely(F.log_sigmoid, EDGES),
    entropy_of_masked_logits=closely(lambda x: [(p := F.softmax(x)).log(), p * p.log()], MASKED[::3]),
    logsumexp=closely(lambda x: [x.logsumexp(-1), x.logsumexp(0, True), x.logsumexp()], MASKED),
    log_softmax_float64=closely(F.log_softmax, MASKED.astype("float64")),
    logsumexp_after_a_mask=closely(lambda x: x.logsumexp(-1), np.float32([[-np.inf, -200], [-200, -np.inf]])),
    logcumsumexp_of_one=case(lambda x: x.logcumsumexp(0), np.array([-np.inf], "float32"), compare=each_element),
    logcumsumexp=closely(lambda x: x.logcumsumexp(-1), MASKED[[0, 1, 3]]),
    shrinks=closely(lambda x: [F.softshrink(x), F.thresholded_relu(x)], EDGES),
    cross_entropy=closely(
        lambda x: _C_ops.sigmoid_cross_entropy_with_logits(x, paddle.ones_like(x), None, False, -100), EDGES[:5]
    ),
    areas_float64=closely(lambda x: [x.asinh(), x.atanh(), (x * 1e10).acosh()], EDGES.astype("float64")),
)


@pytest.mark.parametrize(
    "function",
    [
        F.sigmoid,
        lambda x: (F.sigmoid(x) + 2).log(),
        lambda x: F.normalize(F.silu(x)) @ x.T,
        lambda x: F.swiglu(x @ x.T, x @ x.T) @ x,
        lambda x: F.sigmoid(x) * F.sigmoid(x + 1),
        lambda x: F.sigmoid(x) > 0.3,
    ],
)
def test_the_fast_sigmoid_stays_where_its_tail_cannot_matter(function, tmp_path):
    assert "Sigmoid" in {node.op_type for node in check(case(function, floats(2, 3)), tmp_path).graph.node}
