"""Reshapes, joins, copies, constants, arithmetic on sizes, and tensor arrays."""

from ..recipe import ANY, ELEMENTWISE, FLOATS, INDICES, MATRICES, NUMBERS, SINGLE, SUMMING, WITH_AXES, on

LAYOUT = [
    *on(ANY, "{x}.reshape({new_shape(x)})", weight=10),
    *on(ANY, "{x}.transpose({order(x)})", rank=MATRICES, weight=10),
    *on(ANY, "{x}.unsqueeze({axis(x, 1)})", weight=4),
    *on(
        ANY,
        "{x}.flatten()",
        "{x}.flatten({axis(x)}, {axis(x)})",
        "{x}.unsqueeze([{axis(x, 1)}, {axis(x, 2)}])",
        "{x}.squeeze({one(*[at for at, size in enumerate(x.shape) if size == 1] or [None])})",
        "{x}.squeeze({over(x)})",
        "paddle.stack([{x}, {same(x)}], {axis(x, 1)})",
        "{x}.expand([{one(count(), 1, 2)}, *{[one(-1, size) for size in x.shape]}])",
        "{into(x)}.expand_as(filled({x}))",  # for an empty one, Paddle leaves a size at -1
        "{into(x)}.expand(paddle.shape({x}))",
        "paddle.broadcast_tensors([{x}, {like(x)}])",
        "{x}.tile({wholes(whole(1, x.rank + 1), 1, 2)})",
        "{x}.tile([{count()}])",
        "{x}.repeat_interleave({whole(1, 3)}, {one(None, axis(x))})",
        "paddle.assign({x})",
        weight=1.5,
    ),
    *on(
        ANY,
        "{let(a=axis(x))}paddle.concat([{x}, {resized(x, a)}], {a})",
        "{let(a=axis(x))}paddle.concat([{resized(x, a)}, {x}, {x}], {a})",
        "{let(a=axis(x))}{x}.split({divisor(x.shape[a])}, {a})",
        "{let(a=axis(x))}{x}.split([{whole(0, least(x.shape[a]))}, -1], {a})",
        "{let(a=axis(x))}{x}.split([{integers(-1)}[0], {whole(0, least(x.shape[a]))}], {a})",
        # The graph fixes the number of results, and in a loop the size may change.
        "{let(a=axis(x))}paddle.$(unbind|unstack)(sized({x}, {a}, {known(x.shape[a])}), {a})"
        "[-{whole(1, known(x.shape[a]))}:][:3]",
        "{x}.flip({axes(x)})",
        "{x}.roll({one(whole(-5, 5), count())}, {one(None, axis(x), axis(x))})",
        rank=WITH_AXES,
        weight=2,
    ),
    *on(
        ANY,
        "{let(a=axis(x))}{x}.repeat_interleave({indices(3, x.shape[a])}, {a})",
        "C.reverse({x}, {axes(x)})",
        "in_graph(C.share_data_, {x}.clone())",
        "paddle.assign({x}, paddle.zeros_like({x}))",
        "in_graph(lambda y: paddle.static.Print(y, first_n=0, print_phase='backward'), {x})",
        "in_graph(lambda y: paddle.static.nn.static_pylayer(paddle.assign, [y], paddle.assign), {x})",
        rank=WITH_AXES,
        weight=0.3,
    ),
    *on(NUMBERS, "paddle.meshgrid({x}, {tensor(some_size())})", rank=1),
    *on(NUMBERS, "paddle.kron({x}, {tensor(2, whole(1, 2))})", rounding=ELEMENTWISE),
]

DIAGONALS = [
    *on(
        ANY,
        "{x}.$(tril|triu)({whole(-2, 2)})",
        "{x}.diagonal({whole(-2, 2)}, *{axes(x, 2)})",
        rank=MATRICES,
    ),
    *on(NUMBERS, "{x}.trace({whole(-1, 1)}, *{axes(x, 2)})", rank=MATRICES, rounding=SUMMING),
    *on(NUMBERS, "{x}.diag({whole(-1, 1)})", "{x}.diag_embed({whole(-1, 1)})", rank=range(1, 3)),
    *on(
        NUMBERS,
        "C.fill_diagonal({x}, {number()}, {whole(-1, 1)}, {flag()})",
        "C.fill_diagonal_tensor({x}, {tensor(min(known(x.shape[0]), known(x.shape[1])))}, 0, 0, 1)",
        rank=2,
    ),
]

SIZES = [
    *on(
        ANY,
        "paddle.shape({x})",
        "C.shape({x})",
        "paddle.$(numel|is_empty|zeros_like|ones_like)({x})",
        "paddle.full_like({x}, {number()})",
        "paddle.full([{count()}, {count()}], {number()}, {x}.dtype)",
        "paddle.full([{count()}], {tensor(1)}, {x}.dtype)",
        "paddle.full([], {count()}, {text('int64', 'int32', 'float32')})",
        "paddle.arange({count()}, dtype={text('int64', 'int32', 'float32')})",
        "paddle.arange({count()}, {count()}, {one(1, 2, -1, -2)}, 'int64')",
    ),
    *on(
        ANY,
        "paddle.eye(within({count()}, 1, 20), within({count()}, 1, 20))",
        "paddle.$(tril|triu)_indices({whole(1, 4)}, {whole(1, 4)}, {whole(-1, 1)})",
        "paddle.range(0, {whole(1, 5)}, {one(1, 0.5)})",
        "paddle.shape($(paddle.empty(paddle.shape({x}))|C.empty_like({x}, {x}.dtype, paddle.CPUPlace())))",
        "in_graph(lambda y: [paddle.static.nn.control_flow.Assert(paddle.numel(y) >= 0), y.clone()][1], {x})",
        "C.fill({x}.clone(), {number()})",
        "C.full_batch_size_like({x}.flatten(), [2, -1], paddle.int64, 3.0, 0, 1, paddle.CPUPlace())",
        weight=0.3,
    ),
    *on(FLOATS, "paddle.$(linspace|logspace)({number()}, 2, {whole(1, 6)})", rounding=SUMMING, weight=0.5),
    *on(
        INDICES,
        "paddle.$(zeros|ones)(within({x}, 0, 9))",
        "{tensor(1, dtype='float32')}.expand(within({x}, 1, 9))",
        "paddle.ones([within({x}[0], 0, 30), 2])",
        "paddle.arange(within({x}[-1], -30, 30))",
        "{tensor(9, dtype='float32')}[{x}[0] : {x}[-1]]",
        rank=1,
        weight=4,
    ),
    *on(
        INDICES,
        "paddle.ones([within({x}, 0, 30), 2])",
        "paddle.arange(within({x}, -30, 30))",
        "{tensor(9, dtype='float32')}[$({x}:|:{x}|{x}::-1)]",
        rank=0,
        weight=4,
    ),
]

ARRAYS = on(
    SINGLE,
    "paddle.tensor.array_read(array_of({x}, {same(x)}), {indices(2, 1, dtype='int64')})",
    "paddle.tensor.array_read(in_graph(paddle.assign, array_of({x}), list), paddle.zeros([1], 'int64'))",
    "joined(array_of({x}, {same(x)}, {x})$(|[1:3]), {whole(0, x.rank - 1)}, {flag()})",
    "joined(collected({indices(4, dtype='int64')}, {x}, lambda turn: {x} * turn.cast('float32')), 0, {flag()})",
    "collected({indices(4, dtype='int64')}, {x}, lambda turn: {x} + turn.cast('float32'))[-1]",
    rank=WITH_AXES,
    rounding=ELEMENTWISE,
    weight=0.4,
)

# Paddle records the shape [0] for what it pops, and a later step's `size` would believe that.
POPPED = on(
    SINGLE,
    "collected({indices(4, dtype='int64')}, {x}, lambda turn: -{x}).pop()",
    rank=WITH_AXES,
    weight=0.4,
    is_read=False,
)

RECIPES = [*LAYOUT, *DIAGONALS, *SIZES, *ARRAYS, *POPPED]
