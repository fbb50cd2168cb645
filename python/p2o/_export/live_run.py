"""Compares a saved program with the layer that it was traced from. Tracing can lose a write to a tensor."""

from __future__ import annotations

import math
import numbers
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from .._errors import ConversionError, refusal
from .._runtimes.child import Child, ChildError, gist
from .._runtimes.paddle import PaddleRunner
from .._runtimes.runtime import Array, Feeds
from .._sources import opened, temporary_folder
from .._verify import measure
from .._verify.inputs import Maker
from .._verify.wording import describe_inputs
from .in_place import old_tensors_spoilt
from .isolation import eager
from .saving import Trace

if TYPE_CHECKING:
    from .._core import Inspection, Origin

_MOST_COMPARED = 2
_TOLERANCE = 1e-4
_TOLERANCE_OF_OTHER_KERNELS = 2e-2  # in float16, or on an accelerator: the saved program runs on the CPU
_ADVICE = (
    "tracing loses writes in place, such as `y.add_(x)` and `y[0][1] = 0`, and fixes what Python computes from a "
    "tensor; write `y = y + x` and `y[0, 1] = 0`, and define the layer in a file"
)
_STATE_ADVICE = "an ONNX file keeps nothing between runs; pass the state into `forward`, and return the new one"


def compare_with_layer(layer: Any, prefix: str, trace: Trace) -> list[str]:
    """Refuses if the two differ. Gives a warning if they cannot be compared."""
    compared = 0
    failure = ""
    with opened(prefix) as source, temporary_folder() as scratch, Child() as child:
        model = source.model.inspect({})
        program = PaddleRunner(child, source, scratch, stable_order=False)
        origins = [program.flow["origins"][value] for value in program.flow["outputs"]]
        for feeds in _inputs(model, trace):
            try:
                saved = program.run(program.flow["outputs"], feeds)  # first, since a bad input may end its process
            except (ChildError, ConversionError) as error:
                failure = failure or gist(str(error))
                continue
            try:
                live, tolerance = _run_layer(layer, trace, [feeds], saved)
            except Exception as error:
                failure = failure or gist(str(error))
                continue
            if difference := _difference(saved, live, origins, tolerance):
                shapes = describe_inputs({name: array.shape for name, array in feeds.items()})
                message = f"Paddle's static graph of {type(layer).__name__} differs from the layer at {shapes}"
                raise refusal("cannot-export", "; ".join([f"{message}: {difference}", *trace.warnings]), _ADVICE)
            if not compared:
                _refuse_lost_writes(layer, trace, feeds, live, tolerance)
                _refuse_state(layer, trace, feeds, saved, origins)
            compared += 1
            if compared == _MOST_COMPARED:
                break
    if compared:
        return []
    advice = "give example tensors that the layer takes as input_spec"
    message = f"the static graph could not be compared with the layer ({failure or 'no input can be made up'})"
    if trace.in_place:
        raise refusal("cannot-export", "; ".join([message, *trace.warnings]), advice)
    return [f"{message}; {advice}"]


def _refuse_lost_writes(layer: Any, trace: Trace, feeds: Feeds, live: list[Array], tolerance: float) -> None:
    for name, warning in zip(trace.in_place, trace.warnings, strict=True):
        try:
            spoilt, _ = _run_layer(layer, trace, [feeds], live, spoilt=[name])
            is_same = all(measure.gap(*pair).within(tolerance) for pair in zip(spoilt, live, strict=True))
        except Exception:  # such as by an index that was spoilt
            is_same = False
        if not is_same:
            message = f"{type(layer).__name__} reads a tensor after `{name}` has changed it, and the trace loses that"
            raise refusal("cannot-export", f"{message}; {warning}", _ADVICE)


def _refuse_state(layer: Any, trace: Trace, feeds: Feeds, saved: list[Array], origins: list[Origin]) -> None:
    """A trace holds only the first call."""
    others = {name: np.asarray(1 - array) if array.dtype.kind == "f" else array for name, array in feeds.items()}
    try:
        second, tolerance = _run_layer(layer, trace, [others, feeds], saved)
    except Exception:  # it does not take those other inputs
        return
    if difference := _difference(saved, second, origins, tolerance):
        message = f"{type(layer).__name__} keeps a state, so its second call differs from its first: {difference}"
        raise refusal("cannot-export", message, _STATE_ADVICE)


def _inputs(model: Inspection, trace: Trace) -> Iterator[Feeds]:
    """The user's examples, and then made-up floats, since an example of zeros or ones can hide a lost write."""
    names = _input_names(model, trace)
    examples = {name: array for name, array in zip(names, trace.examples, strict=False) if array is not None}
    indices = {name: array for name, array in examples.items() if array.dtype.kind in "biu"}
    maker = Maker(model["inputs"], {}, model["index_limits"], np.random.default_rng(0), cache_axes=model["cache_axes"])
    try:
        for made_up in maker.seeded():
            if examples:
                yield made_up.feeds | examples
            if len(indices) < len(names):
                yield made_up.feeds | indices
    except ConversionError:
        return


def _input_names(model: Inspection, trace: Trace) -> list[str]:
    """In the order of the specs."""
    import paddle

    saved = [tensor["name"] for tensor in model["inputs"]]
    leaves = paddle.utils.flatten(trace.arguments or [])
    named = [leaf.name for leaf in leaves if isinstance(leaf, paddle.static.InputSpec)]
    return named if len(named) == len(saved) and set(named) == set(saved) else saved


def _run_layer(
    layer: Any, trace: Trace, calls: list[Feeds], saved: list[Array], spoilt: Sequence[str] = ()
) -> tuple[list[Array], float]:
    """The outputs of the last call, and how near the `saved` ones should be."""
    import paddle

    with eager(layer), old_tensors_spoilt(spoilt):
        for feeds in calls:
            leaves = paddle.utils.flatten(layer(*_arguments(trace, feeds)))
        outputs = [leaf for leaf in leaves if isinstance(leaf, paddle.Tensor)]
        is_alike = all(output.place.is_cpu_place() for output in outputs)
        is_alike &= all(
            tensor.dtype not in (paddle.float16, paddle.bfloat16) for tensor in (*outputs, *layer.parameters())
        )
        return _outputs_among(leaves, saved), _TOLERANCE if is_alike else _TOLERANCE_OF_OTHER_KERNELS


def _arguments(trace: Trace, feeds: Feeds) -> list[Any]:
    import paddle

    tensors = {name: paddle.to_tensor(array) for name, array in feeds.items()}
    in_order = iter(tensors.values())

    def as_tensor(leaf: Any) -> Any:
        if not isinstance(leaf, paddle.static.InputSpec):
            return leaf
        by_position = next(in_order)
        tensor = tensors.get(leaf.name, by_position)
        return tensor.astype(leaf.dtype) if leaf.dtype == paddle.bfloat16 else tensor

    return list(paddle.utils.map_structure(as_tensor, trace.arguments) if trace.arguments else in_order)


def _outputs_among(leaves: list[Any], saved: list[Array]) -> list[Array]:
    """The tensors, and those numbers that are outputs too: Paddle saves an unknown size, and drops a fixed one."""
    import paddle

    numbers_left = len(saved) - sum(isinstance(leaf, paddle.Tensor) for leaf in leaves)
    outputs: list[Array] = []
    for leaf in leaves:
        if isinstance(leaf, paddle.Tensor):
            outputs.append((leaf.astype("float32") if leaf.dtype == paddle.bfloat16 else leaf).numpy())
        elif numbers_left > 0 and isinstance(leaf, numbers.Real) and _is_near(saved[len(outputs)], float(leaf)):
            outputs.append(saved[len(outputs)])
            numbers_left -= 1
    return outputs


def _is_near(array: Array, number: float) -> bool:
    return array.size == 1 and math.isclose(array.item(), number, rel_tol=_TOLERANCE)


def _difference(saved: list[Array], live: list[Array], origins: list[Origin], tolerance: float) -> str | None:
    if len(saved) != len(live):
        return f"it has {len(saved)} outputs, and the layer gives {len(live)}"
    for position, (got, want, origin) in enumerate(zip(saved, live, origins, strict=True)):
        if got.size == want.size == 1:
            got = got.reshape(want.shape)
        if got.shape != want.shape:
            return f"output {position} has the shape {list(got.shape)}, and the layer's {list(want.shape)}"
        dtype = np.promote_types(got.dtype, want.dtype)
        gap = measure.gap(got.astype(dtype), want.astype(dtype))
        if not (origin["is_random"] or gap.within(tolerance)):
            return f"in output {position}, {gap.detail or f'the error is {gap.error:.2g}'}"
    return None
