"""Another height or width than the one that was saved. The file must be the model as Python builds it at that size."""

import p2o
import paddle
import paddle.nn.functional as F
import pytest
from support.cases import assert_same, floats, run, save, weight

SAVED = floats(1, 4, 16, 20)
WANTED = floats(2, 4, 24, 12)


def conv(x, channels=4, **options):
    return F.conv2d(x, weight(floats(channels, x.shape[1], 3, 3) / 4), weight(floats(channels)), **options)


def attention(x):
    tokens = x.flatten(2).transpose([0, 2, 1])
    tokens = F.layer_norm(tokens, 4, weight(floats(4)), weight(floats(4, seed=1)))
    return (F.softmax(tokens @ tokens.transpose([0, 2, 1]) * 0.7) @ tokens).mean(1)


def classifier(x):
    maps = F.max_pool2d(F.hardswish(conv(x, 16, stride=2, padding=1)), 3, 2, 1)
    return F.adaptive_avg_pool2d(maps, 1).reshape([-1, 16]) @ weight(floats(16, 5))


INDEPENDENT = {
    "classifier": classifier,
    "decoder": lambda x: paddle.concat([x, F.interpolate(F.avg_pool2d(x, 2), scale_factor=2, mode="bilinear")], 1),
    "gate": lambda x: x * F.sigmoid(conv(x.mean([2, 3], keepdim=True), padding=1)),
    "border": lambda x: conv(F.pad(x, [1, 1, 1, 1], "reflect")),
    "focus": lambda x: paddle.concat([x[:, :, ::2, ::2], x[:, :, 1::2, 1::2]], 1)[:, :5],
    "pyramid": lambda x: F.max_pool2d(x, 5, 1, 2),
    "rows": lambda x: x.reshape([0, 2, 2, -1]),
    "normalised": lambda x: (x - 0.45) / 0.225,
    "size_from_the_graph": lambda x: F.interpolate(conv(x), paddle.shape(x)[2:]),
    "attention": attention,
}
BAKED = {
    "flattened": ("matmul", lambda x: x.flatten(1) @ weight(floats(1280, 5))),
    "resized": ("nearest_interp", lambda x: F.interpolate(x[..., ::2], x.shape[2:])),
    "reshaped": ("reshape", lambda x: x.flatten(2).reshape([1, 4, -1, x.shape[3]])),
    "positions": ("add", lambda x: x + weight(floats(16, 20))),
    "coordinates": ("concat", lambda x: paddle.concat([x, weight(floats(1, 2, 16, 20))], 1)),
    "mean_by_hand": ("scale", lambda x: x.sum([2, 3]) / (x.shape[2] * x.shape[3])),
    "grid_units": ("scale", lambda x: x * (2 / (x.shape[3] - 1))),
    "root": ("scale", lambda x: x * x.shape[3] ** -0.5),
    "pixels": ("multiply", lambda x: x.mean([2, 3]) * paddle.to_tensor([20.0, 16.0, 20.0, 16.0])),
    "clipped": ("clip", lambda x: x.clip(0, x.shape[3] - 1)),
    "whole_pool": ("pool2d", lambda x: F.avg_pool2d(x, x.shape[2:])),
    "half_pool": ("pool2d", lambda x: F.adaptive_avg_pool2d(x, [8, 10])),
    "left_half": ("slice", lambda x: x[..., : x.shape[3] // 2]),
    "right_half": ("slice", lambda x: x[..., x.shape[3] // 2 :]),
    "filled_up": ("pad3d", lambda x: F.pad(x, [0, -x.shape[3] % 8, 0, -x.shape[2] % 8])),
    "filled_by_nothing": ("pad3d", lambda x: F.pad(x, [0, -x.shape[3] % 4, 0, -x.shape[2] % 4], "replicate")),
    "scaled_to_a_size": ("nearest_interp", lambda x: F.interpolate(x, scale_factor=25 / x.shape[3])),
    "spread": ("expand", lambda x: x.mean([2, 3], keepdim=True).expand(x.shape)),
    "shifted": ("roll", lambda x: x.roll(x.shape[3] // 3, 3)),
}


@pytest.mark.parametrize("name", INDEPENDENT)
def test_a_size_that_nothing_depends_on(name, tmp_path):
    model, _ = save(INDEPENDENT[name], [SAVED], tmp_path / "saved")
    _, (both,) = save(INDEPENDENT[name], [WANTED], tmp_path, feeds=[{"x0": WANTED}])
    for shape in ([2, 4, 24, 12], ["batch", 4, "height", "width"]):
        assert_same(run(p2o.to_onnx(model, input_shapes={"x0": shape}), {"x0": WANTED}), both)
    proto = p2o.to_onnx(model, input_shapes={"x0": [1, 4, 24, 12]})
    assert_same(run(proto, {"x0": WANTED[:1]}), [both[0][:1]])
    assert all(size.dim_value for size in proto.graph.output[0].type.tensor_type.shape.dim)


@pytest.mark.parametrize("shape", [[1, 4, 32, 40], [1, 4, "height", "width"]])
@pytest.mark.parametrize("name", BAKED)
def test_a_size_that_may_be_baked_in_names_the_op(name, shape, tmp_path):
    op, function = BAKED[name]
    model, _ = save(function, [SAVED], tmp_path)
    with pytest.raises(p2o.ConversionError, match="saved input size") as refusal:
        p2o.to_onnx(model, input_shapes={"x0": shape})
    assert refusal.value.problems[0].op == op


def test_verify_runs_paddle_at_the_new_size(tmp_path):
    model, _ = save(classifier, [SAVED], tmp_path)
    report = p2o.convert(model, tmp_path / "out.onnx", input_shapes={"x0": [1, 4, 24, 12]}, verify=True)
    assert report.verification.ok
