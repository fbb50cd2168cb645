"""Time the conversion of a long chain of ops in both of Paddle's formats. `scripts/test-paddle2` installs Paddle 2."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import p2o

HERE = Path(__file__).parent
ROUNDS = 9


def seconds(model: Path) -> float:
    start = time.process_time()
    p2o.convert(model, model.with_suffix(".onnx"))
    return time.process_time() - start


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        for extra in ({}, {"PYTHONPATH": str(HERE.parent / ".venv-paddle2")}):
            command = [sys.executable, str(HERE / "generate.py"), "20000-ops", folder]
            subprocess.run(command, env=os.environ | extra, check=True)
        models = [Path(folder, "model.json"), Path(folder, "model.pdmodel")]
        best = [min(times) for times in zip(*([*map(seconds, models)] for _ in range(ROUNDS)), strict=True)]
        for model, took in zip(models, best, strict=True):
            print(f"{model.name}: {model.stat().st_size / 1e6:.1f} MB, {took:.3f} s, {took / best[0]:.2f} of the first")


if __name__ == "__main__":
    main()
