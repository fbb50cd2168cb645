"""Count the nodes that onnxslim can still remove from the zoo's converted models.

Fails at 2% or more, or if ResNet-50 has a BatchNormalization or over 125 nodes.
"""

import sys
from collections import Counter

import onnx
import onnxslim
import p2o
from zoo import cases, parser


def count_ops(graph: onnx.GraphProto) -> Counter[str]:
    counts = Counter(node.op_type for node in graph.node)
    for node in graph.node:
        for attribute in node.attribute:
            counts += count_ops(attribute.g)
    return counts


def main() -> int:
    ours = 0
    removed = 0
    is_resnet_small = False
    for case in cases(parser(__doc__).parse_args().models, ["*"]):
        model = p2o.to_onnx(case.model)
        before = count_ops(model.graph)
        after = count_ops(onnxslim.slim(model).graph)
        ours += before.total()
        # Nodes that it adds to one model do not make up for those that it removes from another.
        removed += max(before.total() - after.total(), 0)
        print(f"{case.name}: {before.total()} nodes, {after.total()} after onnxslim", dict(before - after), flush=True)
        if case.name == "vision-resnet50":
            is_resnet_small = before.total() <= 125 and "BatchNormalization" not in before
    print(f"onnxslim removes {removed} of {ours} nodes: {removed / ours:.2%}")
    return 0 if is_resnet_small and removed < 0.02 * ours else 1


if __name__ == "__main__":
    sys.exit(main())
