"""What `paddle.grad` adds to a forward pass."""

import numpy as np
import p2o
import paddle
import paddle.nn.functional as F
import pytest
from support.cases import IS_PADDLE2, case, fixed, floats, ints, save, table, weight
from support.derivatives import derivatives, named

pytestmark = pytest.mark.skipif(IS_PADDLE2, reason="tests/paddle2 has the derivatives that the older format can hold")

KINKS = np.float32([-7, -3, -1, -0.5, -0.3, 0, 0.2, 0.5, 1, 2.5, 3, 6, 25])
INSIDE = floats(2, 3, low=-0.9, high=0.9)
POSITIVE = floats(2, 3, low=0.3, high=2)
X = floats(2, 3, 4)


def indices(*values):
    return paddle.assign(np.int64(values))


test_elementwise = table(
    inside=derivatives(*named("acos asin atan atanh asinh cosh sinh tan erf erfinv exp expm1 log1p"), of=[INSIDE]),
    positive=derivatives(*named("log2 log10 reciprocal"), lambda x: paddle.acosh(x + 1), of=[POSITIVE]),
    logit=derivatives(lambda x: paddle.logit(x, 0.2), of=[floats(9, low=0, high=1)]),
    steps=derivatives(*(lambda x, step=step: step(x) + x for step in named("ceil floor round trunc")), of=[X]),
    other_builds=derivatives(
        lambda x: paddle._C_ops.rint(x) + x,
        paddle._C_ops.mean_all,
        lambda x: paddle._C_ops.linear_v2(x, weight(floats(4, 2)), weight(floats(2)), False),
        lambda x: F.dropout(x, 0.3, training=False),
        of=[fixed(X, 2)],
    ),
    activations=derivatives(
        *named("hardshrink hardswish hardtanh log_sigmoid mish relu6 selu silu swish softshrink softsign", F),
        *named("tanhshrink thresholded_relu gelu", F),
        paddle.stanh,
        lambda x: F.gelu(x, approximate=True),
        lambda x: F.hardsigmoid(x, 0.25),
        of=[KINKS],
    ),
    second_with_kinks=derivatives(
        *named("relu leaky_relu softplus", F),
        paddle.abs,
        lambda x: F.elu(x, 0.7),
        lambda x: F.celu(x, 0.7),
        lambda x: F.softplus(x, 2, 4),
        lambda x: x.clip(-0.5, 1),
        of=[KINKS],
        order=2,
    ),
    second=derivatives(*named("log sqrt rsqrt square"), of=[POSITIVE], order=2),
    third=derivatives(*named("sin cos tanh"), F.sigmoid, of=[INSIDE], order=3),
    power=derivatives(
        lambda x: paddle.pow(x, 3), lambda x: paddle.pow(x, 1), of=[INSIDE], order=3, op="pow_triple_grad"
    ),
)

BROADCAST = [floats(2, 1, 3, low=0.5), floats(4, 1, low=0.5)]
OTHER_SIZES = [(floats(1, 4, 3, low=0.5), floats(4, 3, low=0.5)), (floats(3, 2, 1, low=0.5), floats(1, 5, low=0.5))]
TIES = [np.float32([1, 2, 3, 0]), np.float32([2, 2, 1, 0])]

test_arithmetic = table(
    # Paddle crashes on the third derivative of a product that broadcasts.
    third=derivatives(paddle.add, paddle.multiply, of=[INSIDE, POSITIVE], order=3),
    second=derivatives(*named("add subtract multiply divide"), of=BROADCAST, more=OTHER_SIZES, order=2),
    same_operand=derivatives(lambda x: x * x + x / (x + 3), of=[X], order=2),
    first=derivatives(*named("pow remainder maximum"), lambda x, y: x.lerp(y, 0.3), of=BROADCAST),
    ties=derivatives(*named("maximum minimum fmax fmin pow"), of=TIES),
    arctangent=derivatives(paddle.atan2, of=[INSIDE, POSITIVE]),
    choices=derivatives(
        lambda x, y: paddle.where(x > y, x, y), lambda x, y: x.masked_fill(y > 0, 2.0), of=[X, floats(2, 3, 4, seed=1)]
    ),
    prelu=derivatives(F.prelu, of=[fixed(X, 1), fixed(floats(3))]),
)

test_products = table(
    matrices=derivatives(paddle.matmul, of=[floats(2, 3), floats(3, 4)], order=3, op="matmul_triple_grad"),
    batches=derivatives(lambda x, y: paddle.matmul(x, y, True, True), of=[floats(2, 3, 2), floats(2, 4, 3)]),
    rows=derivatives(lambda x, y: paddle.matmul(x, y, False, True), of=[X, floats(5, 4)], order=2),
    vectors=derivatives(lambda x, v: x @ v, lambda x, v: v @ x, lambda _, v: v @ v, of=[floats(2, 3, 3), floats(3)]),
    others=derivatives(
        lambda x, y: paddle.bmm(x[None], y.T[None]),
        lambda x, y: paddle.mv(x, y[0]),
        paddle.dot,
        lambda x, y: paddle.cross(x, y, 1),
        lambda x, y: paddle.addmm(x[:, :2], x, y.T, 0.5, 2.0),
        lambda x, y: F.linear(x, y.T, y[0, :2]),
        of=[fixed(INSIDE), fixed(POSITIVE)],
    ),
    einsum=derivatives(
        lambda x, y: paddle.einsum("bij,kj->bik", x, y),
        lambda x, y: paddle.einsum("bij,kj->bk", x, y),
        of=[X, floats(5, 4)],
    ),
)

test_reductions = table(
    sums=derivatives(
        paddle.sum, lambda x: x.sum([0, -1]), lambda x: x.mean(1, keepdim=True), paddle.mean, of=[X / 4], order=2
    ),
    others=derivatives(
        lambda x: x.cumsum(1),
        lambda x: x.prod(-1),
        lambda x: x.logsumexp([0, 2]),
        lambda x: paddle.linalg.norm(x, 3, axis=1),
        lambda x: paddle.linalg.norm(x, "fro", axis=[1, 2]),
        paddle.linalg.norm,
        lambda x: F.softmax(x, 1),
        F.log_softmax,
        of=[X],
    ),
    layer_norm=derivatives(
        lambda x, scale, bias: F.layer_norm(x, [3, 4], scale, bias),
        lambda x, *_: F.layer_norm(x, 4),
        of=[fixed(X, 1, 2), fixed(floats(12)), fixed(floats(12, seed=1))],
    ),
    extremes=derivatives(
        *(lambda x, extreme=extreme: extreme(x, 1) for extreme in named("max min amax amin")),
        of=[ints(3, 5, low=0, high=3).astype("float32")],
    ),
)

test_moves = table(
    second=derivatives(
        lambda x: x.reshape([0, -1]) * 2,
        lambda x: x.transpose([2, 0, 1]).unsqueeze(1).squeeze(1),
        lambda x: x[:, :1].expand([2, -1, 3, -1]),
        lambda x: x.tile([2, 1, 1, 2]),
        lambda x: paddle.concat([x, x * x], -1),
        lambda x: paddle.stack([x, x * x], 1),
        lambda x: x[:, -2:, 1] * x[0, 1:, -1],
        lambda x: F.pad(x, [0, 0, 1, 2, 0, 1]),
        lambda x: F.pad(x, [2, 1], "reflect", data_format="NCL"),
        lambda x: paddle.gather(x, indices(2, 0, 2), 1),
        lambda x: paddle.index_select(x, indices(3, 3), 2),
        lambda x: x.repeat_interleave(2, 1),
        of=[X],
        order=2,
    ),
    first=derivatives(
        lambda x: x.flatten(1),
        lambda x: x[:, ::-2],
        lambda x: x.roll(1, 2),
        lambda x: x[:1].expand_as(x),
        lambda x: x.unstack(1)[1],
        lambda x: x.split(2, 2)[1],
        paddle.tril,
        paddle.triu,
        lambda x: x.diagonal(1, 1, 2),
        paddle.trace,
        lambda x: paddle.meshgrid(x[0, 0], x[1, 1, :2])[1],
        lambda x: paddle.broadcast_tensors([x[:1], x[:, :1]])[0],
        of=[fixed(X, 1, 2)],
    ),
    indices=derivatives(
        lambda x: paddle.gather_nd(x, indices([0, 1], [0, 1], [1, 2])),
        lambda x: paddle.take_along_axis(x[0], indices([0, 0], [3, 1], [2, 1]), 1, broadcast=False),
        lambda x: paddle.index_sample(x[0], indices([0, 0], [3, 1], [2, 1])),
        lambda x: x.masked_select(x > 0),
        of=[fixed(X, 1, 2)],
    ),
    writes=derivatives(
        lambda x, y: paddle.static.setitem(x * 2, (slice(None), slice(1, 3)), y[:, :2]),
        lambda x, y: paddle.static.setitem(x * 2, (slice(None), slice(None, None, 2)), y[0, 0]),
        lambda x, _: paddle.static.setitem(x * 2, 1, 5.0),
        lambda x, y: paddle.scatter(x, indices(1), y[:1]),
        lambda x, y: paddle.scatter_nd_add(x, indices([1], [1]), y),
        lambda x, y: paddle.index_add(x, indices(2, 0, 2), 1, y),
        of=[X, floats(2, 3, 4, seed=1)],
    ),
)


def network(points):
    hidden = paddle.tanh(points @ weight(floats(2, 8)) + weight(floats(8)))
    return hidden @ weight(floats(8, 1))


def laplacian(x, y):
    x.stop_gradient = y.stop_gradient = False
    potential = network(paddle.concat([x, y], 1))
    first = paddle.static.gradients([potential], [x, y])
    return sum(paddle.static.gradients([slope], [along])[0] for slope, along in zip(first, (x, y), strict=True))


test_networks = table(laplacian=case(laplacian, fixed(floats(5, 1), 1), fixed(floats(5, 1, seed=1), 1)))


def test_a_program_that_updates_its_weights_is_refused(tmp_path):
    def step(points):
        factors = weight(floats(2, 1))
        loss = (points @ factors).mean()
        (gradient,) = paddle.static.gradients([loss], [factors])
        return loss, paddle._C_ops.sgd_(factors, paddle.full([1], 0.1), gradient, None, False)[0] * 2

    model, _ = save(step, [floats(4, 2)], tmp_path)
    with pytest.raises(p2o.ConversionError, match="updates weights"):
        p2o.to_onnx(model)
