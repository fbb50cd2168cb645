"""Activation functions."""

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import _C_ops
from support.cases import case, fixed, floats, table, weight

X = floats(2, 4, 3, 5, low=-8, high=8)
WIDE = np.array([-100, -30, -6, -3, -1, -0.5, 0, 0.5, 1, 3, 6, 30, 100], "float32")
MASKED = np.array([[0, -100, -1e9, 2], [-np.inf, 1, 2, 3]], "float32")
PLAIN = (F.relu, F.relu6, F.leaky_relu, F.elu, F.celu, F.selu, F.sigmoid, F.log_sigmoid, F.hardsigmoid, F.silu)
PLAIN += (F.swish, F.hardswish, F.mish, F.tanh, paddle.stanh, F.hardtanh, F.tanhshrink, F.softshrink, F.hardshrink)
PLAIN += (F.softplus, F.softsign, F.thresholded_relu, F.softmax, F.log_softmax, lambda x: F.gelu(x, True))


def plain(x):
    return [function(x) for function in PLAIN]


test_activations = table(
    defaults=case(plain, X),
    thresholds=case(plain, WIDE),
    rank_0=case(plain, floats()),
    empty=case(plain, floats(0, 3)),
    float64=case(plain, X.astype("float64")),
    gelu=case(F.gelu, X),
    gelu_float64=case(F.gelu, X.astype("float64"), refused="float64"),
    leaky_relu=case(lambda x: [F.leaky_relu(x, slope) for slope in (0.3, 2.0, -1.0)], X),
    elu=case(lambda x: [F.elu(x, 0.3), F.elu(x, -2.0), F.celu(x, 0.4), F.celu(x, -3.0), F.selu(x, 1.5, 0.2)], X),
    hard=case(lambda x: [F.hardsigmoid(x, 0.3, 0.1), F.hardtanh(x, -2.0, 0.5)], X),
    shrinks=case(lambda x: [F.softshrink(x, 3.0), F.hardshrink(x, 3.0), F.thresholded_relu(x, -1.0, 4.0)], WIDE),
    softplus=case(lambda x: [F.softplus(x, 2, 3), F.softplus(x, 0.5, 20), F.softplus(x, -1, 1)], X),
    mish_threshold=case(lambda x: _C_ops.mish(x, 0.5), X),
    stanh=case(lambda x: paddle.stanh(x, 0.2, 3.0), X),
    logit=case(lambda x: [paddle.logit(x), paddle.logit(x, 0.1)], np.array([-1, 0, 0.05, 0.3, 1, 2], "float32")),
    prelu_shared=case(lambda x: F.prelu(x, weight(floats(1))), X),
    prelu_rank_0=case(lambda x: F.prelu(x, weight(floats(1))), floats()),
    prelu_channels=case(lambda x: F.prelu(x, weight(floats(4))), fixed(X, 1)),
    prelu_channels_last=case(lambda x: F.prelu(x, weight(floats(5)), "NHWC"), fixed(X, 3)),
    prelu_matrix=case(F.prelu, fixed(floats(3, 4), 1), fixed(floats(4))),
    prelu_elements=case(lambda x: _C_ops.prelu(x, weight(floats(1, 4, 3, 5)), "NCHW", "element"), fixed(X, 1, 2, 3)),
    rrelu=case(lambda x: F.rrelu(x, 0.1, 0.4, training=False), X),
    softmax=case(lambda x: [F.softmax(x, axis) for axis in (0, 1, -2, 3)], X),
    log_softmax=case(lambda x: [F.log_softmax(x, axis) for axis in (0, -3)], X),
    infinite_scalar=case(lambda x: [F.softmax(x) + x.exp(), F.log_softmax(x)], np.array(-np.inf, "float32")),
    masked_logits=case(lambda x: [F.softmax(x), F.log_softmax(x)], MASKED),
    maxout=case(lambda x: F.maxout(x, 2), fixed(X, 1)),
    maxout_last=case(lambda x: F.maxout(x, 3, -1), fixed(floats(2, 3, 2, 6), 3)),
    swiglu=case(paddle.incubate.nn.functional.swiglu, X, X / 3, op="swiglu"),
    swiglu_halves=case(paddle.incubate.nn.functional.swiglu, fixed(floats(3, 8), 1)),
    dropout=case(lambda x: F.dropout(x, 0.3, training=False), X, op="dropout"),
    dropout_downscales=case(lambda x: F.dropout(x, 0.3, training=False, mode="downscale_in_infer"), X),
)
