"""What a rewrite matches, and its near misses, by the name of the rewrite.

`mostly(a, b, c)` is the pattern's own `a` four times in five. Later steps may read a pattern's inner values, and any of
them may be an output, which gives the near misses of "has no other user".
"""

import re

from ..recipe import ANY, ELEMENTWISE, FLOATS, INDICES, MATRICES, NUMBERS, SINGLE, SUMMING, WITH_AXES, on

SHARE = 0.4
USUAL = (*FLOATS, *INDICES)
# A constant of one element, which may bring axes of its own.
ONES = "*one([], [], [1], [1] * x.rank, [1] * (x.rank + 1))"
VECTOR = "{mostly(weight(x.shape[-1]), weight(1), like(x), like(x), weight(1, x.shape[-1]))}"
ACTIVATION = (
    "{one('F.relu(y)', 'F.relu6(y)', 'F.leaky_relu(y, 0.2)', 'F.sigmoid(y)', 'F.tanh(y)', 'F.hardsigmoid(y)', "
    "'F.hardswish(y)', 'F.elu(y, 0.5)', 'F.selu(y)', 'F.softplus(y)', 'F.softsign(y)', 'F.gelu(y)', 'F.silu(y)', "
    "'y.clip(-0.5, 0.7)', 'y.clip(max=-0.2)', 'y')}"
)
CONV = (
    "{let(c=known(x.shape[1]), k=one(1, 1, 3))}{let(g=mostly(1, c), m=one(c, c, 4 * c, 16 * c))}"
    "y = F.conv2d({x}, {weight(m, c // g, k, k)}, {one(None, weight(m))}, 1, {k // 2}, 1, {g}); "
)
PER_CHANNEL = (
    "{mostly(weight(m, 1, 1), weight(1, m, 1, 1), weight(), weight(1), weight(1, 1, 1, 1, 1), weight(1, m, 1, 1, 1), "
    "tensor(x.shape[3]), tensor(x.shape[2], 1), tensor(x.shape[0], m, 1, 1), tensor(x.shape[0], m, *x.shape[2:]))}"
)
PRODUCT = (
    "{let(n=one(1, 3, x.shape[-1]))}y = {x} @ {tensor(*mostly([x.shape[-1], n], [x.shape[-1]], [1, x.shape[-1], n]))}; "
)
ADDEND = (
    "{mostly(tensor(n), tensor(), tensor(1), tensor(1, n), tensor(*x.shape[:-1], n), "
    "tensor(*x.shape[:-1], 1), tensor(2, 1, n))}"
)
STATISTICS = "{weight(m)}, {weight(m, style='positive')}, {weight(m)}, {weight(m)}"
SWAPPED = "{[*range(x.rank - 2), x.rank - 1, x.rank - 2]}"


def near_misses(template, **slots):
    """The pattern with the first choice in each `<slot>`, and with each other choice in one slot at a time."""
    usual = {name: choices[0] for name, choices in slots.items()}
    variants = [usual, *(usual | {name: other} for name, choices in slots.items() for other in choices[1:])]
    return [re.sub(r"<(\w+)>", lambda slot, chosen=chosen: chosen[slot[1]], template) for chosen in variants]


def single(number, *others):
    """The choices for a pattern's constant: as it is, with more axes than `x`, as a vector, and other numbers."""
    shapes = "", "1", "*[1] * (x.rank + 1)", "*x.shape[-1:]"
    return [*(f"{{constant({number}, {shape})}}" for shape in shapes), *(f"{{constant({one})}}" for one in others)]


def exact(dtypes, *templates, rank=WITH_AXES):
    return on(dtypes, *templates, rank=rank, weight=SHARE / len(templates) ** 0.5)


def rounded(dtypes, *templates, rank=WITH_AXES):
    return on(dtypes, *templates, rank=rank, rounding=SUMMING, weight=SHARE / len(templates) ** 0.5)


NORMALISED = "p = <square>; v = p.mean(<variance>); e = <padded>; s = e.sqrt(); d = <quotient>; y = <scaled> * <scale>"
MEANS = ["-1, True", "-1, False", "{x.rank - 1}, True", "0, True", "None, True", "[-1, 0], True"]
PARAMETERS = ["{weight(x.shape[-1])}", "{tensor(x.shape[-1])}", "{weight(1)}", "{weight(x.shape[-1], 1)}", "{like(x)}"]
NORM_SLOTS = {
    "x": ["{x}.abs()", "{x}[..., :1]", "({x} * 3).cast('int32').cast({x}.dtype)", "{x}.cast({text(*FLOATS)})"],
    "square": [
        *(f"c ** {power}" for power in (2, 4, *single(2, 4)[1:])),
        "{constant(2)} ** c",
        "c * c",
        "c.abs() ** 2",
        "c.cast('int32').cast(c.dtype) ** 2",
    ],
    "variance": MEANS,
    "padded": [
        *(f"v + {small}" for small in (0.3, *single(0.3)[1:])),
        "{constant(0.3)} + v",
        "v + {tensor(style='positive', kind='input')}",
        "v + {tensor(x.shape[-1], style='positive')}",
    ],
    "quotient": ["c / s", "c * s.reciprocal()", "s / divides(c)", "{same(x)} / s"],
    "scaled": ["d", "d.cast('float64').cast(d.dtype)", "d.cast({text(*FLOATS)})"],
    "scale": PARAMETERS,
}

OF_ONNX_RUNTIME = {
    "EliminateIdentity, EliminateSlice, ExpandElimination, UnsqueezeElimination": exact(
        ANY,
        "y = {x}[{one(0, '', 1)}:{one(2**31 - 1, 2**63 - 1, -1)}:{one(1, 2, -1)}]; y.cast('float32') + 1",
        "y = {x}.expand({[*[1] * whole(0, 1), *(one(size, -1) for size in x.shape)]}); y.cast('float32') + 1",
        "y = {x}.unsqueeze(-1).expand([*[-1] * {x.rank}, {one(0, 1, 2)}]); y.cast('float32') + 1",
        "y = {tensor(2, kind='constant')}.unsqueeze([0, {one(0, -1, 1)}]); paddle.where({like(x, 'bool')}.any(), y, y)",
    ),
    "CastElimination, RemoveDuplicateCastTransformer, PreShapeNodeElimination": exact(
        ANY,
        "y = within({x}, 0, 127).cast({text(*ANY)}); z = y.cast({text(*ANY)}); z.cast({text(*ANY)})",
        "y = {x}.cast({text(*FLOATS)}); z = y.cast({text(*FLOATS)}); paddle.shape(z)",
    ),
    "NoopElimination": on(
        USUAL,
        f"y = {{x}} $(+|-|*) {{constant(one(0, 1), {ONES})}}; y.abs()",
        f"y = {{constant(one(0, 1), {ONES})}} $(+|-|*) {{x}}; y.abs()",
        f"y = paddle.divide({{x}}, {{constant(1, {ONES})}}); y.abs()",
        "y = {x}.unsqueeze(-1) $(+|*) paddle.ones([0], {x}.dtype); y.abs()",
        weight=0.1,
    ),
    "DivMulFusion": rounded(
        USUAL,
        f"y = paddle.divide({{constant(mostly(1, 2), {ONES})}}, divides({{x}})); "
        f"$(y * {{like(x)}}|{{like(x)}} * y|y * y)",
        "y = paddle.ones([1] * {whole(0, 4)}, {x}.dtype) / divides({x}); y * {like(x)}",
    ),
    "FuseReluClip": exact(
        USUAL,
        "y = F.relu({x}); y.clip({whole(-3, 1)}, {whole(1, 4)})",
        "y = F.relu({x}); y.clip($(min|max)={one(number(), tensor(1))})",
        "y = F.relu({x}); z = y.$(clone|flatten|t)(); F.relu6(z)",
    ),
    "NotWhereFusion": exact(
        NUMBERS,
        "n = ~{like(x, 'bool')}; y = paddle.where(n, {x}, {into(x)}); paddle.where(n, {into(x)}, y)",
        "n = ~{same(x, 'bool')}; y = paddle.where(n, {same(x, 'bool')}.cast('int32'), n.cast('int32')); y * 2",
    ),
    "MatMulAddFusion, GemmSumFusion, GemmActivationFusion, MatMulActivationFusion": rounded(
        USUAL,
        f"{PRODUCT}y = $(y + {ADDEND}|{ADDEND} + y|y + y); {ACTIVATION}",
        f"{PRODUCT}y = y + {ADDEND}; paddle.add_n([y, {{tensor(*x.shape[:-1], n)}}])",
        f"{PRODUCT}{ACTIVATION}",
    ),
    "GemmTransposeFusion, MatmulTransposeFusion": rounded(
        USUAL,
        "t = {x}.transpose({let(p=order(x))}{p}); t @ {tensor(*one([], [1]), x.shape[p[-1]], *one([], [], [3]))}",
        "t = {x}.transpose({let(p=order(x))}{p}); {tensor(*one([], [], [3], [1, 3]), x.shape[p[-2]])} @ t",
        f"t = {{x}}.transpose({SWAPPED}); y = t @ {{one(x, tensor(x.shape[-2]))}}; y = y + {{tensor(1)}}; y.T",
        "t = {x}.transpose({let(p=order(x))}{p}); u = t.cast({text(*FLOATS)}); u @ u.sum(list(range({x.rank - 1})))",
        "paddle.matmul({x}, {tensor(x.shape[-2])}, transpose_x=True)",
        "t = {x}.transpose({[*range(1, x.rank - 1), 0, x.rank - 1]}); paddle.matmul(t, t, transpose_$(x|y)=True)",
        rank=MATRICES,
    ),
    "MatMulScaleFusion": rounded(
        USUAL,
        f"s = {{x}} $(*|/) {{constant(one(2, 3), {ONES})}}; y = s @ {{tensor(x.shape[-1], *one([], [2]))}}; "
        f"y * {{number()}}",
        f"{PRODUCT}$(y * |y / |){{constant(one(2, 3), {ONES})}}{{one('', ' / divides(y)')}}",
    ),
    "MatmulBNFusion": rounded(
        FLOATS,
        f"{{let(m=one(3, known(x.shape[1])))}}y = {{x}} @ {{weight(x.shape[-1], m)}}; "
        f"z = {{one('y', f'y.reshape([-1, {{m}}])', 'y.T')}}; F.batch_norm(z, {STATISTICS})",
        rank=MATRICES,
    ),
    "ConvAddFusion, ConvMulFusion, ConvBNFusion, ConvActivationFusion, ConvAddActivationFusion": rounded(
        FLOATS,
        f"{CONV}y = $(y + {PER_CHANNEL}|{PER_CHANNEL} + y|y * {PER_CHANNEL}|y + y); {ACTIVATION}",
        f"{CONV}y = F.batch_norm(y, {STATISTICS}); {ACTIVATION}",
        rank=4,
    ),
    "NchwcTransformer, NhwcTransformer": rounded(
        SINGLE,
        f"{CONV}z = F.$(max|avg)_pool2d(y, 3, {{whole(1, 2)}}, 1, ceil_mode={{flag()}}); z.transpose([0, 2, 3, 1])",
        f"{CONV}z = F.adaptive_$(max|avg)_pool2d(y, 1); y = y $(+|*) z; {ACTIVATION}",
        f"{CONV}z = F.conv2d(y, {{weight(one(m, 1), m, 1, 1)}}); "
        f"$(z + y|z * y|paddle.concat([y, z], {{one(1, 1, -3, 2)}}))",
        f"{CONV}F.interpolate(y, scale_factor={{one(2, 3, 1.5, [1, 2])}}, mode='$(nearest|bilinear)')",
        f"{CONV}F.interpolate(y, scale_factor=2, mode='bilinear', align_corners={{flag()}}, "
        "align_mode={whole(0, 1)})",
        rank=4,
    ),
    "PadFusion": rounded(
        FLOATS,
        "p = F.pad({x}, {[*mostly([0] * 4, [0, 1, 0, 0]), *wholes(4, 0, 2)]}, value={mostly(0.0, 1.0)}); "
        "q = p$(|.cast('float32')); {one('F.max_pool2d(q, 2, 1, 1)', 'F.avg_pool2d(q, 2, 2, 1)', "
        "'F.avg_pool2d(q, 2, 2, 0, True, False)', 'F.max_pool2d(distinct(q), 1, return_mask=True)')}",
        "p = F.pad({x}, {wholes(4, 0, 2)}); "
        "F.conv2d(holds(p, lambda q: min(q.shape[2:]) > 1), {weight(2, x.shape[1], 2, 2)}, None, 2, "
        "{one(0, 1, repr('SAME'))})",
        rank=4,
    ),
    "ReshapeFusion": exact(
        ANY,
        "y = {x}.reshape({new_shape(x)}); z = y.unsqueeze(0); z.reshape([-1, {one(1, divisor(x.shape[-1]))}])",
        "s = paddle.shape({like(x)}.unsqueeze(0)); {x}.reshape([s[{whole(0, 1)}], -1])",
        "s = paddle.shape({x}); y = {x}.T; y.reshape([s[0], -1])",
        "s = paddle.shape({x}); {x}.reshape(paddle.concat([s[{one('1:', ':1', '::-1')}], paddle.full([1], -1, "
        "'int64')]))",
    ),
    "GatherToSliceFusion": exact(
        ANY,
        "n = paddle.shape({x})[0]; r = paddle.arange($(n - 1, -1, -1|-n, 0, 1|-1, n, 1|0, n, 2|n - 1, -n, -2)); "
        "{x}[within(r, -n, n - 1)]",
        "r = paddle.arange({let(n=least(x.shape[-1]))}{whole(-n, n - 1)}, {whole(-n - 1, n)}, {one(1, -1, 2)}, "
        "{text(*INDICES)}); filled({x}).$(gather|index_select)(filled(r), -1)",
        "r = paddle.arange(paddle.shape({x})[0] - 1, -1, -1); i = r.$(clone|flatten)().cast('int64'); "
        "filled({x}).gather(i)",
    ),
    "GatherSliceToSplitFusion": exact(
        USUAL,
        "y = filled({x}).abs(); a = y[{one(0, ':1', '[0]')}]; "
        "b = y[{one(1, -1, '1:', '1:2', '1::2', '[1]')}]; "
        "c = y[{one(2, -1, '2:', '3:', '2:2')}]; [a * 2, b * 3, c * 4]",
        "y = {x}.abs(); a = y[..., :{whole(-2, 2)}]; b = y[..., {whole(-2, 2)}:]; [a * 2, b * 3]",
    ),
    "SliceConcatToSpaceToDepthFusion": exact(
        ANY,
        "a = {x}[:, :, 0::2, 0::2]; b = {x}[:, :, 1::2, {mostly(0, 1)}::2]; c = {x}[:, :, 0::2, 1::{mostly(2, 3)}]; "
        "d = {x}[:, :, 1:{mostly('', 2)}:2, 1::2]; "
        "paddle.concat({one('[a, b, c, d]', '[a, c, b, d]', '[d, a, b, c]')}, "
        "{mostly(1, 0, -3)})",
        rank=4,
    ),
    "GeluFusion": rounded(
        FLOATS,
        *near_misses(
            "d = {x} / <root>; e = d.erf(); s = e + <one>; $(y = <x> * s; y * <half>|y = <x> * <half>; y * s)",
            root=single(2**0.5, 1.4),
            one=single(1, 2),
            half=single(0.5, 0.6),
            x=["{x}", "{like(x)}"],
        ),
        rank=range(4),
    ),
    "BiasGeluFusion": rounded(
        FLOATS,
        f"y = $({{x}} + {VECTOR}|{VECTOR} + {{x}}); F.gelu(y, {{flag()}})",
        "y = {x}[..., :1] + {weight(3)}; F.gelu(y, {flag()})",
    ),
    "FastGeluFusion": rounded(
        FLOATS,
        *near_misses(
            "$(p = {x} ** <cube>; q = p * <small>; r = <x> + q; s = r * <root>|"
            "p = {x} * <small>; q = p * {x}; r = q + <one>; m = <x> * <root>; s = m * r); "
            "t = s.tanh(); u = t + <one>; h = <gated> * <half>; h * u",
            cube=single(3, 2),
            small=single(0.044715, 0.04),
            root=single(0.7978845608028654),
            one=single(1),
            half=single(0.5),
            x=["{x}", "{like(x)}"],
            gated=["{x}", "{like(x)}"],
        ),
        rank=range(4),
    ),
    "QuickGeluFusion": rounded(
        FLOATS,
        *near_misses(
            "m = {x} * <factor>; s = F.sigmoid(m); <gated> * s",
            factor=single(1.702, -2),
            gated=["{x}", "m", "s", "{like(x)}"],
        ),
        rank=range(4),
    ),
    "SwiGluFusion": rounded(
        FLOATS,
        "s = F.$(sigmoid|silu)({x}); y = s * {mostly(x, like(x))}; y * {like(x)}",
        "a = {x}.tile([2]); b = a.chunk(2, -1)[0]; c = a.chunk(2, -1)[1]; s = F.silu(b); s * c",
    ),
    "LayerNormFusion": rounded(
        FLOATS,
        *near_misses(
            "f = <x>; m = f.mean(<mean>); c = <centred>; " + NORMALISED + "; y + <bias>",
            mean=MEANS,
            centred=["f - m", "m - f", "{like(x)} - m", "(f - m).cast({text(*FLOATS)})"],
            bias=PARAMETERS,
            **NORM_SLOTS,
        ),
        rank=range(1, 4),
    ),
    "SimplifiedLayerNormFusion": rounded(
        FLOATS, *near_misses("c = <x>; " + NORMALISED, **NORM_SLOTS), rank=range(1, 4)
    ),
    "SkipLayerNormFusion, BiasSkipLayerNormFusion": rounded(
        FLOATS,
        f"{{let(s=[known(size) for size in x.shape[mostly(-1, -2):]])}}a = {{x}}$(| + {VECTOR}); "
        f"b = a + {{one(same(x), into(x))}}; "
        "F.layer_norm(b, {s}, {weight(int(np.prod(s)))}, {mostly(weight(int(np.prod(s))), None)}, 1e-3)",
        rank=range(2, 5),
    ),
    "EmbedLayerNormFusion": rounded(
        SINGLE,
        "{let(i=indices(5, *x.shape[:2]))}a = F.embedding({i}, {weight(5, 4)}); "
        "p = F.embedding(paddle.arange({one(0, 1)}, 20)[: size({i}, 1)][None], {weight(20, 4)}); b = a + p; "
        "c = b$(| + F.embedding({indices(2, *x.shape[:2])}, {weight(2, 4)})); "
        "F.layer_norm(c, 4, {weight(4)}, {weight(4)})",
        rank=MATRICES,
    ),
    "AttentionFusion, BiasSoftmaxFusion": rounded(
        SINGLE,
        "{let(n=known(x.shape[2]))}{let(h=divisor(n))}y = F.layer_norm({x}, {n}, {weight(n)}, {weight(n)}, 1e-3); "
        + "".join(
            f"{part} = F.linear(y, {{weight(n, n)}}, {{weight(n)}}).reshape([0, 0, {{h}}, {{n // h}}])"
            f".transpose({{mostly({order}, [0, 1, 2, 3])}}); "
            for part, order in (("q", [0, 2, 1, 3]), ("k", [0, 2, 3, 1]), ("v", [0, 2, 1, 3]))
        )
        + "s = q @ k / {mostly((n // h) ** 0.5, 3.0)}; "
        "m = (1 - {tensor(*x.shape[:2], dtype='bool')}.cast('int64')[:, None, "
        "None].cast('float32')) * {one(-1e4, -2.0)}; "
        "p = F.softmax(s + m, {mostly(3, 2)}); o = (p @ v).transpose([0, 2, 1, 3]).reshape([0, 0, {n}]); "
        "F.linear(o, {weight(n, n)}, {weight(n)}) + y",
        rank=3,
    ),
    "TransposeOptimizer": rounded(
        USUAL,
        "t = {x}.transpose({let(p=order(x))}{p}); y = {one("
        "f't.sum({axes(x)}, keepdim=True)', f't.max({axis(x)}).unsqueeze({axis(x)})', f'F.softmax(t, {axis(x)})', "
        "f't.argmax({axis(x)}, True)', f't.tile({wholes(x.rank, 1, 2)})', f'F.pad(t, {wholes(2 * x.rank, 0, 1)})', "
        "f'paddle.concat([t, t], {axis(x)})', f't.flip({axis(x)})', f't + {tensor(x.shape[p[-1]])}', 't[..., 1:]', "
        "f'paddle.where(t > 0, t, {tensor(x.shape[p[-2]], 1)})', 't[None].squeeze(0)', 't[0][None]', 't.clip(0, 1)', "
        "f't.reshape({[x.shape[at] for at in order(x)]})', f't.split([1, -1], {axis(x)})[0]', "
        "f'F.prelu(t, {weight(1)})', 't * paddle.shape(t)[0].cast(t.dtype)')}; "
        "y.transpose({mostly(np.argsort(p).tolist(), order(x))})",
        rank=MATRICES,
    ),
    "CommonSubexpressionElimination, ConstantSharing, ConstantFolding": rounded(
        FLOATS,
        f"a = {{x}} + {{constant(2, {ONES})}}; b = {{x}} + {{constant(2, {ONES})}}; e = a.exp(); [e.log(), b.abs()]",
        "a = F.leaky_relu({x}, 0.1); b = F.leaky_relu({x}, {one(0.1, 0.2)}); a - b * 2",
        "a = {x}.topk(1)[0]; b = {x}.topk(1, largest={flag()})[0]; a + b",
        "branch({tensor(kind='weight', style='plain')} > 0, lambda: {x} + 1, lambda: {x} * {into(x)})",
    ),
}

# A small result whose relative error the next step brings out.
SMALL = ("F.sigmoid", "F.softplus", "F.softmax", "F.log_sigmoid", "F.silu", "F.mish")
TAILS = [
    recipe
    for small in (*SMALL, "paddle.tanh", "paddle.expm1", "paddle.erf", "paddle.log1p", "paddle.exp")
    for recipe in on(
        FLOATS,
        f"s = {small}({{x}}); a = s.abs(){{one('', ' * 2', '.flatten()', '.mean(-1)', ' + 1e-12', '.clip(1e-20)')}}; "
        "{one('a.log()', '1 / a', 'a.rsqrt()', 'a ** 0.1', 'a / a.sum(-1, keepdim=True)')}",
        rank=WITH_AXES,
        rounding=ELEMENTWISE,
        weight=0.3,
    )
]

RECIPES = [*(recipe for recipes in OF_ONNX_RUNTIME.values() for recipe in recipes), *TAILS]
