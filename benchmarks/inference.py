"""Time p2o's file for each model of the zoo against the fastest of the other converters' files that is right.

The other files are made once, and kept in --files. Without a converter's command, only its kept files take part.
"""

import argparse
import shlex
import statistics
import subprocess
import tempfile
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import p2o
from timing import Feeds, Run, fastest_seconds, in_onnxruntime, in_openvino

# The sizes at which PaddleOCR runs these models. The others run at their case's sizes.
SIZES = {
    "trained-ppocrv4-det": (1, 3, 640, 640),
    "ocr-v5-mobile-det": (1, 3, 640, 640),
    "trained-ppocrv4-rec": (4, 3, 48, 320),
    "ocr-v5-mobile-rec": (4, 3, 48, 320),
    "clas-pphgnetv2-b0": (1, 3, 64, 64),
    "ocr-slanet-plus": (1, 3, 488, 488),
}
RUNTIMES = {"onnxruntime": in_onnxruntime, "openvino": in_openvino}


def other_files(case: Path, arguments: argparse.Namespace) -> dict[str, Path]:
    folder = arguments.files / case.name
    folder.mkdir(parents=True, exist_ok=True)
    files = {name: folder / f"{name}.onnx" for name in ("paddle2onnx", "onnxslim")}
    model = ["--model_dir", case, "--model_filename", "model.json", "--params_filename", "model.pdiparams"]
    words = {
        # Its default optimiser tries to install packages.
        "paddle2onnx": [
            *model,
            "--save_file",
            files["paddle2onnx"],
            "--opset_version",
            "17",
            "--optimize_tool",
            "None",
        ],
        "onnxslim": [files["paddle2onnx"], files["onnxslim"]],
    }
    for name, file in files.items():
        if (command := getattr(arguments, name)) and not file.exists():
            subprocess.run([*shlex.split(command), *words[name]], capture_output=True, check=False)
    return {name: file for name, file in files.items() if file.exists()}


def is_right(got: Any, want: Any) -> bool:
    """Compares sorted elements, since detections may come in another order."""
    if got.shape != want.shape:
        return False
    got, want = (np.sort(array.astype("float64"), axis=None) for array in (got, want))
    return not want.size or bool(np.mean(np.abs(got - want) > 1e-2 * np.abs(want).max()) < 0.01)


def measure(case: Path, ours: Path, arguments: argparse.Namespace) -> dict[str, float]:
    """The seconds of each file that loads and gives Paddle's answer."""
    reference = np.load(case / "ref.npz")
    feeds: Feeds = {key[3:]: reference[key] for key in reference if key.startswith("in/")}
    files = other_files(case, arguments)
    with suppress(p2o.ConversionError):
        files["p2o"] = Path(p2o.convert(case / "model.json", ours, target=arguments.runtime).path)
    runs: dict[str, Run] = {}
    for name, file in files.items():
        with suppress(Exception):  # each runtime has errors of its own
            run = RUNTIMES[arguments.runtime](file)
            if all(is_right(got, reference[f"out/{at}"]) for at, got in enumerate(run(feeds))):
                runs[name] = run
    if "p2o" not in runs or len(runs) < 2:
        return dict.fromkeys(runs, 0.0)
    if shape := SIZES.get(case.name):
        feeds = {name: np.random.default_rng(0).standard_normal(shape, np.float32) for name in feeds}
    return fastest_seconds(runs, feeds, arguments.seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--zoo", type=Path, required=True, help="a folder of unpacked cases")
    parser.add_argument("--files", type=Path, required=True, help="a folder for the other converters' files")
    parser.add_argument("--paddle2onnx", help="the command of paddle2onnx 2.1.0")
    parser.add_argument("--onnxslim", help="the command of onnxslim, which gets paddle2onnx's file")
    parser.add_argument("--runtime", choices=RUNTIMES, default="onnxruntime")
    parser.add_argument("--seconds", type=float, default=3, help="of timing, for each model")
    parser.add_argument("--plot", type=Path, help="an SVG file for the ratios; needs matplotlib")
    parser.add_argument("models", nargs="*", help="default: all")
    arguments = parser.parse_args()
    gains: dict[str, float] = {}
    right: Counter[str] = Counter()
    print("| Model | p2o | Fastest other file | Times as fast |\n| --- | --- | --- | --- |")
    for name in arguments.models or sorted(case.parent.name for case in arguments.zoo.glob("*/ref.npz")):
        with tempfile.TemporaryDirectory() as scratch:
            seconds = measure(arguments.zoo / name, Path(scratch, "model.onnx"), arguments)
        right.update(seconds.keys())
        if "p2o" not in seconds or len(seconds) < 2:
            print(f"| `{name}` | right: {', '.join(seconds) or 'none'} | | |", flush=True)
            continue
        ours = seconds.pop("p2o")
        other = min(seconds, key=seconds.__getitem__)
        theirs = seconds[other]
        gains[name] = theirs / ours
        print(f"| `{name}` | {ours * 1e3:.2f} ms | {theirs * 1e3:.2f} ms, {other} | {gains[name]:.2f} |", flush=True)
    print("\nRight files:", ", ".join(f"{name} {count}" for name, count in right.items()))
    if gains:
        print(f"{len(gains)} models: geometric mean {statistics.geometric_mean(gains.values()):.3f}")
    if arguments.plot:
        from plot import draw_ratios

        draw_ratios(gains, arguments.plot)


if __name__ == "__main__":
    main()
