"""Measure what `--fp16` does to the size and the answers of the zoo's `vision-*` and `trained-*` models.

Prints a Markdown table. Fails if a file is not about half the size, or is beyond verify's default tolerance. For a
model that ends in a sigmoid it also prints the error of what goes into it, which does not count for the verdict.

Needs paddlepaddle and onnxruntime.
"""

import math
import sys
import tempfile
from pathlib import Path

import p2o
from zoo import Case, cases, parser

LARGEST_RATIO = 0.55  # the graph itself does not shrink


def compare(case: Case, converted: str) -> tuple[bool, float]:
    outputs = [
        output for inputs in case.inputs() for output in p2o.verify(case.model, converted, inputs=inputs).outputs
    ]
    errors = [math.inf if output.error is None else output.error for output in outputs]
    return all(output.ok for output in outputs), max(errors)


def before_last_sigmoid(case: Case) -> str | None:
    computed = [value for value in p2o.inspect(case.model).values if value.op not in ("fetch", "full", "scale")]
    return computed[-2].name if computed[-1].op == "sigmoid" else None


def main() -> int:
    command = parser(__doc__)
    command.add_argument("-k", dest="patterns", action="append", help="other models than those; may be repeated")
    arguments = command.parse_args()
    print("| Model | fp32 | fp16 | Ratio | Error |\n| --- | --- | --- | --- | --- |")
    failed = []
    for case in cases(arguments.models, arguments.patterns or ["vision-*", "trained-*"]):
        with tempfile.TemporaryDirectory() as folder:
            full = p2o.convert(case.model, Path(folder, "full.onnx"))
            half = p2o.convert(case.model, Path(folder, "half.onnx"), fp16=True, check=True)
            ok, error = compare(case, half.path)
            errors = f"{error:.1e}"
            if logits := before_last_sigmoid(case):
                _, error = compare(case, p2o.convert(case.model, half.path, fp16=True, outputs=[logits]).path)
                errors += f"; {error:.1e} before its sigmoid"
        ratio = half.size / full.size
        sizes = f"{full.size / 1e6:.2f} MB | {half.size / 1e6:.2f} MB | {ratio:.2f}"
        print(f"| `{case.name}` | {sizes} | {errors} |", flush=True)
        if ratio > LARGEST_RATIO or not ok:
            failed.append(case.name)
    if failed:
        print(f"too large, or too far from Paddle: {', '.join(failed)}", file=sys.stderr)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
