"""The command lines of other converters, so that a script keeps working with only the program's name changed."""

import argparse
import os
import re
import unicodedata

from .. import _core
from .._errors import bad_option
from . import commands, habits, values
from .arguments import Parser

_NOT_HEEDED = {
    "save_calibration_file": "--save_calibration_file writes nothing: a quantised model's scales are in the ONNX file",
    "external_filename": "--external_filename is not used: past 2 GiB, the weights go to the output's name with .data",
}
_OWN_FLAGS = ("-h", "--help", "-v", "--version")


def parse(words: list[str]) -> argparse.Namespace | None:
    """The conversion that `words` ask for, or None if they are p2o's own command line."""
    if not words or words[0] in commands.NAMES or words[0] in _OWN_FLAGS:
        return None
    paddle2onnx = _paddle2onnx_parser()
    if any(word.split("=")[0] in paddle2onnx._option_string_actions and word not in _OWN_FLAGS for word in words):
        older, rest = _older_flags_parser().parse_known_args(words)
        given, unknown = paddle2onnx.parse_known_args(rest, older)
        habits.refuse_old_flags(unknown, {})
        if unknown:
            paddle2onnx.error(f"unrecognized arguments: {' '.join(unknown)}")
        return _paddle2onnx_call(given)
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
    add("--deploy_backend", "-d", choices=("onnxruntime", "tensorrt", "rknn", "others"), help="the target")
    add("--version", "-v", action="version", version=f"p2o {_core.__version__}")
    return parser


def _older_flags_parser() -> Parser:
    """Flags from tutorials for paddle2onnx 1. They are read apart, so that `--save` still abbreviates `--save_file`."""
    parser = Parser(prog="p2o", add_help=False)
    parser.add_argument("--input_shape_dict", "-isd", type=_shapes)
    parser.add_argument("--save_calibration_file")
    parser.add_argument("--external_filename")
    return parser


def _shapes(text: str) -> object:
    """Windows's shell keeps single quotes, and a careless call loses the inner ones."""
    found = re.findall(r"""['"]?([^\s'"{},:]+)['"]?\s*:\s*([\[(].*?[\])])""", unicodedata.normalize("NFKC", text))
    if not found and text.strip("{} ") not in ("", "None"):
        raise argparse.ArgumentTypeError("""write it as "{'x': [-1, 3, 640, 640]}\"""")
    return {name: values.numbers([dims]) for name, dims in found}


def _paddle2onnx_call(given: argparse.Namespace) -> argparse.Namespace:
    model = os.path.join(given.model_dir, given.model_filename or "") or "."
    params = os.path.join(given.model_dir, given.params_filename) if given.params_filename else None
    call = _conversion(
        model, given.save_file, params=params, fp16=given.export_fp16_model, check=given.enable_onnx_checker
    )
    call.options["input_shapes"] = given.input_shape_dict
    call.warnings = [warning for flag, warning in _NOT_HEEDED.items() if getattr(given, flag)]
    if given.deploy_backend == "others":
        call.warnings.append("the file is the default one: `p2o targets` lists what `p2o convert --target` can name")
    elif given.deploy_backend in ("tensorrt", "rknn"):
        call.options["target"] = given.deploy_backend
    opset = given.opset_version
    lowest = 7 if given.enable_auto_update_opset else _core.LOWEST_OPSET  # only raising can make 7 and 8 good
    if opset is not None and not lowest <= opset <= _core.HIGHEST_OPSET:
        raise bad_option("--opset_version", f"{opset} is not a number from {lowest} to {_core.HIGHEST_OPSET}")
    if given.enable_auto_update_opset:
        call.lowest_opset = opset
    else:
        call.options["opset"] = opset or _core.target(call.options.get("target", _core.TARGETS[0]))["default_opset"]
    return call


def _conversion(model: str, output: str, **options: object) -> argparse.Namespace:
    return argparse.Namespace(
        run=commands.convert,
        model=[model],
        output=output,
        options=options,
        json=False,
        quiet=False,
        warnings=[],
        lowest_opset=None,
    )


def _three_files_call(words: list[str]) -> argparse.Namespace:
    parser = Parser(prog="p2o", description="convert a model named by its two files")
    parser.add_argument("model", metavar="MODEL.json")
    parser.add_argument("params", metavar="MODEL.pdiparams")
    parser.add_argument("output", metavar="OUT.onnx")
    parser.add_argument("--opset", metavar="N", type=int)
    parser.add_argument("--strict", action="store_true", help="not needed: p2o refuses whatever would not be exact")
    given = parser.parse_args(words)
    return _conversion(given.model, given.output, params=given.params, opset=given.opset)
