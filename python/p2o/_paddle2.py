"""Turns a Paddle 2 graph into Paddle 3's format, with the translator in the installed Paddle."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

from ._child import Child, ChildError
from ._errors import refusal, require_packages


@contextmanager
def translated(pdmodel: str) -> Iterator[str]:
    """The translated graph, in a temporary folder. The weights file still fits."""
    require_packages(f"{pdmodel} is in Paddle 2's older format, and translating it", "paddle")
    with tempfile.TemporaryDirectory(prefix="p2o-") as folder:
        graph = os.path.join(folder, "model.json")
        try:
            with Child() as child:
                child.call(_translate_in_paddle, pdmodel, graph)
        except ChildError as error:
            message = f"{pdmodel} is in Paddle 2's older format, and Paddle cannot translate it: {error}"
            advice = "if the file is whole, export the model again with Paddle 3"
            raise refusal("cannot-translate", message, advice, file=pdmodel) from None
        yield graph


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
    program = paddle.pir.translate_to_pir(old.desc)
    declared = {op.attrs()["parameter_name"] for op in program.global_block().ops if op.name() == "builtin.parameter"}
    # The translator drops a weight that no op reads, but its record is still in the weights file.
    with paddle.pir_utils.IrGuard(), paddle.static.program_guard(program, paddle.static.Program()):
        for name in sorted(stored.keys() - declared):
            paddle.pir.core.create_parameter(*stored[name], name, initializer=paddle.nn.initializer.Constant())
    paddle.base.core.serialize_pir_program(program, graph)
