"""Turns a Paddle 2 graph into Paddle 3's format, with the translator in the installed Paddle."""

from __future__ import annotations

import json
import os
import tempfile
from typing import Any

from ._child import Child, ChildError
from ._errors import refusal, require_packages
from ._graph_file import highest_id

_ELEMENT_TYPES = {
    "bool": "0.t_bool",
    "int8": "0.t_i8",
    "uint8": "0.t_ui8",
    "int16": "0.t_i16",
    "int32": "0.t_i32",
    "int64": "0.t_i64",
    "float16": "0.t_f16",
    "uint16": "0.t_bf16",
    "float32": "0.t_f32",
    "float64": "0.t_f64",
}


def translate(pdmodel: str) -> tuple[tempfile.TemporaryDirectory[str], str]:
    """A temporary folder for the caller to clean up, and the translated graph in it. The weights file still fits."""
    require_packages(f"{pdmodel} is in Paddle 2's older format, and translating it", "paddle")
    folder = tempfile.TemporaryDirectory(prefix="p2o-")
    graph = os.path.join(folder.name, "model.json")
    try:
        with Child() as child:
            child.call(_translate_in_paddle, pdmodel, graph)
    except BaseException as error:
        folder.cleanup()
        if not isinstance(error, ChildError):
            raise
        message = f"{pdmodel} is in Paddle 2's older format, and Paddle cannot translate it: {error}"
        advice = "if the file is whole, export the model again with Paddle 3"
        raise refusal("cannot-translate", message, advice, file=pdmodel) from None
    return folder, graph


def _translate_in_paddle(pdmodel: str, graph: str) -> None:
    import paddle
    from paddle.base.data_feeder import convert_dtype

    if int(paddle.__version__.split(".")[0]) in (1, 2):
        raise RuntimeError(f"this is Paddle {paddle.__version__}, and the translator came with 3.0")
    with open(pdmodel, "rb") as file, paddle.pir_utils.OldIrGuard():
        paddle.enable_static()
        # Paddle's own loader adds these casts too.
        old = paddle.base.framework.process_type_promotion(paddle.static.deserialize_program(file.read()))
        stored = {
            variable.name: (convert_dtype(variable.dtype), list(variable.shape))
            for variable in old.list_vars()
            if paddle.static.io.is_persistable(variable) and variable.type != paddle.base.core.VarDesc.VarType.RAW
        }
    paddle.base.core.serialize_pir_program(paddle.pir.translate_to_pir(old.desc), graph)
    _declare_unused_weights(graph, stored)


def _declare_unused_weights(graph: str, stored: dict[str, tuple[str, list[int]]]) -> None:
    """The translator drops a weight that no op reads, but its record is still in the weights file."""
    with open(graph, encoding="utf-8") as file:
        document = json.load(file)
    ops: list[dict[str, Any]] = document["program"]["regions"][0]["blocks"][0]["ops"]
    unused = sorted(stored.keys() - {op["A"][3] for op in ops if op["#"] == "p"})
    if not unused:
        return
    for number, name in enumerate(unused, highest_id(ops) + 1):
        dtype, shape = stored[name]
        tensor = {"#": "0.t_dtensor", "D": [{"#": _ELEMENT_TYPES[dtype]}, shape, "NCHW", [], 0]}
        ops.insert(
            0, {"#": "p", "A": [0, 1, 0, name], "DA": [], "O": {"%": number, "TT": tensor}, "OA": [1, 1, 0], "QA": []}
        )
    with open(graph, "w", encoding="utf-8") as file:
        json.dump(document, file, sort_keys=True)
