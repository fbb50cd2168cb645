"""Runs a model of Paddle 1 or 2 as it was saved, in the installed Paddle's older executor, in a child process."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Any

import numpy as np

from .._errors import refusal
from .child import Child, ChildError
from .paddle import PaddleRunner
from .paths import entered, on_disk
from .runtime import Array, Feeds

if TYPE_CHECKING:
    from .._sources import Source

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
_ADVICE = "for the answer of Paddle 2, run `p2o verify` in an environment with paddlepaddle==2.6.2"

_loaded: dict[str, Any] = {}  # in the child


class Paddle2Runner(PaddleRunner):
    """Here, values are fetched by their variables' names."""

    def __init__(self, child: Child, source: Source, scratch: str) -> None:
        super().__init__(child, source, scratch)
        self._graph = on_disk(source.model.graph_path or source.graph, scratch)
        self._version, self._variables = self._load()

    def can_give(self, value: int) -> bool:
        return self.flow["origins"][value]["variable"] in self._variables

    def caveat(self, ops: Iterable[str]) -> str | None:
        is_paddle2 = self._version.startswith("2.")
        changed = _CHANGED_IN_PADDLE_2_6 | ({} if is_paddle2 else _CHANGED_IN_PADDLE_3)
        found = sorted(changed[op] for op in ops if op in changed)
        if not found:
            return None
        caveat = (
            f"Paddle {self._version} runs this file differently from the Paddle that saved it, which p2o follows: "
            f"{'; '.join(found)}. So the mismatch may be Paddle's"
        )
        return caveat if is_paddle2 else f"{caveat}; {_ADVICE}"

    def run(self, values: Sequence[int], feeds: Mapping[str, Array]) -> list[Array]:
        self._load()
        names = [str(self.flow["origins"][value]["variable"]) for value in values]
        try:
            return self._child.call(_run, names, dict(feeds))
        except ChildError as error:
            if self._version.startswith("2."):
                raise
            unable = f"the installed Paddle {self._version} cannot run every file of the older format"
            raise ChildError(f"{error}. But {unable}; {_ADVICE}") from None

    def _load(self) -> tuple[str, set[str]]:
        # Of separate files, the core has checked the names of those that are read, and no others.
        is_folder = os.path.isdir(self._params)
        weights = [name for name, is_read in self.flow["parameters"].items() if is_read or not is_folder]
        value_names = {origin["variable"] or "" for origin in self.flow["origins"].values()}
        try:
            return self._child.call(_load, self._graph, self._params, weights, value_names)
        except ChildError as error:
            message = f"the installed Paddle cannot load {self._source.name}, which is in the older format: {error}"
            advice = f"this is no mismatch; {_ADVICE}"
            raise refusal("cannot-verify", message, advice, file=self._source.name) from None


def _older_mode() -> AbstractContextManager[object]:
    import paddle

    paddle.enable_static()
    guard: AbstractContextManager[object] = getattr(paddle.pir_utils, "OldIrGuard", nullcontext)()
    return guard


def _load(graph: str, params: str, weights: list[str], value_names: set[str]) -> tuple[str, set[str]]:
    """Gives Paddle's version, and the variables that it can hand back."""
    import paddle

    _loaded.clear()
    with _older_mode(), open(graph, "rb") as file:
        program = paddle.static.Program.parse_from_string(file.read())
        block = program.global_block()
        given = {*weights, *(op.output("Out")[0] for op in block.ops if op.type == "feed")}
        for position, op in reversed([*enumerate(block.ops)]):
            if op.type in ("feed", "fetch"):
                block._remove_op(position)
        _keep_overwritten_values(block, given, value_names)
        if not paddle.__version__.startswith("2."):  # which has no stable sort
            for any_block in program.blocks:
                _make_sorts_stable(any_block)
        scope = paddle.static.Scope()
        with entered(params) as path:
            paddle.static.Executor(paddle.CPUPlace()).run(_loading(path, weights), scope=scope)
    _loaded.update(program=program, scope=scope)
    return paddle.__version__, {*block.vars}


def _keep_overwritten_values(block: Any, given: set[str], value_names: set[str]) -> None:
    """Copies each value that a later op overwrites into a variable that bears the core's name for it, as `x@1`."""
    writers = defaultdict(list)
    for position, op in enumerate(block.ops):
        for name in dict.fromkeys(op.output_arg_names):
            writers[name].append(position)
    copies = []
    for name, positions in writers.items():
        # The name itself goes to an input or a weight, and otherwise to the last value.
        overwritten = positions if name in given else positions[:-1]
        names = [f"{name}@{back}" for back in range(len(overwritten), 0, -1)]
        # Branches and loops add values of their own to the core's count.
        is_counted_alike = value_names.issuperset(names) and f"{name}@{len(names) + 1}" not in value_names
        if is_counted_alike and not any(block.ops[position].has_attr("sub_block") for position in positions):
            copies += [(position, name, copy) for position, copy in zip(overwritten, names, strict=True)]
    for position, name, copy in sorted(copies, reverse=True):
        variable = block.create_var(name=copy, dtype=block.var(name).dtype)
        block._insert_op(position + 1, type="assign", inputs={"X": [name]}, outputs={"Out": [variable]})


def _make_sorts_stable(block: Any) -> None:
    for position, op in reversed([*enumerate(block.ops)]):
        if op.type == "argsort":
            op._set_attr("stable", True)
        elif op.type in ("top_k", "top_k_v2"):
            _overwrite_top_k(block, position, op)


def _overwrite_top_k(block: Any, position: int, op: Any) -> None:
    """Replaces the op's results by the start of a stable sort."""
    x = block._var_recursive(op.input("X")[0])
    if not x.shape:
        return
    attributes = op.all_attrs()
    axis = attributes.get("axis", -1) % len(x.shape)
    in_order = {"Out": block.create_var(dtype=x.dtype), "Indices": block.create_var(dtype="int64")}
    sorting = {"axis": axis, "descending": attributes.get("largest", True), "stable": True}
    block._insert_op(position, type="argsort", inputs={"X": [x]}, outputs=in_order, attrs=sorting)
    end = {"EndsTensor": op.input("K")} if "K" in op.input_names and op.input("K") else {}
    bounds = {"axes": [axis], "starts": [0], "ends": [attributes["k"]], "infer_flags": [-1 if end else 1]}
    for slot, variable in in_order.items():
        inputs = {"Input": [variable], **end}
        block._insert_op(position + 2, type="slice", inputs=inputs, outputs={"Out": op.output(slot)}, attrs=bounds)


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


def _run(names: list[str], feeds: Feeds) -> list[Array]:
    import paddle

    program = _loaded["program"]
    block = program.global_block()
    with _older_mode():
        executor = paddle.static.Executor(paddle.CPUPlace())
        fed = {name: _as_one_sequence(array, block.var(name)) for name, array in feeds.items()}
        found = executor.run(program, feed=fed, fetch_list=names, scope=_loaded["scope"], return_numpy=False)
    return [_as_declared(np.array(tensor), block.var(name)) for name, tensor in zip(names, found, strict=True)]


def _as_declared(array: Array, variable: Any) -> Array:
    """What is a scalar now had the shape [1] before Paddle 2.5."""
    return np.atleast_1d(array) if tuple(variable.shape) == (1,) else array


def _as_one_sequence(array: Array, variable: Any) -> Any:
    import paddle

    if not variable.lod_level:
        return array
    lengths = [[1]] * (variable.lod_level - 1) + [[len(array)]]
    return paddle.base.create_lod_tensor(array, lengths, paddle.CPUPlace())
