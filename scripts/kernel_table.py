"""Print a table of rust/core/src/targets/: the element types that each op has at each opset.

    python scripts/kernel_table.py > onnx.txt
    python scripts/kernel_table.py OLD_PYTHON > onnxruntime.txt

This Python has onnx and the newest ONNX Runtime; OLD_PYTHON has the oldest supported one, 1.20.
"""

import json
import subprocess
import sys
from collections.abc import Callable, Sequence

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

Kernel = tuple[str, int, int, dict[str, list[str]]]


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
    name, allowed = main_type(schema), allowed_types(schema)
    own = [kernel[3] for kernel in kernels if serves(kernel, schema, newest_opset)]
    found = {kind for types in own for kind in (plain(types[name]) if name in types else allowed)}
    # An op without a kernel runs as its function body, and the runtime casts float16 by itself.
    found = found if own or not any(getattr(schema, flag) for flag in HAS_BODY) else {"float32"}
    found -= FAIL_WHEN_RUN.get(schema.name, set())
    return allowed & (found | {"float16"} if "float32" in found else found)


def positions(parameters: Sequence[onnx.defs.OpSchema.FormalParameter], name: str) -> str:
    return "".join("T" if parameter.type_str == name else "-" for parameter in parameters) or "-"


def print_table(note: str, types_of: Callable[[onnx.defs.OpSchema], str]) -> None:
    print(
        "# Made by scripts/kernel_table.py. Ops, which inputs and outputs have their main type (the last mark repeats),"
    )
    print(f"# then the types from each opset on. {note}")
    rows: dict[str, list[str]] = {}
    for op in sorted({schema.name for schema in onnx.defs.get_all_schemas_with_history() if not schema.domain}):
        schemas = {opset: onnx.defs.get_schema(op, opset) for opset in OPSETS if onnx.defs.has(op, opset)}
        steps: dict[int, str] = {}
        for opset, schema in schemas.items():
            if [types := types_of(schema)] != list(steps.values())[-1:]:
                steps[opset] = types
        if any(steps.values()):
            newest = schemas[max(schemas)]
            marks = [positions(parameters, main_type(newest)) for parameters in (newest.inputs, newest.outputs)]
            rows.setdefault(" ".join([*marks, *(f"{opset}:{types}" for opset, types in steps.items())]), []).append(op)
    for row, ops in rows.items():
        print(",".join(ops), row)


def print_standard() -> None:
    note = "These are all that the specification allows."
    print_table(note, lambda schema: ",".join(kind for kind in TYPES if kind in allowed_types(schema)))


def print_computed(old_python: str) -> None:
    old, new = kernels_of(old_python), kernels_of(sys.executable)

    def types_of(schema: onnx.defs.OpSchema) -> str:
        everywhere, newer = computed_types(schema, old, 21), computed_types(schema, new, OPSETS[-1])
        return ",".join(kind + "+" * (kind not in everywhere) for kind in TYPES if kind in newer)

    print_table("A type with + is computed only by ONNX Runtimes newer than 1.20.", types_of)


if __name__ == "__main__":
    print_computed(sys.argv[1]) if sys.argv[1:] else print_standard()
