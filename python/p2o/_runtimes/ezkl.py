"""ezkl, which computes its circuit's witness in fixed point."""

import json
from pathlib import Path

import numpy as np

from .runtime import Array, Runtime, Session, by_position


def load(path: str, scratch: str) -> Session:
    import ezkl

    settings, circuit, data, witness = (f"{scratch}/{name}" for name in ("settings", "circuit", "data", "witness"))
    arguments = ezkl.PyRunArgs()
    arguments.input_scale = 16
    arguments.param_scale = 16
    arguments.decomp_legs = 3
    ezkl.gen_settings(path, settings, py_run_args=arguments)
    ezkl.compile_circuit(path, circuit, settings)
    layout = json.loads(Path(settings).read_text(encoding="utf-8"))

    def run(inputs: list[Array]) -> list[Array]:
        flat_inputs = [array.ravel().tolist() for array in inputs]
        Path(data).write_text(json.dumps({"input_data": flat_inputs}), encoding="utf-8")
        outputs = ezkl.gen_witness(data, circuit, witness)["outputs"]
        shapes = layout["model_instance_shapes"][-len(outputs) :]
        return [
            np.reshape([ezkl.felt_to_float(element, scale) for element in output], shape)
            for output, scale, shape in zip(outputs, layout["model_output_scales"], shapes, strict=True)
        ]

    return by_position(path, run, restores_types=True)


RUNTIME = Runtime("ezkl", modules=("ezkl",), install="ezkl", load=load, tolerance=0.02, shows_inner_values=False)
