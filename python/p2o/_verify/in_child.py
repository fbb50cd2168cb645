"""The functions that run in child processes, and the only ones that touch Paddle's executor or ONNX Runtime."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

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
    is_ours: bool


def describe_onnx(source: str | bytes) -> OnnxFile:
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
        is_ours=model.producer_name == "p2o",
    )


def load_in_onnxruntime(source: str | bytes, inner_values: list[str]) -> None:
    import os

    import onnxruntime

    _loaded.clear()
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # Paddle needs the cores between runs
    if inner_values:
        model = _parse(source)
        for name in sorted(set(inner_values) - {output.name for output in model.graph.output}):
            model.graph.output.add().name = name
        if isinstance(source, str):
            folder = os.path.dirname(os.path.abspath(source))
            options.add_session_config_entry("session.model_external_initializers_file_folder_path", folder)
        source = model.SerializeToString()
    _loaded["session"] = onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])


def run_in_onnxruntime(names: list[str], feeds: dict[str, Array]) -> list[Array]:
    return [np.asarray(value) for value in _loaded["session"].run(names, feeds)]


def _parse(source: str | bytes) -> Any:
    import onnx

    if isinstance(source, bytes):
        return onnx.load_model_from_string(source)
    return onnx.load(source, format="protobuf", load_external_data=False)


def _nodes_behind(output: str, producers: dict[str, Any]) -> list[str]:
    """The name of the node that makes `output`, and of the one before if that only hands a value on."""
    node = producers.get(output)
    before = producers.get(node.input[0]) if node and node.op_type in ("Cast", "Identity") else None
    return [found.name for found in (node, before) if found]


def _shape(tensor: Any) -> list[int | str | None] | None:
    if not tensor.HasField("shape"):
        return None
    return [dim.dim_value if dim.dim_value > 0 else dim.dim_param or None for dim in tensor.shape.dim]
