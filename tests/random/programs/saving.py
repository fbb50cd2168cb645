"""Builds a program as a graph, saves it, and gets Paddle's answers."""

import contextlib
import re
from dataclasses import dataclass, replace
from pathlib import Path
from unittest import mock

import numpy as np
import paddle

from .interpreter import Interpreter
from .program import Program, all_steps
from .vocabulary import Unfit

UNCHECKED = re.compile(r"einsum|_along_axis|\)\.flatten")


@dataclass(frozen=True)
class Saved:
    program: Program
    model: Path
    feeds: list[dict[str, np.ndarray]]
    answers: list[list[np.ndarray]]


@contextlib.contextmanager
def _static_mode():
    paddle.enable_static()
    try:
        with paddle.static.scope_guard(paddle.static.Scope()), paddle.utils.unique_name.guard():
            yield
    except Exception as error:
        raise Unfit(str(error).rpartition("Error: ")[2]) from error
    finally:
        paddle.disable_static()


@_static_mode()
def paddle_ops(program):
    """The names of the ops that Paddle makes of a program."""
    return set(re.findall(r"(?:pd_op|cf|builtin)\.(\w+?)_?\b", str(_graph(program)[1])))


def _graph(program):
    """The part of the program that a graph can hold, that graph, and the builder that knows its values by name."""
    main, builder = paddle.static.Program(), Interpreter()
    # Paddle notes Python's stack in each op, which takes longer than building it.
    with paddle.static.program_guard(main, paddle.static.Program()), mock.patch("traceback.extract_stack", list):
        built = _build(program, builder)
    return (program, main, builder) if built is program else _graph(built)


@_static_mode()
def save(program, folder):
    """Leaves out the steps that only eager mode takes. Raises `Unfit` if Paddle cannot save or run the rest."""
    program, main, builder = _graph(program)
    if _trusts_a_false_rank(program, builder):
        raise Unfit("an op reads sizes that are not there")
    inputs = [builder.names[leaf.name] for leaf in program.inputs]
    outputs = [builder.names[name] for name in program.outputs]
    for leaf in program.leaves:
        if leaf.kind == "weight":
            paddle.static.global_scope().var(leaf.name).get_tensor().set(leaf.arrays[0], paddle.CPUPlace())
    executor = paddle.static.Executor(paddle.CPUPlace())
    (folder / "model.pdiparams").unlink(missing_ok=True)
    prefix = str(folder / "model")
    paddle.static.save_inference_model(prefix, inputs, outputs, executor, program=main, skip_prune_program=True)
    # The answers are the file's, not the program's: saving drops a last `x + 3`, which it takes for a copy.
    loaded, _, outputs = paddle.static.load_inference_model(prefix, executor)
    feeds = [{leaf.name: leaf.arrays[feed] for leaf in program.inputs} for feed in program.feeds]
    copies = ({name: array.copy() for name, array in feed.items()} for feed in feeds)
    answers = [[np.array(one) for one in executor.run(loaded, feed=feed, fetch_list=outputs)] for feed in copies]
    if any(answer.dtype == object for one in answers for answer in one):
        raise Unfit("an output has no memory")
    return Saved(program, folder / "model.json", feeds, answers)


def _trusts_a_false_rank(program, builder):
    """Paddle fixes axes by the recorded rank. Most of its ops check them again as they run, but a few do not."""
    false = [(name, rank) for name, rank in program.ranks if name in builder.names and builder.names[name].ndim != rank]
    unchecked = set().union(*(step.reads() for step in all_steps(program.steps) if UNCHECKED.search(step.code)))
    return any(name in unchecked or _flattens_past(builder.names[name], rank) for name, rank in false)


def _flattens_past(value, rank):
    return any(op.name() == "pd_op.flatten" and op.attrs()["stop_axis"] >= max(rank, 1) for op in value.all_used_ops())


def _build(program, builder):
    """The program itself if all of it was built, and otherwise the part that was."""
    builder.bind([leaf.name for leaf in program.leaves], [_declare(leaf) for leaf in program.leaves])
    built, outputs = [], list(program.outputs)
    for step in program.steps:
        try:
            builder.run(step)
            built.append(step)
        except Exception:
            outputs += sorted(step.reads())
    if len(built) == len(program.steps):
        return program
    made = {name for step in built for name in step.targets}
    return replace(
        program, steps=tuple(built), outputs=tuple(dict.fromkeys(filter(made.__contains__, outputs)))
    ).pruned()


def _declare(leaf):
    dtype = leaf.arrays[0].dtype.name
    if leaf.kind == "input":
        return paddle.static.data(leaf.name, leaf.shape, dtype)
    if leaf.kind == "constant":
        return paddle.assign(leaf.arrays[0])
    unset = paddle.nn.initializer.Constant()
    return paddle.create_parameter(list(leaf.shape), dtype, attr=paddle.ParamAttr(leaf.name), default_initializer=unset)
