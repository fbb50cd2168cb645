"""Describes an ONNX file, and edits it so that a run shows its inner values. For the child process."""

from dataclasses import dataclass
from typing import Any

from .runtime import Feeds, parse_graph

HELD = ".held"  # ends the name of the input that stands in for a value


@dataclass
class OnnxFile:
    """What pairing an ONNX file with a Paddle model needs to know of it."""

    inputs: dict[str, list[int | str | None] | None]
    outputs: list[str]
    output_nodes: dict[str, list[str]]
    values: set[str]
    has_fp16: bool
    is_int8: bool
    weight_bits: str | None  # where the weights are rounded to 8 or 4
    is_ours: bool
    target: str | None
    pixels: str | None  # the record of what `--pixels` and its like added


def describe(path: str) -> OnnxFile:
    import onnx

    model = parse_graph(path)
    graph = model.graph
    metadata = {entry.key: entry.value for entry in model.metadata_props}
    weights = {weight.name: weight.data_type for weight in graph.initializer}
    outputs = [output.name for output in graph.output]
    producers = {name: node for node in graph.node for name in node.output}
    casts = [entry.i for node in graph.node if node.op_type == "Cast" for entry in node.attribute if entry.name == "to"]
    return OnnxFile(
        inputs={value.name: _shape(value.type.tensor_type) for value in graph.input if value.name not in weights},
        outputs=outputs,
        output_nodes={name: _nodes_behind(name, producers) for name in outputs},
        values={*producers},
        has_fp16=onnx.TensorProto.FLOAT16 in {*casts, *weights.values()},
        is_int8="p2o.int8" in metadata,
        weight_bits=metadata.get("p2o.weight_bits"),
        is_ours=model.producer_name == "p2o",
        target=metadata.get("p2o.target"),
        pixels=metadata.get("p2o.pixels"),
    )


def first_after_rounding(path: str, shown: set[str]) -> list[str]:
    """The values of `shown` that a weight in 8 or 4 bits reaches without passing another of them."""
    graph = parse_graph(path).graph
    reached = {weight.name for weight in graph.initializer if ".quantized" in weight.name}
    first = []
    for node in graph.node:
        if not reached.isdisjoint(node.input):
            first += [name for name in node.output if name in shown]
            reached |= {*node.output} - shown
    return first


def write_edited(path: str, edited_path: str, shown: list[str], held: Feeds, *, rounds: bool = False) -> None:
    """`shown` are inner values to make outputs. The consumers of each one in `held` get a new input in its place.

    `rounds` makes ONNX Runtime's CPU round each float16 result, and overflow, as a GPU would.
    """
    import onnx

    model = parse_graph(path)
    has_external_data = any(weight.external_data for weight in model.graph.initializer)
    # A runtime that drops axes or types, as ncnn does, gets them back from an output's declaration.
    typed = onnx.shape_inference.infer_shapes(model).graph
    declared = {value.name: value for value in typed.value_info}
    if has_external_data:
        model = onnx.load(path, format="protobuf")
    if rounds:
        _round_results(model.graph, typed)
    if held:  # or a runtime fuses a quantized weight with its consumer, and quantizes the held floats in its own way
        shown = [*shown, *(node.output[0] for node in model.graph.node if node.op_type == "DequantizeLinear")]
    for name in sorted(set(shown) - {output.name for output in model.graph.output}):
        model.graph.output.append(declared.get(name, onnx.ValueInfoProto(name=name)))
    for name, array in held.items():
        dtype = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
        model.graph.input.append(onnx.helper.make_tensor_value_info(name + HELD, dtype, array.shape))
    _redirect(model.graph, held)
    onnx.save(model, edited_path, save_as_external_data=has_external_data, size_threshold=1 << 16)


def _round_results(graph: Any, typed: Any) -> None:
    """The runtime drops a cast next to one of its own. Of two trips through float32, the middle casts stay."""
    from onnx import TensorProto

    values = (*typed.value_info, *typed.output)
    halves = {value.name for value in values if value.type.tensor_type.elem_type == TensorProto.FLOAT16}
    nodes = []
    for node, typed_node in zip(graph.node, typed.node, strict=True):
        for attribute, typed_attribute in zip(node.attribute, typed_node.attribute, strict=True):
            if attribute.HasField("g"):
                _round_results(attribute.g, typed_attribute.g)
        nodes.append(node)
        for position, name in enumerate(node.output):
            if name in halves:
                node.output[position] = f"{name}.unrounded"
                nodes += _through_float32(f"{name}.unrounded", f"{name}.rounded")
                nodes += _through_float32(f"{name}.rounded", name)
    count = len(graph.node)
    graph.node.extend(nodes)
    del graph.node[:count]


def _through_float32(source: str, result: str) -> list[Any]:
    """The `Max` keeps the two casts from cancelling."""
    from onnx import TensorProto, helper

    return [
        helper.make_node("Cast", [source], [f"{source}.wide"], to=TensorProto.FLOAT),
        helper.make_node("Max", [f"{source}.wide"] * 2, [f"{source}.kept"]),
        helper.make_node("Cast", [f"{source}.kept"], [result], to=TensorProto.FLOAT16),
    ]


def _redirect(graph: Any, held: Feeds) -> None:
    for node in graph.node:
        node.input[:] = [name + HELD if name in held else name for name in node.input]
        for attribute in node.attribute:
            _redirect(attribute.g, held)


def _nodes_behind(output: str, producers: dict[str, Any]) -> list[str]:
    """What may name the Paddle value that `output` is: its node, and that node's operand if it only hands that on."""
    node = producers.get(output)
    if node is None:
        return []
    return [node.doc_string or node.name, *(node.input if node.op_type in ("Cast", "Identity") else ())]


def _shape(tensor: Any) -> list[int | str | None] | None:
    if not tensor.HasField("shape"):
        return None
    return [dim.dim_value if dim.dim_value > 0 else dim.dim_param or None for dim in tensor.shape.dim]
