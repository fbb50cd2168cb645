"""The `paddle2onnx` command, whose flags p2o knows, and the function that older scripts import from here."""

import argparse
import runpy
import sys
from contextlib import suppress
from typing import Any

from ._calls import OPSET_NOT_SET, export, with_folder


def c_paddle_to_onnx(model_file: Any, params_file: Any = "", *arguments: Any, **keywords: Any) -> bytes | None:
    return export(model_file, params_file, *arguments, **keywords)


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
