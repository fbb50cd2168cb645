"""Keeps Paddle's tracing of a layer from changing the layer, Paddle's global state, or memory that it has freed."""

import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest import mock

# Where Paddle 3.3 and 3.0 keep their tables of a trace's values.
_RECORDER_MODULES = ("paddle.jit.dy2static.parameter_recorder", "paddle.jit.pir_dy2static.parameter_recorder")
# A loop over a tensor's rows that has come this far is taken to have no end.
_MOST_ROWS = 2048

# Saving switches Paddle's global program and name generator, so only one thread may do it at a time.
_IN_PADDLE = threading.RLock()


@contextmanager
def isolated(layer: Any) -> Iterator[list[warnings.WarningMessage]]:
    """The context in which to save `layer`. It collects the warnings."""
    with (
        _IN_PADDLE,
        warnings.catch_warnings(record=True) as caught,
        _private_paddle_state(),
        _attributes_restored(layer),
        _failed_trace_forgotten(),
        _block_arguments_copied(),
        _last_addition_kept(),
        _endless_iteration_stopped(),
    ):
        warnings.simplefilter("always")
        yield caught


@contextmanager
def eager(layer: Any) -> Iterator[None]:
    """The context in which to run `layer` in eval mode, as Python and not as any static graph of it."""
    import paddle
    from paddle.jit.dy2static.program_translator import ProgramTranslator

    with isolated(layer), paddle.no_grad(), _tensors_restored(layer):
        layer.eval()
        was_enabled = ProgramTranslator().enable_to_static
        paddle.jit.enable_to_static(False)
        try:
            yield
        finally:
            paddle.jit.enable_to_static(was_enabled)


@contextmanager
def _tensors_restored(layer: Any) -> Iterator[None]:
    """`forward` may write to a weight, a buffer or a tensor in an attribute."""
    import paddle

    attributes = [value for part in layer.sublayers(include_self=True) for value in vars(part).values()]
    tensors = [
        value for value in (*layer.parameters(), *layer.buffers(), *attributes) if isinstance(value, paddle.Tensor)
    ]
    before = [(tensor, tensor.numpy()) for tensor in tensors if tensor._is_initialized() and tensor.is_dense()]
    try:
        yield
    finally:
        for tensor, array in before:
            if tensor.numpy().tobytes() != array.tobytes():
                paddle.assign(paddle.to_tensor(array, place=tensor.place), tensor)


@contextmanager
def _private_paddle_state() -> Iterator[None]:
    """Dynamic mode with a tracer of its own, since `eval` switches the tracer's mode for every layer."""
    import paddle
    from paddle.base import framework

    # A thread that first calls Paddle takes the tracer last set by any thread: while saving none, so static mode.
    per_thread = type(framework.global_var)
    initialise = per_thread.__init__
    tracer = framework._dygraph_tracer()

    def initialise_as_before(state: Any) -> None:
        initialise(state)
        state._dygraph_tracer_ = tracer

    random_state = paddle.get_rng_state()
    layer_counts = framework._name_struct
    per_thread.__init__ = initialise_as_before
    framework._name_struct = framework.NameStruct()  # or the second export's /Linear/ would be /Linear_1/
    try:
        with paddle.base.dygraph.guard():
            yield
    finally:
        per_thread.__init__ = initialise
        framework._name_struct = layer_counts
        paddle.set_rng_state(random_state)


@contextmanager
def _attributes_restored(layer: Any) -> Iterator[None]:
    """Besides the mode, tracing replaces each sublayer's `forward`, and leaves static values in whatever it caches."""
    tables = [vars(part) for part in layer.sublayers(include_self=True)]
    tables += [table[name] for table in tables for name in ("_parameters", "_buffers", "_sub_layers")]
    before = [(table, dict(table)) for table in tables]
    try:
        yield
    finally:
        for table, entries in before:
            for name in table.keys() - entries.keys():
                del table[name]
            table.update(entries)


@contextmanager
def _failed_trace_forgotten() -> Iterator[None]:
    """Paddle files values under their program's address, and keeps them if tracing fails.

    A later program at the same address would be handed the freed values, and crash the process.
    """
    before = {address for table in _tables_by_program() for address in table}
    try:
        yield
    except BaseException:
        for table in _tables_by_program():
            for address in table.keys() - before:
                del table[address]
        raise


def _tables_by_program() -> Iterator[dict[int, Any]]:
    for module in filter(None, map(sys.modules.get, _RECORDER_MODULES)):
        for name in ("_global_parameter_recorder", "_global_inplace_map"):
            holder = getattr(module, name, None)
            yield from (getattr(holder, table, {}) for table in ("params_dict", "tensor2value"))


@contextmanager
def _block_arguments_copied() -> Iterator[None]:
    """`Block.args` gives references into a list that moves when a loop's body defines a variable.

    Paddle's `while_loop` holds one across that move. If the loop's results are then put at the freed address, the
    binding returns the dead reference for one of them, and the process crashes or the graph is wrong.
    """
    import paddle

    references = paddle.pir.Block.args
    paddle.pir.Block.args = lambda block: [argument._clone() for argument in references(block)]
    try:
        yield
    finally:
        paddle.pir.Block.args = references


@contextmanager
def _last_addition_kept() -> Iterator[None]:
    """Paddle takes a last `scale` by 1 of an input or a weight for a copy, and so saves `x + 1` as `x`."""
    import paddle
    from paddle.static import pir_io

    normalize = pir_io.normalize_pir_program

    def kept(output: Any) -> Any:
        op = output.get_defining_op()
        is_at_risk = op.name() == "pd_op.scale" and op.attrs()["bias"] != 0 and op.operand_source(0).has_name
        return paddle.assign(output) if is_at_risk else output

    def normalize_keeping(program: Any, inputs: Any, outputs: Any, **settings: Any) -> Any:
        with paddle.static.program_guard(program):
            outputs = paddle.utils.map_structure(kept, outputs)
        return normalize(program, inputs, outputs, **settings)

    pir_io.normalize_pir_program = normalize_keeping
    try:
        yield
    finally:
        pir_io.normalize_pir_program = normalize


@contextmanager
def _endless_iteration_stopped() -> Iterator[None]:
    """Python iterates by rising indices until one fails. On an axis of unknown size none does, and memory runs out."""
    import paddle

    get_item = paddle.pir.Value.__getitem__
    rows = 0

    def counting(tensor: Any, key: Any) -> Any:
        nonlocal rows
        if type(key) is int and tensor.is_dense_tensor_type() and tensor.shape[:1] == [-1]:
            rows += key == rows
            if rows > _MOST_ROWS:
                raise ValueError("a loop over an axis of unknown size has no end; write it as a `for` statement")
        return get_item(tensor, key)

    with mock.patch.object(paddle.pir.Value, "__getitem__", counting):
        yield
