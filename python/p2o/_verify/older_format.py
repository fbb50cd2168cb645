"""Runs a model of Paddle 1 or 2 as it was saved, in the installed Paddle's older executor."""

import os
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from .in_child import Array

# By the op that p2o reads it as: what Paddle 3 no longer computes as Paddle 2 did.
_CHANGED_IN_PADDLE_3 = {
    "dequantize_linear": "`dequantize_linear`",
    "legacy_around_axis": "indices along an axis that are smaller than the input",
    "legacy_hardshrink": "`hard_shrink` at its threshold",
    "legacy_nearest_cells": "the nearest cell in `grid_sampler`",
    "legacy_round": "`round` of a half",
    "legacy_scaled_sizes": "the size of a scaled image",
    "legacy_slice_bounds": "a slice that goes backwards",
    "legacy_weighted_cross_entropy": "a cross entropy with `pos_weight`",
}
_CHANGED_IN_PADDLE_2_6 = {"trunc_divide": "the floor division of a negative number"}

ADVICE = "for the answer of Paddle 2, run `p2o verify` in an environment with paddlepaddle==2.6.2"

_loaded: dict[str, Any] = {}


def caveat(paddle_version: str, ops: Iterable[str]) -> str | None:
    """Why a mismatch may be the installed Paddle's own."""
    is_paddle2 = paddle_version.startswith("2.")
    changed = _CHANGED_IN_PADDLE_2_6 | ({} if is_paddle2 else _CHANGED_IN_PADDLE_3)
    found = sorted(changed[op] for op in ops if op in changed)
    if not found:
        return None
    differently = f"Paddle {paddle_version} runs this file differently from the Paddle that saved it, which p2o follows"
    return f"{differently}: {'; '.join(found)}. So the mismatch may be Paddle's" + ("" if is_paddle2 else f"; {ADVICE}")


def _older_mode() -> AbstractContextManager[object]:
    import paddle

    paddle.enable_static()
    guard: AbstractContextManager[object] = getattr(paddle.pir_utils, "OldIrGuard", nullcontext)()
    return guard


def load(graph: str, params: str, weights: list[str]) -> tuple[str, set[str]]:
    """In the child process. Gives Paddle's version, and the variables that it can hand back."""
    import paddle

    _loaded.clear()
    with _older_mode(), open(graph, "rb") as file:
        program = paddle.static.Program.parse_from_string(file.read())
        block = program.global_block()
        for position, op in reversed([*enumerate(block.ops)]):
            if op.type in ("feed", "fetch"):
                block._remove_op(position)
        scope = paddle.static.Scope()
        paddle.static.Executor(paddle.CPUPlace()).run(_loading(params, weights), scope=scope)
    _loaded.update(program=program, scope=scope)
    return paddle.__version__, {*block.vars}


def _loading(params: str, weights: list[str]) -> Any:
    import paddle

    program = paddle.static.Program()
    block = program.global_block()
    variables = [block.create_var(name=name, persistable=True) for name in weights]
    if os.path.isdir(params):
        for variable in variables:
            path = os.path.join(params, variable.name)
            block.append_op(type="load", outputs={"Out": [variable]}, attrs={"file_path": path})
    elif variables:
        block.append_op(type="load_combine", outputs={"Out": variables}, attrs={"file_path": params})
    return program


def run(names: list[str], feeds: dict[str, Array]) -> list[Array]:
    """In the child process."""
    import paddle

    program = _loaded["program"]
    with _older_mode():
        executor = paddle.static.Executor(paddle.CPUPlace())
        fed = {name: _as_one_sequence(array, program.global_block().var(name)) for name, array in feeds.items()}
        found = executor.run(program, feed=fed, fetch_list=names, scope=_loaded["scope"], return_numpy=False)
    arrays = [np.array(tensor) for tensor in found]
    # What is a scalar now had the shape [1] before Paddle 2.5.
    is_vector = [tuple(program.global_block().var(name).shape) == (1,) for name in names]
    return [np.atleast_1d(array) if was else array for array, was in zip(arrays, is_vector, strict=True)]


def _as_one_sequence(array: Array, variable: Any) -> Any:
    import paddle

    if not variable.lod_level:
        return array
    lengths = [[1]] * (variable.lod_level - 1) + [[len(array)]]
    return paddle.base.create_lod_tensor(array, lengths, paddle.CPUPlace())
