"""The sign of a zero, and the rounding in a narrow type, where a later op shows them."""

import numpy as np
import p2o
import paddle
import paddle.nn.functional as F
from support.cases import case, floats, save, table

ZEROS = np.float32([0, -0.0, -0.3, 0.3, -2, 2])


def shown(*values):
    """Each way in which the sign of a zero decides a result."""
    return [[paddle.reciprocal(x), paddle.atan2(x, paddle.full_like(x, -1)), paddle.atan2(x, x)] for x in values]


test_zero_signs = table(
    as_given=case(shown, ZEROS),
    scaled=case(lambda x: shown(-x, x * 2, x * 0, x / -2, x + 0), ZEROS),
    scaled_twice=case(lambda x: shown(paddle.minimum(x, paddle.zeros_like(x)) * -2, (-x).tanh()), ZEROS),
    added_to_zeros=case(lambda x: shown(x + paddle.zeros_like(x), x + paddle.zeros([1])), ZEROS),
    summed=case(lambda x: shown(x.sum(1), x.mean(1), x.cumsum(1), paddle.add_n([x, x])), ZEROS[:, None]),
    chosen=case(lambda x: shown(paddle.where(x < 1, x, -x), x.trunc(), x.sign(), F.hardshrink(x)), ZEROS),
    pooled=case(lambda x: shown(F.avg_pool2d(F.pad(x, [2, 2, 2, 2]), 2)), floats(1, 1, 2, 2)),
    lone_term=case(lambda x: shown(x.sum()), np.array(-0.0, "float32")),
    flow_angle=case(lambda u, v: paddle.atan2(-v, -u), np.float32([0, 1, -1, 0]), np.float32([0, 0, 0, 1])),
)


def test_a_zero_costs_nothing_where_its_sign_does_not_show(tmp_path):
    model, _ = save(lambda x: (-x).exp() / (x.abs().sum() * 2), [floats(3)], tmp_path)
    for optimize in (True, False):
        ops = {node.op_type for node in p2o.to_onnx(model, optimize=optimize).graph.node}
        assert ops.isdisjoint({"Add", "Sub"})


def by_way_of(middle, *ends):
    return lambda x: [x.cast(middle).cast(end) for end in ends]


NEARLY_WHOLE = np.array([3.99999999, 3.9995, 0.5, 1e-60, 1e-10])
HALVES = np.float16([11.0234375, 1]), np.float16([2.205078125, 1])

test_narrowed = table(
    half_to_byte=case(by_way_of("float16", "int8"), NEARLY_WHOLE.astype("float32")),
    single_to_short=case(by_way_of("float32", "int16", "uint8"), NEARLY_WHOLE),
    half_to_truth=case(by_way_of("float16", "bool"), NEARLY_WHOLE),
    integer_to_truth=case(by_way_of("int32", "bool"), NEARLY_WHOLE),
    byte_to_truth=case(by_way_of("uint8", "bool"), np.array([256, 1, 0])),
    quotient_of_halves=case(lambda x, y: paddle.divide(x, y, rounding_mode="trunc"), *HALVES),
    sum_of_halves=case(lambda x: paddle.equal(y := x + 1, paddle.concat([y[:1], y[1:]])), floats(64, dtype="float16")),
    logarithm_of_halves=case(lambda x: paddle.divide(x, x.log1p(), rounding_mode="trunc"), np.float16([-6e-8, -8e-5])),
)
