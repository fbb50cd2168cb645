"""Changing a size that the model was saved with. Each sample must get the answer that it gets alone."""

import numpy as np
import p2o
import paddle
import paddle.nn.functional as F
import pytest
from support.cases import assert_same, floats, run, save, weight

SAMPLES = floats(3, 4, 6, 6)


def attention(x):
    tokens = x.reshape([1, 4, 36]).transpose([0, 2, 1]).reshape([1, 36, 2, 2]).transpose([0, 2, 1, 3])
    return (F.softmax(tokens @ tokens.transpose([0, 1, 3, 2])) @ tokens).reshape([1, -1])


FOLLOWED = {
    "flatten": lambda x: F.max_pool2d(x, 2).flatten(1) @ weight(floats(36, 5)),
    "baked_reshape": lambda x: x.reshape([1, -1]) @ weight(floats(144, 5)),
    "attention": attention,
    "windows": lambda x: x.reshape([-1, 3, 6]).sum(1).reshape([1, 48]),
    "time_first": lambda x: x.flatten(2).transpose([2, 0, 1]).reshape([36, 1, 2, 2]).sum(0),
    "resize": lambda x: F.interpolate(x, [9, 12], mode="bilinear"),
}
LOST = {
    "slice": lambda x: x[0],
    "squeeze": lambda x: x.squeeze(0),
    "mean": lambda x: x - x.mean(),
    "concat": lambda x: paddle.concat([x, weight(floats(1, 2, 6, 6))], 1),
    "reshape": lambda x: x.transpose([1, 0, 2, 3]).reshape([144]),
}


@pytest.mark.parametrize("batch", ["batch", 3])
@pytest.mark.parametrize("name", FOLLOWED)
def test_a_freed_batch(name, batch, tmp_path):
    model, alone = save(FOLLOWED[name], [SAMPLES[:1]], tmp_path, feeds=[{"x0": one[None]} for one in SAMPLES])
    proto = p2o.to_onnx(model, input_shapes={"x0": [batch, 4, 6, 6]})
    assert_same(run(proto, {"x0": SAMPLES}), [np.concatenate([answer for (answer,) in alone])])
    first = proto.graph.output[0].type.tensor_type.shape.dim[0]
    assert (first.dim_param or first.dim_value) == batch


@pytest.mark.parametrize("op", LOST)
def test_a_batch_that_cannot_be_followed(op, tmp_path):
    model, _ = save(LOST[op], [SAMPLES[:1]], tmp_path)
    with pytest.raises(p2o.ConversionError, match="again with None") as refusal:
        p2o.to_onnx(model, input_shapes={"x0": ["batch", 4, 6, 6]})
    assert [problem.op for problem in refusal.value.problems] == [op]
