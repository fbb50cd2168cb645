"""Convert cases for a target, run them in its toolchain, and list those that are not right.

    pytest tests/ops -k static --save-cases ops
    python checks/probe_target.py ../shared mnn ops windows zoo

Each folder holds unpacked cases. Each case that is wrong or invalid calls for a rule, or for an entry under `lacks` in
the target's file. The last line counts the verdicts.
"""

import argparse
import importlib
import json
import multiprocessing
import os
import runpy
import sys
import tempfile
from collections import Counter
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from contextlib import suppress
from dataclasses import replace
from fnmatch import fnmatch
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import p2o
from p2o._runtimes import RUNTIMES
from shared_cases import parser
from single_nodes import single_nodes

Trials = list[tuple[dict[str, Any], list[Any]]]


@cache
def comparison(shared: Path) -> dict[str, Any]:
    return runpy.run_path(str(shared / "tools/check_cases.py"))


def compare(file: str, trials: Trials, settings: dict[str, Any], call: argparse.Namespace) -> str | None:
    """How the toolchain's answers differ from the wanted ones. Runs in a child process, which may crash."""
    for stream in () if call.keep else (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    toolchain, slack = RUNTIMES[call.run_in or call.target], comparison(call.shared)["Slack"](**settings)
    if toolchain.tolerance > 1e-4:
        slack = replace(slack, tolerance=toolchain.tolerance, labels=slack.labels and toolchain.tolerance)
    try:
        onnx.checker.check_model(file, full_check=True)
        names = [output.name for output in onnx.load(file).graph.output]
        session = toolchain.load(file, tempfile.mkdtemp(dir=os.path.dirname(file)))
        for feeds, wanted in trials:
            for i, (got, want) in enumerate(zip(session(names, feeds), wanted, strict=True)):
                own = replace(slack, unordered_rows=slack.unordered_rows and i == 0 and not call.no_nms)
                if why := comparison(call.shared)["difference"](np.asarray(got), want, own):
                    return f"output {i}: {why}"
    except BaseException as error:  # a panic in tract is no Exception
        raise RuntimeError(str(error)) from None
    return None


def judge(file: str, trials: Trials, settings: dict[str, Any], call: argparse.Namespace) -> tuple[str, str]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as child:
        try:
            why = child.submit(compare, file, trials, settings, call).result(call.seconds)
        except TimeoutError:
            for process in multiprocessing.active_children():
                process.kill()
            return "invalid", "no answer in time"
        except BrokenExecutor:
            return "invalid", "the toolchain crashed"
        except RuntimeError as error:
            return "invalid", " ".join(str(error).split())[: 2000 if call.keep else 200]
    return ("wrong", why) if why else ("right", "")


def probe(case: Path, folder: str, call: argparse.Namespace) -> tuple[str, str]:
    references = [np.load(path) for path in sorted(case.glob("ref*.npz" if call.unknown_sizes else "ref.npz"))]
    given = {key[3:]: array for key, array in references[0].items() if key.startswith("in/") and array.size}
    shapes = None if call.unknown_sizes else {name: array.shape for name, array in given.items()}
    file = os.path.join(folder, "converted.onnx")
    try:
        report = p2o.convert(case, file, target=call.target, input_shapes=shapes, no_nms=call.no_nms)
    except p2o.ConversionError as error:
        return "refused", error.problems[0].message
    trials: Trials = []
    for arrays in references:
        feeds = {own.name: arrays[f"in/{own.name}"] for own in report.inputs}
        if call.no_nms:  # Paddle's answers are those after the NMS
            plain = onnxruntime.InferenceSession(p2o.to_onnx(case, no_nms=True).SerializeToString())
            trials.append((feeds, plain.run(None, feeds)))
            del plain  # its threads must be gone before the next fork
        else:
            trials.append((feeds, [arrays[f"out/{i}"] for i in range(len(report.outputs))]))
    settings = json.loads((case / "case.json").read_text()) if (case / "case.json").exists() else {}
    verdict, why = judge(file, trials, settings, call)
    for node, alone, feeds, wanted in single_nodes(file, trials[0][0]) if call.blame and why else ():
        onnx.save(alone, own_file := os.path.join(folder, "alone.onnx"))
        if fault := judge(own_file, [(feeds, wanted)], {}, call)[1]:
            why += f"\n    {node}: {fault}"
    return verdict, why


def main() -> int:
    command_line = parser(__doc__)
    add = command_line.add_argument
    add("target", choices=RUNTIMES)
    add("folders", nargs="+", type=Path)
    add("-k", action="append", help="only the cases whose names match; may be repeated")
    add("--unknown-sizes", action="store_true", help="convert without --input-shape, and run at every reference's size")
    add("--no-nms", action="store_true", help="cut before the NMS, and compare with ONNX Runtime")
    add("--run-in", choices=RUNTIMES, help="another toolchain than the target's own")
    add("--blame", action="store_true", help="also run each node of a failing case alone")
    add("--keep", type=Path, help="leave the files in this folder, and show what the toolchain prints")
    add("--seconds", type=float, default=300, help="the longest that one case may take")
    call = command_line.parse_args()
    comparison(call.shared)
    for module in RUNTIMES[call.run_in or call.target].modules:
        with suppress(ImportError):  # once, and not in each child
            importlib.import_module(module)
    verdicts: Counter[str] = Counter()
    for case in sorted(ref.parent for folder in call.folders for ref in folder.resolve().rglob("ref.npz")):
        if any(fnmatch(case.name, pattern) for pattern in call.k or "*"):
            with tempfile.TemporaryDirectory() as scratch:
                verdict, why = probe(case, str(call.keep or scratch), call)
            verdicts[verdict] += 1
            if verdict != "right":
                print(f"{verdict:8}{case.name}: {why}", flush=True)
    print(", ".join(f"{verdicts[kind]} {kind}" for kind in ("right", "refused", "invalid", "wrong")))
    return 1 if verdicts["invalid"] or verdicts["wrong"] or not verdicts["right"] else 0


if __name__ == "__main__":
    sys.exit(main())
