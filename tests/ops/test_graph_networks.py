"""Message passing and segment reductions."""

import numpy as np
from paddle import geometric
from support.cases import case, fixed, floats, ints, table

REDUCTIONS = ("sum", "mean", "max", "min")
MESSAGES = ("add", "sub", "mul", "div")
NODES = floats(6, 3)
# Nothing reaches the nodes 1 and 5.
EDGES = np.array([0, 1, 2, 5, 5, 3, 0]), np.array([2, 2, 0, 4, 2, 3, 0])
OTHER_GRAPH = floats(9, 2), ints(30, low=0, high=9), ints(30, low=0, high=7)


def received(x, sources, targets, size=None):
    return [geometric.send_u_recv(x, sources, targets, how, size) for how in REDUCTIONS]


def received_with_edges(x, y, sources, targets):
    return [geometric.send_ue_recv(x, y, sources, targets, op, how) for op in MESSAGES for how in REDUCTIONS]


def sent(x, y, sources, targets):
    return [geometric.send_uv(x, y, sources, targets, op) for op in MESSAGES]


def segments(x, numbers):
    return [getattr(geometric, f"segment_{how}")(x, numbers) for how in REDUCTIONS]


test_messages = table(
    nodes=case(received, NODES, *EDGES, op="send_u_recv", more=[OTHER_GRAPH]),
    vector=case(received, floats(6), *(ends.astype("int32") for ends in EDGES)),
    columns_of_indices=case(received, floats(6, 2, 2, dtype="float64"), *(fixed(ends[:, None], 1) for ends in EDGES)),
    integers=case(received, ints(6, 3), *EDGES),
    stated_size=case(lambda *graph: [received(*graph, size) for size in (5, 8, -1)], NODES, *EDGES),
    computed_size=case(
        received, NODES, *EDGES, fixed(np.int32([9])), more=[(NODES, *EDGES, np.int32([size])) for size in (0, -2)]
    ),
    edges=case(received_with_edges, NODES, floats(7, 3), *EDGES, op="send_ue_recv"),
    edge_weights=case(received_with_edges, fixed(NODES, 1), floats(7), *EDGES),
    broadcast_edges=case(received_with_edges, fixed(floats(6, 2, 1), 1, 2), floats(7, 2, 4), *EDGES),
    pairs=case(sent, NODES, floats(6, 3, seed=1), *EDGES, op="send_uv"),
    broadcast_pairs=case(sent, fixed(floats(6, 4), 1), fixed(floats(6, 2, 1), 1, 2), *EDGES),
    pairs_of_numbers=case(sent, floats(6), floats(6, seed=1), *EDGES),
)

test_segments = table(
    with_gaps=case(
        segments, NODES, np.array([1, 1, 2, 5, 5, 5]), op="segment_pool", more=[(floats(1, 2), np.array([0]))]
    ),
    three_axes=case(segments, floats(4, 2, 3, dtype="float64"), np.int32([0, 0, 0, 2])),
    integers=case(segments, ints(6, dtype="int32"), np.array([0, 0, 0, 2, 2, 3])),
)
