"""What p2o needs to know of a runtime, and the adapters that several runtimes share."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Feeds = dict[str, Array]
Session = Callable[[list[str], Feeds], list[Array]]  # from the outputs' names and the inputs to the outputs


@dataclass(frozen=True)
class Runtime:
    """`load` takes the file and an empty folder. It and its session run in a child process, and may raise or crash."""

    title: str
    modules: tuple[str, ...]  # that must be installed
    install: str  # what follows `pip install`
    load: Callable[[str, str], Session]
    tolerance: float = 1e-4  # for a float32 file
    shows_inner_values: bool = True  # whether any value of the file can be made an output


# What a session has to say of its runs. The child adds to it, and each run hands it to the parent.
session_notes: list[str] = []


def parse_graph(path: str) -> Any:
    """The ModelProto, without external weights."""
    import onnx

    return onnx.load(path, format="protobuf", load_external_data=False)


def interface(path: str) -> tuple[list[str], list[Any]]:
    """The inputs' names, and the outputs' declarations."""
    graph = parse_graph(path).graph
    weights = {weight.name for weight in graph.initializer}
    return [value.name for value in graph.input if value.name not in weights], [*graph.output]


def by_position(path: str, run: Callable[[list[Array]], Iterable[Array]], *, restores_types: bool = False) -> Session:
    """For a runtime that goes by position. `restores_types` is for one that has few types, or drops axes of size 1."""
    input_names, outputs = interface(path)

    def session(names: list[str], feeds: Feeds) -> list[Array]:
        results = run([feeds[name] for name in input_names])
        by_name = {}
        for output, array in zip(outputs, results, strict=True):
            by_name[output.name] = _as_declared(array, output) if restores_types else array
        return [by_name[name] for name in names]

    return session


def in_32_bits(array: Array) -> Array:
    return np.array(array, np.float32 if array.dtype.kind == "f" else np.int32, order="C")


def _as_declared(array: Array, output: Any) -> Array:
    from onnx.helper import tensor_dtype_to_np_dtype

    declared = output.type.tensor_type
    sizes = [dim.dim_value if dim.HasField("dim_value") else -1 for dim in declared.shape.dim]
    if -1 not in sizes and np.prod(sizes) == array.size:
        if tuple(size for size in sizes if size != 1) == array.squeeze().shape:
            array = array.reshape(sizes)
    elif array.ndim + 1 == len(sizes):
        array = array[None]
    return array.astype(tensor_dtype_to_np_dtype(declared.elem_type)) if declared.elem_type else array
