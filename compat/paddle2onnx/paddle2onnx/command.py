"""The `paddle2onnx` command, whose flags p2o knows, and the function that older scripts import from here."""

import argparse
import runpy
import sys
from contextlib import suppress
from typing import Any

from ._calls import OPSET_NOT_SET, export, with_folder


def c_paddle_to_onnx(
    model_file: Any,
    params_file: Any = "",
    save_file: Any = None,
    opset_version: int = OPSET_NOT_SET,
    auto_upgrade_opset: bool = True,
    verbose: bool = True,
    enable_onnx_checker: bool = True,
    enable_experimental_op: bool = True,
    enable_optimize: bool = True,
    deploy_backend: str = "onnxruntime",
    calibration_file: str = "",
    external_file: str = "",
    export_fp16_model: bool = False,
) -> bytes | None:
    """`export`, with the arguments in the order of paddle2onnx 1."""
    return export(
        model_file,
        params_file,
        save_file,
        opset_version,
        auto_upgrade_opset,
        enable_onnx_checker=enable_onnx_checker,
        enable_optimize=enable_optimize,
        deploy_backend=deploy_backend,
        calibration_file=calibration_file,
        external_file=external_file,
        export_fp16_model=export_fp16_model,
    )


def main() -> None:
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--save_file", "-s")
    parser.add_argument("--opset_version", "-ov", default=str(OPSET_NOT_SET))
    given, words = parser.parse_known_args()
    if given.save_file:
        with suppress(OSError):  # p2o says why it cannot write there
            with_folder(given.save_file)
        words.append(f"--save_file={given.save_file}")
    if given.opset_version != str(OPSET_NOT_SET):
        words.append(f"--opset_version={given.opset_version}")
    sys.argv[1:] = words
    runpy.run_module("p2o", run_name="__main__")


if __name__ == "__main__":
    main()
