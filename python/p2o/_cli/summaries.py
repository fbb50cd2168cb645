"""Results as text."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from .._errors import Problem, escaped
from .._results import Inspection, Reduction, Report, RuleRecord, Tensor, Verification
from .text import byte_size, counted, table, tensor_type

if TYPE_CHECKING:
    from .._core import OpFields, TargetFields, UnconvertedFields


_MOST_ALIKE = 3


def of_problems(problems: list[Problem]) -> str:
    """One Paddle op can become many nodes that a target lacks. If one remedy serves all, the first is enough."""
    groups: dict[object, list[Problem]] = {}
    for at, problem in enumerate(problems):
        cause = at if problem.index is None else (problem.code, problem.index, problem.help)
        groups.setdefault(cause, []).append(problem)
    lines = []
    for alike in groups.values():
        if len(alike) > _MOST_ALIKE:
            lines += [str(alike[0]), f"  note: this op has {len(alike) - 1} more problems like it, which --json lists"]
        else:
            lines += map(str, alike)
    return "\n".join(lines)


def of_report(report: Report) -> str:
    files = f"{report.path} and {report.data_path}" if report.data_path else report.path
    target = "" if report.target == "onnxruntime" else f" for {report.target}"
    lines = [
        escaped(
            f"{files}: {byte_size(report.size)}, opset {report.opset}{target}, {counted(report.node_count, 'node')}"
        )
    ]
    lines += _interface(report.inputs, report.outputs)
    if report.copied:
        lines.append(escaped("beside it: " + ", ".join(f"`{os.path.basename(path)}`" for path in report.copied)))
    lines += [f"note: {escaped(note)}" for note in report.notes]
    if report.reduction is not None:
        lines += _of_reduction(report.reduction)
    if report.verification is not None:
        lines.append(of_verification(report.verification))
    if report.rules:
        lines += ["", "Rules for every target", *_explained([rule for rule in report.rules if not rule.needed_for])]
        lines += ["", "Rules for this target", *_explained([rule for rule in report.rules if rule.needed_for])]
    return "\n".join(lines)


def _of_reduction(reduction: Reduction) -> list[str]:
    time = "" if reduction.time_ratio is None else f", and {reduction.time_ratio:.2f} of its time on this CPU"
    inputs = counted(reduction.compared_on, "input")
    if reduction.calibrated_on:
        which = f"and compared on {inputs} more" if reduction.held_out else f"and compared on {inputs} of the same"
        inputs = f"calibrated on {counted(reduction.calibrated_on, 'input')}, {which}"
    else:
        inputs = f"compared on {inputs}"
    rows = [(agreement.name, str(agreement)) for agreement in reduction.agreements]
    return [f"{reduction.size_ratio:.2f} of the float file's size{time}; {inputs}", *table(rows)]


def _explained(records: list[RuleRecord]) -> list[str]:
    rows = []
    for record in records:
        if record.fired:
            rows.append((record.rule, "fired", str(record.fired), record.needed_for or ""))
        rows += [(record.rule, "declined", str(count), reason) for reason, count in record.declined.items()]
    return table(rows)


def of_inspection(found: Inspection, *, with_values: bool) -> str:
    weights = f"{counted(found.weight_count, 'weight')} of {byte_size(found.weight_bytes)}"
    lines = [escaped(f"{found.model}: {counted(sum(found.op_counts.values()), 'op')}, {weights}")]
    lines += _interface(found.inputs, found.outputs)
    lines += ["", "Ops", *table([(op, str(count)) for op, count in found.op_counts.items()]), ""]
    if with_values:
        rows = [(value.name, value.op, tensor_type(value.dtype, value.shape)) for value in found.values]
        lines += ["Inner values", *table(rows), ""]
    else:
        lines.append(f"--values lists the {counted(len(found.values), 'inner value')} that --outputs can name.")
    if found.problems:
        lines += ["A conversion would be refused:", of_problems(found.problems)]
    else:
        lines.append(f"It converts; the lowest opset is {found.lowest_opset}.")
    return "\n".join(lines)


def of_verification(result: Verification) -> str:
    from .._verify.wording import describe_difference, describe_error, describe_inputs

    lines = [f"{result.runtime} {'gives' if result.ok else 'does not give'} Paddle's answer"]
    lines += table(
        [
            (
                "ok" if output.ok else "DIFFERS",
                output.name,
                describe_inputs(output.input_shapes),
                output.inputs,
                describe_error(output),
            )
            for output in result.outputs
        ]
    )
    if result.first_difference:
        lines.append(escaped(describe_difference(result.first_difference)))
    lines += [f"note: {escaped(note)}" for note in result.notes]
    return "\n".join(lines)


def of_ops(ops: list[OpFields]) -> str:
    ordered = sorted(ops, key=lambda op: (op["family"], op["name"]))
    rows = [("Op", "Family", "Limits"), *((op["name"], op["family"], op["limits"]) for op in ordered)]
    return "\n".join([*table(rows, indent=""), "", counted(len(ops), "op")])


def of_refused_ops(ops: list[UnconvertedFields]) -> str:
    return "\n".join(table([("Not supported", "Reason"), *((op["name"], op["reason"]) for op in ops)], indent=""))


def of_targets(targets: list[TargetFields]) -> str:
    lines = []
    for target in targets:
        run = f"run with {target['run_with']}" if target["run_with"] else "never run"
        opsets = "opsets {} to {}".format(*target["opsets"]) + f", by default {target['default_opset']}"
        lines.append(f"{target['name']}: {target['title']}, {run}; {opsets}")
        if target["needs_fixed_sizes"]:
            lines.append("  needs every input's sizes, from --input-shape")
        lines += [f"  unsupported: {what}" for what in target["lacks"]]
        lines += [f"  limit: {limit}" for limit in target["limits"]]
    return "\n".join(lines)


def _interface(inputs: list[Tensor], outputs: list[Tensor]) -> list[str]:
    sides = (("input", inputs), ("output", outputs))
    return table(
        [(side, tensor.name, tensor_type(tensor.dtype, tensor.shape)) for side, tensors in sides for tensor in tensors]
    )
