"""Reductions, scans, sorting and counting."""

import numpy as np
import paddle
from paddle import _C_ops
from support.cases import bools, case, fixed, floats, ints, table

X, INTEGERS = floats(3, 4, 5), ints(3, 4, 5)
OTHER_SIZES = ((floats(2, 9, 1),), (floats(1, 1, 17),))
LARGE = np.array([[2**53 + 1, 2, -(2**31) - 7, 2**31, 5, 2**32 + 5, 0, 1], [2**31, 1, 2**32, 3, 2**31 + 9, 4, 5, 6]])
REPEATS = np.array([[2, 1, 1, 2, 3, 3, 1], [5, 5, 4, 4, 4, 5, 0], [2, 1, 1, 2, 3, 3, 1]])
WITH_NAN = np.array([[1, np.nan, 3, 2], [np.nan] * 4, [4, 2, 1, 3], [0, 5, np.nan, np.nan]], "float32")
NUMERIC = (paddle.sum, paddle.mean, paddle.prod, paddle.max, paddle.min, paddle.amax, paddle.amin)
TRUTHS = (paddle.all, paddle.any)
POSITIONS = (paddle.argmax, paddle.argmin)


def over(functions, *axes, **options):
    return lambda x: [function(x, axis, **options) for function in functions for axis in axes]


test_reductions = table(
    axes=case(over((*NUMERIC, paddle.logsumexp), None, 1, [-1, 0]), X, more=OTHER_SIZES),
    kept=case(over((*NUMERIC, paddle.logsumexp), None, -2, keepdim=True), X),
    rank_0=case(over((*NUMERIC, paddle.logsumexp, *POSITIONS), None, 0), floats()),
    float64=case(over((*NUMERIC, paddle.logsumexp), -1), X.astype("float64")),
    int64=case(over(NUMERIC, -1), INTEGERS),
    int32=case(over(NUMERIC, 0), INTEGERS.astype("int32")),
    large_sum=case(over([paddle.sum], 0, 1), LARGE[:, 1:].copy()),
    large=case(over((paddle.max, paddle.min, *POSITIONS), 0, 1), LARGE),
    empty_axis=case(over((paddle.sum, paddle.prod, paddle.logsumexp), 1, None), floats(2, 0)),
    empty_mean=case(over([paddle.mean], 1, None), floats(2, 0), dynamic=False),
    empty_batch=case(over((*NUMERIC, *POSITIONS), -1), floats(0, 3)),
    sum_types=case(lambda x, b: [x.sum(1, "float64"), x.sum(1, "int32"), b.sum(0), b.mean(0)], X, bools(3, 4)),
    axis_tensor=case(lambda x, axis: [paddle.sum(x, axis, keepdim=True), paddle.sum(x, axis)], X, fixed(np.array([1]))),
    nansum=case(lambda x: [_C_ops.nansum(x, axes, None, False) for axes in ([], [1])], WITH_NAN),
    var_op=case(lambda x: [_C_ops.var(x, [1], True, True, 1.0), _C_ops.std(x, [], False, False, 0.0)], X),
    mean_all=case(_C_ops.mean_all, X),
    truths=case(over(TRUTHS, None, 0, [1, -1]), bools(3, 2, 2)),
    truths_of_numbers=case(over(TRUTHS, -1, keepdim=True), ints(6, 2, low=-1, high=2).astype("float32") / 2),
    truths_empty=case(over(TRUTHS, None, 1), bools(2, 0)),
    truths_rank_0=case(over(TRUTHS, None), bools()),
    positions=case(over(POSITIONS, None, 0, -1), X),
    positions_kept=case(over(POSITIONS, None, 1, keepdim=True, dtype="int32"), X),
    positions_kept_rank_0=case(over(POSITIONS, None, 0, keepdim=True), floats()),
    positions_of_ties=case(over(POSITIONS, 0, 1), REPEATS),
    variance=case(over((paddle.var, paddle.std), 1), X),
)

DIRECTIONS = [(exclusive, reverse) for exclusive in (False, True) for reverse in (False, True)]

test_scans = table(
    cumsum=case(over([paddle.cumsum], None, 0, -1), X, more=OTHER_SIZES),
    cumsum_int=case(over([paddle.cumsum], 1), LARGE),
    cumsum_directions=case(lambda x: [_C_ops.cumsum(x, 1, False, *flags) for flags in DIRECTIONS], X),
    cumprod=case(over([paddle.cumprod], 0, -1), X, more=OTHER_SIZES),
    cumprod_int=case(over([paddle.cumprod], 1), INTEGERS),
    cumprod_directions=case(lambda x: [_C_ops.cumprod(x, 1, *flags) for flags in DIRECTIONS], X),
    logcumsumexp=case(over([paddle.logcumsumexp], None, 1), X * 60),
    logcumsumexp_directions=case(lambda x: [_C_ops.logcumsumexp(x, 1, False, *flags) for flags in DIRECTIONS], X),
    extremes=case(over((paddle.cummax, paddle.cummin), None, 1), REPEATS),
    extremes_nan=case(over((paddle.cummax, paddle.cummin), -1, dtype="int32"), WITH_NAN),
    rank_0=case(over((paddle.cumsum, paddle.cumprod, paddle.cummax), 0), floats()),
    empty=case(over((paddle.cumsum, paddle.cumprod), 0, 1), floats(0, 3)),
)

MEDIANS = (paddle.median, paddle.nanmedian)

test_order = table(
    topk=case(lambda x: [paddle.topk(x, 2), paddle.topk(x, 3, 0)], X),
    topk_smallest=case(lambda x: paddle.topk(x, 2, -2, largest=False), X),
    topk_int=case(lambda x: paddle.topk(x, 3), LARGE),
    topk_tensor=case(paddle.topk, X, fixed(np.array([3], "int32"))),
    sort=case(lambda x: [paddle.sort(x), paddle.argsort(x, 0), paddle.argsort(x, 1, True)], X, more=OTHER_SIZES),
    stable=case(lambda x: [paddle.argsort(x, -1, down, stable=True) for down in (False, True)], ints(2, 70)),
    sort_empty=case(over([paddle.argsort], 0, 1), floats(0, 3)),
    rank_0=case(lambda x: [paddle.topk(x, 1), paddle.argsort(x), paddle.kthvalue(x, 1), paddle.median(x)], floats()),
    kthvalue=case(lambda x: [paddle.kthvalue(x, 2), paddle.kthvalue(x, 3, 0, True)], X),
    mode=case(lambda x: [paddle.mode(x), paddle.mode(x, 0, True)], REPEATS),
    median=case(over(MEDIANS, None, 1, -1), X),
    median_lower=case(over(MEDIANS, None, 1, keepdim=True, mode="min"), X),
    median_empty=case(over(MEDIANS, 1), floats(3, 0), dynamic=False),
    median_int=case(over(MEDIANS, 1), INTEGERS),
    median_nan=case(over(MEDIANS, 1), WITH_NAN),
    median_lower_nan=case(over(MEDIANS, 1, mode="min"), WITH_NAN),
    nanmedian_axes=case(over([paddle.nanmedian], [0, 2], keepdim=True), X),
)

BOUNDS = np.array([[1, 3, 3, 7], [-2, 0, 4, 5]], "float32")
SOUGHT = np.array([[3, 0, 8, np.nan, 7], [np.inf, -np.inf, 4, 4.5, -2]], "float32")

test_counting = table(
    nonzero=case(paddle.nonzero, INTEGERS),
    nonzero_float=case(lambda x: paddle.nonzero(x, as_tuple=True), WITH_NAN),
    nonzero_none=case(paddle.nonzero, np.zeros((2, 3), bool)),
    unique=case(lambda x: paddle.unique(x, True, True, True), REPEATS),
    unique_values=case(paddle.unique, REPEATS.astype("float32")),
    unique_slices=case(lambda x: [paddle.unique(x, True, True, True, axis) for axis in (0, 1)], REPEATS),
    unique_int32=case(lambda x: paddle.unique(x, return_counts=True, dtype="int32"), REPEATS.astype("int32")),
    consecutive_counts_summed=case(lambda x: paddle.unique_consecutive(x * 1.0, True, True)[2].sum(), REPEATS),
    consecutive_counts_overwritten=case(
        lambda x: paddle.static.setitem(paddle.unique_consecutive(x * 1.0, True, True)[2], np.s_[:], x[0, 0]), REPEATS
    ),
    consecutive=case(lambda x: [paddle.unique_consecutive(x, True, True, axis) for axis in (None, 1)], REPEATS),
    searchsorted=case(lambda s, v: [paddle.searchsorted(s, v), paddle.searchsorted(s, v, True, True)], BOUNDS, SOUGHT),
    bucketize=case(paddle.bucketize, X * 3, np.array([-2, 0, 1, 4])),
    bincount=case(lambda x: [paddle.bincount(x), paddle.bincount(x, minlength=9)], REPEATS[1]),
    bincount_weights=case(paddle.bincount, REPEATS[0].astype("int32"), floats(7)),
    bincount_int_weights=case(paddle.bincount, REPEATS[0], ints(7)),
    bincount_empty=case(lambda x: paddle.bincount(x, minlength=2), ints(0)),
    histogram=case(lambda x: [paddle.histogram(x, 7), paddle.histogram(x, 4, -1, 1)], X),
    histogram_int=case(lambda x: [paddle.histogram(x, 4), paddle.histogram(x * 0, 3)], REPEATS),
    histogram_density=case(lambda x: [paddle.histogram(x, 5, -1, 2, x * x, dense) for dense in (False, True)], X),
)
