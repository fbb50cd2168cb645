"""p2o's own command line."""

from __future__ import annotations

import argparse
import os

from .. import _core
from .._convert import DEFAULT_OPSET
from .._errors import bad_option
from .._options import PROFILES, Options
from . import commands, other_converters
from .parser import Collect, Parser, pair, shape

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_EXAMPLES = """examples:
  p2o convert inference.json -o model.onnx
  p2o inspect inference.json
  p2o verify inference.json model.onnx

The command lines of other converters work too:
  p2o --model_dir DIR --model_filename F --params_filename P --save_file OUT
  p2o MODEL.json MODEL.pdiparams OUT.onnx

exit status: 0 done, 1 refused or not equal, 2 a wrong call"""

_CONVERT_EXAMPLES = """examples:
  p2o convert inference.json -o model.onnx
  p2o convert model_folder --verify
  p2o convert inference.json --input-shape x=1,3,640,640 --opset 13
  p2o convert inference.json --input-shape batch,3,h,w --rename x=image --fp16
  p2o convert inference.json --metadata character=@dictionary.txt"""

_INSPECT_EXAMPLES = """examples:
  p2o inspect inference.json
  p2o inspect inference.json --values --input-shape 1,3,640,640"""

_VERIFY_EXAMPLES = """examples:
  p2o verify inference.json model.onnx
  p2o verify inference.json model.onnx --input-shape x=1,3,640,640 --tolerance 1e-3
  p2o verify inference.json model.onnx --inputs image=image.npy --inputs scale_factor=scale.npy"""


def parse(words: list[str]) -> tuple[Callable[[Any], bool], object]:
    """The command that `words` ask for, and its argument."""
    if call := other_converters.parse(words):
        return commands.convert, call
    arguments = _parser().parse_args(words)
    if arguments.command == "convert":
        return commands.convert, _convert_call(arguments)
    if arguments.command == "verify":
        arguments.inputs = _inputs(arguments.inputs)
    return {"inspect": commands.inspect, "verify": commands.verify, "ops": commands.ops}[arguments.command], arguments


def _parser() -> Parser:
    description = "Convert PaddlePaddle models to ONNX: exactly, or with the reason why not."
    parser = Parser(prog="p2o", description=description, epilog=_EXAMPLES)
    parser.add_argument("-v", "--version", action="version", version=f"p2o {_core.__version__}")
    subparsers = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, summary, examples, add_arguments in (
        ("convert", "convert a saved Paddle model to ONNX", _CONVERT_EXAMPLES, _add_convert),
        ("inspect", "describe a Paddle model, and what would be refused", _INSPECT_EXAMPLES, _add_inspect),
        ("verify", "compare an ONNX file, from any converter, with Paddle", _VERIFY_EXAMPLES, _add_verify),
        ("ops", "list the supported ops, and each one's limits", "example:\n  p2o ops | grep pool", None),
    ):
        command = subparsers.add_parser(name, help=summary, description=summary, epilog=examples)
        if add_arguments:
            add_arguments(command)
        command.add_argument("--json", action="store_true", help="print the result as JSON")
    return parser


def _add_model(parser: Parser, *, with_params: bool) -> None:
    forms = "a .json or .pdmodel file, the prefix given to jit.save, or a folder with one model"
    parser.add_argument("model", metavar="MODEL", help=forms)
    if with_params:
        parser.add_argument("--params", metavar="FILE", help="the weights; default: the .pdiparams file beside MODEL")


def _add_input_shape(parser: Parser) -> None:
    forms = "x=1,3,640,640 or x=batch,3,h,w; may be repeated. NAME= may be left out for a single input"
    parser.add_argument(
        "--input-shape", dest="input_shapes", metavar="NAME=DIMS", type=shape, action=Collect, help=forms
    )


def _add_convert(parser: Parser) -> None:
    add = parser.add_argument
    add("-o", "--output", metavar="OUT", help="default: MODEL's name with .onnx")
    _add_model(parser, with_params=True)
    opsets = f"{_core.LOWEST_OPSET} to {_core.HIGHEST_OPSET}, and never raised"
    default = f"default: {DEFAULT_OPSET}, or the lowest higher one that the model needs"
    add("--opset", metavar="N", type=int, help=f"{opsets}; {default}")
    _add_input_shape(parser)
    add("--rename", metavar="OLD=NEW", type=pair, action=Collect, help="rename an input or output; may be repeated")
    add(
        "--outputs",
        metavar="A,B",
        type=lambda text: text.split(","),
        action="extend",
        help="keep only what these outputs, or inner values as `inspect --values` names them, need",
    )
    add(
        "--fp16", action="store_true", help="half-precision weights and arithmetic; inputs and outputs keep their types"
    )
    add("--metadata", metavar="KEY=VALUE", type=pair, action=Collect, help="or KEY=@FILE; may be repeated")
    add("--profile", choices=PROFILES, default="default", help="portable: only forms that other runtimes get right too")
    add("--no-optimize", action="store_true", help="skip the passes that only tidy the graph")
    add("--external-data", action="store_true", help="weights in OUT.data; automatic when the file would pass 2 GiB")
    add("--check", action="store_true", help="run onnx.checker on the result")
    add("--verify", action="store_true", help="run Paddle and ONNX Runtime on the same inputs and compare")
    add("-q", "--quiet", action="store_true", help="print only warnings and errors")


def _add_inspect(parser: Parser) -> None:
    _add_model(parser, with_params=False)
    _add_input_shape(parser)
    parser.add_argument("--values", action="store_true", help="also list the inner values, which --outputs can name")


def _add_verify(parser: Parser) -> None:
    add = parser.add_argument
    _add_model(parser, with_params=True)
    add("onnx", metavar="ONNX", help="the ONNX file")
    add("--inputs", metavar="FILE.npz", action="append", help="or NAME=FILE.npy, repeated; default: seeded inputs")
    _add_input_shape(parser)
    add("--seed", metavar="N", type=int, default=0, help="for the seeded inputs; default: 0")
    add("--tolerance", metavar="T", type=float, help="the largest error allowed, over the output's largest magnitude")


def _convert_call(arguments: argparse.Namespace) -> commands.ConvertCall:
    metadata: dict[str, str] = arguments.metadata or {}
    options = Options(
        opset=arguments.opset,
        input_shapes=arguments.input_shapes,
        rename=arguments.rename,
        outputs=arguments.outputs,
        fp16=arguments.fp16,
        metadata={key: _text_or_file(value) for key, value in metadata.items()},
        profile=arguments.profile,
        optimize=not arguments.no_optimize,
        check=arguments.check,
        verify=arguments.verify,
    )
    return commands.ConvertCall(
        model=arguments.model,
        params=arguments.params,
        output=arguments.output,
        options=options,
        external_data=arguments.external_data,
        json=arguments.json,
        quiet=arguments.quiet,
    )


def _text_or_file(value: str) -> str | os.PathLike[str]:
    if not value.startswith("@"):
        return value
    from pathlib import Path

    return Path(value[1:])


def _inputs(words: list[str] | None) -> str | dict[str, str] | None:
    if not words:
        return None
    if len(words) == 1 and ("=" not in words[0] or os.path.isfile(words[0])):
        return words[0]
    files = dict(word.split("=", 1) for word in words if "=" in word)
    if len(files) < len(words):
        raise bad_option("--inputs", "give one FILE.npz, or NAME=FILE.npy once for each input")
    return files
