"""Slices, gathers, scatters and assignments."""

from ..recipe import ANY, INDICES, MATRICES, NUMBERS, SUMMING, WIDE_FLOATS, WITH_AXES, on

EDGES = "{indices(x.shape[0], 5)}, {indices(x.shape[0], 5)}"
MESSAGE = "{text('add', 'mul')}"
POOLING = "{text('sum', 'mean', 'max', 'min')}"

READS = [
    *on(ANY, "{x}[{key(x)}]", rank=WITH_AXES, weight=14),
    *on(
        ANY,
        # Paddle's gather makes up a shape for an empty result.
        "{let(a=axis(x))}filled({x}).gather(filled({indices(x.shape[a], some_size())}), {a})",
        "{let(a=axis(x))}{x}.index_select({indices(x.shape[a], some_size())}, {a})",
        "{let(a=axis(x))}filled({x}).gather({indices(x.shape[a], negative=True)}, {a})",
        "{x}[{indices(x.shape[0], *wholes(whole(1, 2), 1, 3), negative=True)}]",
        "{x}[..., {indices(x.shape[-1], some_size(), negative=True)}]",
        "{x}.gather_nd({indices(x.shape[0], some_size(), 1, negative=True)})",
        "{let(a=axis(x))}{x}.take_along_axis({indices(x.shape[a], *x.shape)}, {a}, False)",
        "{x}.masked_select({into(x, 'bool')})",
        "{x}[{shaped(x.shape[0], dtype='bool')}]",
        rank=WITH_AXES,
    ),
    *on(
        ANY,
        "{x}[{indices(x.shape[0], 2)}, {indices(x.shape[1], whole(1, 2), 1, negative=True)}]",
        "{x}.gather_nd({indices(min(least(x.shape[0]), least(x.shape[1])), *wholes(whole(0, 2), 1, 3), 2)})",
        rank=MATRICES,
    ),
    *on(
        NUMBERS,
        "paddle.index_sample({x}, {indices(x.shape[1], x.shape[0], some_size())})",
        "paddle.multiplex([{x}, {same(x)}], {indices(2, x.shape[0], 1)})",
        "paddle.crop({x}, [1, -1], [0, {whole(0, least(x.shape[1]) - 1)}])",
        "F.embedding({indices(x.shape[0], some_size(), 2)}, {x}, {one(None, 0)})",
        rank=2,
    ),
    *on(
        INDICES,
        "F.one_hot({x} % 4, {one(4, 5)})",
        "F.embedding({x} % 5, {weight(5, 4, dtype='float32')}, {one(None, 1)})",
        "F.sequence_mask(within({x}, 0, 9), {one(None, 4)}, {text('int64', 'bool', 'float32')})",
        "paddle.shard_index({x}.reshape([-1, 1]) % 20, 20, 3, 1)",
        weight=2,
    ),
    *on(INDICES, "F.gather_tree({x}, {indices(x.shape[2], *x.shape, dtype=x.dtype)})", rank=3, weight=3),
]

WRITES = [
    *on(ANY, "written({x}, S[{key(x)}], $({number()}|{tensor()}|{tensor(1)}))", rank=WITH_AXES, weight=1.5),
    *on(
        NUMBERS,
        "{let(k=key(x))}written({x}, S[{k}], {same(x)}[{k}])",
        "{x}.index_put(({shaped(x.shape[0], dtype='bool')},), {tensor(1)})",
        "written({x}, {indices(x.shape[0], 1, negative=True)}, {number()})",
        "{let(n=whole(1, 3))}{x}.scatter({indices(x.shape[0], n)}, {tensor(n, *x.shape[1:])})",
        "{x}.index_put(({indices(x.shape[0], 2, negative=True)},), {tensor(*one([], [2]), *x.shape[1:])})",
        "{let(a=axis(x))}{x}.put_along_axis({indices(x.shape[a], *[1] * x.rank)}, {number()}, {a})",
        "{x}.put_along_axis({indices(x.shape[0], *x.shape)}, {same(x)}, 0)",
        rank=WITH_AXES,
    ),
    *on(
        (*WIDE_FLOATS, *INDICES),
        f"paddle.geometric.send_u_recv({{x}}, {EDGES}, {POOLING})",
        f"paddle.geometric.send_ue_recv({{x}}, {{tensor(5, *x.shape[1:])}}, {EDGES}, {MESSAGE}, {POOLING}, "
        "{one(None, 9)})",
        f"paddle.geometric.send_uv({{x}}, {{same(x)}}, {EDGES}, {MESSAGE})",
        "paddle.geometric.segment_$(sum|mean|max|min)({x}, {indices(4, x.shape[0])}.sort())",
        rank=WITH_AXES,
        rounding=SUMMING,
        weight=0.5,
    ),
    *on(
        NUMBERS,
        "{x}.scatter({indices(x.shape[0], 3)}, {tensor(3, *x.shape[1:])}, False)",
        "{x}.scatter_nd_add({indices(x.shape[0], 3, 1)}, {tensor(3, *x.shape[1:])})",
        "{x}.index_add({indices(x.shape[-1], 3)}, -1, {tensor(*x.shape[:-1], 3)})",
        "{x}.index_put(({indices(x.shape[0], 3)},), {tensor(3, *x.shape[1:])}, True)",
        "C.put_along_axis({x}, {indices(x.shape[0], *x.shape)}, {same(x)}, 0, "
        "{text('add', 'mul', 'mean', 'amax', 'amin')}, {flag()})",
        rank=WITH_AXES,
        rounding=SUMMING,
    ),
]

RECIPES = [*READS, *WRITES]
