import numpy as np
import paddle
import paddle.nn.functional as F
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from paddle import _C_ops
from support.cases import case, check, fixed, floats, table
from support.strategies import per_axis

X = floats(2, 3, 7, 8)
SIZES = ((floats(1, 3, 10, 5),), (floats(1, 3, 6, 9),))
VOLUME = floats(1, 2, 5, 6, 7)


def pool(kind, kernel, stride, padding=(0, 0), *, ceil=False, exclusive=True, whole=False, adaptive=False, same=False):
    """Paddle's op itself, which takes what the public functions refuse."""
    rule = "SAME" if same else "EXPLICIT"
    return lambda x: _C_ops.pool2d(x, kernel, stride, padding, ceil, exclusive, "NCHW", kind, whole, adaptive, rule)


def image(function, **options):
    return case(function, X, more=SIZES, **options)


def with_mask(*arguments, **options):
    return lambda x: F.max_pool2d(x, *arguments, return_mask=True, **options)


test_sliding = table(
    max=image(lambda x: F.max_pool2d(x, 3, 2, 1)),
    max_ceil=image(lambda x: F.max_pool2d(x, 3, 2, ceil_mode=True)),
    max_uneven=image(lambda x: F.max_pool2d(x, 3, 2, [0, 2, 1, 0])),
    max_same=image(lambda x: F.max_pool2d(x, 3, 2, "SAME")),
    max_same_wide_stride=image(lambda x: F.max_pool2d(x, 2, 3, "SAME")),
    max_float64=case(lambda x: F.max_pool2d(x, 2, 2, 1, ceil_mode=True), floats(1, 2, 5, 5, dtype="float64")),
    average=image(lambda x: F.avg_pool2d(x, 3, 2, 1)),
    average_with_padding=image(lambda x: F.avg_pool2d(x, 3, 2, 1, exclusive=False)),
    average_with_padding_ceil=image(lambda x: F.avg_pool2d(x, 3, 2, 1, ceil_mode=True, exclusive=False)),
    average_with_uneven_padding=image(lambda x: F.avg_pool2d(x, 3, 1, [1, 2, 0, 1], exclusive=False)),
    average_same=image(lambda x: F.avg_pool2d(x, 4, 3, "SAME", exclusive=False)),
    average_valid=image(lambda x: F.avg_pool2d(x, 2, 2, "VALID")),
    divisor_override=image(lambda x: F.avg_pool2d(x, 2, 2, divisor_override=3)),
    channels_last=case(lambda x: F.avg_pool2d(x, [3, 2], 2, 1, data_format="NHWC"), X),
    kernel_past_the_input=case(lambda x: F.avg_pool2d(x, [3, 2]), floats(1, 2, 2, 6), more=((floats(1, 2, 3, 8),),)),
    padded_kernel_past_the_input=case(pool("avg", [5, 5], [3, 3], [1, 1], exclusive=False), floats(1, 1, 2, 9)),
    whole_average=image(pool("avg", [2, 2], [1, 1], [1, 1], whole=True)),
    whole_max=image(pool("max", [2, 2], [1, 1], whole=True)),
    computed_kernel=image(lambda x: pool("avg", [paddle.shape(x)[2] - 3, 2], [2, 2], [1, 1], ceil=True)(x)),
    computed_kernel_max=image(lambda x: pool("max", [paddle.shape(x)[2] - 3, 2], [2, 2], [1, 1], ceil=True)(x)),
    max_1d=case(lambda x: F.max_pool1d(x, 3, 2, 1), floats(2, 3, 9)),
    average_1d=case(lambda x: F.avg_pool1d(x, 3, 2, 1, ceil_mode=True), floats(2, 3, 8)),
    max_3d=case(lambda x: F.max_pool3d(x, [2, 3, 3], 2, [0, 1, 1], ceil_mode=True), VOLUME),
    average_3d=case(lambda x: F.avg_pool3d(x, 3, 2, 1, ceil_mode=True, exclusive=False), VOLUME),
    channels_last_3d=case(lambda x: F.avg_pool3d(x, 2, 1, "SAME", data_format="NDHWC"), VOLUME),
    lp=image(lambda x: F.lp_pool2d(x, 2, 3, 2, 1, ceil_mode=True)),
    lp_keeps_signs=image(lambda x: F.lp_pool2d(x, 1, 2)),
    lp_fraction=case(lambda x: F.lp_pool1d(x, 1.5, 3, 2), floats(2, 3, 9, low=0.1)),
    lp_infinity=image(lambda x: F.lp_pool2d(x, float("inf"), 2)),
)

# With 5 cells, a kernel and stride of 2 and a pad of 1, the fourth window starts at cell 5.
PAST = floats(1, 2, 5, 5)
test_window_wholly_past_the_input = table(
    max=case(pool("max", [2, 2], [2, 2], [1, 1], ceil=True), PAST, more=SIZES),
    exclusive=case(pool("avg", [2, 2], [2, 2], [1, 1], ceil=True), PAST, more=SIZES),
    with_padding=case(pool("avg", [2, 2], [2, 2], [1, 1], ceil=True, exclusive=False), PAST, more=SIZES),
    negative_divisor=case(pool("avg", [1, 1], [3, 3], ceil=True), PAST, more=SIZES),
    mask=case(with_mask(2, 2, 1, ceil_mode=True), PAST, more=SIZES),
)

TIES = np.round(X)
test_mask = table(
    plain=image(with_mask(2)),
    padded_ceil=image(with_mask(3, 2, 1, ceil_mode=True)),
    ties=case(with_mask(3, 2, 1), TIES),
    adaptive=image(lambda x: F.adaptive_max_pool2d(x, [3, 5], return_mask=True)),
    adaptive_ties=case(lambda x: F.adaptive_max_pool2d(x, [3, 3], return_mask=True), TIES),
    whole=image(lambda x: F.adaptive_max_pool2d(x, 1, return_mask=True)),
    line=case(lambda x: F.max_pool1d(x, 2, return_mask=True), floats(2, 3, 9)),
    volume=case(lambda x: F.max_pool3d(x, 2, 2, 1, return_mask=True), floats(1, 2, 4, 6, 4)),
    adaptive_volume=case(lambda x: F.adaptive_max_pool3d(x, [2, 4, 3], return_mask=True), VOLUME),
    unpool=case(lambda x: F.max_unpool2d(*with_mask(2)(x), 2), fixed(X, 2, 3), op="unpool"),
    unpool_to_size=case(lambda x: F.max_unpool2d(*with_mask(3, 2, 1)(x), 3, 2, 1, output_size=[7, 8]), fixed(X, 2, 3)),
    unpool_1d=case(lambda x: F.max_unpool1d(*F.max_pool1d(x, 2, return_mask=True), 2), fixed(floats(2, 3, 8), 2)),
    unpool_3d=case(
        lambda x: F.max_unpool3d(*F.max_pool3d(x, 2, return_mask=True), 2), fixed(floats(1, 2, 4, 4, 6), 2, 3, 4)
    ),
)

test_adaptive = table(
    whole=image(lambda x: F.adaptive_avg_pool2d(x, 1)),
    even=case(lambda x: F.adaptive_avg_pool2d(x, [3, 2]), floats(1, 2, 6, 8), more=SIZES),
    uneven=image(lambda x: F.adaptive_avg_pool2d(x, [3, 5])),
    larger=image(lambda x: F.adaptive_avg_pool2d(x, [9, 20])),
    one_row=image(lambda x: F.adaptive_avg_pool2d(x, [1, 3])),
    kept_axis=image(lambda x: pool("avg", [paddle.shape(x)[2], 1], [1, 1], adaptive=True)(x)),
    computed=image(lambda x: pool("avg", [paddle.shape(x)[3] - 2, 3], [1, 1], adaptive=True)(x)),
    channels_last=case(lambda x: F.adaptive_avg_pool2d(x, [2, 3], data_format="NHWC"), X),
    float64=case(lambda x: F.adaptive_avg_pool2d(x, 1), floats(1, 2, 3, 4, dtype="float64")),
    max_uneven=image(lambda x: F.adaptive_max_pool2d(x, [3, 5])),
    max_many_bins=image(lambda x: F.adaptive_max_pool2d(x, [20, 1])),
    max_in_pool2d=image(pool("max", [2, 3], [1, 1], adaptive=True)),
    line=case(lambda x: F.adaptive_avg_pool1d(x, 4) + F.adaptive_max_pool1d(x, 4), floats(2, 3, 9)),
    volume=case(lambda x: F.adaptive_avg_pool3d(x, [2, 4, 3]), VOLUME),
)


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(per_axis(1, 9), per_axis(1, 5), per_axis(1, 4), per_axis(0, 3, 4), st.data())
def test_any_pool_matches_paddle(tmp_path_factory, size, kernel, stride, pads, data):
    assume(all(size[axis] + sum(pads[2 * axis :][:2]) > kernel[axis] - stride[axis] for axis in (0, 1)))
    kind = data.draw(st.sampled_from(["max", "avg"]))
    options = data.draw(st.sampled_from([{"target": "onnxruntime"}, {"target": "ezkl", "input_shapes": [1, 2, *size]}]))
    ceil, exclusive, same, dynamic = (data.draw(st.booleans()) for _ in range(4))
    function = pool(kind, kernel, stride, pads, ceil=ceil, exclusive=exclusive, same=same)
    one = case(function, floats(1, 2, *size), newest_opset=18 if options["target"] == "ezkl" else 24)
    check(one, tmp_path_factory.mktemp("pool"), dynamic=dynamic, **options)


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize(
    ("function", "op"),
    [
        (lambda x: F.max_pool2d(x, 3, 2, 1), "MaxPool"),
        (lambda x: F.max_pool2d(x, 3, 2, ceil_mode=True), "MaxPool"),
        (lambda x: F.max_pool2d(x, 3, 2, "SAME"), "MaxPool"),
        (lambda x: F.avg_pool2d(x, 3, 2, 1, exclusive=False), "AveragePool"),
        (lambda x: F.avg_pool2d(x, 2, 2, ceil_mode=True), "AveragePool"),
        (lambda x: F.adaptive_avg_pool2d(x, 1), "GlobalAveragePool"),
    ],
)
def test_an_ordinary_pool_is_one_node(function, op, dynamic, tmp_path):
    proto = check(case(lambda x: function(F.relu(x)), X), tmp_path, dynamic=dynamic)
    assert [node.op_type for node in proto.graph.node] == ["ThresholdedRelu", op]


def test_unpooling_to_a_size_that_paddle_got_wrong_is_refused(tmp_path):
    unpool = case(lambda x: F.max_unpool2d(*with_mask(2)(x), 2), X, refused="give the unpooling layer its output_size")
    check(unpool, tmp_path, dynamic=True)


def fractional(*settings):
    """Each setting is an output size, a kernel and `random_u`."""

    def pooled(x):
        function = F.fractional_max_pool2d if x.ndim == 4 else F.fractional_max_pool3d
        return [function(x, *setting, return_mask=with_mask) for setting in settings for with_mask in (False, True)]

    return pooled


test_fractional = table(
    disjoint=case(fractional((3, None, 0.3), ([5, 2], None, 0.9), (1, None, 0.5)), X, more=SIZES),
    overlapping=case(fractional((3, 2, 0.3), ([2, 3], [4, 3], 0.75), (1, 3, 0.1)), X, more=SIZES),
    as_many_bins_as_cells=case(fractional(([7, 8], None, 0.6), ([8, 9], None, 0.4)), X),
    many_bins=case(
        fractional(([23, 40], None, 0.5), (21, 3, 0.2)), floats(1, 2, 50, 61), more=[(floats(1, 1, 69, 80),)]
    ),
    ties=case(fractional((3, None, 0.3), (3, 3, 0.3)), np.round(X)),
    volume=case(fractional(([2, 3, 4], None, 0.4), (2, [2, 3, 1], 0.6)), floats(2, 2, 5, 7, 9, dtype="float64")),
    drawn=case(lambda x: F.fractional_max_pool2d(x, 3), X, refused="random_u"),
)
