"""A bfloat16 model gets float32 ends and arithmetic, unless the target has that type."""

import numpy as np
import onnx
import p2o
import paddle
import pytest
from paddle.static import nn
from support.cases import floats, run, save

X = floats(2, 4)


def bits(array):
    """Paddle's bfloat16, as numpy holds it."""
    return (array.view("uint32") >> 16).astype("uint16")


def numbers(array):
    return (array.astype("uint32") << 16).view("float32")


def layer(x):
    table = paddle.create_parameter([4], "bfloat16", default_initializer=paddle.nn.initializer.Constant(1.25))
    y = paddle.maximum(x * table - 0.5, paddle.full_like(x, -1))
    chosen = nn.cond(x.astype("float32").sum() > 0, lambda: paddle.full([], 3, "bfloat16"), y.sum)
    return [y, chosen, (x.astype("float32") / 3).astype("bfloat16")]


@pytest.fixture(params=[False, True], ids=["static", "dynamic"])
def saved(request, tmp_path):
    return save(layer, [bits(X)], tmp_path, dynamic=request.param, feeds=[{"x0": bits(X)}])


@pytest.mark.parametrize("opset", [13, 17])
def test_the_file_takes_and_gives_float32(saved, opset):
    model, (wanted,) = saved
    found = run(p2o.to_onnx(model, opset=opset), {"x0": numbers(bits(X))})
    for got, want in zip(found, wanted, strict=True):
        np.testing.assert_allclose(got, numbers(want), rtol=2**-6, atol=2**-7, strict=True)
    assert not (found[2].view("uint32") & 0xFFFF).any(), "the model's own cast still rounds"


def test_a_target_that_has_the_type_keeps_it(saved):
    graph = p2o.to_onnx(saved[0], target="onnx", opset=22).graph
    assert {end.type.tensor_type.elem_type for end in [*graph.input, *graph.output]} == {onnx.TensorProto.BFLOAT16}


def test_verify_compares_it_with_paddle(tmp_path):
    model, _ = save(lambda x: layer(x)[0], [bits(X)], tmp_path)
    assert p2o.verify(model, p2o.convert(model, tmp_path / "model.onnx").path).ok


def test_export_compares_it_with_the_layer(tmp_path):
    class Scaled(paddle.nn.Layer):
        def forward(self, x):
            return x * x - 0.5

    spec = [paddle.static.InputSpec([None, 4], "bfloat16")]
    assert p2o.export(Scaled(), tmp_path / "model.onnx", spec).warnings == []
