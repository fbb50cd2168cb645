"""TensorRT builds an engine for each set of input sizes. Where it cannot run one, ONNX Runtime gives the numbers."""

import os
from dataclasses import replace
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from . import onnxruntime
from .runtime import Array, Feeds, Session, session_notes

# Each edition as the modules to import, of which the last has the API. The bare bindings need their libraries loaded.
_EDITIONS = (("tensorrt",), ("tensorrt_rtx",), ("tensorrt_rtx_libs", "tensorrt_rtx_bindings"))
_INSTEAD = "the numbers are ONNX Runtime's"


def load(path: str, scratch: str) -> Session:
    on_the_cpu = onnxruntime.STAND_IN.load(path, scratch)
    edition = next((modules for modules in _EDITIONS if all(map(find_spec, modules))), None)
    if edition is None:
        session_notes.append(f"TensorRT is not installed, so no engine was built; {_INSTEAD}")
        return on_the_cpu
    *_, trt = map(import_module, edition)
    builder = _EngineBuilder(trt, path)

    def session(names: list[str], feeds: Feeds) -> list[Array]:
        built = f"TensorRT {trt.__version__} built the engine"
        serialized = builder.build(feeds)
        if obstacle := _obstacle_to_running(edition):
            session_notes.append(f"{built}, which was not run, since {obstacle}; {_INSTEAD}")
            return on_the_cpu(names, feeds)
        session_notes.append(f"{built}, and the numbers are from running it on the GPU")
        os.environ["POLYGRAPHY_USE_TENSORRT_RTX"] = str(int(edition != ("tensorrt",)))
        backend = import_module("polygraphy.backend.trt")
        with backend.TrtRunner(backend.engine_from_bytes(serialized)) as runner:
            outputs = runner.infer({name: feeds[name] for name in runner.get_input_metadata()})
            return [outputs[name].copy() for name in names]

    return session


def _obstacle_to_running(edition: tuple[str, ...]) -> str | None:
    import ctypes

    try:
        has_gpu = ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1").cuInit(0) == 0
    except OSError:
        has_gpu = False
    if not has_gpu:
        return "there is no GPU"
    if len(edition) > 1:
        return "that needs `pip install tensorrt-rtx polygraphy`"
    return None if find_spec("polygraphy") else "that needs `pip install polygraphy`"


class _EngineBuilder:
    def __init__(self, trt: Any, path: str) -> None:
        errors: list[str] = []

        def log(_self: object, severity: Any, message: str) -> None:
            if int(severity) <= int(trt.ILogger.ERROR):
                errors.append(message)

        self._trt = trt
        self._errors = errors
        self._logger = type("Logger", (trt.ILogger,), {"log": log})()
        self._builder = trt.Builder(self._logger)
        self._network = self._builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
        self._parser = trt.OnnxParser(self._network, self._logger)  # it owns the weights
        if not self._parser.parse_from_file(path):
            raise RuntimeError(f"TensorRT's parser rejects it: {self._parser.get_error(0).desc()}")

    def build(self, feeds: Feeds) -> bytes:
        profile = self._builder.create_optimization_profile()
        for tensor in map(self._network.get_input, range(self._network.num_inputs)):
            array = feeds[tensor.name]
            if tensor.is_shape_tensor:
                profile.set_shape_input(tensor.name, *[array.ravel().tolist()] * 3)
            if array.ndim:
                profile.set_shape(tensor.name, *[array.shape] * 3)
        config = self._builder.create_builder_config()
        config.add_optimization_profile(profile)
        if hasattr(self._trt.BuilderFlag, "TF32"):
            config.clear_flag(self._trt.BuilderFlag.TF32)  # it keeps three digits
        self._errors.clear()
        serialized = self._builder.build_serialized_network(self._network, config)
        if serialized is None:
            raise RuntimeError(f"TensorRT builds no engine: {' '.join(self._errors)}")
        return bytes(serialized)


RUNTIME = replace(onnxruntime.RUNTIME, load=load)
