"""The ops that Paddle 3 lacks, or that meant something else."""

import numpy as np
import paddle
import paddle.nn.functional as F
from support.cases import case, fixed, floats, table, weight
from support.paddle2 import old_op

X, IMAGE = floats(2, 3, 4, 5), floats(2, 3, 10, 20)


def index(*values, dtype="int32"):
    return fixed(np.array(values, dtype))


test_elementwise = table(
    at_an_axis=case(
        lambda x, y, z: [
            old_op("elementwise_add", X=x, Y=y, axis=1),
            old_op("elementwise_sub", X=y, Y=x, axis=1),
            old_op("elementwise_max", X=x, Y=z, axis=0),
            old_op("elementwise_mul", X=x, Y=weight(floats(4)), axis=2),
        ],
        X,
        floats(3, 4),
        floats(2, 1),
    ),
    round=case(paddle.round, np.float32([-2.5, -1.5, -0.5, 0.49999997, 0.5, 1.5, 2.5, 8388609])),
    constants=case(
        lambda x: [
            x.astype("float64") + paddle.full([1], 0.1, "float64"),
            x.astype("int64") + paddle.full([1], 2**40 + 1, "int64"),
            paddle.full(paddle.shape(x), -np.inf),
            paddle.full([2], True, "bool"),
            old_op("fill_zeros_like", X=x),
            old_op("fill_constant_batch_size_like", Input=x, shape=[-1, 2], dtype=5, value=1.5),
        ],
        X,
    ),
    minus=case(lambda x: old_op("minus", X=x, Y=x * 3), X),
)

test_norms = table(
    groups=case(
        lambda x, last: [paddle.nn.GroupNorm(2, 4)(x), paddle.nn.GroupNorm(2, 4, data_format="NHWC")(last)],
        fixed(floats(2, 4, 3, 5), 1),
        fixed(floats(2, 3, 5, 4), 3),
    ),
    lengths=case(lambda x: [F.normalize(x), paddle.linalg.norm(x), paddle.linalg.norm(x, 3, 1)], X),
)

test_products = table(
    fc=case(
        lambda x: [
            old_op("fc", Input=x, W=weight(floats(60, 7)), Bias=weight(floats(7)), activation_type="relu"),
            old_op("fc", Input=x, W=weight(floats(5, 7)), in_num_col_dims=3),
        ],
        fixed(X, 1, 2, 3),
    ),
    matmul=case(lambda x: [old_op("matmul", X=x, Y=x, transpose_Y=True, alpha=alpha) for alpha in (1.0, 0.3)], X),
)


def strided(start, end, step, **more):
    return lambda x: old_op("strided_slice", Input=x, axes=[3], starts=[start], ends=[end], strides=[step], **more)


def assigned(x):
    y = paddle.static.setitem(x * 2, np.s_[:, ::-2], 7.0)
    return paddle.static.setitem(y, np.s_[..., 3:0:-1], x[..., :3])


BACKWARDS = [(4, -1, -1), (-1, -9, -2), (3, -4, -1), (-9, -1, -1), (99, 0, -3)]

test_shapes = table(
    flatten=case(lambda x: [old_op("flatten2", "Out XShape", X=x, axis=axis)[0] for axis in (0, 1, 3)], X),
    first_forms=case(lambda x: [old_op("reshape", X=x, shape=[0, -1]), old_op("transpose", X=x, axis=[1, 0, 3, 2])], X),
    shape_beside_a_list=case(
        lambda x, shape: old_op("reshape2", "Out XShape", X=x, Shape=shape, shape=[-1, 5])[0], X, index(8, 15)
    ),
    expand=case(lambda x: old_op("expand", X=x, expand_times=[1, 2, 1, 3]), X),
    top_k=case(lambda x: old_op("top_k", "Out Indices:int64", X=x, k=2), X),
    reversed=case(lambda x: [x[:, ::-1], x[..., 3::-2], x[1, :, ::-1], x[-1, ::2]], X),
    backwards=case(lambda x: [strided(*bounds, infer_flags=[1])(x) for bounds in BACKWARDS], X),
    computed_bounds=case(
        lambda x, *bounds: paddle.strided_slice(x, [3], *bounds),
        X,
        index(3),
        index(-1),
        index(-1),
        more=[(X, *map(index, bounds)) for bounds in [*BACKWARDS, (1, -1, 2)]],
    ),
    computed_index=case(lambda x, i: x[i, ::2], X, np.array(-1, "int32"), more=[(X, np.array(0, "int32"))]),
    assigned_backwards=case(assigned, X),
    put_into_a_corner=case(
        lambda x, i: old_op("put_along_axis", "Result", Input=x, Index=i, Value=x * 2, Axis=1, Reduce="add"),
        X,
        np.ones([2, 1, 2, 3], "int64"),
    ),
    crop=case(lambda x: old_op("crop", X=x, Y=x[:1, :2, :2], offsets=[1, 0, 2, 0]), X, dynamic=False),
)


def resized(kind, **options):
    def resize(x):
        settings = [dict(align_corners=True), *(dict(align_corners=False, align_mode=mode) for mode in (0, 1))]
        return [old_op(f"{kind}_interp", X=x, interp_method=kind, **one, **options) for one in settings]

    return case(resize, IMAGE)


test_resampling = table(
    nearest=resized("nearest", scale=2.0),
    nearest_by_a_fraction=resized("nearest", scale=1.25),
    bilinear=resized("bilinear", scale=0.7),
    bilinear_to_a_size=resized("bilinear", out_h=7, out_w=33),
    bicubic=resized("bicubic", scale=1.5),
    scaled_in_float32=case(
        lambda x: [F.interpolate(x, None, scale, mode) for scale in (0.7, 1.3) for mode in ("nearest", "bilinear")],
        IMAGE,
    ),
    im2sequence=case(
        lambda x: old_op("im2sequence", X=x, kernels=[3, 2], strides=[2, 3], paddings=[1, 0, 2, 1]), fixed(IMAGE, 1)
    ),
)


def dense(**options):
    settings = dict(densities=[3, 1], fixed_sizes=[5.0, 9.0], fixed_ratios=[1.0, 2.0], variances=[0.1, 0.1, 0.2, 0.2])
    return case(
        lambda x, image: old_op("density_prior_box", "Boxes Variances", Input=x, Image=image, **settings, **options),
        X,
        floats(1, 3, 37, 53),
    )


def suppress(kind, outputs, threshold):
    settings = dict(score_threshold=threshold, nms_top_k=10, keep_top_k=8, nms_threshold=0.4)
    corners = floats(2, 12, 2, low=0)
    boxes = fixed(np.concatenate([corners, corners + 1], -1), 2)
    return case(lambda x, y: old_op(kind, outputs, BBoxes=x, Scores=y, **settings), boxes, floats(2, 3, 12, low=0))


test_detection = table(
    anchors=case(
        lambda x: old_op(
            "anchor_generator",
            "Anchors Variances",
            Input=x,
            anchor_sizes=[32.0, 70.0],
            aspect_ratios=[0.5, 1.0, 3.0],
            stride=[16.0, 9.0],
            offset=0.3,
            variances=[1.0, 1.0, 2.0, 2.0],
        ),
        X,
    ),
    dense_priors=dense(clip=True),
    dense_priors_with_steps=dense(clip=False, step_w=7.0, step_h=12.0, flatten_to_2d=True),
    nms=suppress("multiclass_nms", "Out", 0.3),
    nms_of_nothing=suppress("multiclass_nms", "Out", 9.0),
    nms_with_indices=suppress("multiclass_nms2", "Out Index:int32", 0.3),
    nms_with_no_indices=suppress("multiclass_nms2", "Out Index:int32", 9.0),
)
