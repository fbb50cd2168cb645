"""Has Paddle trace a layer, and save the program."""

import inspect
import re
import traceback
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .._errors import ConversionError, bad_option, refusal
from .._runtimes.child import gist
from .._runtimes.runtime import Array
from .isolation import isolated

# How Paddle's pruning objects to an input that no output needs.
_UNUSED_INPUT = "is not involved in the target_vars"
# How it warns that `y.add_(x)` leaves `y` as it was.
_LOST_WRITE = re.compile(r"(\w+)\(\) is the same as .* does not perform inplace operation")


class Trace(NamedTuple):
    arguments: list[Any] | None  # those of `forward`, with an `InputSpec` for each tensor; None if Paddle alone knows
    examples: list[Array | None]  # for each of those specs, the user's tensor
    warnings: list[str]
    in_place: list[str]  # the functions, such as `add_`, that were traced as if they were not in place


def save(layer: Any, prefix: str, input_spec: Any) -> Trace:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        import paddle

    if not isinstance(layer, paddle.nn.Layer):
        advice = "for a saved model, call p2o.convert"
        raise bad_option("layer", f"expected a paddle.nn.Layer, not {type(layer).__name__}", advice)
    if input_spec is not None and not isinstance(input_spec, (list, tuple)):
        input_spec = [input_spec]
    try:
        with isolated(layer) as caught:
            layer.eval()
            specs = None if input_spec is None else paddle.utils.map_structure(_as_spec, list(input_spec))
            if specs is None or _has_source(layer):
                _save_with_all_inputs(layer, prefix, specs)
            else:
                _save_with_all_inputs(_wrapped(layer, specs), prefix, [specs])
            leaves = paddle.utils.flatten(list(input_spec or ()))
            examples = [_as_example(leaf) for leaf in leaves if isinstance(_as_spec(leaf), paddle.static.InputSpec)]
    except Exception as error:
        raise _cannot_save(layer, error, has_spec=input_spec is not None) from error
    messages = (str(warning.message) for warning in caught)
    lost_writes = {found[1]: message for message in messages if (found := _LOST_WRITE.search(message))}
    arguments = specs if specs is not None else getattr(layer.forward, "_input_spec", None)
    return Trace(
        arguments, examples, [f"Paddle warns: {message}" for message in lost_writes.values()], list(lost_writes)
    )


def _cannot_save(layer: Any, error: Exception, *, has_spec: bool) -> ConversionError:
    file, line = _users_line(error) or (None, None)
    place = f" at {file}, line {line}" if file else ""
    message = f"Paddle cannot turn {type(layer).__name__} into a static graph{place}: {gist(str(error))}"
    advice = "paddle.jit.save must take this layer and input_spec"
    if not has_spec:
        advice = "give input_spec, such as [paddle.static.InputSpec([None, 3, 224, 224], 'float32')]"
    return refusal("cannot-export", message, advice, file=file)


def _users_line(error: Exception) -> tuple[str, str] | None:
    """The innermost that is neither Paddle's nor ours. Paddle runs rewritten code, and maps it back in its message."""
    import paddle

    libraries = (Path(paddle.__file__).parent, Path(__file__).parents[1])
    standard_library = Path(inspect.__file__).parent
    raised_at = [(frame.filename, str(frame.lineno)) for frame in traceback.extract_tb(error.__traceback__)]
    mapped_back = re.findall(r'File "(.+?)", line (\d+)', str(error))
    for file, line in reversed(mapped_back or raised_at):
        if Path(file).parent != standard_library and not any(map(Path(file).is_relative_to, libraries)):
            return file, line
    return None


def _save_with_all_inputs(layer: Any, prefix: str, specs: list[Any] | None) -> None:
    import paddle

    try:
        paddle.jit.save(layer, prefix, input_spec=specs)
    except ValueError as error:
        if _UNUSED_INPUT not in str(error):
            raise
        paddle.jit.save(layer, prefix, input_spec=specs, skip_prune_program=True)


def _as_spec(example: Any) -> Any:
    """Leaves the name to Paddle, which takes `forward`'s argument; a tensor's own is like `generated_tensor_7`."""
    import paddle

    if isinstance(example, (paddle.Tensor, np.ndarray)):
        return paddle.static.InputSpec(list(example.shape), example.dtype)
    if isinstance(example, paddle.static.InputSpec):  # Paddle writes the name that it chooses into the spec
        return paddle.static.InputSpec(example.shape, example.dtype, example.name, example.stop_gradient)
    return example


def _as_example(given: Any) -> Array | None:
    import paddle

    return None if isinstance(given, paddle.static.InputSpec) else np.array(given)


def _has_source(layer: Any) -> bool:
    try:
        inspect.getsource(type(layer).forward)
    except (OSError, TypeError):
        return False
    return True


def _wrapped(layer: Any, specs: list[Any]) -> Any:
    """Paddle needs the source of the outermost `forward`, and a prompt keeps none. Inner ones it traces."""
    import paddle

    class Wrapper(paddle.nn.Layer):  # type: ignore[misc]  # Paddle has no types here
        def forward(self, inputs: list[Any]) -> Any:
            return self.layer(*inputs)

    for spec, argument in zip(specs, inspect.signature(layer.forward).parameters.values(), strict=False):
        if isinstance(spec, paddle.static.InputSpec) and argument.kind != argument.VAR_POSITIONAL:
            spec.name = spec.name or argument.name
    wrapper = Wrapper()
    wrapper.layer = layer
    wrapper.eval()
    return wrapper
