"""Windows, resampling, norms, losses, recurrent layers and quantisation."""

from ..recipe import CANCELLING, ELEMENTWISE, FLOATS, MATRICES, NUMBERS, SINGLE, SUMMING, WIDE_FLOATS, WITH_AXES, on


def _windows(rank):
    """A kernel that fits the input, since Paddle's answer is undefined for some that do not."""
    n = rank - 2
    kernel = "{let(k=[whole(1, min(least(x.shape[2]), 3)), *map(min, map(least, x.shape[3:]), wholes(2, 1, 3))])}"
    groups = "{let(c=known(x.shape[1]))}{let(g=one(1, 1, c, divisor(c)), m=whole(1, 2))}"
    x = "holds({x}, lambda y: np.greater_equal(y.shape[2:], {k[:x.rank - 2]}))"  # in a loop, it may shrink
    steps = f"{{wholes({n}, 1, 2)}}"
    pads = "{[whole(0, k[0] // 2), *map(min, wholes(2, 0, 1), np.array(k[1:], object) // 2)]}"
    bias = "{one(None, weight(g * m))}"
    return on(
        WIDE_FLOATS,
        f"{kernel}{groups}F.conv{n}d({x}, {{weight(g * m, c // g, *k)}}, {bias}, {steps}, {pads}, 1, {{g}})",
        f"{kernel}{groups}F.conv{n}d({x}, {{weight(g * m, c // g, *k)}}, {bias}, {steps}, 'SAME', 1, {{g}})",
        f"{kernel}{groups}F.conv{n}d_transpose({{x}}, {{weight(c, m, *k)}}, {bias}, {steps}, {pads}, groups={{g}})",
        f"{kernel}F.$(max|avg)_pool{n}d({x}, {{k}}, {steps}, {pads})",
        f"{kernel}F.avg_pool{n}d({x}, {{k}}, {steps}, {pads}, exclusive=False)",
        f"{kernel}F.max_pool{n}d(distinct({{x}}), {{k}}, {steps}, return_mask=True)",
        f"{kernel}F.max_unpool{n}d(*F.max_pool{n}d(distinct({{x}}), {{k}}, return_mask=True), {{k}}, "
        "output_size={list(map(known, x.shape[2:]))})",
        f"F.adaptive_$(avg|max)_pool{n}d({{x}}, {{one(1, 1, 2, 3)}})",
        *[f"F.fractional_max_pool{n}d(distinct({{x}}), {{whole(1, 2)}}, {{one(None, 2)}}, 0.6, {{flag()}})"] * (n > 1),
        rank=rank,
        rounding=SUMMING,
        weight=2.5 if rank == 4 else 0.7,
    )


WINDOWS = [
    *_windows(3),
    *_windows(4),
    *_windows(5),
    *on(
        WIDE_FLOATS,
        "F.conv2d({x}, {weight(3, x.shape[3], 3, 3)}, {weight(3)}, 1, {whole(1, 2)}, data_format='NHWC')",
        "F.conv2d({x}, {weight(2, x.shape[1], 2, 2)}, None, {whole(1, 2)}, 2, 2)",
        "F.$(max|avg)_pool2d({x}, 3, 2, 1, ceil_mode={flag()}, data_format={text('NCHW', 'NHWC')})",
        rank=4,
        rounding=SUMMING,
    ),
    *on(WIDE_FLOATS, "F.lp_pool2d({x}, 2, {min(2, *map(least, x.shape[2:]))})", rank=4, rounding=SUMMING),
    *on(NUMBERS, "F.pad({x}, {wholes(2 * x.rank, 0, 2)}, value={one(0, number())})", rank=WITH_AXES, weight=2),
    *on(
        FLOATS,
        "F.pad({x}, {wholes(2 * x.rank - 4, 0, min(2, min(map(least, x.shape[2:])) - 1))}, "
        "{text('constant', 'reflect', 'replicate', 'circular')})",
        rank=range(3, 6),
        weight=2,
    ),
]

TARGET = "{one('size=' + str(wholes(x.rank - 2, 1, 7)), 'scale_factor=' + str(one(2, 2, 1.5, 3)))}"
RESAMPLING = [
    *on(SINGLE, f"F.interpolate({{x}}, {TARGET}, mode='linear')", rank=3, rounding=SUMMING),
    *on(SINGLE, f"F.interpolate({{x}}, {TARGET}, mode='$(nearest|trilinear)')", rank=5, rounding=SUMMING),
    *on(
        WIDE_FLOATS,
        f"F.interpolate({{x}}, {TARGET}, mode='nearest', data_format={{text('NCHW', 'NHWC')}})",
        f"F.interpolate({{x}}, {TARGET}, mode='$(bilinear|bicubic)', align_corners={{flag()}})",
        f"F.interpolate({{x}}, {TARGET}, mode='bilinear', align_mode=1, data_format={{text('NCHW', 'NHWC')}})",
        "F.interpolate({x}, [within({count()}, 1, 20), 3], mode={text('nearest', 'bilinear')})",
        "F.interpolate({x}, {wholes(2, 1, 5)}, mode='bilinear', antialias=True)",
        "F.grid_sample({x}, {tensor(x.shape[0], 2, 3, 2, style='plain')}, {text('bilinear', 'nearest')}, "
        "{text('zeros', 'border', 'reflection')}, {flag()})",
        "F.affine_grid({tensor(x.shape[0], 2, 3)}, paddle.shape({x}), {flag()})",
        "F.fold(F.unfold({x}, 2, 1, 1), {list(map(known, x.shape[2:]))}, 2, 1, 1)",
        rank=4,
        rounding=SUMMING,
    ),
    *on(
        WIDE_FLOATS,
        "F.pixel_shuffle({x}.tile([1, {one(1, 4)}, 1, 1]), 2, {text('NCHW', 'NHWC')})",
        "F.pixel_unshuffle({x}, 2, {text('NCHW', 'NHWC')})",
        "F.channel_shuffle({x}, {divisor(x.shape[1])})",
        "F.temporal_shift({x}, {divisor(x.shape[0])}, 0.25)",
        "F.unfold({x}, {whole(1, 2)}, {whole(1, 2)}, 1)",
        "F.maxout({x}, {divisor(x.shape[1])})",
        rank=4,
    ),
    # In float64, Paddle leaves half of each channel unwritten.
    *on(SINGLE, "C.shuffle_channel({x}, {divisor(x.shape[1])})", rank=4, weight=0.2),
]

CHANNELS = "{let(c=x.shape[1])}"
STATISTICS = "{weight(c)}, {weight(c, style='positive')}, {weight(c)}, {weight(c)}"
NORMS = [
    *on(
        WIDE_FLOATS,
        "{let(n=known(x.shape[-1]))}F.layer_norm({x}, {n}, {mostly(weight(n), None)}, {mostly(weight(n), None)}, 1e-3)",
        "C.layer_norm({x}, None, None, 1e-3, {whole(1, x.rank - 1)})[0]",
        f"{CHANNELS}F.batch_norm({{x}}, {STATISTICS})",
        f"{{let(c=x.shape[-1])}}F.batch_norm({{x}}, {STATISTICS}, data_format='NHWC')",
        f"{CHANNELS}F.group_norm({{x}}, {{divisor(c)}}, 0.01, {{weight(c)}}, {{weight(c)}})",
        f"{CHANNELS}F.instance_norm({{x}}, None, None, {{weight(c)}}, {{weight(c)}}, eps=0.01)",
        rank=range(2, 6),
        rounding=SUMMING,
        weight=1.5,
    ),
    *on(
        WIDE_FLOATS,
        f"{CHANNELS}C.affine_channel({{x}}, {{weight(c)}}, {{weight(c)}}, 'NCHW')",
        "F.local_response_norm({x}, 3, 0.1)",
        rank=4,
        rounding=SUMMING,
    ),
]

REDUCTION = "reduction={text('none', 'sum', 'mean')}"
CHANCES = "{tensor(*x.shape, style='chances')}"
# The logarithm of a chance near 1 has the error of 1.
LOSSES = on(
    WIDE_FLOATS,
    f"F.cross_entropy({{x}}, {{indices(x.shape[-1], *x.shape[:-1])}}, {REDUCTION})",
    f"F.cross_entropy({{x}}, {CHANCES}, soft_label=True, {REDUCTION})",
    rank=MATRICES,
    rounding=CANCELLING,
    weight=0.4,
) + on(
    WIDE_FLOATS,
    f"F.nll_loss({{x}}, {{indices(x.shape[1], x.shape[0], *x.shape[2:], dtype='int64')}}, {REDUCTION})",
    f"F.binary_cross_entropy(not_past({{x}}, 0, 1), {CHANCES}, {REDUCTION})",
    f"F.$(binary_cross_entropy_with_logits|kl_div|smooth_l1_loss)({{x}}, {CHANCES}, {REDUCTION})",
    f"C.sigmoid_cross_entropy_with_logits({{x}}, {CHANCES}, None, False, -100)",
    f"F.log_loss({CHANCES}.reshape([-1, 1]), {{x}}.reshape([-1, 1]))",
    "F.label_smooth({x})",
    rank=MATRICES,
    rounding=SUMMING,
    weight=0.4,
)


def _recurrent(mode, gates):
    one_way = "{weight(h * n, x.shape[2])}, {weight(h * n, h)}, {weight(h * n)}, {weight(h * n)}"
    states = ", ".join(["{tensor(1, x.shape[1], h, style='plain')}"] * (1 + (mode == "LSTM")))
    code = (
        f"{{let(h=whole(1, 3), n={gates})}}recurrent('{mode}', not_past({{x}}, -9, 9), [{states}], [{one_way}], False)"
    )
    # Paddle's own tanh here is `2 / (1 + exp(-2x)) - 1`, which has the error of 1.
    return on(SINGLE, code, rank=3, rounding=CANCELLING, weight=0.5)


SEQUENCES = [
    *_recurrent("LSTM", 4),
    *_recurrent("GRU", 3),
    *_recurrent("RNN_TANH", 1),
    *on(
        SINGLE,
        "paddle.text.viterbi_decode(distinct({x}), {tensor(x.shape[2], x.shape[2], style='plain')}, "
        "{indices(x.shape[1], x.shape[0], dtype='int64')} + 1, False)",
        rank=3,
        rounding=SUMMING,
        weight=0.5,
    ),
]

SCALE = "{weight(1, style='positive')}"
QUANTISATION = on(
    SINGLE,
    "C.fake_quantize_$(|dequantize_)abs_max({x}, 8, 1)",
    "C.fake_channel_wise_quantize_dequantize_abs_max({x}, 8, 1, {whole(0, 1)})",
    "C.fake_channel_wise_quantize_abs_max({x}, 8, 1, {whole(0, 1)}, False)",
    f"C.fake_quantize_$(|dequantize_)moving_average_abs_max({{x}}, {SCALE}, None, None, 0.9, 8, True, 1)[0]",
    f"C.fake_quantize_range_abs_max({{x}}, {SCALE}, None, 9, 8, True, 1)[0]",
    f"C.fake_dequantize_max_abs({{x}}, {SCALE}, 127.0)",
    "C.fake_channel_wise_dequantize_max_abs({x}, [{weight(x.shape[1], style='positive')}], [8], 1, 1)",
    f"{{let(s={SCALE[1:-1]})}}in_graph(lambda y: C.quantize_linear(y, {{s}}, {{s}} * 0, {{s}}, {{s}}, "
    "-1, 8, -128, 127, 0, True, False)[0], {x}, lambda y: (y / {s} * 127).round().clip(-128, 127))",
    rank=MATRICES,
    rounding=ELEMENTWISE,
    weight=0.3,
)

RECIPES = [*WINDOWS, *RESAMPLING, *NORMS, *LOSSES, *SEQUENCES, *QUANTISATION]
