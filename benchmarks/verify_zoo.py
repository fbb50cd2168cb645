"""Check that `p2o.verify` passes the zoo's right files, and fails spoilt ones.

Each model's file must pass on made-up inputs, and on its case's inputs at its case's tolerance. Its `--fp16` file must
pass on the case's inputs, unless it truly is far from the right file, and no further than rounding alone explains.
Then the file is spoilt in each of three ways, and must fail. One that passes is run on the case's inputs: it is
excused, and listed, only if it gives the right file's answer there.

Needs paddlepaddle and onnxruntime.
"""

import sys
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np
import onnx
import onnxruntime
import p2o
from fp16_rounding import rounded
from onnx import helper, numpy_helper
from zoo import Case, cases, parser

Spoil = Callable[[onnx.ModelProto], str]

FP16_TOLERANCE = 2e-2  # verify's
ROUNDING_MARGIN = 4  # two ways to round differ by about this much in their worst value


def graphs(graph: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from graphs(attribute.g)


def operands(model: onnx.ModelProto, positions: dict[str, int]) -> list[tuple[onnx.NodeProto, onnx.TensorProto]]:
    """The nodes of these kinds whose operand at that position is a weight with several different values."""
    weights = {weight.name: weight for graph in graphs(model.graph) for weight in graph.initializer if all(weight.dims)}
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


def distance(right: onnx.ModelProto, other: onnx.ModelProto, all_inputs: Iterable[dict[str, Any]]) -> float:
    """How far the two files' answers are apart, over the right one's largest magnitude, or as the share of labels."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL  # or it drops the rounding
    sessions = [onnxruntime.InferenceSession(model.SerializeToString(), options) for model in (right, other)]
    worst = 0.0
    for feeds in all_inputs:
        for want, got in zip(*(session.run(None, feeds) for session in sessions), strict=True):
            if want.shape != got.shape or (np.isfinite(want) != np.isfinite(got)).any():
                return np.inf
            if want.dtype.kind == "f":
                finite = np.isfinite(want)
                error = np.abs(got[finite] - want[finite]).max(initial=0) / np.abs(want[finite]).max(initial=1e-30)
            else:
                error = np.count_nonzero(got != want) / max(want.size, 1)
            worst = max(worst, float(error))
    return worst


def check_fp16(case: Case, right: onnx.ModelProto) -> Iterator[tuple[bool, str]]:
    """Measures the file without verify, and holds both the file and the verdict to that."""
    reduced = p2o.to_onnx(case.model, fp16=True)
    for inputs in case.inputs():
        passes, text = verdict(case, reduced, inputs=inputs)
        apart = distance(right, reduced, [inputs])
        by_rounding = distance(right, rounded(right), [inputs])
        is_explained = apart <= max(FP16_TOLERANCE, ROUNDING_MARGIN * by_rounding)
        if passes:  # verify matches detections in any order, which this distance does not
            is_verdict_right = apart <= ROUNDING_MARGIN * FP16_TOLERANCE or case.has_unordered_rows
        else:  # and it measures them column by column
            is_verdict_right = apart > FP16_TOLERANCE / ROUNDING_MARGIN or case.has_unordered_rows
        measured = f"it is {apart:.1e} off, and rounding alone gives {by_rounding:.1e}"
        is_right = is_verdict_right and (is_explained or (passes and case.has_unordered_rows))
        was_compared = not text.startswith(("cannot-verify", "bad-onnx"))
        yield is_right and was_compared, f"--fp16 {'passes' if passes else 'fails'}: {text}; {measured}"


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
        yield from check_fp16(case, right)
    spoilers: list[tuple[str, Spoil]] = [("zeroed", partial(zero_output, i)) for i in range(len(right.graph.output))]
    for how, spoil in [*spoilers, ("swapped", swap_channels), ("unbiased", drop_last_bias)]:
        spoilt = onnx.ModelProto()
        spoilt.CopyFrom(right)
        if how in parts and (place := spoil(spoilt)):
            passes, text = verdict(case, spoilt)
            if passes:
                apart = distance(right, spoilt, case.inputs())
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
    for case in cases(arguments.models, arguments.patterns or ["*"]):
        for ok, text in check(case, arguments.only):
            verdicts.append(ok)
            print(f"{'ok' if ok else 'WRONG':6}{case.name:32}{text}", flush=True)
    print(f"{sum(verdicts)} of {len(verdicts)} are as they should be")
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
