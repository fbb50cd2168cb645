"""How each toolchain takes an ONNX file and runs it. These run in a child process, and import what they need."""

import json
import os
import subprocess
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Feeds = dict[str, Array]
Session = Callable[[list[str], Feeds], list[Array]]


def onnxruntime(path: str, _scratch: str) -> Session:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # Paddle needs the cores between runs
    session: Session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"]).run
    return session


def reference(path: str, _scratch: str) -> Session:
    from onnx.reference import ReferenceEvaluator

    evaluator: Any = ReferenceEvaluator(path)
    return lambda names, feeds: evaluator.run(names, feeds)


def openvino(path: str, _scratch: str) -> Session:
    import openvino

    compiled = openvino.Core().compile_model(path, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    return _in_file_order(path, lambda inputs: compiled(inputs).to_tuple())


def opencv(path: str, _scratch: str) -> Session:
    import cv2

    net = cv2.dnn.readNetFromONNX(path)

    def run(names: list[str], feeds: Feeds) -> list[Array]:
        for name, array in feeds.items():
            net.setInput(cv2.Mat(array, wrap_channels=False), name)
        return [net.forward(name) for name in names]

    return run


def tract(path: str, _scratch: str) -> Session:
    import tract

    runnable = tract.onnx().load(path).into_model().into_runnable()
    return _in_file_order(path, lambda inputs: [value.to_numpy().copy() for value in runnable.run(inputs)])


def mnn(path: str, scratch: str) -> Session:
    import _tools  # MNN's converter itself: its `mnnconvert` command reports each use over the network
    from MNN import expr, nn

    converted, (takes, gives) = f"{scratch}/model.mnn", _interface(path)
    _tools.mnnconvert(["mnnconvert", "-f", "ONNX", "--modelFile", path, "--MNNModel", converted])
    if not Path(converted).exists():
        raise RuntimeError("its converter gives no file")
    manager = nn.create_runtime_manager(({"backend": 0, "precision": "high", "numThread": 1},))
    manager.set_hint(3, 0)  # the smallest Winograd tiles, since larger ones lose digits
    module = nn.load_module_from_file(converted, takes, [own.name for own in gives], runtime_manager=manager)

    def run(inputs: list[Array], _kept_alive: object = manager) -> list[Array]:
        arrays = [_in_32_bits(array) for array in inputs]
        given = [expr.const(a, a.shape, expr.NCHW, expr.float if a.dtype.kind == "f" else expr.int) for a in arrays]
        results = [expr.convert(result, expr.NCHW) for result in module.forward(given)]
        return [np.reshape(own.read() if own.size else [], own.shape).copy() for own in results]

    return _in_file_order(path, run, restores=True)


def ncnn(path: str, scratch: str) -> Session:
    """ncnn has no batch axis, so a batch is run one entry at a time."""
    single = _in_file_order(path, partial(_run_ncnn, path, scratch), restores=True)

    def run(names: list[str], feeds: Feeds) -> list[Array]:
        batch = max((len(array) for array in feeds.values() if array.ndim > 1), default=1)
        if batch == 1:
            return single(names, feeds)
        entries = [single(names, {name: array[at : at + 1] for name, array in feeds.items()}) for at in range(batch)]
        return [np.concatenate(parts) for parts in zip(*entries, strict=True)]

    return run


def _run_ncnn(path: str, scratch: str, inputs: list[Array]) -> list[Array]:
    """pnnx converts for one set of sizes."""
    import ncnn

    spec = find_spec("pnnx")  # importing it would need torch
    assert spec and spec.origin
    shapes = ",".join(f"[{','.join(map(str, a.shape))}]{'i64' if a.dtype == np.int64 else 'f32'}" for a in inputs)
    Path(scratch, "model.onnx").unlink(missing_ok=True)
    Path(scratch, "model.onnx").write_bytes(Path(path).read_bytes())  # pnnx writes beside its input
    command = [str(Path(spec.origin).with_name("pnnx")), "model.onnx", f"inputshape={shapes}", "fp16=0"]
    subprocess.run(command, cwd=scratch, check=True)
    net = ncnn.Net()
    net.opt.use_fp16_packed = net.opt.use_fp16_storage = net.opt.use_fp16_arithmetic = False
    net.opt.use_bf16_storage = False
    if net.load_param(f"{scratch}/model.ncnn.param") or net.load_model(f"{scratch}/model.ncnn.bin"):
        raise RuntimeError("ncnn lacks a layer that pnnx wrote")
    extractor = net.create_extractor()
    for position, array in enumerate(map(_in_32_bits, inputs)):
        extractor.input(f"in{position}", ncnn.Mat(array[0] if array.ndim > 1 and len(array) == 1 else array).clone())
    return [np.array(extractor.extract(f"out{position}")[1]) for position in range(len(_interface(path)[1]))]


def rknn(path: str, scratch: str) -> Session:
    from rknn.api import RKNN

    path = os.path.abspath(path)
    os.chdir(scratch)  # it leaves files where it runs
    toolkit = RKNN()
    toolkit.config(target_platform="rk3588")
    if toolkit.load_onnx(path) or toolkit.build(do_quantization=False) or toolkit.init_runtime():
        raise RuntimeError("the toolkit does not build it")
    return _in_file_order(path, lambda own: toolkit.inference(own, data_format=["nchw"] * len(own)), restores=True)


def ezkl(path: str, scratch: str) -> Session:
    """Computes the circuit's witness, in fixed point."""
    import ezkl

    settings, circuit, data, witness = (f"{scratch}/{name}" for name in ("settings", "circuit", "data", "witness"))
    arguments = ezkl.PyRunArgs()
    arguments.input_scale, arguments.param_scale, arguments.decomp_legs = 16, 16, 3
    ezkl.gen_settings(path, settings, py_run_args=arguments)
    ezkl.compile_circuit(path, circuit, settings)
    layout = json.loads(Path(settings).read_text(encoding="utf-8"))

    def run(inputs: list[Array]) -> list[Array]:
        Path(data).write_text(json.dumps({"input_data": [own.ravel().tolist() for own in inputs]}), encoding="utf-8")
        outputs = ezkl.gen_witness(data, circuit, witness)["outputs"]
        described = zip(
            outputs, layout["model_output_scales"], layout["model_instance_shapes"][-len(outputs) :], strict=True
        )
        return [np.reshape([ezkl.felt_to_float(felt, scale) for felt in own], shape) for own, scale, shape in described]

    return _in_file_order(path, run, restores=True)


def _interface(path: str) -> tuple[list[str], list[Any]]:
    """The inputs' names, and the outputs."""
    import onnx

    graph = onnx.load(path, format="protobuf", load_external_data=False).graph
    weights = {weight.name for weight in graph.initializer}
    return [own.name for own in graph.input if own.name not in weights], [*graph.output]


def _in_file_order(path: str, run: Callable[[list[Array]], Any], *, restores: bool = False) -> Session:
    """For a toolchain that goes by position. `restores` is for one that has few types, or drops axes of size 1."""
    takes, gives = _interface(path)

    def session(names: list[str], feeds: Feeds) -> list[Array]:
        results = zip(gives, run([feeds[name] for name in takes]), strict=True)
        by_name = {own.name: _as_declared(array, own) if restores else array for own, array in results}
        return [by_name[name] for name in names]

    return session


def _in_32_bits(array: Array) -> Array:
    return np.array(array, np.float32 if array.dtype.kind == "f" else np.int32, order="C")


def _as_declared(array: Array, output: Any) -> Array:
    from onnx.helper import tensor_dtype_to_np_dtype

    declared = output.type.tensor_type
    sizes = [dim.dim_value if dim.HasField("dim_value") else -1 for dim in declared.shape.dim]
    if -1 not in sizes and np.prod(sizes) == array.size:
        array = array.reshape(sizes) if np.empty(sizes, []).squeeze().shape == array.squeeze().shape else array
    elif array.ndim + 1 == len(sizes):
        array = array[None]
    return array.astype(tensor_dtype_to_np_dtype(declared.elem_type)) if declared.elem_type else array
