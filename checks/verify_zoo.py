"""Check that `p2o.verify` passes the zoo's right files, and fails spoilt ones.

Each model's file must pass on made-up inputs, and on its case's inputs at its case's tolerance. Its `--fp16` file must
pass, unless its error is over the tolerance. Then the file is spoilt in each of three ways, and must fail. One
that passes is run on the case's inputs: it is excused, and listed, only if it gives the right file's answer there.

Needs paddlepaddle and onnxruntime.
"""

import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import onnx
import onnxruntime
import p2o
from onnx import helper, numpy_helper
from shared_cases import Case, parser, zoo

Spoil = Callable[[onnx.ModelProto], str]


def graphs(graph: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from graphs(attribute.g)


def operands(model: onnx.ModelProto, positions: dict[str, int]) -> list[tuple[onnx.NodeProto, onnx.TensorProto]]:
    """The nodes of these kinds whose operand at that position is a weight with several different values."""
    weights = {own.name: own for graph in graphs(model.graph) for own in graph.initializer if np.prod(own.dims) > 0}
    found = []
    for node in (node for graph in graphs(model.graph) for node in graph.node if node.op_type in positions):
        weight = weights.get([*node.input, "", "", ""][positions[node.op_type]])
        if weight and weight.data_type in (onnx.TensorProto.FLOAT, onnx.TensorProto.FLOAT16) and weight.dims:
            found.append((node, weight))
    return found


def zero_output(position: int, model: onnx.ModelProto) -> str:
    output = model.graph.output[position]
    for node in (node for graph in graphs(model.graph) for node in graph.node):
        for names in (node.input, node.output):
            names[:] = ["unspoilt" if name == output.name else name for name in names]
    model.graph.node.append(helper.make_node("Sub", ["unspoilt", "unspoilt"], [output.name]))
    return str(output.name)


def swap_channels(model: onnx.ModelProto) -> str:
    layers = operands(model, dict.fromkeys(("Conv", "ConvTranspose", "MatMul", "Gemm"), 1))
    node, weight = layers[len(layers) // 2]
    values = numpy_helper.to_array(weight).copy()
    channels = np.moveaxis(values, 0 if node.op_type == "Conv" else 1, 0)
    channels[[0, 1]] = channels[[1, 0]]
    weight.CopyFrom(numpy_helper.from_array(values, weight.name))
    return str(node.name)


def drop_last_bias(model: onnx.ModelProto) -> str:
    kinds = {"Conv": 2, "ConvTranspose": 2, "Gemm": 2, "Add": 1, "BatchNormalization": 2, "LayerNormalization": 2}
    for node, weight in reversed(operands(model, kinds)):
        values = numpy_helper.to_array(weight)
        if values.size == max(values.shape) and values.any() and (values != np.round(values * 2) / 2).any():
            weight.CopyFrom(numpy_helper.from_array(np.zeros_like(values), weight.name))
            return str(node.name)
    return ""


def verdict(case: Case, model: onnx.ModelProto, **options: Any) -> tuple[bool, str]:
    try:
        result = p2o.verify(case.model, model, **options)
    except p2o.ConversionError as error:
        return False, f"{error.problems[0].code}: {error.problems[0].message}"
    failed = [output for output in result.outputs if not output.ok]
    worst = max(failed or result.outputs, key=lambda output: output.error or 0.0)
    kinds = ", ".join(dict.fromkeys(output.inputs for output in result.outputs))
    error_text = worst.detail if worst.error is None else f"{worst.error:.1e}"
    return result.ok, f"{error_text} on {kinds}" + (
        f", from {result.first_difference.name}" if result.first_difference else ""
    )


def distance(case: Case, right: onnx.ModelProto, spoilt: onnx.ModelProto) -> float:
    """How far the two files' answers to the case's inputs are apart, over the right one's largest magnitude."""
    sessions = [onnxruntime.InferenceSession(model.SerializeToString()) for model in (right, spoilt)]
    worst = 0.0
    for feeds in case.inputs():
        for want, got in zip(*(session.run(None, feeds) for session in sessions), strict=True):
            if want.shape != got.shape:
                return np.inf
            worst = max(worst, np.abs(got - want.astype(float)).max(initial=0) / np.abs(want).max(initial=1e-30))
    return worst


def check(case: Case, parts: list[str]) -> Iterator[tuple[bool, str]]:
    right = p2o.to_onnx(case.model)
    if "right" in parts:
        ok, text = verdict(case, right)
        yield ok, f"the right file: {text}"
    if "given" in parts:
        for inputs in case.inputs():
            ok, text = verdict(case, right, inputs=inputs, tolerance=case.tolerance)
            yield ok, f"the right file: {text}"
    if "fp16" in parts:
        ok, text = verdict(case, p2o.to_onnx(case.model, fp16=True))
        yield not text.startswith(("cannot-verify", "bad-onnx")), f"--fp16 {'passes' if ok else 'fails'}: {text}"
    spoilers: list[tuple[str, Spoil]] = [("zeroed", partial(zero_output, i)) for i in range(len(right.graph.output))]
    for how, spoil in [*spoilers, ("swapped", swap_channels), ("unbiased", drop_last_bias)]:
        spoilt = onnx.ModelProto()
        spoilt.CopyFrom(right)
        if how in parts and (place := spoil(spoilt)):
            passes, text = verdict(case, spoilt)
            if passes:
                apart = distance(case, right, spoilt)
                yield apart <= 1e-4, f"{how} {place} PASSES: {text}; on the case's inputs it is {apart:.1e} off"
            else:
                yield True, f"{how} {place} fails: {text}"


def main() -> int:
    parts = ["right", "given", "fp16", "zeroed", "swapped", "unbiased"]
    command = parser(__doc__)
    command.add_argument("-k", dest="patterns", action="append", help="only names that match; may be repeated")
    command.add_argument("--only", nargs="+", choices=parts, default=parts)
    arguments = command.parse_args()
    verdicts = []
    for case in zoo(arguments.shared, arguments.patterns or ["*"]):
        for ok, text in check(case, arguments.only):
            verdicts.append(ok)
            print(f"{'ok' if ok else 'WRONG':6}{case.name:32}{text}", flush=True)
    print(f"{sum(verdicts)} of {len(verdicts)} are as they should be")
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
