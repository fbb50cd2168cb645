"""ncnn, after its converter pnnx."""

import os
import subprocess
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from .runtime import Array, Feeds, Runtime, Session, by_position, in_32_bits, interface


def load(path: str, scratch: str) -> Session:
    """ncnn has no batch axis, so a batch is run one entry at a time."""
    import onnx

    # pnnx writes beside its input, so it gets a copy, with any external weights inside.
    onnx.save(onnx.load(path, format="protobuf"), os.path.join(scratch, "model.onnx"))
    output_count = len(interface(path)[1])
    run_entry = by_position(path, partial(_run, scratch, output_count), restores_types=True)

    def run(names: list[str], feeds: Feeds) -> list[Array]:
        batch = max((len(array) for array in feeds.values() if array.ndim > 1), default=1)
        if batch == 1:
            return run_entry(names, feeds)
        entries = [run_entry(names, {name: array[at : at + 1] for name, array in feeds.items()}) for at in range(batch)]
        return [np.concatenate(parts) for parts in zip(*entries, strict=True)]

    return run


def _convert(scratch: str, inputs: list[Array]) -> None:
    """pnnx converts for one set of sizes."""
    package = find_spec("pnnx")  # importing it would need torch
    assert package and package.origin
    shapes = [f"[{','.join(map(str, array.shape))}]{'i64' if array.dtype == np.int64 else 'f32'}" for array in inputs]
    command = [str(Path(package.origin).with_name("pnnx")), "model.onnx", f"inputshape={','.join(shapes)}", "fp16=0"]
    subprocess.run(command, cwd=scratch, check=True)


def _run(scratch: str, output_count: int, inputs: list[Array]) -> list[Array]:
    import ncnn

    _convert(scratch, inputs)
    net = ncnn.Net()
    net.opt.use_fp16_packed = net.opt.use_fp16_storage = net.opt.use_fp16_arithmetic = False
    net.opt.use_bf16_storage = False
    if net.load_param(f"{scratch}/model.ncnn.param") or net.load_model(f"{scratch}/model.ncnn.bin"):
        raise RuntimeError("ncnn does not support a layer that pnnx wrote")
    extractor = net.create_extractor()
    for position, array in enumerate(map(in_32_bits, inputs)):
        entry = array[0] if array.ndim > 1 and len(array) == 1 else np.atleast_1d(array)
        extractor.input(f"in{position}", ncnn.Mat(entry).clone())
    return [np.array(extractor.extract(f"out{position}")[1]) for position in range(output_count)]


RUNTIME = Runtime("ncnn", modules=("ncnn", "pnnx"), install="--no-deps ncnn pnnx", load=load)
