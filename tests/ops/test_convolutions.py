import numpy as np
import paddle
import paddle.nn.functional as F
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from support.cases import case, check, fixed, floats, ints, table, weight
from support.strategies import per_axis

X = fixed(floats(2, 4, 7, 8), 1)
SIZES = ((floats(1, 4, 10, 5),), (floats(1, 4, 6, 9),))
LAST = fixed(floats(1, 7, 8, 4), 3)
VOLUME = fixed(floats(1, 4, 4, 5, 6), 1)


def conv(*shape, function=F.conv2d, **options):
    return lambda x: function(x, weight(floats(*shape)), weight(floats(shape[0])), **options)


def transposed(*shape, function=F.conv2d_transpose, groups=1, **options):
    return lambda x: function(x, weight(floats(*shape)), weight(floats(shape[1] * groups)), groups=groups, **options)


def image(function, **options):
    return case(function, X, more=SIZES, **options)


test_conv = table(
    plain=image(conv(6, 4, 3, 3, padding=1)),
    uneven=image(conv(6, 4, 3, 2, padding=[0, 2, 1, 0], stride=[2, 1])),
    dilated_groups=image(conv(6, 2, 3, 3, dilation=2, groups=2, padding=2)),
    depthwise=image(conv(4, 1, 3, 3, groups=4), op="depthwise_conv2d"),
    same=image(conv(6, 4, 3, 4, padding="SAME", stride=2)),
    same_drops_dilation=image(conv(6, 4, 3, 3, padding="SAME", dilation=2)),
    same_wide_stride=image(conv(6, 4, 2, 3, padding="SAME", stride=3)),
    valid=image(conv(6, 4, 3, 3, padding="VALID")),
    channels_last=case(conv(6, 4, 3, 3, padding="SAME", stride=2, data_format="NHWC"), LAST),
    filter_as_input=case(F.conv2d, X, fixed(floats(5, 4, 3, 3), 1, 2, 3)),
    line=case(conv(6, 4, 3, function=F.conv1d, padding=[1, 2], stride=2), fixed(floats(2, 4, 9), 1)),
    volume=case(conv(6, 2, 2, 3, 3, function=F.conv3d, padding=[0, 1, 1], stride=2, groups=2), VOLUME),
    float64=case(F.conv2d, *(fixed(floats(1, 1, 3, 3, dtype="float64")),) * 2, refused="no Conv for float64"),
)

test_transposed = table(
    plain=image(transposed(4, 3, 4, 4, stride=2, padding=1)),
    output_padding=image(transposed(4, 3, 3, 3, stride=2, padding=1, output_padding=1)),
    past_the_full_result=image(transposed(4, 3, 2, 2, stride=3, output_padding=[2, 1])),
    uneven=image(transposed(4, 3, 3, 3, stride=2, padding=[0, 2, 1, 0])),
    uneven_past_the_result=image(transposed(4, 3, 3, 3, stride=3, padding=[2, 0, 0, 1], output_padding=2)),
    dilated_groups=image(transposed(4, 3, 3, 2, stride=2, dilation=2, groups=2)),
    depthwise=image(transposed(4, 1, 3, 3, stride=2, groups=4), op="depthwise_conv2d_transpose"),
    same=image(transposed(4, 3, 3, 3, stride=2, padding="SAME")),
    valid=image(transposed(4, 3, 3, 3, stride=2, padding="VALID")),
    output_size=case(transposed(4, 3, 3, 3, stride=2, padding=1, output_size=[14, 15]), X),
    computed_output_size=image(
        lambda x: transposed(4, 3, 3, 3, stride=2, padding=1, output_size=paddle.shape(x)[2:] * 2)(x)
    ),
    channels_last=case(transposed(4, 3, 3, 3, stride=2, padding=1, data_format="NHWC"), LAST),
    line=case(transposed(4, 3, 3, function=F.conv1d_transpose, stride=2, padding=1), fixed(floats(2, 4, 9), 1)),
    volume=case(transposed(4, 3, 2, 3, 3, function=F.conv3d_transpose, stride=2, output_padding=1), VOLUME),
)


def padded(pads, mode, **options):
    return lambda x: F.pad(x, pads, mode, **options)


test_pad = table(
    constant=image(padded([1, 2, 0, 3], "constant", value=1.5)),
    reflect=image(padded([1, 2, 0, 3], "reflect"), op="pad3d"),
    replicate=image(padded([1, 2, 0, 3], "replicate")),
    circular=image(padded([1, 2, 0, 3], "circular")),
    crop=image(padded([-1, 2, 0, -2], "constant")),
    crop_and_reflect=image(padded([-2, 4, 0, 0], "reflect")),
    channels_last=case(padded([1, 2, 0, 3], "reflect", data_format="NHWC"), LAST),
    line=case(padded([2, 1], "replicate", data_format="NCL"), floats(2, 3, 5)),
    volume=case(padded([1, 0, 0, 2, 1, 1], "reflect", data_format="NCDHW"), VOLUME),
    computed=case(lambda x, pads: F.pad(x, pads, "reflect"), X, fixed(ints(4, low=0, high=3, dtype="int32"))),
    computed_crop=case(
        lambda x, pads: [F.pad(x, pads, mode) for mode in ("reflect", "replicate", "circular")],
        X,
        fixed(np.array([-2, 4, 3, -1], "int32")),
    ),
    every_axis=case(padded([1, 0, 0, 2], "constant", value=-1.0), floats(2, 3), op="pad"),
    integers=case(padded([1, 0, 0, 2], "constant", value=7), ints(2, 3)),
)


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(per_axis(1, 6), per_axis(1, 4), per_axis(1, 3), per_axis(1, 2), per_axis(0, 2, 4), st.data())
def test_any_transposed_convolution_matches_paddle(tmp_path_factory, size, kernel, stride, dilation, pads, data):
    full = [(n - 1) * s + d * (k - 1) + 1 for n, k, s, d in zip(size, kernel, stride, dilation, strict=True)]
    assume(full[0] > sum(pads[:2]) and full[1] > sum(pads[2:]))
    extra = [data.draw(st.integers(0, step - 1)) for step in stride]
    padding = data.draw(st.sampled_from([pads, "SAME"]))
    function = transposed(2, 2, *kernel, stride=stride, dilation=dilation, padding=padding, output_padding=extra)
    one = case(function, fixed(floats(1, 2, *size), 1))
    check(one, tmp_path_factory.mktemp("transposed"), dynamic=data.draw(st.booleans()))


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize(
    ("function", "op"),
    [
        (conv(6, 4, 3, 3, padding="SAME", stride=2), "Conv"),
        (transposed(4, 3, 3, 3, stride=2, padding=1, output_padding=1), "ConvTranspose"),
        (transposed(4, 2, 2, 2, stride=2, groups=2), "ConvTranspose"),
    ],
)
def test_an_ordinary_convolution_is_one_node(function, op, dynamic, tmp_path):
    proto = check(case(function, X), tmp_path, dynamic=dynamic)
    assert [node.op_type for node in proto.graph.node] == [op]


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize(
    "function",
    [
        conv(6, 2, 3, 2, dilation=[2, 3], groups=2, padding=[0, 2, 1, 0], stride=[2, 1]),
        conv(6, 4, 3, 4, padding="SAME", stride=2),
        transposed(4, 3, 3, 2, stride=[2, 3], dilation=2, groups=2, padding=1, output_padding=[1, 2]),
        transposed(4, 3, 2, 2, stride=3, output_padding=2),
        padded([1, 2, 0, 3], "reflect"),
        padded([1, -2, 0, 3], "constant", value=1.5),
    ],
)
def test_the_plain_forms_for_ezkl(function, dynamic, tmp_path):
    one = case(function, X, newest_opset=18)
    nodes = check(one, tmp_path, dynamic=dynamic, target="ezkl", input_shapes=X.array.shape).graph.node
    settings = [attribute for node in nodes for attribute in node.attribute]
    assert "ConvTranspose" not in {node.op_type for node in nodes}
    assert not any(one.name == "auto_pad" or one.s == b"reflect" for one in settings)
    assert all(set(one.ints) == {1} for one in settings if one.name == "dilations")


@pytest.mark.parametrize("options", [{"stride": 4}, {"stride": 3, "dilation": 2, "padding": [0, 1, 1, 1]}])
def test_a_stated_size_may_be_smaller_than_the_kernel(options, tmp_path):
    small = floats(1, 4, 4, 2)
    check(case(conv(6, 4, 4, 3, **options), small), tmp_path, dynamic=True, input_shapes=small.shape)
