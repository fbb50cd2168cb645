"""Time `--int8` on two nets that Paddle quantises, against their float files and ONNX Runtime's own quantiser.

Needs paddlepaddle and onnxruntime.
"""

import tempfile
from collections import Counter
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import onnx
import p2o
import paddle
from paddle.quantization import PTQ, QuantConfig
from paddle.quantization.observers import AbsmaxObserver
from timing import fastest_seconds, in_onnxruntime

SHAPE = [1, 3, 128, 128]
SECONDS = 2


def plain_net() -> Any:
    layers = []
    for position, (inputs, outputs) in enumerate(pairwise([3, 32, 64, 64, 128, 128])):
        layers += [paddle.nn.Conv2D(inputs, outputs, 3, stride=1 + position % 2, padding=1), paddle.nn.ReLU()]
    return paddle.nn.Sequential(*layers)


def converted(net: Any, prefix: Path, *, int8: bool = False) -> Path:
    paddle.jit.save(net, str(prefix), [paddle.static.InputSpec(SHAPE, name="x")])
    return Path(p2o.convert(prefix, prefix.with_suffix(".onnx"), int8=int8).path)


def quantized_by_the_runtime(floats: Path, x: Any) -> Path:
    from onnxruntime.quantization import QuantType, quant_pre_process, quantize_static

    prepared, path, batches = floats.with_stem("prepared"), floats.with_stem("static"), iter([{"x": x}])
    quant_pre_process(floats, prepared, skip_symbolic_shape=True)
    reader = SimpleNamespace(get_next=lambda: next(batches, None))
    quantize_static(prepared, path, reader, activation_type=QuantType.QUInt8, weight_type=QuantType.QInt8)
    return path


def kernels(path: Path) -> Counter[str]:
    """The ops that ONNX Runtime really runs."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.optimized_model_filepath = str(path.with_stem("optimized"))
    onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    return Counter(node.op_type for node in onnx.load(options.optimized_model_filepath).graph.node)


def measure(make: Callable[[], Any], folder: Path) -> list[str]:
    paddle.seed(0)
    net, x = make(), paddle.randn(SHAPE)
    net.eval()
    in_floats, files = net(x).numpy(), {"floats": converted(net, folder / "floats")}
    tool = PTQ(QuantConfig(activation=AbsmaxObserver(), weight=AbsmaxObserver()))
    observed = tool.quantize(net)
    observed(x)
    quantized = tool.convert(observed)
    wanted, feeds = quantized(x).numpy(), {"x": x.numpy()}
    files["int8"] = converted(quantized, folder / "int8", int8=True)
    files["static"] = quantized_by_the_runtime(files["floats"], feeds["x"])
    runs = {name: in_onnxruntime(file) for name, file in files.items()}
    seconds, ops = fastest_seconds(runs, feeds, SECONDS), kernels(files["int8"])
    ours, paddles = runs["int8"](feeds)[0] - wanted, wanted - in_floats
    return [
        f"{ops['QLinearConv']} of {sum(count for op, count in ops.items() if op.endswith('Conv'))}",
        *(f"{seconds[other] / seconds['int8']:.2f}" for other in ("floats", "static")),
        ", ".join(
            f"{np.linalg.norm(ours.ravel(), norm) / np.linalg.norm(paddles.ravel(), norm):.2f}" for norm in (2, np.inf)
        ),
    ]


def main() -> None:
    print(
        "| Net | Convolutions in integers | Speed over floats | Over `quantize_static` | Distance: Euclidean, largest |"
    )
    print("| --- | --- | --- | --- | --- |")
    for name, make in ("five convolutions", plain_net), ("ResNet-18", paddle.vision.models.resnet18):
        with tempfile.TemporaryDirectory() as folder:
            print(f"| {name} | {' | '.join(measure(make, Path(folder)))} |", flush=True)


if __name__ == "__main__":
    main()
