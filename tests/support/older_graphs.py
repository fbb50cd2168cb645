"""Writes the files of Paddle 1 and 2 by hand, as no Paddle would."""

import struct

import numpy as np
from paddle.base.proto import framework_pb2 as proto

CODES = {"bool": 0, "int32": 2, "int64": 3, "float32": 5, "int8": 21}


def variable(name, dims=(2, 3), dtype="float32", *, is_weight=False):
    tensor = {"tensor": {"data_type": CODES[dtype], "dims": dims}}
    return proto.VarDesc(name=name, persistable=is_weight, type={"type": 7, "dense_tensor": tensor})


def op(kind, inputs, outputs, **attributes):
    """A slot holds one name, or several with spaces between. `sub_block` is a block's index."""

    def slots(given):
        return [{"parameter": slot, "arguments": names.split(" ")} for slot, names in given.items()]

    def attribute(name, value):
        kinds = {bool: (6, "b"), int: (0, "i"), float: (1, "f"), str: (2, "s"), list: (3, "ints")}
        code, field = (8, "block_idx") if name == "sub_block" else kinds[type(value)]
        return {"name": name, "type": code, field: value}

    attrs = [attribute(*named) for named in attributes.items()]
    return proto.OpDesc(type=kind, inputs=slots(inputs), outputs=slots(outputs), attrs=attrs)


def write(path, ops, variables=(), blocks=(), version=2006002):
    """A model from the input `x` to the output `y`. `blocks` are the ops of the further blocks."""
    ops = [op("feed", {"X": "feed"}, {"Out": "x"}, col=0), *ops, op("fetch", {"X": "y"}, {"Out": "fetch"}, col=0)]
    program = proto.ProgramDesc(version={"version": version})
    program.blocks.add(idx=0, parent_idx=-1, vars=[variable("x"), variable("y"), *variables], ops=ops)
    for index, block_ops in enumerate(blocks, 1):
        program.blocks.add(idx=index, parent_idx=index - 1, ops=block_ops)
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(program.SerializeToString())
    return path


def record(array):
    description = proto.VarType.TensorDesc(data_type=CODES[array.dtype.name], dims=array.shape).SerializeToString()
    return bytes(16) + struct.pack("<i", len(description)) + description + np.ascontiguousarray(array).tobytes()
