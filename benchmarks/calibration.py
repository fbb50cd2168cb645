"""Time calibrated `--int8` files against their float files, and against ONNX Runtime's `quantize_static`.

    python benchmarks/calibration.py zoo/vision-resnet18 zoo/nlp-bert      # on each folder's ref.npz, with no bound
    python benchmarks/calibration.py rec --inputs lines --shape 1,3,48,320  # as a user converts it

Needs onnxruntime and sympy, or openvino for `--target openvino`.
"""

import argparse
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import p2o
from timing import Feeds, fastest_seconds, in_onnxruntime, in_openvino

SECONDS = 1.5
# Generated weights say nothing of accuracy.
NO_BOUND = 1e9


def quantized_by_the_runtime(floats: Path, feeds: Feeds) -> Path:
    """With weights of seven bits, as a CPU without VNNI needs them."""
    from onnxruntime.quantization import QuantType, quant_pre_process, quantize_static

    prepared = floats.with_stem("prepared")
    path = floats.with_stem("static")
    batches = iter([feeds])
    quant_pre_process(floats, prepared, skip_symbolic_shape=True)
    reader = SimpleNamespace(get_next=lambda: next(batches, None))
    types = {"activation_type": QuantType.QUInt8, "weight_type": QuantType.QInt8}
    quantize_static(prepared, path, reader, per_channel=True, reduce_range=True, **types)
    return path


def measure(model: Path, call: argparse.Namespace, folder: Path) -> list[str]:
    files = {"floats": folder / "floats.onnx", "int8": folder / "int8.onnx"}
    floats = p2o.convert(model, files["floats"], target=call.target)
    started = time.perf_counter()
    if call.inputs:
        report = p2o.convert(model, files["int8"], target=call.target, int8=True, inputs=call.inputs)
        sizes = [int(size) for size in call.shape.split(",")]
        feeds = {floats.inputs[0].name: np.random.default_rng(0).standard_normal(sizes, np.float32)}
    else:
        feeds = {key[3:]: array for key, array in np.load(model / "ref.npz").items() if key.startswith("in/")}
        report = p2o.convert(model, files["int8"], target=call.target, int8_within=NO_BOUND, inputs=feeds)
    converting = time.perf_counter() - started
    if call.target == "onnxruntime":
        files["static"] = quantized_by_the_runtime(files["floats"], feeds)
    load = in_openvino if call.target == "openvino" else in_onnxruntime
    seconds = fastest_seconds({name: load(file) for name, file in files.items()}, feeds, SECONDS)
    assert report.reduction
    return [
        f"{report.size / floats.size:.2f}",
        *(f"{seconds[other] / seconds['int8']:.2f}" if other in seconds else "" for other in ("floats", "static")),
        "; ".join(map(str, report.reduction.agreements)),
        f"{converting:.0f} s",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--inputs", help="what to calibrate on")
    parser.add_argument("--shape", help="with --inputs, the size of the input to time")
    parser.add_argument("--target", choices=["onnxruntime", "openvino"], default="onnxruntime")
    call = parser.parse_args()
    if bool(call.inputs) != bool(call.shape):
        parser.error("--inputs and --shape go together")
    print("| Model | Size | Speed over floats | Over `quantize_static` | Agreement | Converting |")
    print("| --- | --- | --- | --- | --- | --- |")
    for model in call.models:
        with tempfile.TemporaryDirectory() as folder:
            print(f"| `{model.name}` | {' | '.join(measure(model, call, Path(folder)))} |", flush=True)


if __name__ == "__main__":
    main()
