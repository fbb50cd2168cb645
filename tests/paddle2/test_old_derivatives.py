"""The derivatives that Paddle 2 adds to a forward pass."""

import paddle
import paddle.nn.functional as F
from support.cases import fixed, floats, table, weight
from support.derivatives import derivatives, named

POSITIVE = floats(2, 3, low=0.3, high=2)
X = floats(2, 3, 4)


def network(x, y):
    hidden = paddle.tanh(F.linear(paddle.concat([x, y], 1), weight(floats(2, 8)), weight(floats(8))))
    return F.linear(hidden, weight(floats(8, 1)))


test_derivatives = table(
    first=derivatives(paddle.exp, *named("silu gelu softplus", F), of=[X]),
    second=derivatives(*named("sin cos tanh square abs"), F.relu, F.sigmoid, lambda x: x.pow(3), of=[X / 2], order=2),
    roots=derivatives(paddle.log, paddle.sqrt, of=[POSITIVE], order=2),
    arithmetic=derivatives(*named("add subtract multiply divide"), of=[POSITIVE, floats(3, low=1)], order=2),
    power=derivatives(paddle.pow, of=[POSITIVE, floats(2, 3)]),
    reductions=derivatives(lambda x: x.sum([0, 2]), lambda x: x.mean(1, keepdim=True), of=[X / 4], order=2),
    moves=derivatives(
        lambda x: x.reshape([0, -1]),
        lambda x: x.transpose([2, 0, 1]).unsqueeze(1).squeeze(1),
        lambda x: x[:, 1:].tile([2, 1, 1]),
        lambda x: x.expand([2, -1, -1, -1]),
        lambda x: paddle.stack([x, x * x], 1),
        of=[X],
    ),
    network=derivatives(network, of=[fixed(floats(5, 1), 1), fixed(floats(5, 1, seed=1), 1)], order=2),
)
