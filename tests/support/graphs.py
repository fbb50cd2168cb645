"""Writes Paddle's files directly, for models that Paddle would not save."""

import json
import math
import struct


def tensor_type(*dims, dtype="f32"):
    return {"#": "0.t_dtensor", "D": [{"#": f"0.t_{dtype}"}, list(dims), "NCHW", [], 0]}


def attribute(value):
    if isinstance(value, list):
        return {"#": "0.a_array", "D": [attribute(item) for item in value]}
    return {"#": {bool: "0.a_bool", int: "0.a_i64", float: "0.a_f64", str: "0.a_str"}[type(value)], "D": value}


def op(kind, operands, results, /, *blocks, **attributes):
    """`results` maps ids to types."""
    return {
        "#": kind if "." in kind else f"1.{kind}",
        "A": [{"N": name, "AT": attribute(value)} for name, value in attributes.items()],
        "I": [{"%": operand} for operand in operands],
        "O": [{"%": result, "TT": recorded} for result, recorded in results.items()],
        "regions": [{"blocks": [{"args": [], "ops": ops}]} for ops in blocks],
    }


def data(result, *dims, dtype="f32", name="x"):
    return op("data", [], {result: tensor_type(*dims, dtype=dtype)}, name=name)


def fetch(operand, *dims, name="y"):
    return op("fetch", [operand], {10**9: tensor_type(*dims)}, name=name, col=0)


def parameter(result, name, *dims):
    return {"#": "p", "A": [0, 1, 1, name], "O": {"%": result, "TT": tensor_type(*dims)}, "OA": [1, 0, 1]}


def record_head(*dims):
    """What precedes a float32 weight's elements."""
    descriptor = b"\x08\x05"
    for size in dims:
        groups = [size >> shift & 0x7F for shift in range(0, max(size.bit_length(), 1), 7)]
        descriptor += bytes([0x10, *(group | 0x80 for group in groups[:-1]), groups[-1]])
    return bytes(16) + struct.pack("<i", len(descriptor)) + descriptor


def record(*dims):
    return record_head(*dims) + bytes(4 * math.prod(dims))


def write(folder, ops, weights=None, version=4):
    program = {"regions": [{"blocks": [{"args": [], "ops": ops}]}]}
    path = folder / "model.json"
    path.write_text(json.dumps({"base_code": {"magic": "pir", "version": version}, "program": program}))
    if weights is not None:
        path.with_suffix(".pdiparams").write_bytes(weights)
    return path
