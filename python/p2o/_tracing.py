"""Keeps Paddle's tracing of a layer from changing the layer, Paddle's global state, or memory that it has freed."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

# Where Paddle 3.3 and 3.0 keep their tables of a trace's values.
_RECORDER_MODULES = ("paddle.jit.dy2static.parameter_recorder", "paddle.jit.pir_dy2static.parameter_recorder")


@contextmanager
def isolated(layer: Any) -> Iterator[None]:
    """The context in which to save `layer`."""
    with _own_paddle_state(), _attributes_restored(layer), _failed_trace_forgotten(), _block_arguments_copied():
        yield


@contextmanager
def _own_paddle_state() -> Iterator[None]:
    """Dynamic mode with a tracer of its own, since `eval` switches the tracer's mode for every layer."""
    import paddle
    from paddle.base import framework

    # A thread that first calls Paddle takes the tracer last set by any thread: while saving none, so static mode.
    per_thread = type(framework.global_var)
    initialise, tracer = per_thread.__init__, framework._dygraph_tracer()

    def initialise_as_before(state: Any) -> None:
        initialise(state)
        state._dygraph_tracer_ = tracer

    random_state, layer_counts = paddle.get_rng_state(), framework._name_struct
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
