"""Times several files of one model in a runtime, on one thread.

The clock is the process's CPU time and the files take turns, so that other work on the machine hits them alike.
"""

import os
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

Feeds = Mapping[str, Any]
Run = Callable[[Feeds], list[Any]]

FEWEST_TURNS = 5


def in_onnxruntime(path: Path) -> Run:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    return lambda feeds: list(session.run(None, feeds))


def in_openvino(path: Path) -> Run:
    import openvino

    settings = {"INFERENCE_NUM_THREADS": 1, "INFERENCE_PRECISION_HINT": "f32"}
    request = openvino.Core().compile_model(path, "CPU", settings).create_infer_request()
    return lambda feeds: list(request.infer(dict(feeds)).values())


def fastest_seconds(runs: Mapping[str, Run], feeds: Feeds, seconds: float) -> dict[str, float]:
    """Each file's best run, in turns that go on for at least `seconds`."""
    times: dict[str, list[float]] = {name: [] for name in runs}
    started, turns = time.process_time(), 0
    while turns < FEWEST_TURNS or time.process_time() - started < seconds:
        for name, run in runs.items():
            start = time.process_time()
            run(feeds)
            times[name].append(time.process_time() - start)
        turns += 1
    return {name: min(turns) for name, turns in times.items()}
