"""Box decoding, pooling over regions, and deformable convolution."""

import numpy as np
from paddle import _C_ops
from paddle.vision import ops
from support.cases import case, fixed, floats, ints, table, weight


def boxes(count, seed=0):
    corner = floats(count, 2, low=-3, high=14, seed=seed)
    return fixed(np.concatenate([corner, corner + floats(count, 2, low=0.2, high=12, seed=seed)], -1), -1)


def yolo(channels, dtype="float32", **settings):
    def inputs(count, *cells):
        sizes = ints(count, 2, low=50, high=200, dtype="int32")
        return fixed(floats(count, channels, *cells, dtype=dtype), 1), fixed(sizes, 1)

    def decode(x, sizes):
        return ops.yolo_box(x, sizes, [10, 13, 46, 30], 3, 0.4, 16, **settings)

    return case(decode, *inputs(2, 3, 5), more=[inputs(1, 1, 1), inputs(3, 4, 2)])


test_yolo_box = table(
    clipped=yolo(16),
    stretched=yolo(16, clip_bbox=False, scale_x_y=1.2),
    iou_aware=yolo(18, iou_aware=True, iou_aware_factor=0.3),
    float64=yolo(16, "float64"),
)


def prior(*sizes, **settings):
    inputs, other = (floats(1, 2, 3, 5), floats(1, 3, 30, 40)), (floats(2, 2, 1, 4), floats(2, 3, 17, 23))
    return case(lambda x, image: ops.prior_box(x, image, *sizes, **settings), *inputs, more=[other])


test_prior_box = table(
    plain=prior([4.0]),
    flipped=prior([4.0, 9.0], [8.0, 20.0], [2.0, 0.5, 1.0, 3.0], flip=True, clip=True),
    squares_first=prior([4.0, 9.0], [8.0, 20.0], [2.0], min_max_aspect_ratios_order=True),
    steps=prior([4.0], steps=[7.0, 9.0], offset=0.25, variance=[1.0, 2.0, 3.0, 4.0]),
    one_step_of_zero=prior([4.0], steps=[7.0, 0.0]),
)

VARIANCES = fixed(floats(5, 4, low=0.1, high=1), -1)
LISTED = [0.1, 0.2, 0.3, 0.4]
DECODE = "decode_center_size"

test_box_coder = table(
    encode=case(ops.box_coder, boxes(5), VARIANCES, boxes(3, seed=1)),
    encode_pixels=case(lambda a, b: ops.box_coder(a, LISTED, b, box_normalized=False), boxes(5), boxes(3, seed=1)),
    decode=case(lambda *all: ops.box_coder(*all, DECODE), boxes(5), VARIANCES, floats(3, 5, 4)),
    decode_rows=case(lambda *all: ops.box_coder(*all, DECODE, False, axis=1), boxes(5), VARIANCES, floats(5, 3, 4)),
    decode_listed=case(lambda a, b: ops.box_coder(a, LISTED, b, DECODE), boxes(5), floats(3, 5, 4)),
    decode_bare=case(lambda a, b: _C_ops.box_coder(a, None, b, DECODE, True, 0, []), boxes(5), floats(3, 5, 4)),
)


def regions(*counts, channels=12):
    return fixed(floats(len(counts), channels, 9, 11), 1), boxes(sum(counts)), np.array(counts, "int32")


def pooled(pool, *arguments, **settings):
    more = [regions(1), regions(0, 0), regions(0, 3)]
    return case(lambda *all: pool(*all, *arguments, **settings), *regions(4, 0, 7), more=more, newest_opset=21)


HALVES = (*regions(2)[:1], fixed(np.float32([[0.5, 1.5, 4.5, 6.5], [6, 6, -0.5, 2.5]]), -1), regions(2)[2])

test_regions = table(
    align=pooled(ops.roi_align, (2, 3), 0.5),
    align_unshifted=pooled(ops.roi_align, 3, 0.7, aligned=False),
    align_sampled=pooled(ops.roi_align, 2, sampling_ratio=3),
    align_one_image=case(lambda *all: ops.roi_align(*all, 2, aligned=False), *HALVES, newest_opset=21),
    max=pooled(ops.roi_pool, (2, 3), 0.6),
    max_at_halves=case(lambda *all: ops.roi_pool(*all, 2), *HALVES, newest_opset=21),
    position_sensitive=pooled(ops.psroi_pool, 2, 0.6),
    position_sensitive_at_halves=case(lambda *all: ops.psroi_pool(*all, (2, 2)), *HALVES),
)


def deformable(size, out, kernel=(3, 3), masked=True, groups=1, deformable_groups=1, **settings):
    taps = kernel[0] * kernel[1] * deformable_groups

    def convolve(x, offsets, mask=None):
        filters, bias = weight(floats(8, 4 // groups, *kernel)), weight(floats(8))
        shared = dict(groups=groups, deformable_groups=deformable_groups, mask=mask)
        return ops.deform_conv2d(x, offsets, filters, bias, **shared, **settings)

    inputs = floats(2, 4, *size), floats(2, 2 * taps, *out, low=-3, high=3), floats(2, taps, *out)
    return case(convolve, *(fixed(one, 1) for one in inputs[: 2 + masked]))


test_deformable_conv = table(
    masked=deformable((6, 7), (6, 7), padding=1),
    unmasked=deformable((6, 7), (4, 5), masked=False),
    uneven=deformable((9, 8), (5, 4), kernel=(2, 3), stride=(2, 1), dilation=(1, 2), padding=(1, 0)),
    grouped=deformable((5, 5), (3, 3), groups=2, deformable_groups=4),
    one_pixel=deformable((1, 1), (1, 1), padding=1),
)
