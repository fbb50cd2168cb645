"""What p2o's own rewrites for speed match, and their near misses."""

from ..recipe import SINGLE, SUMMING, on

SCALAR = "{mostly(weight(1), weight(), constant(-0.5), constant(3, 1, 1, 1, 1))}"
CHANNELS = "{mostly(weight(m, 1, 1), weight(1), weight(1, m, 1, 1), weight(1, 1))}"
ACTIVATION = "{one('F.relu(y)', 'F.relu(y)', 'F.relu6(y)', 'y.clip(max=0.3)', 'y.clip(0.2, 0.9)', 'F.hardswish(y)')}"
NORM = "F.batch_norm(y, {weight(m)}, {weight(m, style='positive')}, {weight(m)}, {weight(m)})"
SIZES = "{let(c=known(x.shape[1]))}{let(m=one(c, 2 * c, 4 * c), k=one(1, 1, 3), n=one(1, 2, c))}"


def conv(x, outputs, inputs, kernel="k", pads="k // 2", groups="1", stride="1"):
    filters = f"{{weight({outputs}, {inputs} // {groups}, {kernel}, {kernel})}}"
    return f"F.conv2d({x}, {filters}, {{one(None, weight({outputs}))}}, {{{stride}}}, {{{pads}}}, 1, {{{groups}}})"


def spread(x, outputs, inputs):
    filters = f"{{weight({inputs}, {outputs}, k + 1, k + 1)}}"
    return f"F.conv2d_transpose({x}, {filters}, {{one(None, weight({outputs}))}}, {{mostly(k + 1, k)}})"


FIRST = f"{SIZES}y = {conv('{x}', 'm', 'c')}; "
POINTWISE = f"{SIZES}y = {conv('{x}', 'm', 'c', '1', 'mostly(0, 1)')}; "
GROUPED = "{let(g=one(1, c))}" + conv("y", "m", "m", pads="one(k // 2, k // 2, 2)", groups="g")
GATE = "g = F.sigmoid(F.adaptive_avg_pool2d(y, 1))"
BRANCH = conv("{x}", "m", "c", "j", "j // 2", stride="s")

RECIPES = on(
    SINGLE,
    f"{FIRST}y = {ACTIVATION}; y = y * {SCALAR}; $(y + {SCALAR}|y - {SCALAR}|{SCALAR} - y|y / 3)",
    f"{FIRST}y = {ACTIVATION}; y = $(y * {CHANNELS}|{NORM}); y = y + {CHANNELS}; {GROUPED}",
    f"{FIRST}{conv('y', 'n', 'm', '1', 'mostly(0, 1)', stride='mostly(1, 2)')}",
    f"{SIZES}{{let(s=one(1, 2), j=one(1, 3, 5))}}y = {conv('{x}', 'm', 'c', stride='s')}; y + {BRANCH}",
    f"{POINTWISE}{GATE}; $(y + y * g|g * y|y * g + g)",
    f"{POINTWISE}F.avg_pool2d(y, 2, 2, {{mostly(0, 1)}})",
    f"{SIZES}y = {conv('{x}', 'm', 'c', '3', '2', stride='one(1, 2)')}; y[:, :, {{one(0, 1)}}:, 1:{{mostly('', -1)}}]",
    f"{SIZES}y = {spread('{x}', 'm', 'c')}; y = F.relu(y); {spread('y', 'one(1, 2)', 'm')}",
    rank=4,
    rounding=SUMMING,
    weight=0.2,
) + on(
    SINGLE,
    "y = F.linear({x}, {weight(known(x.shape[1]), 5)}, {weight(5)}); F.linear(y, {weight(5, 2)}, {weight(2)})",
    rank=2,
    rounding=SUMMING,
    weight=0.2,
)
