"""The names that p2o 0.1.0 gave the values of a Paddle 2 model, such as `rnn.37`.

It had the installed Paddle translate the graph, and numbered the ops of the result. Only that translator knows them.
"""

import os
import re
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from . import _core
from ._errors import refusal, require_packages
from ._options import Options, checked

_NUMBERED = re.compile(r"(builtin\.)?[a-z][a-z0-9_]*\.\d+(:\d+)?")


def translators_name(pdmodel: str, names: Iterable[str]) -> str | None:
    """The first of these names that is an op with its number, and no variable of the model."""
    numbered = [name for name in names if _NUMBERED.fullmatch(name)]
    if not numbered:
        return None
    survey = _core.Model(pdmodel).inspect(checked(Options, {}))
    own = {tensor["name"] for tensor in (*survey["values"], *survey["outputs"])}
    return next((name for name in numbered if name not in own), None)


@contextmanager
def translated(pdmodel: str, name: str) -> Iterator[str]:
    """The translated graph, in a temporary folder. The weights file still fits."""
    from ._child import Child, ChildError

    why = f"`{name}` is no variable of {pdmodel}, but may be an op's number in Paddle 3's translation of it"
    require_packages(f"{why}. Finding it", "paddle")
    with tempfile.TemporaryDirectory(prefix="p2o-") as folder:
        graph = os.path.join(folder, "model.json")
        try:
            with Child() as child:
                child.call(_translate_in_paddle, pdmodel, graph)
        except ChildError as error:
            message = f"{why}, and Paddle cannot translate it: {error}"
            advice = "name a variable instead; `p2o inspect` lists them"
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
        if any(_slices_back_to_the_front(op) for block in old.blocks for op in block.ops):
            raise RuntimeError("it would turn a reversed slice into an empty one")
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


def _slices_back_to_the_front(op: Any) -> bool:
    steps = {"strided_slice": "strides", "set_value": "steps"}.get(op.type)
    if not steps or not op.has_attr(steps):
        return False
    return any(step < 0 and end == -1 for step, end in zip(op.attr(steps), op.attr("ends"), strict=False))
