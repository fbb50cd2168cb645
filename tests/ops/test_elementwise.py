"""Arithmetic, elementary functions, comparisons and bits."""

import numpy as np
import paddle
from paddle import _C_ops
from support.cases import bools, case, fixed, floats, ints, table, weight

X, Y = floats(2, 3, 4), floats(3, 1, seed=1)
POSITIVE, UNIT = floats(3, 4, low=0.1, high=9), floats(3, 4, low=-0.95, high=0.95)
SPECIAL = np.array([np.nan, np.inf, -np.inf, 0.0, -0.0, 1.0, -1.0, 0.5, -2.5, 1.5, 0.1, 7.0], "float32")
DIVIDENDS, DIVISORS = ints(9, 1, low=-20, high=21), np.array([-7, -2, -1, 1, 3, 5])
LARGE = np.array([2**53 + 1, -(2**53) - 1, 2**31, 2**32 + 5, -(2**31) - 7, 3, 0, 2**62 + 1])
EMPTY, SCALAR = floats(2, 0, 4), floats()


def each(*functions):
    return lambda *inputs: [function(*inputs) for function in functions]


def pairs(values):
    """Every pair of the values, as two vectors."""
    return np.repeat(values, len(values)), np.tile(values, len(values))


BASIC = each(paddle.add, paddle.subtract, paddle.multiply, paddle.divide, paddle.maximum, paddle.minimum)
DIVISIONS = each(paddle.floor_divide, paddle.remainder)

test_arithmetic = table(
    broadcast=case(BASIC, X, Y),
    special=case(BASIC, *pairs(SPECIAL)),
    rank_0=case(BASIC, SCALAR, X),
    empty=case(BASIC, EMPTY, floats(4)),
    float64=case(BASIC, X.astype("float64"), Y.astype("float64")),
    promoted=case(BASIC, X, Y.astype("float64")),
    integers=case(BASIC, DIVIDENDS, DIVISORS),
    large_extremes=case(each(paddle.maximum, paddle.minimum), *pairs(LARGE)),
    int8_wraps=case(paddle.add, *pairs(np.array([127, -128, 5], "int8"))),
    bools=case(each(paddle.add, paddle.multiply), *pairs(np.array([True, False]))),
    with_parameter=case(lambda x: x * weight(Y) - weight(Y), X),
    divisions_int64=case(DIVISIONS, DIVIDENDS, DIVISORS),
    divisions_large=case(DIVISIONS, LARGE[:, None], DIVISORS),
    divisions_int32=case(DIVISIONS, DIVIDENDS.astype("int32"), DIVISORS.astype("int32")),
    floor_divide_int8=case(paddle.floor_divide, np.array([-128, 127, -7], "int8"), np.array([3, -2, 2], "int8")),
    divisions_of_sizes=case(lambda x: [x.shape[2] // paddle.shape(x)[1], -paddle.shape(x) // 2], X),
    divisions_float=case(DIVISIONS, X * 5, Y),
    divisions_special=case(DIVISIONS, *pairs(SPECIAL)),
    trunc_divide=case(lambda x, y: paddle.divide(x, y, rounding_mode="trunc"), X * 5, Y, op="trunc_divide"),
    trunc_divide_int=case(lambda x, y: paddle.divide(x, y, rounding_mode="trunc"), DIVIDENDS, DIVISORS),
    pow=case(lambda x: [paddle.pow(x, y) for y in (2, 3, 0.5, -1.5, 0)], POSITIVE, op="pow"),
    pow_negative_base=case(lambda x: [paddle.pow(x, y) for y in (2, 3, 0.5, -2)], X),
    pow_int=case(lambda x: [paddle.pow(x, 3), paddle.pow(x, 2.5)], ints(5, dtype="int32")),
    elementwise_pow=case(paddle.pow, *pairs(SPECIAL), op="elementwise_pow"),
    elementwise_pow_int=case(paddle.pow, np.array([[-3], [-1], [1], [2], [7]]), np.arange(-2, 9)),
    skipping_nan=case(each(paddle.fmax, paddle.fmin), *pairs(SPECIAL)),
    fmax_int=case(each(paddle.fmax, paddle.fmin), DIVIDENDS, DIVISORS),
    atan2=case(paddle.atan2, *pairs(SPECIAL)),
    copysign=case(lambda x, y: 1 / paddle.copysign(x, y), *pairs(SPECIAL)),
    copysign_int=case(paddle.copysign, DIVIDENDS, DIVISORS),
    heaviside=case(paddle.heaviside, *pairs(SPECIAL)),
    lerp=case(lambda x, y: [paddle.lerp(x, y, 0.3), paddle.lerp(x, y, y)], X, Y),
    add_n=case(lambda x: [paddle.add_n([x, x * x, x]), paddle.add_n([x])], X),
    add_n_int=case(lambda x: paddle.add_n([x, x * x, x]), DIVIDENDS),
    scale=case(lambda x: [paddle.scale(x, 2, 0.5), paddle.scale(x, 3, -1, False), -x, x / 3, (x + 1).abs()], X),
    scale_float64=case(lambda x: [x * 0.1, (x + 0.1).abs(), x / 3], X.astype("float64")),
    scale_int=case(lambda x: [paddle.scale(x, 0.5, 1.5), paddle.scale(x, 2.5, -1.5, False), x * 0.5], DIVIDENDS),
    scale_large=case(lambda x: [(x + (2**40 + 1)).abs(), (x - 1).abs()], LARGE),
    scale_by_tensor=case(lambda x, factor: paddle.scale(x, factor, 1.0), X, floats(1)),
    increment=case(lambda x: _C_ops.increment(x, 3.0), ints(1), op="increment", dynamic=False),
    clip=case(lambda x: [x.clip(-1, 1), x.clip(min=0), x.clip(max=0.5), x.clip()], SPECIAL),
    clip_int=case(lambda x: [x.clip(-1, 5), x.clip(min=1), x.clip(max=3)], LARGE),
    clip_int32=case(lambda x: [x.clip(-1, 5), x.clip(min=1), x.clip(-1.5, 2.5)], DIVIDENDS.astype("int32")),
    clip_by_tensors=case(paddle.clip, X, fixed(floats(1, high=0)), floats(low=0)),
    cast=case(lambda x: [x.cast(to) for to in ("bool", "int8", "int32", "int64", "float16", "float64")], X * 9),
    cast_int=case(lambda x: [x.cast(to) for to in ("bool", "uint8", "int16", "int32", "float32")], LARGE),
)

ROUNDINGS = each(paddle.ceil, paddle.floor, paddle.round, paddle.trunc, paddle.sign, paddle.abs)
LOGARITHMS = each(paddle.log, paddle.log2, paddle.log10, paddle.log1p, paddle.exp, paddle.expm1)
POWERS_OF_2, POWERS_OF_10 = np.float32(2.0 ** np.arange(-30, 40)), np.float32(10.0 ** np.arange(10))
ROOTS = each(paddle.sqrt, paddle.rsqrt, paddle.square, paddle.reciprocal)
CURVES = each(paddle.sin, paddle.cos, paddle.tan, paddle.sinh, paddle.cosh, paddle.asinh, paddle.atanh)

test_elementary = table(
    roundings=case(ROUNDINGS, SPECIAL),
    roundings_int=case(ROUNDINGS, LARGE),
    round_decimals=case(lambda x: [paddle.round(x, 1), paddle.round(x, -1)], X * 30),
    rint=case(_C_ops.rint, SPECIAL),
    logarithms=case(LOGARITHMS, POSITIVE),
    logarithms_special=case(LOGARITHMS, SPECIAL),
    logarithms_int=case(LOGARITHMS, ints(4, low=1)),
    logarithms_float64=case(LOGARITHMS, POSITIVE.astype("float64")),
    whole_logarithms=case(lambda x, y: [x.log2().floor(), y.log10().floor()], POWERS_OF_2, POWERS_OF_10),
    near_zero=case(each(paddle.log1p, paddle.expm1), X * 1e-6),
    roots=case(ROOTS, X),
    roots_of_zero=case(ROOTS, np.array([0.0, -0.0], "float32")),
    curves=case(CURVES, UNIT),
    curves_float64=case(CURVES, UNIT.astype("float64")),
    inverses=case(each(paddle.asin, paddle.acos, paddle.atan, paddle.erf, paddle.acosh), SPECIAL),
)

RELATIONS = each(
    paddle.equal, paddle.not_equal, paddle.less_than, paddle.less_equal, paddle.greater_than, paddle.greater_equal
)
CONNECTIVES = each(paddle.logical_and, paddle.logical_or, paddle.logical_xor, lambda x, _: paddle.logical_not(x))
KINDS = each(paddle.isnan, paddle.isinf, paddle.isfinite)

test_comparisons = table(
    floats=case(RELATIONS, *pairs(SPECIAL)),
    integers=case(RELATIONS, LARGE[:, None], LARGE - 1),
    bools=case(RELATIONS, *pairs(np.array([True, False]))),
    promoted=case(RELATIONS, DIVIDENDS, SCALAR),
    logical=case(CONNECTIVES, bools(3, 4), bools(4)),
    logical_numbers=case(CONNECTIVES, *pairs(SPECIAL)),
    kinds=case(KINDS, SPECIAL),
    kinds_int=case(KINDS, DIVIDENDS),
    isclose=case(each(paddle.isclose, lambda x, y: paddle.isclose(x, y, 0.3, 0.2, True)), *pairs(SPECIAL)),
    allclose=case(lambda x: [paddle.allclose(x, x + 1e-3), paddle.allclose(x, x + 1e-3, atol=0.01)], X),
    equal_all=case(lambda x, y: [x.equal_all(other) for other in (x, -x, y, x.flatten())], X, X.reshape(4, 3, 2)),
    where=case(paddle.where, bools(2, 1, 4), X, Y),
    where_int=case(lambda c, x: paddle.where(c, x, 7), bools(9, 1), DIVIDENDS),
    masked_fill=case(lambda x, mask: paddle.masked_fill(x, mask, -np.inf), X, bools(3, 1), op="masked_fill"),
    masked_fill_tensor=case(paddle.masked_fill, DIVIDENDS, bools(9, 4), ints()),
)

BITWISE = each(paddle.bitwise_and, paddle.bitwise_or, paddle.bitwise_xor)


def shifts(dtype):
    bounds = np.iinfo(dtype)
    values = np.array([bounds.min, bounds.max, bounds.min + 77, 1, 0, 93], dtype)[:, None]
    distances = np.array([0, 1, 3, bounds.bits - 2, bounds.bits - 1, bounds.bits, 100, -1]).astype(dtype)
    right = paddle.bitwise_right_shift
    return case(each(paddle.bitwise_left_shift, right, lambda x, y: right(x, y, False)), values, distances)


test_bits = table(
    bools=case(BITWISE, bools(3, 4), bools(4)),
    integers=case(BITWISE, LARGE[:, None], DIVISORS),
    inverted=case(lambda *inputs: [~x for x in inputs], bools(4), LARGE, ints(4, low=0, high=256, dtype="uint8")),
    **{f"shifts_{dtype}": shifts(dtype) for dtype in ("uint8", "int8", "int32", "int64")},
)
