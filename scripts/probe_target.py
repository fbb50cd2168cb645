"""Convert cases for a target, run them in its runtime, and list those that are not right.

    pytest tests/ops -k static --save-cases ops
    python scripts/probe_target.py mnn ops

A case is a folder with a saved model and `ref.npz`, which holds the inputs as `in/NAME` and Paddle's outputs as
`out/0` and so on. A `case.json` may give a `tolerance`, the share of `labels` that may differ, and `unordered_rows`
for detections. Each case that is wrong or invalid calls for a rule, or for an entry in the target's file.
"""

import argparse
import json
import signal
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import p2o
from p2o._runtimes import RUNTIMES, onnx_runner
from p2o._runtimes.child import Child, ChildError
from p2o._runtimes.runtime import Array, Feeds, Runtime, interface
from p2o._verify import measure
from single_nodes import single_nodes

VERDICTS = ("right", "refused", "invalid", "wrong")
Trials = list[tuple[Feeds, list[Array]]]


@dataclass
class Judge:
    child: Child
    runtime: Runtime
    seconds: int

    def verdict(self, file: str, trials: Trials, settings: dict[str, Any]) -> tuple[str, str]:
        try:
            onnx.checker.check_model(file, full_check=True)
            answers = self._run(file, trials)
        except (ChildError, onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
            return "invalid", " ".join(str(error).split())
        for found, (_, wanted) in zip(answers, trials, strict=True):
            if settings.get("padded_rows"):
                found = without_padding(found, wanted)
            for position, (got, want) in enumerate(zip(found, wanted, strict=True)):
                if why := self._difference(got, want, settings, is_first=position == 0):
                    return "wrong", f"output {position}: {why}"
        return "right", ""

    def _run(self, file: str, trials: Trials) -> list[list[Array]]:
        names = [output.name for output in interface(file)[1]]
        with tempfile.TemporaryDirectory() as scratch:
            self.child.call(signal.alarm, self.seconds)
            try:
                self.child.call(onnx_runner.load_in_child, self.runtime, file, scratch, [], {})
                return [self.child.call(onnx_runner.run_in_child, names, feeds) for feeds, _ in trials]
            finally:
                self.child.call(signal.alarm, 0)

    def _difference(self, got: Array, want: Array, settings: dict[str, Any], *, is_first: bool) -> str | None:
        if is_first and settings.get("unordered_rows") and (order := measure.detection_order(got, want)) is not None:
            got = got[order]
        tolerance = max(settings.get("tolerance", 0), self.runtime.tolerance)
        if want.dtype.kind not in "fc":
            tolerance = settings.get("labels", 0) and max(settings["labels"], self.runtime.tolerance)
        gap = measure.gap(got, want)
        return None if gap.within(tolerance) else gap.detail or f"the error is {gap.error:.2g}"


@dataclass
class Probe:
    judge: Judge
    target: str
    unknown_sizes: bool = False
    no_nms: bool = False
    fixed_nms: bool = False
    blame: bool = False

    def verdict(self, case: Path, folder: Path) -> tuple[str, str]:
        """One of `VERDICTS`, and why. The files are left in `folder`."""
        references = [np.load(path) for path in sorted(case.glob("ref*.npz" if self.unknown_sizes else "ref.npz"))]
        given = {key[3:]: array for key, array in references[0].items() if key.startswith("in/") and array.size}
        shapes = None if self.unknown_sizes else {name: array.shape for name, array in given.items()}
        file = str(folder / "converted.onnx")
        try:
            report = p2o.convert(
                case, file, target=self.target, input_shapes=shapes, no_nms=self.no_nms, fixed_nms=self.fixed_nms
            )
        except p2o.ConversionError as error:
            problem = error.problems[0]
            return "invalid" if problem.code == "internal" else "refused", problem.message
        settings = json.loads((case / "case.json").read_text()) if (case / "case.json").exists() else {}
        settings["padded_rows"] = self.fixed_nms
        trials: Trials = []
        for arrays in references:
            feeds = {tensor.name: arrays[f"in/{tensor.name}"] for tensor in report.inputs}
            if self.no_nms:  # Paddle's answers are those after the NMS
                plain = onnxruntime.InferenceSession(p2o.to_onnx(case, no_nms=True).SerializeToString())
                trials.append((feeds, plain.run(None, feeds)))
                settings.pop("unordered_rows", None)
            else:
                trials.append((feeds, [arrays[f"out/{i}"] for i in range(len(report.outputs))]))
        verdict, why = self.judge.verdict(file, trials, settings)
        if self.blame and why:
            why += "".join(self._faulty_nodes(file, trials[0][0], str(folder / "alone.onnx")))
        return verdict, why

    def _faulty_nodes(self, file: str, inputs: Feeds, node_file: str) -> Iterator[str]:
        for node, alone, feeds, wanted in single_nodes(file, inputs):
            onnx.save(alone, node_file)
            if fault := self.judge.verdict(node_file, [(feeds, wanted)], {})[1]:
                yield f"\n    {node}: {fault}"


def without_padding(found: list[Array], wanted: list[Array]) -> list[Array]:
    """With `--fixed-nms`, rows of class -1 follow Paddle's, and each output that lists detections has as many."""
    if found[0].ndim != 2 or not np.all(found[0][len(wanted[0]) :, 0] == -1):
        return found
    return [got[: len(wanted[0])] if got.shape[:1] == found[0].shape[:1] else got for got in found]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("target", choices=RUNTIMES)
    add("folders", nargs="+", type=Path, help="that hold cases")
    add("-k", action="append", help="only the cases whose names match; may be repeated")
    add("--unknown-sizes", action="store_true", help="convert without --input-shape, and run at every reference's size")
    add("--no-nms", action="store_true", help="cut before the NMS, and compare with ONNX Runtime")
    add(
        "--fixed-nms", action="store_true", help="convert with that option, and leave the padding out of the comparison"
    )
    add("--run-in", choices=RUNTIMES, help="another runtime than the target's")
    add("--blame", action="store_true", help="also run each node of a failing case alone")
    add("--keep", type=Path, help="leave the files in this folder")
    add("--seconds", type=int, default=300, help="the longest that one case may take")
    call = parser.parse_args()
    cases = sorted(reference.parent for folder in call.folders for reference in folder.resolve().rglob("ref.npz"))
    verdicts: Counter[str] = Counter()
    with Child() as child, tempfile.TemporaryDirectory() as scratch:
        judge = Judge(child, RUNTIMES[call.run_in or call.target], call.seconds)
        probe = Probe(judge, call.target, call.unknown_sizes, call.no_nms, call.fixed_nms, call.blame)
        for case in cases:
            if any(fnmatch(case.name, pattern) for pattern in call.k or "*"):
                verdict, why = probe.verdict(case, call.keep or Path(scratch))
                verdicts[verdict] += 1
                if verdict != "right":
                    print(f"{verdict:8}{case.name}: {why}", flush=True)
    print(", ".join(f"{verdicts[kind]} {kind}" for kind in VERDICTS))
    return 1 if verdicts["invalid"] or verdicts["wrong"] or not verdicts["right"] else 0


if __name__ == "__main__":
    sys.exit(main())
