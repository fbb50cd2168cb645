"""Exports a live layer: Paddle saves it to a temporary folder, and p2o converts that."""

from __future__ import annotations

import inspect
import os
import tempfile
import threading
import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ._child import gist
from ._convert import convert_to_file
from ._declaring import spelt_out
from ._errors import ConversionError, bad_option, refusal, require_packages
from ._files import checked_path
from ._options import ExportKeywords, PathArg, checked
from ._results import Report
from ._tracing import isolated

if TYPE_CHECKING:
    from typing_extensions import Unpack

# Saving switches Paddle's global program and name generator, so only one thread may do it at a time.
_SAVING = threading.RLock()
# How Paddle's pruning objects to an input that no output needs.
_UNUSED_INPUT = "is not involved in the target_vars"


@spelt_out(ExportKeywords)
def export(
    layer: Any, output: PathArg, input_spec: Sequence[Any] | None = None, **options: Unpack[ExportKeywords]
) -> Report:
    """Export a `paddle.nn.Layer` in eval mode, and leave it and Paddle as they were.

    Args:
        layer: The model.
        output: The ONNX file to write.
        input_spec: For each argument of `forward`, an `InputSpec`, or an example tensor or array whose sizes are then
            fixed. May be left out if `forward` has one from `paddle.jit.to_static`.
    """
    chosen = checked(ExportKeywords, options)
    path = checked_path("output", output)
    require_packages("p2o.export", "paddle")
    with tempfile.TemporaryDirectory(prefix="p2o-") as folder:
        prefix = os.path.join(folder, "model")
        with _SAVING:
            _save(layer, prefix, input_spec)
        try:
            return convert_to_file(prefix, path, chosen)
        except ConversionError as error:
            for problem in error.problems:
                if problem.file and problem.file.startswith(prefix):
                    problem.file = None  # it is about to be deleted
            raise


def _save(layer: Any, prefix: str, input_spec: Any) -> None:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        import paddle

        if not isinstance(layer, paddle.nn.Layer):
            advice = "for a saved model, call p2o.convert"
            raise bad_option("layer", f"expected a paddle.nn.Layer, not {type(layer).__name__}", advice)
        if input_spec is not None and not isinstance(input_spec, (list, tuple)):
            input_spec = [input_spec]
        try:
            with isolated(layer):
                layer.eval()
                specs = None if input_spec is None else paddle.utils.map_structure(_as_spec, list(input_spec))
                if specs is None or _has_source(layer):
                    _save_with_all_inputs(layer, prefix, specs)
                else:
                    _save_with_all_inputs(_wrapped(layer, specs), prefix, [specs])
        except Exception as error:
            cause = gist(str(error))
            message = f"Paddle cannot turn {type(layer).__name__} into a static graph: {cause}"
            advice = "paddle.jit.save must take this layer and input_spec"
            if input_spec is None:
                advice = "give input_spec, such as [paddle.static.InputSpec([None, 3, 224, 224], 'float32')]"
            raise refusal("cannot-export", message, advice) from error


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
    import numpy as np
    import paddle

    if isinstance(example, (paddle.Tensor, np.ndarray)):
        return paddle.static.InputSpec(list(example.shape), example.dtype)
    if isinstance(example, paddle.static.InputSpec):  # Paddle writes the name that it chooses into the spec
        return paddle.static.InputSpec(example.shape, example.dtype, example.name, example.stop_gradient)
    return example


def _has_source(layer: Any) -> bool:
    try:
        inspect.getsource(type(layer).forward)
    except (OSError, TypeError):
        return False
    return True


def _wrapped(layer: Any, specs: list[Any]) -> Any:
    """Paddle needs the source of the outermost `forward`, which one typed at a prompt lacks. Inner ones it traces."""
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
