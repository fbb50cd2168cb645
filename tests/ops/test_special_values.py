"""NaN, infinities, masks, empty axes and very large or small numbers, on which ONNX's plain ops are not Paddle's."""

from itertools import product

import numpy as np
import p2o
import paddle
import paddle.nn.functional as F
import pytest
from paddle.static import nn
from paddle.vision import ops
from support.cases import bools, case, check, fixed, floats, ints, save, table, weight

INF, NAN, LOWEST = np.inf, np.nan, np.finfo("float32").min


def holding(array, *elements):
    """A copy with each of `elements` in one place."""
    array = array.copy()
    array.flat[np.random.default_rng(0).choice(array.size, len(elements), replace=False)] = elements
    return array


def each_element(outputs, wanted):
    for got, want in zip(outputs, wanted, strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-5, atol=0, strict=True)


def conv(x, seed=0):
    return F.conv2d(x, weight(floats(2, 2, 3, 3, seed=seed)))


def normalized(x, mean, variance):
    return F.batch_norm(conv(x), *(weight(np.float32(vector)) for vector in (mean, variance, [1, 1], [0, 0])))


def op_types(function, inputs, folder, **options):
    model, _ = save(function, inputs, folder)
    return [node.op_type for node in p2o.to_onnx(model, **options).graph.node]


IMAGE = fixed(holding(floats(1, 2, 9, 9), NAN, NAN), 1)
EDGES = np.float32([NAN, INF, -INF, 0, -1, 2])

test_relu = table(
    of_an_input=case(lambda x: [F.relu(x), F.leaky_relu(x, 0.0)], EDGES),
    float64=case(F.relu, EDGES.astype("float64")),
    two_layers=case(lambda x: F.relu(conv(F.relu(conv(x)) * 2 + 1, 1)), IMAGE),
    past_a_residual=case(lambda x: F.relu(F.relu(x) + x), IMAGE),
    after_an_infinity=case(lambda x: F.relu(conv(F.relu(x))), fixed(holding(floats(1, 2, 3, 3), *[INF] * 9), 1)),
    of_a_diverged_channel=case(lambda x: F.relu(normalized(F.relu(x), [0, NAN], [1, 1])), IMAGE),
    of_a_negative_variance=case(lambda x: F.relu(normalized(F.relu(x), [0, 0], [1, -1])), IMAGE),
    of_a_root=case(lambda x: F.relu(F.relu(x).sin().sqrt()), floats(9, low=0, high=6)),
    of_a_quotient=case(lambda x: F.relu(F.relu(x) / F.relu(x)), floats(9)),
    from_a_branch=case(lambda x: F.relu(nn.cond(x[-1] > 0, lambda: x * 2, lambda: F.relu(x))), EDGES),
)


def test_only_the_first_relu_has_the_exact_form(tmp_path):
    def network(x):
        return F.max_pool2d(F.relu(conv(F.relu(conv(x)), 1)), 2).argmax(1)

    assert op_types(network, [IMAGE], tmp_path) == ["Conv", "ThresholdedRelu", "Conv", "Relu", "MaxPool", "ArgMax"]
    assert op_types(network, [IMAGE], tmp_path, target="mnn") == ["Conv", "Relu", "Conv", "Relu", "MaxPool", "ArgMax"]


def padded(length):
    """Logits, and which of them count. No logit of the last row does."""
    return floats(3, length), np.arange(length) < np.array([[length], [2], [0]])


def masked(x, keep, fill=-INF):
    return paddle.where(keep, x, paddle.full_like(x, fill))


def shares(x):
    return [F.softmax(x), F.softmax(x, 0), F.softmax(x.T, 0), F.log_softmax(x)]


def two_masks(x, keep):
    causal = paddle.triu(paddle.full_like(x, LOWEST), 1)
    return F.softmax(x + (causal + masked(paddle.zeros_like(x), keep, LOWEST)))


def loss(x, keep):
    return F.cross_entropy(masked(x, keep), paddle.to_tensor([0, 1, 2]), reduction="none")


test_masked_rows = table(
    softmax=case(lambda x, keep: shares(masked(x, keep)), *padded(16), more=[padded(8), padded(11), padded(4)]),
    scalar_kernel=case(lambda x, keep: shares(masked(x, keep)), *padded(5)),
    float64=case(shares, np.full((2, 8), -INF)),
    before_an_axis_of_one=case(lambda x: F.softmax(x, 1), np.full((2, 8, 1), -INF, "float32")),
    mask_as_an_input=case(F.softmax, np.float32([[-INF] * 8, [LOWEST, -INF] * 4, [-INF, 1] * 4])),
    mask_as_a_weight=case(lambda x: F.softmax(x.tanh() + weight(np.float32([[0], [-INF]]))), fixed(floats(2, 8), 0)),
    masks_that_overflow=case(two_masks, *padded(8)),
    logarithm_of_zero=case(lambda keep: F.softmax(keep.astype("float32").log()), padded(8)[1]),
    under_a_logarithm=case(lambda x, keep: F.softmax(masked(x, keep)).log(), *padded(8)),
    cross_entropy=case(loss, *padded(8)),
)


def test_a_softmax_without_an_infinite_mask_stays_alone(tmp_path):
    def attention(x, keep):
        return F.softmax(x @ x.T + (keep.astype("float32") - 1) * 1e9)

    assert "Max" not in op_types(attention, [floats(8, 3), bools(8)], tmp_path)


SATURATING = np.linspace(-20, 20, 1999, dtype="float32")


def is_alike_in_nan(outputs, wanted):
    """Near the end of a domain, a last bit of the operand is many of the result."""
    for got, want in zip(outputs, wanted, strict=True):
        np.testing.assert_allclose(got, want, atol=2e-3, strict=True)


test_bounds = table(
    tanh=case(
        lambda x: [((x.tanh() + 1) / 2) ** 2.2, (1 - x.tanh() ** 2).sqrt(), x.tanh().asin(), x.tanh() > 1],
        SATURATING,
        compare=is_alike_in_nan,
    ),
    sigmoid=case(lambda x: [(1 - F.sigmoid(x)) ** 1.5, F.sigmoid(x).acos()], SATURATING, compare=is_alike_in_nan),
)

FAR = np.float32([[[[far, 0.3] for far in (0.5, 1e7, 1e12, -1e12, INF, -INF, NAN)]]])


def sampled(x, grid):
    settings = [(mode, padding) for mode in ("bilinear", "nearest") for padding in ("zeros", "border")]
    return [F.grid_sample(x, grid, mode, padding, align) for mode, padding in settings for align in (True, False)]


def smoothed(x):
    return [F.interpolate(x, size, mode=mode, antialias=True) for mode in ("bilinear", "bicubic") for size in SIZES]


PADDINGS = ("zeros", "border", "reflection")
SIZES = ([5, 4], [20, 7])
SPOTTED = holding(floats(1, 2, 16, 17), NAN, INF, -INF)

test_resampling = table(
    far_grid=case(sampled, floats(1, 2, 4, 5), fixed(FAR, 3)),
    beside_a_gap=case(
        lambda x, grid: [F.grid_sample(x, grid, "bilinear", *how) for how in product(PADDINGS, (True, False))],
        np.float32([[[[1, NAN, 2], [3, 4, 5], [6, 7, 8]], [[1, 2, 3], [NAN, 4, 5], [6, 7, 8]]]]),
        fixed(floats(1, 8, 8, 2), 3),
    ),
    long_line=case(lambda x: F.interpolate(x, scale_factor=3, mode="linear", data_format="NCW"), floats(1, 1, 8000)),
    long_line_by_corners=case(
        lambda x: F.interpolate(x, [7001], mode="linear", align_corners=True, data_format="NCW"), floats(1, 1, 3000)
    ),
    wide_image=case(lambda x: F.interpolate(x, scale_factor=[1, 3], mode="bilinear"), floats(1, 1, 2, 4200)),
    tall_image=case(lambda x: F.interpolate(x, scale_factor=[3, 1], mode="bilinear"), floats(1, 1, 4200, 2)),
    stretched=case(lambda x: F.interpolate(x, [2, 9001], mode="bilinear"), floats(1, 1, 1, 4000)),
    spectrogram=case(lambda x: F.interpolate(x, [4, 9001], mode="bicubic"), fixed(floats(1, 1, 4, 4000), 2)),
    antialias=case(smoothed, SPOTTED),
)

MASKED_MAP = np.where(np.arange(6) < 2, floats(1, 2, 6, 6), np.float32(-INF))
REGIONS = np.float32([[0, 0, 7, 7], [3, 3, 3, 9], [8, 9, 15, 14], [5, 5, 4.5, 8]])

test_pools = table(
    maximum_of_masked=case(
        lambda x: [F.max_pool2d(x, 2), F.max_pool2d(x, 3, 1, 1), F.maxout(x, 2)], fixed(MASKED_MAP, 1)
    ),
    positions_of_masked=case(
        lambda x: [F.max_pool2d(x, 2, return_mask=True), F.adaptive_max_pool2d(x, 4, True)], MASKED_MAP
    ),
    positions_past_nan=case(lambda x: [F.max_pool2d(x, 2, return_mask=True), F.adaptive_max_pool2d(x, 1)], SPOTTED),
    uneven_average=case(lambda x: [F.adaptive_avg_pool2d(x, size) for size in (3, [1, 5], [20, 7])], SPOTTED),
    lp_float64=case(lambda x: F.lp_pool2d(x, 3.0, 1), floats(1, 1, 3, 3, low=1e13, high=1e14, dtype="float64")),
    empty_region=case(
        lambda x, boxes: ops.roi_align(x, boxes, paddle.to_tensor([4], "int32"), 2),
        floats(1, 2, 16, 16),
        fixed(REGIONS),
        newest_opset=21,
    ),
    position_sensitive=case(
        lambda x, boxes: ops.psroi_pool(x, boxes, paddle.to_tensor([4], "int32"), 2),
        fixed(holding(floats(1, 8, 16, 16), *[NAN, INF, -INF] * 9), 1),
        fixed(REGIONS),
    ),
)

UNORDERED = np.float32([[NAN, 1, 3, 2], [1, NAN, INF, -INF], [2, 5, 4, NAN], [4, 2, 1, 3], [INF, NAN, 0, 1]])


def over_axes(*functions):
    return lambda x: [function(x, axis=axis) for function in functions for axis in (0, 1)]


def ranked(x):
    sorts = [[x.sort(1, down, stable=True), x.argsort(1, down, stable=True)] for down in (False, True)]
    return [sorts, x.topk(2), x.topk(3, largest=False), x.kthvalue(4)]


def extreme_messages(x):
    sources, targets = paddle.to_tensor([0, 1, 2, 3, 4]), paddle.to_tensor([0, 0, 0, 2, 2])
    return [
        *(paddle.geometric.send_u_recv(x, sources, targets, how) for how in ("max", "min")),
        *(paddle.geometric.send_ue_recv(x, x, sources, targets, "add", how) for how in ("max", "min")),
        paddle.geometric.segment_max(x, targets),
        paddle.geometric.segment_min(x, targets),
    ]


test_nan_in_order = table(
    extremes=case(over_axes(paddle.max, paddle.min, paddle.amax, paddle.amin), UNORDERED),
    positions=case(over_axes(paddle.argmax, paddle.argmin), UNORDERED),
    positions_of_all=case(lambda x: [x.argmax(), x.argmin()], UNORDERED),
    sorts=case(ranked, UNORDERED),
    sorts_float64=case(ranked, UNORDERED.astype("float64")),
    logcumsumexp=case(lambda x: x.logcumsumexp(1), np.float32([[1, NAN, 2, NAN, 3], [NAN, 1, 2, 3, 4]])),
    logcumsumexp_past_infinity=case(lambda x: x.logcumsumexp(1), np.float32([[1, INF, NAN, 2], [NAN, INF, 1, 2]])),
    messages=case(extreme_messages, fixed(UNORDERED, 0)),
)

TINY = np.float32([1e-20, 9e-16, 1.1e-15, 1e-7, 0, 1, INF, NAN])
HUGE = np.array([[2**62 + 1, 2**62 + 3, -(2**55) - 1], [2**53, 1, 2], [3**20, 3**19, -7]])
BOUNDS = np.iinfo("int64")

test_digits = table(
    equal=case(lambda x, y: [x == 0, x != 0, x == 1e-20, x == y, paddle.equal_all(x[:2], y[:2])], TINY, TINY * 2),
    equal_float64=case(lambda x: [x == 0, x == 1, x == x * 2], np.array([1e-16, 1 + 4e-16, 1 + 4e-15, INF])),
    integer_sums=case(lambda x: [x.sum(), x.sum(0), x.sum(-1, keepdim=True)], HUGE, more=[(HUGE[:0],)]),
    int32_sum=case(lambda x: [x.sum(dtype="int32"), x.sum(), x.prod()], np.int32([2**31 - 1, 5, 7])),
    integer_products=case(lambda x: [x.prod(), x.prod(0), x.prod(-1, keepdim=True)], HUGE, more=[(HUGE[:, :1],)]),
    integer_matmul=case(paddle.matmul, np.array([[2**12 + 1]]), np.array([[2**13 + 1, 3]])),
    integer_mean=case(lambda x: x.mean(-1), np.array([[2**40 + 1, 3], [7, -2], [-7, 2]])),
    integer_powers=case(lambda x: [x**39, x**4], ints(7)),
    floor_divide=case(paddle.floor_divide, np.array([BOUNDS.min, BOUNDS.max, 5, -5]), np.array([7, -7, BOUNDS.min, 2])),
    whole_logarithms=case(
        lambda x, y: [x.log2().floor(), x.log2().ceil(), y.log10().floor(), y.log10().ceil()],
        2.0 ** np.arange(-60, 60),
        10.0 ** np.arange(16),
    ),
    label_smooth=case(lambda x: (F.label_smooth(x, epsilon=0.1) - x * 0.9 - 0.1 / 3) * 1e8, np.eye(3)),
    complex_of_any_scale=case(
        lambda x: [(z := paddle.complex(x, x * 2)).abs(), paddle.as_real(z / paddle.complex(x * 3, x))],
        np.float32([1e30, 1e-30, 1]),
        compare=each_element,
    ),
    inverse_spectrum_float64=case(
        lambda x: (paddle.fft.irfft(paddle.complex(x, x)) * 99).sin(), floats(2, 8, dtype="float64")
    ),
    nms_float64=case(
        lambda x: ops.nms(x, 0.5), fixed(np.array([[0, 0, 1, 1], [0, 0, 1, 0.5 + 1e-12], [2] * 4, [2] * 4]), 1)
    ),
)


def searched(sequence, values):
    return [paddle.searchsorted(sequence, values, right=right) for right in (False, True)]


def sorted_and_sought(*shape):
    return np.sort(ints(*shape, low=0, high=99, dtype="float32")), holding(
        ints(2, 40, low=-2, high=102, dtype="float32"), NAN
    )


test_long_rows = table(
    search=case(searched, *sorted_and_sought(700), more=[sorted_and_sought(size) for size in (1, 15, 16, 81, 256)]),
    search_by_rows=case(searched, *sorted_and_sought(2, 81)),
    mode=case(lambda x: paddle.mode(x, 0)[0], ints(300, 3, low=0, high=40, dtype="float32")),
)


def spelled_out_norm(x):
    centred = x - x.mean(-1, keepdim=True)
    return centred / (centred.pow(2).mean(-1, keepdim=True) + 1e-5).sqrt() * weight(floats(64)) + weight(floats(64))


@pytest.mark.parametrize("norm", [lambda x: F.layer_norm(x, 64, bias=weight(floats(64))), spelled_out_norm])
def test_a_norm_of_an_input_takes_its_variance_after_centring(norm, tmp_path):
    """ONNX Runtime 1.20 takes it as a difference of two large numbers, also in a norm that it has fused."""
    rows = np.float32([[1024.5], [-3000]]) + ints(2, 64, dtype="float32") * np.float32([[0], [1]])
    nodes = [node.op_type for node in check(case(norm, fixed(rows)), tmp_path).graph.node]
    assert nodes[:2] == ["ReduceMean", "Sub"]
    assert "Pow" not in nodes


def test_a_norm_after_a_large_offset_is_centred_too(tmp_path):
    def layers(x, offset):
        return F.layer_norm(x @ weight(floats(4, 4)) + offset, 4)

    assert "ReduceMean" in op_types(lambda x: layers(x, 1000), [floats(2, 4)], tmp_path)
    assert "ReduceMean" not in op_types(lambda x: layers(x, 1), [floats(2, 4)], tmp_path)


def quantized(x):
    scale = weight(np.float32([2]))
    both_ways = paddle._C_ops.fake_quantize_dequantize_moving_average_abs_max
    one_way = paddle._C_ops.fake_quantize_moving_average_abs_max
    return [op(x, scale, None, None, 0.9, 8, True, ties)[0] for op in (both_ways, one_way) for ties in (0, 1)]


CONSTANT_MAPS = np.float32([[[-1e9] * 6, [-1e4] * 6, [1024.5] * 6, [1, 2, 3, 4, 5, 6]]])

test_activations_and_norms = table(
    prelu=case(lambda x: F.prelu(x, weight(np.float32([-1.5]))), EDGES),
    product_scaled_by_zero=case(
        lambda x, y: [paddle.addmm(y, x, y, 3.0, 0.0), paddle.baddbmm(y[None], x[None], y[None], 0.0, 0.0)],
        UNORDERED[:4],
        floats(4, 4),
    ),
    yolo_box=case(
        lambda x: ops.yolo_box(x, paddle.to_tensor([[60, 90]], "int32"), [10, 13], 1, 0.4, 16),
        fixed(holding(floats(1, 6, 4, 4), *[NAN] * 20), 1),
    ),
    erf=case(paddle.erf, EDGES),
    swiglu=case(lambda x: F.swiglu(x, x), np.float32([-4e29, 4e29, -100, 1, NAN]), compare=each_element),
    quantizers=case(quantized, EDGES),
    relu_after_a_quantizer=case(lambda x: F.relu(conv(quantized(x)[0]) + 9), IMAGE),
    constant_instances=case(
        lambda x: F.instance_norm(x, bias=weight(floats(4)), weight=weight(floats(4))), fixed(CONSTANT_MAPS, 1)
    ),
    constant_groups=case(
        lambda x: F.group_norm(x, 4, bias=weight(floats(4)), weight=weight(floats(4))), fixed(CONSTANT_MAPS, 1)
    ),
)


def phases(x):
    return [paddle.fft.rfft(x).angle()[:, [0, -1]], paddle.fft.rfft2(x).angle()[[0, 2]][:, [0, -1]]]


NO_ROWS = floats(0, 4, 3)

test_real_bins = table(
    long=case(phases, floats(4, 1024, low=-2, high=1.9), more=[(floats(4, 1500, low=-2, high=1.9),)]),
    held_as_complex=case(lambda x: paddle.fft.fft(x.astype("complex64")).angle()[:, [0, 512]], floats(6, 1024)),
    short=case(phases, floats(4, 12, low=-2, high=1)),
)

test_nothing = table(
    means=case(lambda x: [x.mean(0), x.mean(), x.mean(1), x.mean([0, 2], True)], floats(2, 4, 3), more=[(NO_ROWS,)]),
    mean_of_selected=case(lambda x: [x[x > 10].mean(), F.relu(x[x > 10].tanh().mean())], floats(8)),
    group_norm=case(lambda x: F.group_norm(x, 2), fixed(floats(2, 4, 3), 1), more=[(NO_ROWS,)]),
)


test_lengths_and_angles = table(
    clip_by_norm=case(lambda x: paddle._C_ops.clip_by_norm(x, 3.0), np.float32([1, NAN, 2]), op="clip_by_norm"),
    magnitude=case(lambda x: paddle.as_complex(x).abs(), fixed(np.float32([[INF, NAN], [NAN, -INF], [NAN, 1]]), 1)),
    angle=case(
        lambda x: paddle.as_complex(x).angle(), fixed(np.float32([[INF, INF], [-INF, INF], [-INF, -INF], [NAN, 0]]), 1)
    ),
)
