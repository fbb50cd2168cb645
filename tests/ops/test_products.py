"""Products of vectors and matrices."""

import itertools

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import _C_ops
from support.cases import case, fixed, floats, ints, table, weight

A, B, V = floats(3, 4), floats(4, 5), floats(4)
STACK = floats(2, 3, 4)
PAIR = fixed(A, 1), fixed(floats(3, 5), 1)


def einsum(equation, *inputs):
    return case(lambda *operands: paddle.einsum(equation, *operands), *inputs, op="einsum")


test_products = table(
    matmul=case(paddle.matmul, A, B),
    matmul_broadcast=case(paddle.matmul, floats(2, 1, 3, 4), floats(5, 4, 2)),
    matmul_transposed=case(lambda x, y: paddle.matmul(x, y, True, True), STACK, floats(5, 3)),
    matmul_vectors=case(lambda x, v: [x @ v, v @ v, paddle.matmul(v, x, True, True)], STACK, V),
    matmul_of_transposed_and_cast=case(lambda x, y: x.transpose([1, 2, 0]).cast("float32") @ y, ints(4, 2, 3), B),
    matmul_weight=case(lambda x: paddle.matmul(x, weight(A), transpose_y=True), STACK),
    matmul_int=case(paddle.matmul, ints(3, 4), ints(4, 2)),
    matmul_float64=case(paddle.matmul, A.astype("float64"), B.astype("float64")),
    matmul_mixed_then_scaled=case(lambda x, y: x[:, :2] * (x @ y), A * 3, ints(4, 2)),
    matmul_mixed=case(lambda x, y: [x @ y, y.T @ x.T], A * 3, ints(4, 2)),
    matmul_empty=case(lambda x, y: [x @ y, paddle.matmul(x, x, True)], floats(0, 4), B),
    matmul_with_flatten=case(lambda x: _C_ops.matmul_with_flatten(x, weight(floats(12, 5)), 1, 1), fixed(STACK, 1, 2)),
    linear=case(lambda x: _C_ops.linear_v2(x, weight(B), weight(floats(5)), False), fixed(STACK, 2), op="linear_v2"),
    linear_transposed=case(
        lambda x: _C_ops.linear_v2(x, weight(A), weight(floats(3)), True),
        fixed(STACK, 2),
        reference=lambda x: x @ weight(A.T.copy()) + weight(floats(3)),
    ),
    fused_linear=case(
        lambda x, y, v: [_C_ops.fused_gemm_epilogue(x, y, v, False, True, how)[0] for how in ("none", "relu", "gelu")],
        *map(fixed, (STACK, floats(128, 4), floats(128))),
        reference=lambda x, y, v: [(out := x @ y.T + v), F.relu(out), F.gelu(out, True)],
    ),
    bmm=case(paddle.bmm, STACK, floats(2, 4, 5)),
    mv=case(paddle.mv, A, V),
    dot=case(lambda x, v: [paddle.dot(x, x), paddle.dot(v, v)], A, V),
    dot_int=case(paddle.dot, ints(5, dtype="int32"), ints(5, dtype="int32", seed=1)),
    addmm=case(lambda c, x, y: [paddle.addmm(c, x, y, beta, 2.0) for beta in (0.5, 0.0)], floats(3, 5), A, B),
    addmm_broadcast=case(paddle.addmm, fixed(floats(5)), fixed(A, 1), fixed(B)),
    baddbmm=case(
        lambda c, x, y: paddle.baddbmm(c, x, y, 0.5, 2.0), floats(2, 3, 5), STACK, floats(2, 4, 5), dynamic=False
    ),
    multi_dot=case(lambda *factors: paddle.linalg.multi_dot(list(factors)), floats(3), A, B, dynamic=False),
    bilinear=case(lambda x, y: F.bilinear(x, y, weight(floats(2, 4, 5)), weight(floats(1, 2))), *PAIR),
    bilinear_no_bias=case(F.bilinear, *PAIR, fixed(floats(2, 4, 5))),
    cross=case(lambda x, y: paddle.cross(x, y, -2), fixed(STACK, 1), fixed(floats(2, 3, 4, seed=1), 1)),
    cross_first_of_3=case(paddle.cross, floats(2, 3, 3), floats(2, 3, 3, seed=1), dynamic=False),
)

test_einsum = table(
    product=einsum("ij,jk->ik", A, B),
    implicit=einsum("kj,ji", A, B),
    capitals=einsum("bQd,bKd->bQK", STACK, floats(2, 5, 4)),
    ellipsis=einsum("...ij,...jk->...ik", floats(2, 2, 3, 4), floats(2, 4, 5)),
    broadcast=einsum("ij,ij->j", A, floats(1, 4)),
    broadcast_first=einsum("...i,...j->...ij", fixed(floats(1, 1, 2), 0, 1), STACK),
    broadcast_whole=einsum("ij,ij->i", fixed(floats(1, 1)), A),
    three=einsum("ij,jk,k->i", A, B, floats(5)),
    total=einsum("ijk->", STACK),
    outer=einsum("i,j->ji", V, floats(3)),
    trace=einsum("ii", floats(4, 4)),
    diagonal=einsum("bii->ib", floats(2, 3, 3)),
    float64=einsum("ij,j", A.astype("float64"), V.astype("float64")),
)

SQUARES = fixed(floats(2, 4, 4), 1, 2)
# The first needs its rows swapped, and the second is singular.
AWKWARD = np.float32([[[0, 2], [3, 0]], [[0, 1], [0, 5]]])

test_elimination = table(
    inverse=case(paddle.inverse, SQUARES),
    inverse_float64=case(paddle.inverse, floats(23, 23, dtype="float64"), more=((floats(1, 1, dtype="float64"),),)),
    inverse_pivots=case(paddle.inverse, AWKWARD[0]),
    det=case(lambda x, y: [paddle.linalg.det(x), paddle.linalg.det(y), paddle.linalg.det(x[0])], SQUARES, AWKWARD),
    solve=case(lambda x, y, v: [paddle.linalg.solve(x, y), paddle.linalg.solve(x, v)], SQUARES, B, V, dynamic=False),
    solve_vectors=case(paddle.linalg.solve, SQUARES, floats(2, 4), dynamic=False),
    matrix_power=case(lambda x: [paddle.linalg.matrix_power(x, n) for n in (0, 1, 6, -1)], SQUARES, dynamic=False),
)

DEFINITE = SQUARES.array @ SQUARES.array.transpose(0, 2, 1) + np.eye(4, dtype="float32")
# Its two triangles differ, and either may be read.
LOPSIDED = fixed(DEFINITE + np.triu(np.full((4, 4), 0.1, "float32"), 1), 1, 2)
EITHER = (False, True)


def triangular_solutions(x, y):
    return [paddle.linalg.triangular_solve(x, y, *flags) for flags in itertools.product(EITHER, repeat=3)]


test_triangles = table(
    slogdet=case(lambda x, y: [paddle.linalg.slogdet(one) for one in (x, y, x[0])], SQUARES, AWKWARD, op="slogdet"),
    slogdet_apart=case(lambda x, y: [_C_ops.slogdet_v2(one) for one in (x, y, x[0])], SQUARES, AWKWARD),
    cholesky=case(lambda x: [paddle.linalg.cholesky(x, upper) for upper in EITHER], LOPSIDED, op="cholesky"),
    cholesky_float64=case(paddle.linalg.cholesky, DEFINITE[0].astype("float64"), more=[(np.float64([[4]]),)]),
    cholesky_solve=case(
        lambda y, x: [paddle.linalg.cholesky_solve(y, x, upper) for upper in EITHER], fixed(B, 0), LOPSIDED
    ),
    triangular_solve=case(triangular_solutions, LOPSIDED, floats(2, 4, 3), op="triangular_solve"),
    one_matrix=case(triangular_solutions, DEFINITE[0], floats(3, 2, 4, 1), more=[(floats(1, 1), floats(1, 1, 1, 5))]),
    batches_broadcast=case(triangular_solutions, fixed(DEFINITE[:, None], 1), floats(3, 4, 2)),
)
