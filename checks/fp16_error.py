"""Measure what `--fp16` does to the size and the answers of the zoo's `vision-*` and `trained-*` models.

Prints a Markdown table. Fails if a file is not about half the size, or is beyond verify's default tolerance.

Needs paddlepaddle and onnxruntime.
"""

import math
import sys
import tempfile
from pathlib import Path

import p2o
from shared_cases import parser, zoo

LARGEST_RATIO = 0.55  # the graph itself does not shrink


def main() -> int:
    arguments = parser(__doc__).parse_args()
    print("| Model | fp32 | fp16 | Ratio | Error | Allowed |\n| --- | --- | --- | --- | --- | --- |")
    failed = []
    for case in zoo(arguments.shared, ["vision-*", "trained-*"]):
        with tempfile.TemporaryDirectory() as folder:
            full = p2o.convert(case.model, Path(folder, "full.onnx"))
            half = p2o.convert(case.model, Path(folder, "half.onnx"), fp16=True, check=True)
            results = [p2o.verify(case.model, half.path, inputs=inputs) for inputs in case.inputs()]
        outputs = [output for result in results for output in result.outputs]
        error, allowed = max(
            (math.inf if output.error is None else output.error, output.tolerance) for output in outputs
        )
        ratio = half.size / full.size
        sizes = f"{full.size / 1e6:.2f} MB | {half.size / 1e6:.2f} MB | {ratio:.2f}"
        print(f"| `{case.name}` | {sizes} | {error:.1e} | {allowed:.1e} |", flush=True)
        if ratio > LARGEST_RATIO or not all(results):
            failed.append(case.name)
    if failed:
        print(f"too large, or too far from Paddle: {', '.join(failed)}", file=sys.stderr)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
