"""Cuts an ONNX file into its nodes, each with its values from ONNX Runtime, to find what a runtime fails on."""

from collections.abc import Iterator
from typing import Any

import onnx
import onnxruntime
from onnx import helper, numpy_helper

Arrays = dict[str, Any]


def single_nodes(file: str, feeds: Arrays) -> Iterator[tuple[str, onnx.ModelProto, Arrays, list[Any]]]:
    """For each kind of node: a description, a model of that node alone, its inputs, and its outputs."""
    model = onnx.load(file)
    nodes = [node for node in model.graph.node if not any(entry.HasField("g") for entry in node.attribute)]
    names = [name for node in model.graph.node for name in node.output]
    shown = {output.name for output in model.graph.output}
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names if name not in shown)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    values = dict(zip(names, session.run(names, feeds), strict=True)) | feeds
    stored = {weight.name: weight for weight in model.graph.initializer}
    seen = set()
    for node in nodes:
        inputs = {name: values[name] for name in node.input if name in values}
        outputs = {name: values[name] for name in node.output}
        if not inputs or any(isinstance(value, list) for value in (inputs | outputs).values()):
            continue
        description = _describe(node, values, stored)
        if description not in seen:
            seen.add(description)
            weights = [stored[name] for name in dict.fromkeys(node.input) if name in stored]
            graph = helper.make_graph([node], "alone", _declared(inputs), _declared(outputs), weights)
            alone = helper.make_model(graph, opset_imports=model.opset_import, ir_version=model.ir_version)
            yield description, alone, inputs, [*outputs.values()]


def _declared(arrays: Arrays) -> list[onnx.ValueInfoProto]:
    declare = helper.make_tensor_value_info
    return [declare(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape) for name, array in arrays.items()]


def _describe(node: onnx.NodeProto, values: Arrays, stored: dict[str, onnx.TensorProto]) -> str:
    def operand(name: str) -> str:
        array = numpy_helper.to_array(stored[name]) if name in stored else values.get(name)
        if array is None or (name in stored and array.size <= 10):
            return "_" if array is None else str(array.tolist())
        return f"{'stored ' * (name in stored)}{array.dtype}{list(array.shape)}"

    settings = [
        f"{entry.name}={helper.get_attribute_value(entry)}" for entry in node.attribute if entry.name != "value"
    ]
    return f"{node.op_type}({', '.join([*map(operand, node.input), *settings])})"
