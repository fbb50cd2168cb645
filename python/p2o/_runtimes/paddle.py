"""Runs a model of Paddle 3 in Paddle's executor, in a child process."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from .._errors import refusal
from .child import Child, ChildError
from .paths import entered, for_paddle
from .runtime import Array, Feeds

if TYPE_CHECKING:
    from .._sources import Source

_loaded: dict[str, Any] = {}  # in the child


class PaddleRunner:
    """With `stable_order`, equal values keep their order where Paddle leaves that open, as they do in p2o's files."""

    def __init__(self, child: Child, source: Source, scratch: str, *, stable_order: bool = True) -> None:
        self.flow = source.model.flow()
        self.has_bfloat16 = False  # known after a run
        self._child = child
        self._source = source
        self._stable_order = stable_order
        self._probed = Path(scratch, "probed.json")
        self._params = for_paddle(source.model.weights_path or source.weights or b"", scratch)

    def can_give(self, value: int) -> bool:
        return True

    def caveat(self, ops: Iterable[str]) -> str | None:
        """Why a mismatch may be Paddle's fault."""
        return None

    def run(self, values: Sequence[int], feeds: Mapping[str, Array]) -> list[Array]:
        """Raises `ChildError` if Paddle rejects the inputs. Loads afresh, since a run can change weights in place."""
        self._probed.write_text(self._source.model.probing(values), encoding="utf-8")
        try:
            self.has_bfloat16 = self._child.call(
                _load, str(self._probed), self._params, self.flow["parameters"], self._stable_order
            )
        except ChildError as error:
            message = f"Paddle cannot load {self._source.name}, so there is nothing to compare with: {error}"
            advice = "this is no mismatch; it may need a newer Paddle, or an op that the installed one does not have"
            raise refusal("cannot-verify", message, advice, file=self._source.name) from None
        return self._child.call(_run, dict(feeds))


def _load(graph: str, params: str, parameters: dict[str, bool], stable_order: bool) -> bool:
    """Tells whether the model computes in bfloat16."""
    import paddle
    from paddle.base import core

    paddle.enable_static()
    _loaded.clear()
    program = paddle.static.Program()
    with entered(graph) as path:
        core.deserialize_pir_program(path, program)
    if stable_order:
        with paddle.static.program_guard(program, paddle.static.Program()):
            _make_sorts_stable(program.global_block())
    scope = core.Scope()
    stored = [name for name, is_stored in parameters.items() if is_stored]
    tensors = [scope.var(name).get_tensor() for name in stored]
    for tensor in tensors:
        tensor.set(np.zeros(1, "float32"), paddle.CPUPlace())  # the loader asks each tensor for its device
    if stored:
        place = core.Place()
        place.set_place(paddle.CPUPlace())
        with entered(params) as path:
            core.load_combine_func(path, stored, tensors, False, place)
    for name in parameters:
        scope.var(name).get_tensor()
    _loaded.update(program=program, scope=scope)
    computed = [result for op in program.global_block().ops if op.num_operands() for result in op.results()]
    return any(result.is_dense_tensor_type() and result.dtype == paddle.bfloat16 for result in computed)


def _run(feeds: Feeds) -> list[Array]:
    import paddle

    executor = paddle.static.Executor(paddle.CPUPlace())
    inputs = [op for op in _loaded["program"].global_block().ops if op.name() in ("pd_op.data", "pd_op.feed")]
    narrow = {op.attrs()["name"] for op in inputs if op.result(0).dtype == paddle.bfloat16}
    feeds = {
        name: _to_bfloat16(array) if name in narrow and array.dtype.kind == "f" else array
        for name, array in feeds.items()
    }
    results = [np.array(value) for value in executor.run(_loaded["program"], feed=feeds, scope=_loaded["scope"])]
    return [_from_bfloat16(array) if array.dtype == np.uint16 else array for array in results]


def _to_bfloat16(array: Array) -> Array:
    """The file has float32 ends. Paddle takes and gives a bfloat16 as the upper half of a float32's bits."""
    return np.asarray((np.asarray(array, np.float32).view(np.uint32) + 0x8000) >> 16, np.uint16)


def _from_bfloat16(bits: Array) -> Array:
    return np.asarray(bits.astype(np.uint32) << 16).view(np.float32)


def _make_sorts_stable(block: Any) -> None:
    """The old op stays, unread, so that it still rejects what it rejected, such as too large a `k`."""
    import paddle

    for op in block.ops:
        for inner in op.blocks():
            _make_sorts_stable(inner)
        if op.name() in ("pd_op.argsort", "pd_op.topk", "pd_op.kthvalue") and op.operand_source(0).ndim:
            paddle.pir.set_insertion_point_after(op)
            for result, stable in zip(op.results(), _stable_results(op), strict=True):
                if result.initialized():
                    result.replace_all_uses_with(stable)


def _stable_results(op: Any) -> list[Any]:
    """The op's values and indices, from a stable sort."""
    import paddle

    x = op.operand_source(0)
    attributes = op.attrs()
    axis = attributes["axis"] % x.ndim
    is_descending = attributes.get("descending", attributes.get("largest", False))
    results = paddle._C_ops.argsort(x, axis, is_descending, True)
    if op.name() == "pd_op.topk":
        k = op.operand_source(1).cast("int64").reshape([1])
        return [paddle.slice(result, [axis], [0], k) for result in results]
    if op.name() == "pd_op.kthvalue":
        k = attributes["k"]
        results = [paddle.slice(result, [axis], [k - 1], [k]) for result in results]
        return [result if attributes["keepdim"] else result.squeeze(axis) for result in results]
    return [*results]
