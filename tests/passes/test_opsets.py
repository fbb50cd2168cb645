"""One model at every opset, and the refusals that name a higher one."""

import numpy as np
import onnx
import p2o
import paddle
import paddle.nn.functional as F
import pytest
from support.cases import assert_same, feed, fixed, floats, ints, run, save, weight

X = floats(2, 4, 7, 8)


def everything_that_changed(x):
    """The ops whose attributes became inputs, and those that old opsets decompose."""
    y = F.max_pool2d(F.pad(x, [1, 2, 0, 1], value=0.5), 3, 2, ceil_mode=True)
    y = F.interpolate(F.hardswish(y.clip(-1, 1.5)), scale_factor=2)
    first, second = F.softmax(y[:, :, 1:-1], axis=1).split([1, 3], axis=-3)
    normed = F.layer_norm(F.gelu(second), second.shape[-1:], weight(floats(second.shape[-1])))
    return first.squeeze(1).unsqueeze(-1).sum(1), normed.mean([-1, 2]), paddle.topk(x, 2)[0], x[..., ::-2] >= 0.5


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    return save(everything_that_changed, [X], tmp_path_factory.mktemp("opsets"), feeds=[feed([X])])


@pytest.mark.parametrize("opset", range(9, 25))
def test_each_opset_is_right_and_has_its_lowest_ir_version(saved, opset):
    model, (wanted,) = saved
    proto = p2o.to_onnx(model, opset=opset)
    assert [(entry.domain, entry.version) for entry in proto.opset_import] == [("", opset)]
    assert proto.ir_version == onnx.helper.find_min_ir_version_for(proto.opset_import)
    assert_same(run(proto, feed([X])), wanted)


def test_a_refusal_names_each_op_and_the_lowest_opset(tmp_path):
    model, _ = save(lambda x, bits: (x.cumsum(1), bits & bits[0]), [X, ints(2, 3)], tmp_path)
    with pytest.raises(p2o.ConversionError, match="--opset 18") as refusal:
        p2o.to_onnx(model, opset=9)
    assert {(one.op, one.lowest_opset) for one in refusal.value.problems} == {("bitwise_and", 18), ("cumsum", 11)}
    assert p2o.inspect(model).lowest_opset == 18


def test_only_an_opset_that_was_not_asked_for_is_raised(tmp_path):
    model, _ = save(paddle.bitwise_xor, [ints(2, 3), ints(3)], tmp_path)
    assert p2o.to_onnx(model).opset_import[0].version == 18
    with pytest.raises(p2o.ConversionError, match="needs opset 18"):
        p2o.to_onnx(model, opset=17)


@pytest.mark.parametrize("dtype", ["int8", "int32", "int64"])
@pytest.mark.parametrize("opset", [9, 17])
def test_bitwise_ops_with_a_mask_need_no_newer_opset(opset, dtype, tmp_path):
    def with_masks(x, flags):
        mask = flags.astype(dtype).unsqueeze(1)
        return [[x & bits, bits | x, x ^ bits] for bits in (mask, ~mask)]

    bounds = np.iinfo(dtype)
    inputs = [np.array([bounds.min, bounds.min + 1, -2, -1, 0, 1, 2, 7, bounds.max], dtype), np.array([True, False])]
    model, (wanted,) = save(with_masks, inputs, tmp_path, feeds=[feed(inputs)])
    assert_same(run(p2o.to_onnx(model, opset=opset), feed(inputs)), wanted)


@pytest.mark.parametrize("dtype", ["float32", "int64"])
@pytest.mark.parametrize("mode", ["constant", "reflect", "replicate", "circular"])
@pytest.mark.parametrize("opset", [9, 10])
def test_padding_computed_at_run_time_needs_no_newer_opset(opset, mode, dtype, tmp_path):
    x = (X * 10).astype(dtype)
    amounts = [np.array(pads, "int32") for pads in ([2, 1, 0, 3], [0, 0, 0, 0], [-2, 4, 3, -1])]
    feeds = [feed([x, pads]) for pads in amounts]
    model, answers = save(
        lambda x, pads: F.pad(x, pads, mode, value=7), [x, fixed(amounts[0])], tmp_path, dynamic=True, feeds=feeds
    )
    proto = p2o.to_onnx(model, opset=opset)
    for inputs, wanted in zip(feeds, answers, strict=True):
        assert_same(run(proto, inputs), wanted)


@pytest.mark.parametrize("step", [1, 2, 9, -1, -3])
def test_a_slice_computed_at_run_time_needs_no_newer_opset(step, tmp_path):
    def sliced(x, start, end):
        return paddle.strided_slice(x, [3], start, end, [step])

    pairs = [(0, 8), (1, 6), (-7, -2), (2, 100), (-100, 3), (3, 2**31 - 1)]
    pairs = pairs if step > 0 else [(7, 0), (6, 1), (-2, -7), (100, 2), (5, -100)]
    feeds = [feed([X, np.array([start]), np.array([end])]) for start, end in pairs]
    model, answers = save(sliced, [X, fixed(ints(1)), fixed(ints(1))], tmp_path, dynamic=True, feeds=feeds)
    proto = p2o.to_onnx(model, opset=9)
    for inputs, wanted in zip(feeds, answers, strict=True):
        assert_same(run(proto, inputs), wanted)


@pytest.mark.parametrize("dynamic", [False, True])
def test_ezkl_gets_no_pool_that_pads(dynamic, tmp_path):
    def pools(x):
        return F.max_pool2d(x - 9, 3, 2, 1), F.avg_pool2d(x, 3, 2, "SAME"), F.avg_pool2d(x, 3, 1, 1, exclusive=False)

    model, (wanted,) = save(pools, [X], tmp_path, dynamic=dynamic, feeds=[feed([X])])
    proto = p2o.to_onnx(model, target="ezkl", input_shapes=X.shape)
    settings = [{one.name: one for one in node.attribute} for node in proto.graph.node if "Pool" in node.op_type]
    assert [list(setting["pads"].ints) for setting in settings] == [[0, 0, 0, 0]] * 3
    assert_same(run(proto, feed([X])), wanted)
