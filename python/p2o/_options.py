"""Every option, declared once. The command line, the keywords and the tables in docs/usage.md follow from this.

To add one, declare it in the class of the commands that take it, and run `scripts/option_docs.py`. If the core acts
on it, give `Config` a field of the same name, and check its value there.
"""

import inspect
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, Literal, NamedTuple, TypeAlias, TypedDict, TypeVar, Union, cast

from . import _core

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from ._custom import CustomOp

PathArg: TypeAlias = str | os.PathLike[str]
ModelArg: TypeAlias = PathArg | bytes
Dims: TypeAlias = Sequence[int | str | None]
_ByName: TypeAlias = Mapping[str, Union["ArrayLike", PathArg]]
_Function = TypeVar("_Function", bound=Callable[..., object])

INPUT_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".webp", ".tif", ".tiff", ".npy", ".npz")
# The keywords that give fewer bits.
REDUCING = ("fp16", "fp16_weights", "fp16_within", "int8", "int8_within", "int8_weights", "int4_weights")


class Option(NamedTuple):
    """What follows a keyword's type in `Annotated`."""

    usage: str  # "--flag" for a switch, "--flag VALUE", or "" if only Python has it; VALUE picks the parser
    meaning: str  # for --help, the docstring and the docs
    example: str = ""  # of the keyword's value
    default: object = None


class _Runtime(TypedDict, total=False):
    target: Annotated[
        str | None,
        "--target NAME",
        f"The runtime that the file is for: {', '.join(f'`{name}`' for name in _core.TARGETS)}. "
        "Default: the first; for `verify`, the one recorded in the file.",
        '"ncnn"',
    ]
    input_shapes: Annotated[
        Mapping[str, Dims] | Mapping[str | None, Dims] | Dims | None,
        "--input-shape NAME=DIMS",
        "An input's sizes, such as `x=1,3,h,w`. A number fixes a size, a name labels an unknown one, and `-1` or "
        "`?` leaves it unknown. A single input needs no name. May be repeated.",
        '{"x": [1, 3, "h", "w"]}',
    ]


class InspectKeywords(_Runtime, total=False):
    no_nms: Annotated[bool, "--no-nms", "Ends a detector at the `boxes` and `scores` that its NMS would get."]
    fixed_nms: Annotated[
        bool, "--fixed-nms", "Writes a detector's NMS in ops of fixed sizes, and pads its detections with class -1."
    ]


class _Weights(TypedDict, total=False):
    params: Annotated[ModelArg | None, "--params FILE", "The weights, if they are not beside the graph."]


class _Comparing(TypedDict, total=False):
    inputs: Annotated[
        Union[PathArg, _ByName, Iterable[PathArg | _ByName], "ArrayLike", None],
        "--inputs [NAME=]FILE",
        "What to calibrate and compare on: pictures, `.npz` files, `.npy` files for a single input, or folders of "
        "those; or `NAME=FILE` for each input. Python also takes arrays, and an iterable of dictionaries of them. "
        "Default, for comparing only: made-up inputs.",
        '{"x": array}',
    ]
    tolerance: Annotated[float | None, "--tolerance T", "The largest error allowed, over the output's magnitude."]


class _Graph(InspectKeywords, _Comparing, total=False):
    opset: Annotated[
        int | None,
        "--opset N",
        f"{_core.LOWEST_OPSET} to {_core.HIGHEST_OPSET}. Without it, p2o takes the target's default, usually 17, "
        "and goes higher only if the model needs that.",
    ]
    rename: Annotated[
        Mapping[str, str] | None,
        "--rename OLD=NEW",
        "Renames an input or output; a `*` in both names stands for the same text. The command also takes a file with "
        "`OLD=NEW` on each line. The other options take the old names. May be repeated.",
        '{"x": "image"}',
    ]
    outputs: Annotated[
        Sequence[str] | None,
        "--outputs A,B",
        "Keeps only what these outputs need. `inspect --values` lists the inner values that can be named too.",
        '["a", "b"]',
    ]
    fp16: Annotated[bool, "--fp16", "Stores and computes in float16. Inputs and outputs keep their types."]
    fp16_weights: Annotated[bool, "--fp16-weights", "Stores the weights in float16, and computes in float32."]
    int8_weights: Annotated[bool, "--int8-weights", "Stores the weights in 8 bits. Needs no inputs."]
    int4_weights: Annotated[bool, "--int4-weights", "Stores most matrices in 4 bits, and other weights in 8."]
    fp16_within: Annotated[
        float | None,
        "--fp16-within T",
        "As `--fp16`, but keeps enough layers in float32 for an error under T on `--inputs`. Needs onnxruntime.",
        "0.01",
    ]
    keep_fp32: Annotated[
        Sequence[str] | None,
        "--keep-fp32 PATTERN",
        "Keeps these layers, ops or weights in float32; `*` stands for anything. May be repeated.",
        '["Head", "softmax"]',
    ]
    fp32: Annotated[bool, "--fp32", "Computes in float32 what the target cannot compute in float64."]
    int8: Annotated[bool, "--int8", "Computes in 8-bit integers. Needs `--inputs`, unless Paddle quantized the model."]
    int8_within: Annotated[
        float | None,
        "--int8-within T",
        "As `--int8`, but keeps enough layers in floats for an error under T on `--inputs`. Needs onnxruntime.",
        "0.05",
    ]
    pixels: Annotated[Literal["nhwc", "nchw"] | None, "--pixels LAYOUT", "Takes uint8 pixels, as `nhwc` or `nchw`."]
    swap_channels: Annotated[bool, "--swap-channels", "Reverses the image's channels first: BGR for RGB."]
    mean: Annotated[
        Sequence[float] | float | None,
        "--mean A,B,C",
        "Then subtracts this from the image: in pixel units, and in the model's order of channels.",
        "[123.675, 116.28, 103.53]",
    ]
    std: Annotated[Sequence[float] | float | None, "--std A,B,C", "Then divides by this. One number serves all.", "255"]
    metadata: Annotated[
        Mapping[str, PathArg] | None,
        "--metadata KEY=VALUE",
        "Stores a string, or with `KEY=@FILE` the text of a UTF-8 file. May be repeated.",
        '{"k": "v", "f": Path("f.txt")}',
    ]
    optimize: Annotated[bool, "--no-optimize", "Skips the passes that only optimize the graph.", "", True]
    check: Annotated[bool, "--check", "Runs `onnx.checker`, with shape inference, before the file is placed."]
    verify: Annotated[bool, "--verify", "Compares the file with Paddle before it is placed."]
    custom_ops: Annotated[
        Mapping[str, Callable[["CustomOp"], object]] | None,
        "",
        "By a Paddle op's name, a function that takes a `CustomOp` and emits its nodes.",
        '{"my_op": function}',
    ]


class ExportKeywords(_Graph, total=False):
    explain: Annotated[bool, "--explain", "Lists each rule that fired or declined, how often, and why."]
    external_data: Annotated[bool, "--external-data", "Puts the weights in `OUT.data`. Automatic past 2 GiB."]


class ToOnnxKeywords(_Weights, _Graph, total=False): ...


class ConvertKeywords(_Weights, ExportKeywords, total=False): ...


class VerifyKeywords(_Weights, _Runtime, _Comparing, total=False):
    provider: Annotated[str | None, "--provider NAME", "Runs the file on this provider of ONNX Runtime.", '"cuda"']
    seed: Annotated[int, "--seed N", "For the seeded inputs. Default: 0.", "", 0]


class Options(ConvertKeywords, VerifyKeywords, total=False):
    """Every option, with the defaults filled in, and the core's in their plain forms."""


def declared(keywords: type) -> dict[str, Option]:
    options = {}
    for name, hint in keywords.__annotations__.items():
        option = Option(*hint.__metadata__)
        options[name] = option._replace(default=bool(option.default)) if hint.__origin__ is bool else option
    return options


def checked(keywords: type, given: Mapping[str, object]) -> Options:
    """The options of a call to a function that takes `keywords`."""
    for name in given.keys() - keywords.__annotations__.keys():
        raise TypeError(f"got an unexpected keyword argument {name!r}")
    options = {name: given.get(name, option.default) for name, option in declared(Options).items()}
    return cast(Options, options | _core.check_options(options))


def reduces(options: Mapping[str, object]) -> bool:
    return any(options[name] is not None and options[name] is not False for name in REDUCING)


def spelt_out(keywords: type) -> Callable[[_Function], _Function]:
    """Puts `keywords` in place of a function's `**options`, for `help` and `inspect.signature`."""

    def decorate(function: _Function) -> _Function:
        signature = inspect.signature(function)
        *parameters, rest = signature.parameters.values()
        function.__doc__ = inspect.getdoc(function) or ""
        for name, option in declared(keywords).items():
            hint = keywords.__annotations__[name].__origin__
            parameters.append(inspect.Parameter(name, rest.KEYWORD_ONLY, default=option.default, annotation=hint))
            function.__doc__ += f"\n    {name}: {option.meaning}"
        vars(function)["__signature__"] = signature.replace(parameters=parameters)
        return function

    return decorate
