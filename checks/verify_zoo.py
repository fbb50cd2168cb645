"""Check `p2o.verify` on the zoo.

Each model must pass on its case's inputs at its case's tolerance, and on seeded inputs at the default tolerance if it
has a single input. With one weight changed, a few of them must fail, naming that weight's layer.

Needs paddlepaddle and onnxruntime.
"""

import sys
import tempfile
from pathlib import Path

import onnx
import p2o
from onnx import numpy_helper
from shared_cases import Case, parser, zoo

DAMAGED = ("vision-resnet18", "trained-ppocrv4-rec", "seg-unet-deconv", "nlp-bert")


def worst(result: p2o.Verification) -> str:
    failed = [output for output in result.outputs if not output.ok]
    output = max(failed or result.outputs, key=lambda output: output.error or 0.0)
    error = "no number" if output.error is None else f"{output.error:.1e}"
    return error if result.ok else f"{error} FAILS ({output.name}, tolerance {output.tolerance:.1e}, {output.detail})"


def names_changed_layer(case: Case, converted: Path) -> tuple[bool, str]:
    """Change one number in the weight of the middle convolution or matrix product."""
    model = onnx.load(converted)
    weights = {weight.name: weight for weight in model.graph.initializer}
    nodes = [
        node for node in model.graph.node if node.op_type in ("Conv", "MatMul", "Gemm") and node.input[1] in weights
    ]
    node = nodes[len(nodes) // 2]
    weight = weights[node.input[1]]
    changed = numpy_helper.to_array(weight).copy()
    changed.flat[changed.size // 2] += 100 * abs(changed).max()
    weight.CopyFrom(numpy_helper.from_array(changed, weight.name))
    layers = {value.name: value.layer for value in p2o.inspect(case.model).values}

    found = p2o.verify(case.model, model).first_difference
    if found is None:
        return False, f"a change in {node.name} is MISSED"
    named = found.name == node.name and found.layer == layers[node.name]
    return named, f"a change in {node.name} is " + ("named" if named else f"WRONGLY put in {found.name}")


def check(case: Case, converted: Path) -> tuple[bool, str]:
    report = p2o.convert(case.model, converted)
    given = [p2o.verify(case.model, converted, inputs=inputs, tolerance=case.tolerance) for inputs in case.inputs()]
    findings = [(result.ok, f"given {worst(result)}") for result in given]
    if len(report.inputs) == 1:
        seeded = p2o.verify(case.model, converted)
        findings.append((seeded.ok, f"seeded {worst(seeded)}"))
    if case.name in DAMAGED:
        findings.append(names_changed_layer(case, converted))
    return all(ok for ok, _ in findings), ", ".join(text for _, text in findings)


def main() -> int:
    command = parser(__doc__)
    command.add_argument("-k", dest="patterns", action="append", help="only names that match; may be repeated")
    arguments = command.parse_args()
    verdicts = []
    for case in zoo(arguments.shared, arguments.patterns or ["*"]):
        with tempfile.TemporaryDirectory() as folder:
            try:
                ok, text = check(case, Path(folder, "model.onnx"))
            except p2o.ConversionError as error:
                ok, text = False, f"REFUSED: {error.problems[0].message}"
        verdicts.append(ok)
        print(f"{case.name:32}{text}", flush=True)
    print(f"{sum(verdicts)} of {len(verdicts)} pass")
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
