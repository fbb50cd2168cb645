"""What ONNX Runtime lacks in float64: refused, computed in float32 with `--fp32`, or written as it is for `onnx`."""

import numpy as np
import onnx
import onnx.reference
import p2o
import paddle
import paddle.nn.functional as F
import pytest
from support.cases import assert_same, case, feed, fixed, floats, run, save, table, weight

IMAGE, FILTER = floats(2, 2, 6, 5, dtype="float64"), floats(2, 2, 3, 3, dtype="float64")


def lstm(x):
    paddle.set_default_dtype("float64")
    try:
        return paddle.nn.LSTM(5, 3)(x[0])[0]
    finally:
        paddle.set_default_dtype("float32")


LACKING = {
    "convolution": lambda x: F.conv2d(x, weight(FILTER), padding=1),
    "transposed_convolution": lambda x: F.conv2d_transpose(x, weight(FILTER), stride=2),
    "average_pool": lambda x: F.avg_pool2d(x, 2),
    "gelu": F.gelu,
    "trigonometry": lambda x: [x.atan(), (x / 3).asin(), (x / 3).acos()],
    "atan2": lambda x: paddle.atan2(x, x.flip(0)),
    "lstm": lstm,
    "in_a_branch": lambda x: paddle.static.nn.cond(x.sum() > 0, x.erf, x.atan),
}


def to_float32_digits(outputs, wanted):
    assert [out.dtype for out in outputs] == [want.dtype for want in wanted]
    assert_same(*([array.astype("float32") for array in side] for side in (outputs, wanted)))


test_fp32 = table(
    **{
        name: case(function, fixed(IMAGE, 1, 3), options={"fp32": True}, compare=to_float32_digits)
        for name, function in LACKING.items()
    }
)


@pytest.mark.parametrize("name", LACKING)
def test_the_refusal_names_both_ways_out(name, tmp_path):
    model, (wanted,) = save(LACKING[name], [IMAGE], tmp_path, feeds=[feed([IMAGE])])
    with pytest.raises(p2o.ConversionError, match=r"--fp32.*--target onnx"):
        p2o.to_onnx(model)
    proto = p2o.to_onnx(model, target="onnx")
    onnx.checker.check_model(proto, full_check=True)
    assert "to: int = 1>" not in onnx.printer.to_text(proto)
    to_float32_digits(onnx.reference.ReferenceEvaluator(proto).run(None, feed([IMAGE])), wanted)


def test_what_the_runtime_has_stays_in_float64(tmp_path):
    model, (wanted,) = save(lambda x: [x.exp() @ x.T, x.erf()], [IMAGE[0, 0]], tmp_path, feeds=[feed([IMAGE[0, 0]])])
    np.testing.assert_allclose(run(p2o.to_onnx(model, fp32=True), feed([IMAGE[0, 0]]))[0], wanted[0], rtol=1e-12)


def test_a_target_without_float64_gets_none_inside_a_float32_model(tmp_path):
    inputs = feed([floats(9, low=3, high=9)])
    model, (wanted,) = save(lambda x: [x.lgamma(), x.log2()], inputs.values(), tmp_path, feeds=[inputs])
    with pytest.raises(p2o.ConversionError, match="--fp32"):
        p2o.to_onnx(model, target="tensorrt")
    proto = p2o.to_onnx(model, target="tensorrt", fp32=True)
    assert "double" not in onnx.printer.to_text(proto)
    assert_same(run(proto, inputs), wanted)


def test_an_antialiased_resize_has_the_float32_ratio_of_paddle(tmp_path):
    model, (wanted,) = save(
        lambda x: F.interpolate(x, [4, 7], mode="bilinear", antialias=True), [IMAGE], tmp_path, feeds=[feed([IMAGE])]
    )
    np.testing.assert_allclose(run(p2o.to_onnx(model), feed([IMAGE]))[0], wanted[0], rtol=1e-10)
