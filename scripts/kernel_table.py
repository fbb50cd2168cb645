"""Print a table of rust/core/src/targets/: the element types that each op has at each opset.

    python scripts/kernel_table.py > onnx.kernels.toml
    python scripts/kernel_table.py OLD_PYTHON > onnxruntime.kernels.toml

This Python has onnx and the newest ONNX Runtime; OLD_PYTHON has the oldest supported one, 1.20.
"""

import json
import subprocess
import sys
from collections.abc import Callable, Sequence
from typing import NamedTuple

import onnx.defs

OPSETS = range(9, 25)
NAMES = {"float": "float32", "double": "float64"}
TYPES = ["bool", "int8", "uint8", "int16", "int32", "int64", "float16", "bfloat16", "float32", "float64"]
FAIL_WHEN_RUN = {"LSTM": {"float64"}, "GRU": {"float64"}}
HAS_BODY = ("has_function", "has_context_dependent_function")
LIST_KERNELS = """
import json
from onnxruntime.capi._pybind_state import get_all_opkernel_def
kernels = [k for k in get_all_opkernel_def() if not k.domain and k.provider == "CPUExecutionProvider"]
print(json.dumps([(k.op_name, *k.version_range, k.type_constraints) for k in kernels]))
"""

HEAD = """\
# Made by scripts/kernel_table.py. In `inputs` and `outputs`, a T marks those that have the op's main type, and the last
# mark repeats. `from.N` gives the types from opset N on; only a runtime's newer versions compute those in `newer`."""

Kernel = tuple[str, int, int, dict[str, list[str]]]


class Types(NamedTuple):
    always: tuple[str, ...]
    newer: tuple[str, ...]


class Row(NamedTuple):
    inputs: str
    outputs: str
    steps: tuple[tuple[int, Types], ...]


def kernels_of(python: str) -> list[Kernel]:
    kernels: list[Kernel] = json.loads(subprocess.check_output([python, "-c", LIST_KERNELS]))
    return kernels


def plain(types: Sequence[str]) -> set[str]:
    names = (kind.removeprefix("seq(").removeprefix("tensor(").rstrip(")") for kind in types)
    return {NAMES.get(name, name) for name in names}


def main_type(schema: onnx.defs.OpSchema) -> str:
    parameters = [*schema.inputs, *schema.outputs]
    return str(parameters[{"Where": 1, "OneHot": 2}.get(schema.name, 0)].type_str)


def serves(kernel: Kernel, schema: onnx.defs.OpSchema, newest_opset: int) -> bool:
    """A kernel without a last version serves only the version of the op that it names."""
    op, first, last, _ = kernel
    is_open = last > OPSETS[-1] + 100 and schema.since_version <= newest_opset
    return op == schema.name and first <= schema.since_version <= (first if is_open else last)


def allowed_types(schema: onnx.defs.OpSchema) -> set[str]:
    name = main_type(schema)
    return plain(next((c.allowed_type_strs for c in schema.type_constraints if c.type_param_str == name), [name]))


def computed_types(schema: onnx.defs.OpSchema, kernels: list[Kernel], newest_opset: int) -> set[str]:
    name = main_type(schema)
    allowed = allowed_types(schema)
    constraints = [kernel[3] for kernel in kernels if serves(kernel, schema, newest_opset)]
    found = {kind for types in constraints for kind in (plain(types[name]) if name in types else allowed)}
    # An op without a kernel runs as its function body, and the runtime casts float16 by itself.
    found = found if constraints or not any(getattr(schema, flag) for flag in HAS_BODY) else {"float32"}
    found -= FAIL_WHEN_RUN.get(schema.name, set())
    return allowed & (found | {"float16"} if "float32" in found else found)


def positions(parameters: Sequence[onnx.defs.OpSchema.FormalParameter], name: str) -> str:
    return "".join("T" if parameter.type_str == name else "-" for parameter in parameters) or "-"


def rows_of(types_of: Callable[[onnx.defs.OpSchema], Types]) -> dict[Row, list[str]]:
    """Each distinct row, with the ops that have it."""
    rows: dict[Row, list[str]] = {}
    for op in sorted({schema.name for schema in onnx.defs.get_all_schemas_with_history() if not schema.domain}):
        schemas = {opset: onnx.defs.get_schema(op, opset) for opset in OPSETS if onnx.defs.has(op, opset)}
        steps: dict[int, Types] = {}
        for opset, schema in schemas.items():
            if [types := types_of(schema)] != list(steps.values())[-1:]:
                steps[opset] = types
        if any(types.always or types.newer for types in steps.values()):
            newest = schemas[max(schemas)]
            inputs = positions(newest.inputs, main_type(newest))
            outputs = positions(newest.outputs, main_type(newest))
            rows.setdefault(Row(inputs, outputs, tuple(steps.items())), []).append(op)
    return rows


def render(rows: dict[Row, list[str]]) -> str:
    lines = [HEAD]
    for row, ops in rows.items():
        lines += [
            "",
            "[[kernel]]",
            f"ops = {json.dumps(ops)}",
            f'inputs = "{row.inputs}"',
            f'outputs = "{row.outputs}"',
        ]
        for opset, types in row.steps:
            lines.append(f"from.{opset}.types = {json.dumps(types.always)}")
            if types.newer:
                lines.append(f"from.{opset}.newer = {json.dumps(types.newer)}")
    return "\n".join(lines)


def in_order(types: set[str]) -> tuple[str, ...]:
    return tuple(kind for kind in TYPES if kind in types)


def standard_rows() -> dict[Row, list[str]]:
    return rows_of(lambda schema: Types(in_order(allowed_types(schema)), ()))


def computed_rows(old_python: str) -> dict[Row, list[str]]:
    old_kernels = kernels_of(old_python)
    new_kernels = kernels_of(sys.executable)

    def types_of(schema: onnx.defs.OpSchema) -> Types:
        old = computed_types(schema, old_kernels, 21)
        new = computed_types(schema, new_kernels, OPSETS[-1])
        return Types(in_order(new & old), in_order(new - old))

    return rows_of(types_of)


if __name__ == "__main__":
    print(render(computed_rows(sys.argv[1]) if sys.argv[1:] else standard_rows()))
