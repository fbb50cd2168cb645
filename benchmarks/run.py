"""Measure the time and memory of p2o, the other converters and `cp`, side by side.

Run it with the Python in which p2o and Paddle are installed, on an idle Linux machine.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import p2o
from processes import Command, Cost, compare

HERE = Path(__file__).parent
PEERS = ("p2o 0.1.2", "paddle2onnx")


class Benchmark:
    def __init__(self, arguments: argparse.Namespace, scratch: Path) -> None:
        self.arguments = arguments
        self.scratch = scratch
        self.output = scratch / "out.onnx"

    def commands(self, folder: Path) -> dict[str, Command]:
        model = folder / "model.json"
        params = folder / "model.pdiparams"
        out = self.output
        files = ["--model_dir", str(folder), "--model_filename", model.name, "--params_filename", params.name]
        # Its default optimiser tries to install packages.
        settings = ["--save_file", str(out), "--opset_version", "17", "--optimize_tool", "None"]
        return {
            "p2o": [Path(sys.executable).with_name("p2o"), "convert", model, "-o", out],
            "cp": ["cp", params, out],
            "p2o 0.1.2": [self.arguments.other_p2o, model, params, out, "--opset", "17"],
            "paddle2onnx": [self.arguments.paddle2onnx, *files, *settings],
        }

    def measure(self, folder: Path) -> dict[str, Cost]:
        commands = self.commands(folder)
        present = {name: command for name, command in commands.items() if command[0]}
        return compare(present, self.output, self.arguments.runs)

    def call_seconds(self, folder: Path) -> float:
        times = []
        for _ in range(self.arguments.runs):
            self.output.unlink(missing_ok=True)
            os.sync()
            start = time.perf_counter()
            p2o.convert(folder / "model.json", self.output)
            times.append(time.perf_counter() - start)
        return statistics.median(times)

    def models(self) -> list[Path]:
        return sorted(model.parent for model in self.arguments.zoo.glob("*/model.json"))

    def generated(self, kind: str) -> Path:
        folder = self.scratch / kind
        subprocess.run([sys.executable, HERE / "generate.py", kind, folder], check=True, capture_output=True)
        return folder

    def zoo(self) -> None:
        rows = {folder.name: (self.measure(folder), self.call_seconds(folder)) for folder in self.models()}
        print_row("Model", "p2o.convert()", "p2o", "cp", *PEERS, is_head=True)
        for name, (costs, call) in rows.items():
            print_row(name, f"{call:.3f} s", *(describe(costs.get(one)) for one in ("p2o", "cp", *PEERS)))
        for peer in PEERS:
            shared = [(costs, call) for costs, call in rows.values() if peer in costs]
            if not shared:
                continue
            command = statistics.geometric_mean(costs[peer].seconds / costs["p2o"].seconds for costs, _ in shared)
            function = statistics.geometric_mean(costs[peer].seconds / call for costs, call in shared)
            print(f"\nAgainst {peer}, on {len(shared)} models: command {command:.1f}x, function {function:.1f}x")

    def weights(self) -> None:
        print_row("1 GiB", "p2o / cp", "p2o", "cp", *PEERS, is_head=True)
        for kind in ("linear", "conv-norm"):
            costs = self.measure(self.generated(kind))
            ratio = costs["p2o"].seconds / costs["cp"].seconds
            print_row(kind, f"{ratio:.2f}", *(describe(costs.get(one)) for one in ("p2o", "cp", *PEERS)))

    def ops(self) -> None:
        commands = {str(count): self.commands(self.generated(f"{count}-ops"))["p2o"] for count in (20_000, 200_000)}
        small, large = compare(commands, self.output, 4 * self.arguments.runs).values()
        print(f"20,000 ops: {describe(small)}; 200,000 ops: {describe(large)}")
        print(f"time {large.seconds / small.seconds:.1f}x, memory {large.megabytes / small.megabytes:.1f}x")

    def startup(self) -> None:
        commands = {
            "python alone": [sys.executable, "-c", f"open({str(self.output)!r}, 'w')"],
            "tiny model": self.commands(HERE.parent / "models" / "tiny_classifier")["p2o"],
            "with inference.yml": self.commands(self.generated("dictionary"))["p2o"],
        }
        for name, cost in compare(commands, self.output, 4 * self.arguments.runs).items():
            print(f"{name}: {describe(cost)}")


def describe(cost: Cost | None) -> str:
    return f"{cost.seconds:.3f} s, {cost.cpu_seconds:.3f} s of CPU, {cost.megabytes:.0f} MB" if cost else "no file"


def print_row(*cells: str, is_head: bool = False) -> None:
    print("|", " | ".join(cells), "|", flush=True)
    if is_head:
        print_row(*["---"] * len(cells))


def main() -> None:
    parts = ["startup", "ops", "weights", "zoo"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--zoo", type=Path, default=HERE.parent / "models", help="a folder of models")
    parser.add_argument("--other-p2o", help="the command of p2o 0.1.2, the unrelated converter")
    parser.add_argument("--paddle2onnx", help="the command of paddle2onnx 2.1.0")
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--only", choices=parts, action="append")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        benchmark = Benchmark(arguments, Path(scratch))
        for part in arguments.only or parts:
            print(f"\n## {part}\n", flush=True)
            getattr(benchmark, part)()


if __name__ == "__main__":
    main()
