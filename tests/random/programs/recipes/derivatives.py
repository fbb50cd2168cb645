"""What `paddle.grad` adds to a forward pass. `slope` differentiates a function by its first argument."""

from ..recipe import CANCELLING, SINGLE, on

SMALL = "within(filled({x}), -4, 4)"
INSIDE = "paddle.tanh(within(filled({x}), -4, 4)) * 0.9"
POSITIVE = f"{SMALL}.abs() + 0.5"
OTHER = "within(filled({same(x)}), -4, 4)"
BROADCAST = "within(filled({into(x)}), -4, 4)"


def slopes(order, functions, *arguments, rank=range(1, 5)):
    templates = [f"slope({order}, {function}, {', '.join(arguments)})" for function in functions]
    return on(SINGLE, *templates, rank=rank, rounding=CANCELLING, weight=0.05)


def of_x(*expressions):
    return [f"lambda a: {expression}" for expression in expressions]


def of_both(*expressions):
    return [f"lambda a, b: {expression}" for expression in expressions]


ELEMENTWISE = [
    *slopes(1, ["paddle.$(acos|asin|atanh|erfinv|tan|exp|expm1|log1p|sinh|cosh)"], INSIDE),
    *slopes(1, ["paddle.$(log2|log10|reciprocal)", *of_x("paddle.acosh(a + 1)", "paddle.logit(a / 5)")], POSITIVE),
    *slopes(1, ["paddle.$(asinh|atan|erf|stanh|ceil|floor|round|trunc)"], SMALL),
    *slopes(1, ["F.$(gelu|hardshrink|hardsigmoid|hardswish|hardtanh|log_sigmoid|mish|relu6|selu|silu|swish)"], SMALL),
    *slopes(1, ["F.$(softshrink|softsign|tanhshrink|thresholded_relu)"], SMALL),
    *slopes(2, ["paddle.$(log|sqrt|rsqrt)"], POSITIVE),
    *slopes(2, ["paddle.$(abs|square)", "F.$(relu|leaky_relu|elu|celu|softplus)", *of_x("a.clip(-0.5, 0.4)")], INSIDE),
    *slopes(3, ["paddle.$(sin|cos|tanh)", "F.sigmoid", *of_x("paddle.pow(a, 3)")], INSIDE),
]

ARITHMETIC = [
    *slopes(3, of_both("a + b", "a * b"), INSIDE, f"paddle.tanh({OTHER})"),
    *slopes(2, of_both("b - a", "a / (b * b + 1)"), BROADCAST, SMALL),
    *slopes(1, ["paddle.$(maximum|minimum|fmax|fmin)"], SMALL, BROADCAST),
    *slopes(1, ["paddle.$(pow|atan2|remainder)"], POSITIVE, f"paddle.tanh({OTHER}) + 1.5"),
    *slopes(1, of_both("paddle.where(b > 0, a, b)", "a.masked_fill(b > 0, 2.0)", "a.lerp(b, 0.3)"), SMALL, OTHER),
    *slopes(1, ["F.prelu"], SMALL, "{weight(1)}"),
    *slopes(3, of_both("paddle.matmul(a, b, False, True)"), f"{INSIDE} / 2", f"paddle.tanh({OTHER}) / 2", rank=2),
    *slopes(
        1,
        of_both(
            "paddle.dot(a, b)",
            "paddle.mv(a, b[0])",
            "paddle.bmm(a[None], b.T[None])",
            "paddle.addmm(a @ b.T, a, b.T)",
            "paddle.einsum('ij,kj->ki', a, b)",
            "paddle.cross(a[:, :1].tile([1, 3]), paddle.concat([b[:, :1], b[:, -1:], a[:, -1:]], 1), 1)",
        ),
        INSIDE,
        OTHER,
        rank=2,
    ),
]

REDUCTIONS = [
    *slopes(2, of_x("a.$(sum|mean)({axis(x)}, keepdim={flag()})"), INSIDE),
    *slopes(1, of_x("a.$(max|min|amax|amin|logsumexp|cumsum)({axis(x)})", "F.$(softmax|log_softmax)(a)"), SMALL),
    *slopes(1, of_x("(a / 4).prod({axis(x)})", "paddle.linalg.norm(a, {one(1, 2, 3)}, {axis(x)})"), POSITIVE),
    *slopes(1, of_x("F.layer_norm(a, {known(x.shape[-1])}, epsilon=1e-3)"), SMALL, rank=2),
    *slopes(1, of_x("paddle.linalg.norm(a, 'fro', [0, 1])"), POSITIVE, rank=2),
]

MOVES = [
    *slopes(
        2,
        of_x(
            "a.reshape([-1, 1]).squeeze(1).unsqueeze(0)",
            "a.transpose({order(x)})",
            "a.expand([2, *[-1] * a.ndim])",
            "a.tile([2, 1])",
            "paddle.$(concat|stack)([a, a * 0.5], {axis(x)})",
            "a[..., -1]",
            "F.pad(a, {wholes(2 * x.rank, 0, 2)})",
            "paddle.$(gather|index_select)(a, {indices(x.shape[0], 3)})",
            "a.repeat_interleave(2, {x.rank - 1})",
        ),
        INSIDE,
    ),
    *slopes(
        1,
        of_x(
            "a.$(flatten|tril|triu|diagonal|trace)()",
            "a[:, ::-2]",
            "a.roll({whole(-2, 2)}, {axis(x)})",
            "a[:1].expand_as(a)",
            "paddle.concat(a.unstack(0))",
            "F.pad(a[None], [2, 1], 'replicate', data_format='NCL')",
            "paddle.multiply(*paddle.meshgrid(a[0], a[:, 0]))",
            "paddle.multiply(*paddle.broadcast_tensors([a[:1], a[:, :1]]))",
            "paddle.gather_nd(a, {indices(x.shape[0], 3, 1)})",
            "paddle.take_along_axis(a, {indices(x.shape[1], x.shape[0], 2, dtype='int64')}, 1, broadcast=False)",
            "paddle.index_sample(a, {indices(x.shape[1], x.shape[0], 2)})",
            "a.masked_select(a > -5)",
            "written(a, S[:1], a[-1:] * 2)",
            "written(a, S[:1], 2.0)",
            "paddle.scatter(a, {indices(x.shape[0], 1)}, a[-1:] * 2)",
            "paddle.scatter_nd_add(a, {indices(x.shape[0], 1, 1)}, a[-1:])",
            "paddle.index_add(a, {indices(x.shape[0], 1)}, 0, a[-1:])",
        ),
        SMALL,
        rank=2,
    ),
]

RECIPES = [*ELEMENTWISE, *ARITHMETIC, *REDUCTIONS, *MOVES]
