"""p2o's own command line."""

import argparse
import fnmatch
from typing import Any, NoReturn

from .. import _core
from .._errors import refusal, shortened
from .._options import ConvertKeywords, InspectKeywords, Option, Options, VerifyKeywords, declared
from . import commands, habits, terminal, values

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
  p2o convert det_infer.tar rec_infer.tar -o onnx/
  p2o convert model_folder --verify --inputs photo.jpg
  p2o convert model_folder --input-shape x=1,3,640,640 --target rknn
  p2o convert model_folder --int8 --inputs pictures/
  p2o convert model_folder --pixels nhwc --mean 127.5 --std 127.5"""

_MODEL_HELP = "The saved model: its folder, an archive of that, or its .json or .pdmodel file."
_OUTPUT_HELP = "The ONNX file, or DIR/ for a folder with the model's settings too; by default, beside the model."

_INSPECT_EXAMPLES = """examples:
  p2o inspect inference.json
  p2o inspect inference.json --values --input-shape 1,3,640,640"""

_VERIFY_EXAMPLES = """examples:
  p2o verify inference.json model.onnx
  p2o verify inference.json model.onnx --inputs photo.jpg
  p2o verify inference.json model.onnx --input-shape x=1,3,640,640 --tolerance 1e-3
  p2o verify inference.json model.onnx --inputs image=image.npy --inputs scale_factor=scale.npy"""

_OPERANDS = {"convert": "MODEL... [-o OUT]", "inspect": "MODEL", "verify": "MODEL ONNX"}

# The groups of --help, each with patterns for its keywords, most used first. The last takes all that are left.
_GROUPS = {
    "output": ["rename", "outputs", "metadata", "external_data"],
    "shapes": ["input_shapes", "*_nms"],
    "target": ["target", "provider", "opset"],
    "precision": ["fp16", "int8", "*_within", "*_weights", "*fp32"],
    "preprocessing": ["pixels", "mean", "std", "swap_channels"],
    "checking": ["verify", "inputs", "tolerance", "seed", "check"],
    "other": ["*"],
}


class Parser(argparse.ArgumentParser):
    """Reports as the rest of p2o does."""

    def __init__(self, **settings: Any) -> None:
        # An abbreviation that works today would stop working when an option is added.
        settings.setdefault("allow_abbrev", False)
        super().__init__(formatter_class=argparse.RawDescriptionHelpFormatter, **settings)

    def error(self, message: str) -> NoReturn:
        raise refusal("bad-option", shortened(message.removeprefix("argument "), 160), f"see `{self.prog} --help`")

    def _print_message(self, message: str, file: object = None) -> None:
        terminal.show(message.rstrip("\n"))


def parse(words: list[str]) -> argparse.Namespace:
    """The call that `words` ask for: `run` is its function in `commands`, and `options` its keywords."""
    habits.refuse_old_flags(words, declared(Options))
    call = _parser().parse_args(habits.joined(words, declared(Options)))
    call.options = {}
    for name, option in call.declared.items():
        if (given := getattr(call, name, None)) is not None:
            call.options[name] = values.parse(option.usage, given) if isinstance(given, list) else given
    return call


def _parser() -> Parser:
    description = "Convert PaddlePaddle models to ONNX: exactly, or with the reason why not."
    parser = Parser(prog="p2o", description=description, epilog=_EXAMPLES)
    parser.add_argument("-v", "--version", action="version", version=f"p2o {_core.__version__}")
    subparsers = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)

    def command(name: str, summary: str, examples: str, keywords: type | None = None) -> Parser:
        subparser = subparsers.add_parser(name, help=summary, description=summary, epilog=examples)
        options = declared(keywords) if keywords else {}
        subparser.set_defaults(run=getattr(commands, name), declared=options, warnings=[], lowest_opset=None)
        if keywords:
            subparser.usage = "%(prog)s " + _OPERANDS[name] + " [options]"
            subparser.add_argument("model", metavar="MODEL", help=_MODEL_HELP, nargs="+" if name == "convert" else None)
        groups = {title: subparser.add_argument_group(title) for title in _GROUPS}
        if name == "convert":
            groups["output"].add_argument("-o", "--output", metavar="OUT", help=_OUTPUT_HELP)
            subparser.add_argument("-q", "--quiet", action="store_true", help="Prints only warnings and errors.")
        subparser.add_argument("--json", action="store_true", help="Prints the result as JSON.")
        _add_options(groups, options)
        return subparser

    command("convert", "convert a saved Paddle model to ONNX", _CONVERT_EXAMPLES, ConvertKeywords)
    inspect = command(
        "inspect", "describe a Paddle model, and what would be refused", _INSPECT_EXAMPLES, InspectKeywords
    )
    inspect.add_argument("--values", action="store_true", help="Also lists the inner values, for convert --outputs.")
    verify = command(
        "verify", "compare an ONNX file, from any converter, with Paddle", _VERIFY_EXAMPLES, VerifyKeywords
    )
    verify.add_argument("onnx", metavar="ONNX", help="The ONNX file.")
    ops = command("ops", "list the supported ops, and why the others are not", "example:\n  p2o ops | grep pool")
    ops.add_argument("--refused", action="store_true", help="Lists only the ops that are not supported.")
    command("targets", "list the runtimes for --target, and what each cannot run", "example:\n  p2o targets --json")
    return parser


def _add_options(groups: dict[str, argparse._ArgumentGroup], options: dict[str, Option]) -> None:
    left = {keyword: option for keyword, option in options.items() if option.usage}
    for title, patterns in _GROUPS.items():
        group = groups[title]
        for pattern in patterns:
            for keyword in fnmatch.filter(left, pattern):
                option = left.pop(keyword)
                flag, _, value = option.usage.partition(" ")
                settings: dict[str, Any] = {"dest": keyword, "help": option.meaning.replace("`", "")}
                if value:
                    group.add_argument(flag, action="append", metavar=value, **settings)
                else:
                    group.add_argument(flag, action="store_const", const=not option.default, **settings)
