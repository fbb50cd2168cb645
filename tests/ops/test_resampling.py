import numpy as np
import paddle
import paddle.nn.functional as F
import pytest
from paddle import _C_ops
from support.cases import case, check, fixed, floats, ints, table

LINE, IMAGE, VOLUME = floats(2, 2, 7), floats(2, 3, 5, 6), floats(1, 2, 3, 4, 5)
FORMATS = {3: ("NCW", "NWC"), 4: ("NCHW", "NHWC"), 5: ("NCDHW", "NDHWC")}
ALIGNMENTS = ({"align_mode": 0}, {"align_mode": 1}, {"align_corners": True})


def resizes(mode, x, *targets, more=(), is_last=False, antialias=False):
    """Each target, a list of sizes or of scales, under each alignment."""

    def function(x):
        return [
            F.interpolate(
                x,
                **{"size" if isinstance(target[0], int) else "scale_factor": target},
                **alignment,
                mode=mode,
                **({"antialias": True} if antialias else {}),  # Paddle 2 has no such keyword
                data_format=FORMATS[x.ndim][is_last],
            )
            for target in targets
            for alignment in {"nearest": ALIGNMENTS[:1], "bicubic": ALIGNMENTS[::2]}.get(mode, ALIGNMENTS)
        ]

    return case(function, x, more=[(one,) for one in more], op="interp_antialias" if antialias else f"{mode}_interp")


def nearest_by_corners(x, size):
    return _C_ops.nearest_interp(x, None, None, None, "NCHW", -1, *size, [], "nearest", True, 0)


def by_tensors(mode):
    def function(x, size, scale):
        sizes = [F.interpolate(x, given, mode=mode) for given in (size, [size[0], 4], paddle.shape(x)[2:] * 2)]
        return [*sizes, F.interpolate(x, scale_factor=scale, mode=mode)]

    return case(
        function,
        IMAGE,
        fixed(np.array([7, 3], "int32")),
        fixed(np.array([1.5, 0.7], "float32")),
        more=[(floats(1, 1, 10, 10), np.array([1, 14], "int32"), np.array([0.7, 1.1], "float32"))],
    )


test_resizes = table(
    nearest=resizes("nearest", IMAGE, [2.0, 3.0], [0.5, 1.5], [1.1, 1.1], [2.0, 1.1], [7, 4], [1, 6], more=[IMAGE.T]),
    nearest_on_edges=resizes("nearest", floats(1, 1, 14, 26), [46, 22], [62, 44], [41.0, 0.7], [1.3, 1 / 3]),
    nearest_last=resizes("nearest", IMAGE, [2.0, 2.0], [7, 4], is_last=True),
    nearest_volume=resizes("nearest", VOLUME, [2.0, 1.0, 0.5], [4, 7, 3]),
    nearest_integers=resizes("nearest", ints(1, 2, 3, 4), [2.0, 2.0], [5, 3]),
    nearest_by_corners=case(
        lambda x: [nearest_by_corners(x, size) for size in ([9, 11], [1, 3], [27, 23], [13, 45])], floats(1, 1, 8, 14)
    ),
    nearest_by_tensors=by_tensors("nearest"),
    linear=resizes("linear", LINE, [2.0], [1.3], [0.2], [4], [1], more=[floats(1, 1, 10)]),
    linear_float64=resizes("linear", LINE.astype("float64"), [17], [1.3]),
    linear_last=resizes("linear", LINE, [5], is_last=True),
    bilinear=resizes(
        "bilinear", IMAGE, [2.0, 2.0], [0.5, 1.5], [1.1, 1.1], [0.3, 2.3], [9, 4], [1, 8], more=[floats(1, 1, 4, 9)]
    ),
    bilinear_rounded_sizes=resizes(
        "bilinear", np.sin(np.arange(900, dtype="float32") / 100).reshape(1, 1, 90, 10), [0.7, 0.7], [0.1, 1.9]
    ),
    bilinear_last=resizes("bilinear", IMAGE, [2.0, 2.0], [4, 9], is_last=True),
    bilinear_float64=resizes("bilinear", IMAGE.astype("float64"), [1.5, 0.7], [9, 1]),
    bilinear_float16=resizes("bilinear", IMAGE.astype("float16"), [9, 4]),
    bilinear_bytes=case(
        lambda x: F.interpolate(x, [4, 4], mode="bilinear"), IMAGE.astype("uint8"), refused="uint8 is not interpolated"
    ),
    bilinear_by_tensors=by_tensors("bilinear"),
    bicubic=resizes("bicubic", IMAGE, [2.0, 2.0], [0.5, 1.3], [9, 4], [1, 8], more=[floats(1, 1, 2, 1)]),
    bicubic_by_tensors=by_tensors("bicubic"),
    bicubic_last=resizes("bicubic", IMAGE, [4, 9], is_last=True),
    bicubic_shrinks_last=resizes("bicubic", IMAGE, [2, 2], is_last=True),
    bicubic_float64=resizes("bicubic", IMAGE.astype("float64"), [9, 4]),
    antialiased_bilinear=resizes("bilinear", IMAGE, [2, 9], [1, 4], [0.5, 1.3], [1.1, 1.1], antialias=True),
    antialiased_bicubic=resizes("bicubic", IMAGE, [2, 9], [1, 4], [0.7, 0.4], antialias=True, is_last=True),
    trilinear=resizes("trilinear", VOLUME, [2.0, 1.5, 0.7], [5, 1, 7]),
    trilinear_last=resizes("trilinear", VOLUME, [3, 5, 2], is_last=True),
)


def samples(x, grid):
    return case(
        lambda x, grid: [
            F.grid_sample(x, grid, mode, padding, corners)
            for mode in ("bilinear", "nearest")
            for padding in ("zeros", "border", "reflection")
            for corners in (False, True)
        ],
        x,
        fixed(grid, -1),
    )


def affine_grids(size):
    return lambda theta: [F.affine_grid(theta, size, corners) for corners in (False, True)]


test_grids = table(
    image=samples(IMAGE, floats(2, 6, 7, 2, low=-4, high=4)),
    ties=samples(floats(1, 1, 4, 5), ints(1, 12, 12, 2, low=-16, high=17, dtype="float32") / 4),
    one_row=samples(floats(1, 2, 1, 3), floats(1, 4, 4, 2)),
    volume=samples(VOLUME, floats(1, 3, 4, 5, 3, low=-3, high=3)),
    float64=samples(IMAGE.astype("float64"), floats(2, 3, 4, 2, dtype="float64")),
    affine=case(affine_grids([2, 3, 4, 5]), fixed(floats(2, 2, 3), 1, 2)),
    affine_one_row=case(affine_grids([2, 1, 1, 3]), fixed(floats(2, 2, 3), 1, 2)),
    affine_volume=case(affine_grids([1, 1, 2, 3, 4]), fixed(floats(1, 3, 4, dtype="float64"), 1, 2)),
    affine_computed=case(lambda theta, x: F.affine_grid(theta, paddle.shape(x)), fixed(floats(2, 2, 3), 1, 2), IMAGE),
)


def in_both_layouts(function, x, *known):
    return case(lambda x: [function(x, "NCHW"), function(x.transpose([0, 2, 3, 1]), "NHWC")], fixed(x, *known))


# Kernel, stride, padding and dilation.
EVEN_WINDOWS = [(3, 1, 0, 1), ([2, 3], [2, 1], [1, 0], 1), (2, 3, [1, 2], [2, 1]), (2, 2, 0, 1)]
WINDOWS = [*EVEN_WINDOWS, (2, 1, [1, 0, 2, 3], 1)]

test_rearrangements = table(
    pixel_shuffle=in_both_layouts(lambda x, layout: F.pixel_shuffle(x, 2, layout), floats(2, 8, 3, 2), 1),
    pixel_unshuffle=in_both_layouts(lambda x, layout: F.pixel_unshuffle(x, 2, layout), floats(2, 3, 4, 6), 2, 3),
    pixel_unshuffle_grey=in_both_layouts(
        lambda x, layout: F.pixel_unshuffle(x, 3, layout), floats(2, 1, 3, 6), 1, 2, 3
    ),
    channel_shuffle=in_both_layouts(lambda x, layout: F.channel_shuffle(x, 2, layout), floats(2, 6, 2, 3), 1),
    shuffle_channel=case(lambda x: _C_ops.shuffle_channel(x, 2), floats(2, 6, 2, 3), op="shuffle_channel"),
    temporal_shift=in_both_layouts(lambda x, layout: F.temporal_shift(x, 3, 0.3, None, layout), floats(6, 9, 2, 2), 2),
    unfold_past_the_input=case(lambda x: F.unfold(x, [2, 7], [2, 3]), IMAGE, more=[(floats(1, 2, 1, 9),)]),
    unfold=case(lambda x: [F.unfold(x, *window) for window in WINDOWS], IMAGE, more=[(floats(1, 2, 7, 4),)]),
    fold=case(
        lambda x: [F.fold(F.unfold(x, *window), [5, 6], *window) for window in EVEN_WINDOWS], IMAGE, dynamic=False
    ),
)


@pytest.mark.parametrize("mode", ["nearest", "bilinear", "bicubic"])
@pytest.mark.parametrize(
    ("x", "target"),
    [(IMAGE, {"scale_factor": 2}), (fixed(IMAGE), {"size": [7, 9]}), (fixed(IMAGE, 2, 3), {"size": [8, 9]})],
)
def test_an_ordinary_resize_is_one_node(mode, x, target, tmp_path):
    proto = check(case(lambda x: F.interpolate(x, mode=mode, **target), x), tmp_path, dynamic=True)
    assert [node.op_type for node in proto.graph.node] == ["Resize"]
