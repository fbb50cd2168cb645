"""The functions that run in child processes, and the only ones that touch Paddle's executor or call a toolchain."""

import os
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._options import INT8_KEY, TARGET_KEY

Array = NDArray[Any]
HELD = ".held"

_loaded: dict[str, Any] = {}


def load_in_paddle(graph: str, params: str, parameters: dict[str, bool]) -> None:
    import paddle
    from paddle.base import core

    paddle.enable_static()
    _loaded.clear()
    program = paddle.static.Program()
    core.deserialize_pir_program(graph, program)
    scope = core.Scope()
    stored = [name for name, is_stored in parameters.items() if is_stored]
    tensors = [scope.var(name).get_tensor() for name in stored]
    for tensor in tensors:
        tensor.set(np.zeros(1, "float32"), paddle.CPUPlace())  # the loader asks each tensor for its device
    if stored:
        place = core.Place()
        place.set_place(paddle.CPUPlace())
        core.load_combine_func(params, stored, tensors, False, place)
    for name in parameters:
        scope.var(name).get_tensor()
    _loaded.update(program=program, scope=scope)


def run_in_paddle(feeds: dict[str, Array]) -> list[Array]:
    import paddle

    executor = paddle.static.Executor(paddle.CPUPlace())
    return [np.array(value) for value in executor.run(_loaded["program"], feed=feeds, scope=_loaded["scope"])]


@dataclass
class OnnxFile:
    """What pairing an ONNX file with a Paddle model needs to know of it."""

    inputs: dict[str, list[int | str | None] | None]
    outputs: list[str]
    output_nodes: dict[str, list[str]]
    values: set[str]
    has_half_precision: bool
    is_int8: bool
    is_ours: bool
    target: str | None
    pixels: str | None  # the record of what `--pixels` and its like added


def describe_onnx(source: str) -> OnnxFile:
    import onnx

    model = _parse(source)
    graph = model.graph
    weights = {weight.name for weight in graph.initializer}
    outputs = [output.name for output in graph.output]
    producers = {name: node for node in graph.node for name in node.output}
    casts = [entry.i for node in graph.node if node.op_type == "Cast" for entry in node.attribute if entry.name == "to"]
    return OnnxFile(
        inputs={value.name: _shape(value.type.tensor_type) for value in graph.input if value.name not in weights},
        outputs=outputs,
        output_nodes={name: _nodes_behind(name, producers) for name in outputs},
        values={*producers},
        has_half_precision=onnx.TensorProto.FLOAT16 in {*casts, *(weight.data_type for weight in graph.initializer)},
        is_int8=any(entry.key == INT8_KEY for entry in model.metadata_props),
        is_ours=model.producer_name == "p2o",
        target=next((entry.value for entry in model.metadata_props if entry.key == TARGET_KEY), None),
        pixels=next((entry.value for entry in model.metadata_props if entry.key == "p2o.pixels"), None),
    )


def load_in_toolchain(
    load: Callable[[str, str], Any], source: str, scratch: str, shown: list[str], held: dict[str, Array]
) -> None:
    """`shown` are inner values to make outputs. The readers of each one in `held` get a new input in its place."""
    import onnx

    _loaded.clear()
    folder = _loaded["folder"] = tempfile.TemporaryDirectory(dir=scratch)
    if shown or held:
        model = onnx.load(source, format="protobuf")
        if held:  # or a runtime fuses a weight's levels with their reader, and quantises the held floats its own way
            shown = [*shown, *(node.output[0] for node in model.graph.node if node.op_type == "DequantizeLinear")]
        for name in sorted(set(shown) - {output.name for output in model.graph.output}):
            model.graph.output.add().name = name
        for name, array in held.items():
            dtype = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
            model.graph.input.append(onnx.helper.make_tensor_value_info(name + HELD, dtype, array.shape))
        _redirect(model.graph, held)
        is_large = any(weight.external_data for weight in _parse(source).graph.initializer)
        source = os.path.join(folder.name, "edited.onnx")
        onnx.save(model, source, save_as_external_data=is_large, size_threshold=1 << 16)
    _loaded["session"] = load(source, tempfile.mkdtemp(dir=folder.name))


def run_in_toolchain(names: list[str], feeds: dict[str, Array]) -> list[Array]:
    return [np.asarray(value) for value in _loaded["session"](names, feeds)]


def _redirect(graph: Any, held: dict[str, Array]) -> None:
    for node in graph.node:
        node.input[:] = [name + HELD if name in held else name for name in node.input]
        for attribute in node.attribute:
            _redirect(attribute.g, held)


def _parse(source: str) -> Any:
    import onnx

    return onnx.load(source, format="protobuf", load_external_data=False)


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
