"""A listed limit that a model is sure to hit is a warning."""

import numpy as np
import p2o
import paddle
import pytest
from support.cases import feed, floats, run, save

X = floats(2, 40)


def mask(x):
    return (x > 0).astype("int32")


def warnings_of(function, folder):
    model, _ = save(function, [X], folder)
    warnings = p2o.convert(model, folder / "out.onnx").warnings
    assert p2o.inspect(model).warnings == warnings
    return warnings


@pytest.mark.parametrize(
    ("op", "function"),
    [
        ("argsort", lambda x: mask(x).argsort(descending=True)),
        ("argsort", lambda x: (1 - mask(x).astype("float32")).T.argsort(0)),
        ("argsort", lambda x: ((x * 99).astype("int64") % 5).argsort()),
        ("argsort", lambda x: (x * 9).clip(0, 7).astype("int64").argsort()),
        ("argsort", lambda x: x.argmax(0).argsort()),
        ("argsort", lambda x: mask(x).sum(0).argsort()),
        ("topk", lambda x: mask(x).topk(3)[1]),
        ("print", lambda x: paddle.static.Print(x) * 2),
    ],
)
def test_a_limit_that_is_sure_to_be_hit(op, function, tmp_path):
    (warning,) = warnings_of(function, tmp_path)
    assert warning.startswith(f"`{op}` (op ")


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x.argsort(),
        lambda x: x.argsort().argsort(),
        lambda x: mask(x).argsort(stable=True),
        lambda x: mask(x).sort(),
        lambda x: mask(x)[:, :16].argsort(),
    ],
)
def test_a_near_miss_gives_no_warning_and_paddles_answer(function, tmp_path):
    assert warnings_of(function, tmp_path) == []
    model, ((wanted,),) = save(function, [X], tmp_path, feeds=[feed([X])])
    np.testing.assert_array_equal(run(p2o.to_onnx(model), feed([X]))[0], wanted)


def test_the_warning_names_the_layer_and_counts_the_other_ops(tmp_path):
    class Order(paddle.nn.Layer):
        def forward(self, x):
            return mask(x).argsort() + mask(-x).argsort()

    model = paddle.nn.Sequential(Order())
    paddle.jit.save(model, str(tmp_path / "model"), [paddle.static.InputSpec([None, 40])])
    (warning,) = p2o.convert(tmp_path / "model.json", tmp_path / "out.onnx").warnings
    assert "Order" in warning and "and 1 more" in warning and "stable=True" in warning
