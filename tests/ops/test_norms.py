"""Normalising layers, vector lengths and losses."""

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import _C_ops
from support.cases import case, fixed, floats, ints, table, weight

X, MATRIX = floats(2, 4, 3, 6), floats(5, 4)
CHANNELS = fixed(X, 1)


def affine(*shape, dtype="float32"):
    return weight(floats(*shape, dtype=dtype, seed=1)), weight(floats(*shape, dtype=dtype, seed=2))


def batch_norm(channels, layout="NCHW", *, is_test=True, global_stats=False, trainable=False, scaled=True):
    def layer(x):
        dtype = "float64" if x.dtype == paddle.float64 else "float32"
        statistics = weight(floats(channels, dtype=dtype)), weight(floats(channels, low=0.1, dtype=dtype))
        parameters = affine(channels, dtype=dtype) if scaled else (None, None)
        return _C_ops.batch_norm(x, *statistics, *parameters, is_test, 0.9, 1e-3, layout, global_stats, trainable)[0]

    return layer


test_layers = table(
    batch_norm=case(batch_norm(4), CHANNELS),
    batch_norm_last=case(batch_norm(6, "NHWC"), fixed(X, 3)),
    batch_norm_matrix=case(batch_norm(4), fixed(MATRIX, 1)),
    batch_norm_3d=case(batch_norm(3, "NHWC"), fixed(floats(2, 2, 4, 2, 3), 4)),
    batch_norm_unscaled=case(batch_norm(4, scaled=False), CHANNELS),
    batch_norm_float64=case(batch_norm(4), fixed(X.astype("float64"), 1)),
    batch_norm_own_statistics=case(batch_norm(4, trainable=True), CHANNELS),
    batch_norm_global_statistics=case(batch_norm(4, trainable=True, global_stats=True), CHANNELS),
    layer_norm=case(lambda x: F.layer_norm(x, 6, *affine(6)), fixed(X, 3)),
    layer_norm_two_axes=case(lambda x: F.layer_norm(x, [3, 6], *affine(18), 1e-3), fixed(X, 2, 3)),
    layer_norm_bare=case(lambda x: _C_ops.layer_norm(x, None, None, 1e-5, 1), X),
    layer_norm_bias_only=case(lambda x: F.layer_norm(x, 6, None, weight(floats(6))), fixed(X, 3)),
    layer_norm_float64=case(lambda x: F.layer_norm(x, 6, *affine(6, dtype="float64")), fixed(X.astype("float64"), 3)),
    group_norm=case(lambda x: F.group_norm(x, 2, 1e-3, *affine(4)), CHANNELS, more=((floats(1, 4, 2, 2),),)),
    group_norm_last=case(lambda x: F.group_norm(x, 3, 1e-5, *affine(6), "NHWC"), fixed(X, 3)),
    group_norm_bare=case(lambda x: F.group_norm(x, 1), fixed(floats(2, 4, 5), 1)),
    group_norm_matrix=case(lambda x: F.group_norm(x, 2, 0.1), fixed(MATRIX, 1)),
    group_norm_float64=case(lambda x: F.group_norm(x, 2), fixed(X.astype("float64"), 1)),
    instance_norm=case(lambda x: F.instance_norm(x, None, None, *affine(4), eps=0.01), CHANNELS),
    instance_norm_bare=case(F.instance_norm, floats(2, 3, 7)),
    instance_norm_matrix=case(lambda x: F.instance_norm(x, None, None, *affine(4), eps=0.1), fixed(MATRIX, 1)),
    affine_channel=case(lambda x: _C_ops.affine_channel(x, *affine(4), "NCHW"), CHANNELS),
    local_response_norm=case(lambda x: F.local_response_norm(x, 3, 0.1), X, dynamic=False),
)

ORDERS = (0, 1, 2, 3, 0.5, -1, np.inf, -np.inf)

test_lengths = table(
    p_norm=case(lambda x: [paddle.linalg.vector_norm(x, p, -2) for p in ORDERS], X, op="p_norm"),
    p_norm_whole=case(lambda x: [paddle.linalg.vector_norm(x, p, keepdim=True) for p in ORDERS], MATRIX),
    p_norm_along_rank_0=case(lambda x: [x + paddle.norm(x, p, 0) for p in (0, 1, 3, -1, np.inf, -np.inf)], floats()),
    p_norm_rank_0=case(lambda x: [paddle.linalg.vector_norm(x, p) for p in (0, 1, 2)], floats(high=0)),
    normalize=case(F.normalize, X),
    frobenius=case(lambda x: [paddle.linalg.norm(x, "fro", [1, -1], keep) for keep in (False, True)], X),
    dist=case(lambda x, y: [paddle.dist(x, y, p) for p in ORDERS], MATRIX, floats(4)),
    whole=case(lambda x: [_C_ops.l1_norm(x), _C_ops.squared_l2_norm(x)], X),
    l2_normalize=case(lambda x: _C_ops.norm(x, 1, 0.1, False), X),
    clip_by_norm=case(lambda x: [_C_ops.clip_by_norm(x, longest) for longest in (1.0, 99.0)], X),
    renorm=case(lambda x: paddle.renorm(x, 3.0, 0, 2.0), MATRIX),
    spectral_norm=case(lambda w: _C_ops.spectral_norm(w, weight(floats(4)), weight(floats(36)), 1, 2, 1e-12), fixed(X)),
)

LABELS = np.array([0, 3, 1, 1, 2])
CHANCES = floats(5, 4, low=0.05, high=0.95)
REDUCTIONS = ("none", "sum", "mean")

test_losses = table(
    cross_entropy=case(lambda x, y: [F.cross_entropy(x, y, reduction=r) for r in REDUCTIONS], MATRIX * 30, LABELS),
    cross_entropy_ignoring=case(lambda x, y: F.cross_entropy(x, y, ignore_index=1), MATRIX, LABELS),
    cross_entropy_axis=case(
        lambda x, y: F.softmax_with_cross_entropy(x, y, return_softmax=True, axis=1),
        X,
        ints(2, 1, 3, 6, low=0, high=4, dtype="int32"),
    ),
    cross_entropy_soft=case(lambda x, y: F.cross_entropy(x, y, soft_label=True, reduction="none"), MATRIX, CHANCES),
    cross_entropy_of_chances=case(
        lambda x, y: F.cross_entropy(x, y, use_softmax=False, reduction="none"), CHANCES.round(), LABELS
    ),
    # The ignored label comes first: Paddle's kernel writes at its position, also into a result of one element.
    nll=case(
        lambda x, y: [F.nll_loss(x, y, weight(CHANCES[0]), 1, r) for r in REDUCTIONS],
        fixed(MATRIX, 1),
        np.array([1, 3, 0, 0, 2]),
    ),
    nll_image=case(F.nll_loss, CHANNELS, ints(2, 3, 6, low=0, high=4)),
    bce=case(lambda p, y: F.binary_cross_entropy(p, y, reduction="none"), CHANCES.round(1), CHANCES[::-1].copy()),
    with_logits=case(lambda x, y: F.binary_cross_entropy_with_logits(x, y, None, "none", y[0] * 3), MATRIX, CHANCES),
    with_logits_ignoring=case(
        lambda x, y: _C_ops.sigmoid_cross_entropy_with_logits(x, y, None, True, 2),
        MATRIX,
        ints(5, 4, low=0, high=3).astype("float32"),
    ),
    log_loss=case(F.log_loss, CHANCES[:, :1].copy(), CHANCES[:, 1:2].round()),
    kl_div=case(lambda x, y: [F.kl_div(x, y, r) for r in (*REDUCTIONS, "batchmean")], MATRIX, CHANCES - 0.2),
    kl_div_logs=case(lambda x, y: F.kl_div(x, y, "none", True), MATRIX, CHANCES),
    huber=case(lambda x, y: F.smooth_l1_loss(x, y, "none", 0.7), MATRIX, CHANCES, op="huber_loss"),
    label_smooth=case(lambda y: [F.label_smooth(y), F.label_smooth(y, weight(floats(1, 4)), 0.3)], CHANCES),
)
