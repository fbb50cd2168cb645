"""MNN, after its converter."""

import os
from typing import Any

import numpy as np

from .runtime import Array, Runtime, Session, by_position, in_32_bits, interface


def load(path: str, scratch: str) -> Session:
    import _tools  # MNN's converter itself: its `mnnconvert` command reports each use over the network
    from MNN import expr, nn

    converted = os.path.join(scratch, "model.mnn")
    _tools.mnnconvert(["mnnconvert", "-f", "ONNX", "--modelFile", path, "--MNNModel", converted])
    if not os.path.exists(converted):
        raise RuntimeError("its converter gives no file")
    manager = nn.create_runtime_manager(({"backend": 0, "precision": "high", "numThread": 1},))
    manager.set_hint(3, 0)  # the smallest Winograd tiles, since larger ones lose digits
    input_names, outputs = interface(path)
    output_names = [output.name for output in outputs]
    module = nn.load_module_from_file(converted, input_names, output_names, runtime_manager=manager)

    def as_variable(array: Array) -> Any:
        return expr.const(array, array.shape, expr.NCHW, expr.float if array.dtype.kind == "f" else expr.int)

    def run(inputs: list[Array], _kept_alive: object = manager) -> list[Array]:
        arrays = [in_32_bits(array) for array in inputs]
        variables = [as_variable(array) for array in arrays]
        results = [expr.convert(result, expr.NCHW) for result in module.forward(variables)]
        return [np.reshape(result.read() if result.size else [], result.shape).copy() for result in results]

    return by_position(path, run, restores_types=True)


RUNTIME = Runtime("MNN", modules=("MNN",), install="--no-deps MNN", load=load)
