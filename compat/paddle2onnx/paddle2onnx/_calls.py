"""paddle2onnx's functions. Each argument is heeded, steers only that converter's workings, or raises."""

import os
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

try:
    import p2o
    from p2o import ConversionError, Problem
except ImportError as error:
    advice = "install p2o by its path or its git address; the package of that name on PyPI is another project"
    raise ImportError(f"this paddle2onnx is a stand-in that needs p2o: {advice}") from error

_Result = TypeVar("_Result")

OPSET_NOT_SET = 7
_LOWEST_OPSET = 9
_SAVE_OPTIONS = {
    "output_spec",
    "input_names_after_prune",
    "with_hook",
    "combine_params",
    "skip_forward",
    "skip_prune_program",
    "clip_extra",
}


def export(
    model_filename: Any,
    params_filename: Any = None,
    save_file: Any = None,
    opset_version: int = OPSET_NOT_SET,
    auto_upgrade_opset: bool = True,
    dist_prim_all: bool = False,
    verbose: bool = False,
    enable_onnx_checker: bool = True,
    enable_experimental_op: bool = True,
    enable_optimize: bool = True,
    custom_op_info: Any = None,
    deploy_backend: str = "onnxruntime",
    calibration_file: str = "",
    external_file: str = "",
    export_fp16_model: bool = False,
    optimize_tool: str | None = "polygraphy",
) -> bytes | None:
    """Convert a saved model. Without `save_file`, return the ONNX file's bytes."""
    options = _options(
        enable_onnx_checker=enable_onnx_checker,
        enable_optimize=enable_optimize,
        custom_op_info=custom_op_info,
        deploy_backend=deploy_backend,
        calibration_file=calibration_file,
        external_file=external_file,
        export_fp16_model=export_fp16_model,
    )
    options["params"] = params_filename or None
    if save_file is None:
        model = _at_opset(partial(p2o.to_onnx, model_filename, **options), opset_version, auto_upgrade_opset)
        return bytes(model.SerializeToString())
    convert = partial(p2o.convert, model_filename, with_folder(save_file), **options)
    _warn(*_at_opset(convert, opset_version, auto_upgrade_opset).warnings)
    return None


def dygraph2onnx(layer: Any, save_file: Any, input_spec: Any = None, opset_version: int = 9, **configs: Any) -> None:
    """Export a live layer, as `paddle.onnx.export` asks."""
    may_raise = configs.pop("auto_upgrade_opset", True)
    saving = {name: value for name in _SAVE_OPTIONS if (value := configs.pop(name, None)) is not None}
    options = _options(**configs) | {"output": with_folder(save_file)}
    if not saving:
        export_layer = partial(p2o.export, layer, input_spec=input_spec, **options)
        _warn(*_at_opset(export_layer, opset_version, may_raise).warnings)
        return
    import paddle
    from p2o._export import save_checked
    from p2o._sources import temporary_folder

    with temporary_folder() as folder:
        # Only Paddle knows what these options leave of the layer, so it is the whole trace that is checked.
        _warn(*save_checked(layer, os.path.join(folder, "whole"), input_spec))
        prefix = os.path.join(folder, "model")
        paddle.jit.save(layer, prefix, input_spec=input_spec, **saving)
        _warn(*_at_opset(partial(p2o.convert, prefix, **options), opset_version, may_raise).warnings)


def with_folder(save_file: Any) -> Any:
    Path(save_file).parent.mkdir(parents=True, exist_ok=True)
    return save_file


def _options(
    *,
    enable_onnx_checker: bool = True,
    enable_optimize: bool = True,
    custom_op_info: Any = None,
    deploy_backend: str = "onnxruntime",
    calibration_file: str = "",
    external_file: str = "",
    export_fp16_model: bool = False,
    dist_prim_all: object = None,
    verbose: object = None,
    enable_experimental_op: object = None,
    optimize_tool: object = None,
) -> dict[str, Any]:
    """p2o's keywords for paddle2onnx's. The last four are not needed."""
    if custom_op_info:
        message = "custom_op_info: p2o needs a function that emits an op's nodes"
        raise ConversionError([Problem(code="bad-option", message=message, help="pass `custom_ops` to p2o.convert")])
    if calibration_file:
        _warn("calibration_file is not written: a quantized model's scales are in the ONNX file")
    if external_file:
        _warn("external_file is not used: past 2 GiB, the weights go to the output's name with .data")
    if deploy_backend == "others":
        _warn("the file is the default one: `p2o targets` lists what `deploy_backend` can name")
    target = None if deploy_backend == "others" else deploy_backend
    return {"check": enable_onnx_checker, "optimize": enable_optimize, "fp16": export_fp16_model, "target": target}


def _warn(*messages: str) -> None:
    for message in messages:
        warnings.warn(message, stacklevel=3)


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
