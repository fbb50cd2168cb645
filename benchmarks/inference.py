"""Time two ONNX files of one case in ONNX Runtime: python benchmarks/inference.py CASE OURS THEIRS.

Prints our time over theirs, or nothing if either file does not give Paddle's answer.
"""

import os
import sys
import time
from pathlib import Path
from typing import Any

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import numpy as np
import onnxruntime

SECONDS = 3
FEWEST_RUNS = 7


def load(path: str) -> Any:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def is_right(got: Any, want: Any) -> bool:
    """Compares sorted elements, since detections may come in another order."""
    if got.shape != want.shape:
        return False
    got, want = (np.sort(array.astype("float64"), axis=None) for array in (got, want))
    return not want.size or bool(np.mean(np.abs(got - want) > 1e-2 * np.abs(want).max()) < 0.01)


def main() -> None:
    reference = np.load(Path(sys.argv[1], "ref.npz"))
    feeds = {key[3:]: reference[key] for key in reference if key.startswith("in/")}
    sessions = [load(path) for path in sys.argv[2:]]
    for session in sessions:
        if not all(is_right(got, reference[f"out/{at}"]) for at, got in enumerate(session.run(None, feeds))):
            return
    times: list[list[float]] = [[], []]
    while len(times[0]) < FEWEST_RUNS or sum(times[0]) + sum(times[1]) < SECONDS:
        for session, own in zip(sessions, times, strict=True):
            start = time.perf_counter()
            session.run(None, feeds)
            own.append(time.perf_counter() - start)
    print(min(times[0]) / min(times[1]))


if __name__ == "__main__":
    main()
