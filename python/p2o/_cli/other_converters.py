"""The command lines of other converters, so that a script keeps working with only the program's name changed."""

from __future__ import annotations

import argparse
import os

from .. import _core
from .._options import Options, checked_opset
from .commands import ConvertCall
from .parser import Parser

_COMMANDS = ("convert", "inspect", "verify", "ops")
_OWN_FLAGS = ("-h", "--help", "-v", "--version")


def parse(words: list[str]) -> ConvertCall | None:
    """The conversion that `words` ask for, or None if they are p2o's own command line."""
    if not words or words[0] in _COMMANDS or words[0] in _OWN_FLAGS:
        return None
    paddle2onnx = _paddle2onnx_parser()
    if any(word.split("=")[0] in paddle2onnx._option_string_actions and word not in _OWN_FLAGS for word in words):
        return _paddle2onnx_call(paddle2onnx.parse_args(words))
    is_mistyped_command = words[0].isalpha() and not os.path.exists(words[0])
    if len(words) < 3 or is_mistyped_command or "-o" in words:
        return None
    return _three_files_call(words)


def _boolean(text: str) -> bool:
    if text.lower() not in ("true", "false", "1", "0"):
        raise argparse.ArgumentTypeError(f"`{text}` is neither True nor False")
    return text.lower() in ("true", "1")


def _paddle2onnx_parser() -> Parser:
    parser = Parser(prog="p2o", description="paddle2onnx's command line", allow_abbrev=True)
    add = parser.add_argument
    add("--model_dir", "-m", default="", help="the model's folder")
    add("--model_filename", "-mf", help="the graph file in it; default: the only model there")
    add("--params_filename", "-pf", help="the weights file in it; default: the one beside the graph")
    add("--save_file", "-s", required=True, help="the ONNX file to write")
    add("--opset_version", "-ov", type=int, help="default: 17")
    add("--enable_auto_update_opset", type=_boolean, default=True, help="raise the opset if need be; default: True")
    add("--enable_onnx_checker", type=_boolean, default=True, help="run onnx.checker; default: True")
    add("--export_fp16_model", type=_boolean, default=False, help="half-precision weights and arithmetic")
    add("--enable_dist_prim_all", type=_boolean, help="not needed")
    add("--optimize_tool", choices=("polygraphy", "onnxoptimizer", "None"), help="not needed")
    add("--enable_verbose", type=_boolean, help="not needed")
    add("--enable_dev_version", type=_boolean, help="not needed")
    add("--deploy_backend", "-d", choices=("onnxruntime", "tensorrt", "rknn", "others"), help="not needed")
    add("--version", "-v", action="version", version=f"p2o {_core.__version__}")
    return parser


def _paddle2onnx_call(given: argparse.Namespace) -> ConvertCall:
    options = Options(fp16=given.export_fp16_model, check=given.enable_onnx_checker)
    if given.opset_version is not None:
        # paddle2onnx takes 7 and 8, which only raising can make good.
        below_ours = given.enable_auto_update_opset and 7 <= given.opset_version < _core.LOWEST_OPSET
        options.opset = given.opset_version if below_ours else checked_opset("--opset_version", given.opset_version)
    options.may_raise_opset = given.enable_auto_update_opset
    return ConvertCall(
        model=os.path.join(given.model_dir, given.model_filename or "") or ".",
        params=os.path.join(given.model_dir, given.params_filename) if given.params_filename else None,
        output=given.save_file,
        options=options,
    )


def _three_files_call(words: list[str]) -> ConvertCall:
    parser = Parser(prog="p2o", description="convert a model named by its two files")
    parser.add_argument("model", metavar="MODEL.json")
    parser.add_argument("params", metavar="MODEL.pdiparams")
    parser.add_argument("output", metavar="OUT.onnx")
    parser.add_argument("--opset", metavar="N", type=int)
    parser.add_argument("--strict", action="store_true", help="not needed: p2o refuses whatever would not be exact")
    given = parser.parse_args(words)
    return ConvertCall(model=given.model, params=given.params, output=given.output, options=Options(opset=given.opset))
