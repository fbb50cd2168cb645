"""paddle2onnx's functions. Arguments that steer only its own workings are taken, and not needed."""

import os
import tempfile
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

try:
    from p2o import ConversionError, convert, to_onnx
    from p2o import export as export_layer
except ImportError as error:
    advice = "install p2o by its path or its git address; the package of that name on PyPI is another project"
    raise ImportError(f"this paddle2onnx is a stand-in that needs p2o: {advice}") from error

_Result = TypeVar("_Result")

OPSET_NOT_SET = 7
_LOWEST_OPSET = 9
_SAVE_OPTIONS = {"output_spec", "input_names_after_prune", "with_hook", "skip_prune_program", "clip_extra"}


def export(
    model_filename: Any,
    params_filename: Any = None,
    save_file: Any = None,
    opset_version: int = OPSET_NOT_SET,
    auto_upgrade_opset: bool = True,
    *_not_needed: object,
    enable_onnx_checker: bool = True,
    export_fp16_model: bool = False,
    deploy_backend: str = "onnxruntime",
    **_also_not_needed: object,
) -> bytes | None:
    """Convert a saved model. Without `save_file`, return the ONNX file's bytes."""
    options: dict[str, Any] = {
        "params": params_filename or None,
        "check": enable_onnx_checker,
        "fp16": export_fp16_model,
    }
    run = (
        partial(to_onnx, model_filename)
        if save_file is None
        else partial(convert, model_filename, with_folder(save_file))
    )
    result: Any = None
    if deploy_backend in ("tensorrt", "rknn"):
        with suppress(ConversionError):
            result = _at_opset(partial(run, target=deploy_backend, **options), opset_version, auto_upgrade_opset)
    if result is None:
        result = _at_opset(partial(run, **options), opset_version, auto_upgrade_opset)
        if deploy_backend != "onnxruntime":
            warnings.warn(f"p2o wrote its default file, and not one for `{deploy_backend}`", stacklevel=2)
    return bytes(result.SerializeToString()) if save_file is None else None


def dygraph2onnx(layer: Any, save_file: Any, input_spec: Any = None, opset_version: int = 9, **configs: Any) -> None:
    """Export a live layer, as `paddle.onnx.export` asks."""
    saving = {name: value for name, value in configs.items() if name in _SAVE_OPTIONS and value is not None}
    with tempfile.TemporaryDirectory(prefix="p2o-") as folder:
        if saving:  # only Paddle knows what these mean
            import paddle

            paddle.jit.save(layer, os.path.join(folder, "model"), input_spec=input_spec, **saving)
        run = partial(convert, folder) if saving else partial(export_layer, layer, input_spec=input_spec)
        check, fp16 = configs.get("enable_onnx_checker", True), configs.get("export_fp16_model", False)
        run = partial(run, output=with_folder(save_file), check=check, fp16=fp16)
        _at_opset(run, opset_version, configs.get("auto_upgrade_opset", True))


def with_folder(save_file: Any) -> Any:
    Path(os.fsdecode(save_file)).parent.mkdir(parents=True, exist_ok=True)
    return save_file


def _at_opset(run: Callable[..., _Result], opset: int | None, may_raise: bool) -> _Result:
    if opset is None or opset == OPSET_NOT_SET:
        return run(opset=None)
    while True:
        try:
            return run(opset=max(opset, _LOWEST_OPSET) if may_raise else opset)
        except ConversionError as error:
            needed = [problem.lowest_opset or 0 for problem in error.problems]
            if not (may_raise and all(needed) and max(needed) > opset):
                raise
            opset = max(needed)
