"""Every option. The command line, the keywords and their pages in the reference follow from this.

To add one, declare it in the class of the commands that take it. If the core acts on it, give `Config` a field of the
same name, and check its value there.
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
_Shapes: TypeAlias = Mapping[str, Dims] | Mapping[str | None, Dims] | Dims
_Inputs: TypeAlias = Union[PathArg, _ByName, Iterable[PathArg | _ByName], "ArrayLike"]
_Function = TypeVar("_Function", bound=Callable[..., object])

INPUT_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".webp", ".tif", ".tiff", ".npy", ".npz")
# The keywords that give fewer bits.
REDUCING = ("fp16", "fp16_weights", "fp16_within", "int8", "int8_within", "int8_weights", "int4_weights")

_OTHER_TARGETS = ", ".join(f"`{name}`" for name in _core.TARGETS[1:])
_INPUT_FORMS = (
    "It takes several paths, and patterns. An `.npy` file serves a single input, an `.npz` file holds each input "
    "under its name, and `NAME=FILE` gives one input of several. Python also takes arrays, and an iterable of "
    "dictionaries of them."
)
_FOLDS = "Constants and shape arithmetic still fold, and dead nodes and unused weights still go."


class Option(NamedTuple):
    """What follows a keyword's type in `Annotated`."""

    usage: str  # "--flag" for a switch, "--flag VALUE", or "" if only Python has it; VALUE picks the parser
    meaning: str  # one plain sentence, which is all that --help shows
    details: str = ""  # for the docstring and the reference
    example: str = ""  # of the keyword's value
    default: object = None


class InspectKeywords(TypedDict, total=False):
    target: Annotated[
        str | None,
        "--target NAME",
        f"The runtime to write the file for: `{_core.TARGETS[0]}` (the default), {_OTHER_TARGETS}.",
        "p2o rewrites what that runtime lacks or gets wrong, or else refuses the model. `onnx` is the plain standard, "
        "with no workaround.",
        '"ncnn"',
    ]
    input_shapes: Annotated[
        _Shapes | None,
        "--input-shape NAME=DIMS",
        "Fixes or names an input's sizes, as in `x=1,3,640,640` or `x=batch,3,-1,-1`.",
        "Give it once for each input; a single input needs no name. `-1` or `?` leaves a size unknown, and sizes of "
        "one name must be equal. A batch that was saved as a number can change where its axis can be followed through "
        "every op. Any other fixed size can change unless the graph shows something that may have come from it: a "
        "weight, reshape, resize or adaptive pool of a stated size; a pool over the whole axis, or one wider than 3 "
        "that shrinks it; a slice that does more than drop an end cell or take every other one; a pad that is not one "
        "even border of 1 to 4 cells; an op that is not known to be safe; or arithmetic with that size, its half, its "
        "last position, a product of sizes, or their reciprocals and roots.",
        '{"x": [1, 3, "h", "w"]}',
    ]
    fixed_nms: Annotated[
        bool,
        "--fixed-nms",
        "Gives a detector's results a fixed size, so that its NMS runs on an accelerator.",
        "It serves `multiclass_nms3`, `matrix_nms` and `nms`, with upright or rotated boxes, at any batch. Any other "
        "output with a row for each detection is padded too. On a model with no NMS it does nothing.",
    ]
    no_nms: Annotated[
        bool,
        "--no-nms",
        "Cuts a detector off before its NMS, at its boxes and scores.",
        "`boxes` is `[images, boxes, 4]`, or has 8 coordinates if they are rotated, and `scores` is `[images, classes, "
        "boxes]`. A model with no NMS, such as RT-DETR, or with several is refused; cut that with `--outputs`.",
    ]


class _Weights(TypedDict, total=False):
    params: Annotated[
        ModelArg | None,
        "--params FILE",
        "The weights, if they are not beside the graph.",
        "For Paddle 1, this may be a folder with one file for each weight.",
        '"weights.pdiparams"',
    ]


class _Tolerance(TypedDict, total=False):
    tolerance: Annotated[
        float | None,
        "--tolerance T",
        "The largest error that verifying allows, as a share of the output's largest value.",
        "The default follows from the file's precision and its runtime. A tolerance that you give is never widened.",
        "1e-3",
    ]


class _Graph(InspectKeywords, _Tolerance, total=False):
    opset: Annotated[
        int | None,
        "--opset N",
        f"The ONNX opset, from {_core.LOWEST_OPSET} to {_core.HIGHEST_OPSET}; by default 17, or higher if the model "
        "needs that.",
        "An opset that you give is never raised. What it lacks is decomposed where that is exact; otherwise the "
        "refusal names the lowest opset that would do. A computed slice step or `k` needs 10; most resizes, scatters "
        "and `cumsum` 11; tensor arrays in a loop and per-channel quantization 13; and bitwise ops on integers 18. "
        "`roi_align`, `roi_pool` and random ops need 21 or lower, since ONNX Runtime 1.32 lacks their newer forms. The "
        "file has the lowest IR version that its opset allows.",
        "13",
    ]
    rename: Annotated[
        Mapping[str, str] | None,
        "--rename OLD=NEW",
        "Renames an input or an output; may be repeated.",
        "A `*` in both names stands for the same text, and a full name goes before a pattern. The command also takes "
        "a file with `OLD=NEW` on each line. The other options take the old names.",
        '{"x": "image"}',
    ]
    outputs: Annotated[
        Sequence[str] | None,
        "--outputs A,B",
        "Keeps only these outputs, or inner values that `p2o inspect --values` lists.",
        "The part that is cut off may hold ops that p2o does not support, and its weights are dropped.",
        '["a", "b"]',
    ]
    inputs: Annotated[
        _Inputs | None,
        "--inputs PATH",
        "Real inputs to calibrate and verify on: pictures, .npy or .npz files, or folders of them.",
        _INPUT_FORMS + " Without them, verifying makes up its inputs; calibration never does.",
        '{"x": array}',
    ]
    fp16: Annotated[
        bool,
        "--fp16",
        "Stores and computes in float16, for a GPU or an NPU.",
        "Inputs and outputs keep their types. With `--inputs`, layers that would overflow stay in float32.",
    ]
    fp16_within: Annotated[
        float | None,
        "--fp16-within T",
        "Uses float16 only as far as the error stays under T.",
        "The error is measured on `--inputs`, or else on made-up ones, which needs `onnxruntime`.",
        "0.01",
    ]
    int8: Annotated[
        bool,
        "--int8",
        "Quantizes to 8-bit integers, calibrated on `--inputs`.",
        "Calibration needs `onnxruntime`. A model that Paddle quantized needs no inputs.",
    ]
    int8_within: Annotated[
        float | None,
        "--int8-within T",
        "Quantizes only as far as the error on `--inputs` stays under T.",
        "It needs `onnxruntime`.",
        "0.05",
    ]
    fp16_weights: Annotated[bool, "--fp16-weights", "Stores the weights in float16, and computes in float32."]
    int8_weights: Annotated[bool, "--int8-weights", "Stores the weights in 8 bits, and needs no inputs."]
    int4_weights: Annotated[bool, "--int4-weights", "Stores most weights in 4 bits, and needs no inputs."]
    keep_fp32: Annotated[
        Sequence[str] | None,
        "--keep-fp32 PATTERN",
        "Keeps the matching layers, ops or weights in float32; may be repeated.",
        "`*` stands for anything.",
        '["Head", "softmax"]',
    ]
    fp32: Annotated[
        bool,
        "--fp32",
        "Computes in float32 what the target cannot compute in float64.",
        "ONNX Runtime, for one, has no float64 convolution, average pool, `Erf` or `Atan`. The other nodes, the inputs "
        "and the outputs stay in float64. A float32 model needs it for ncnn, RKNN and TensorRT if it has `log2` or a "
        "special function such as `lgamma`. Those are computed in float64, and then lose digits, most of all beside a "
        "root.",
    ]
    pixels: Annotated[
        Literal["nhwc", "nchw"] | None,
        "--pixels LAYOUT",
        "Makes the file take the image as uint8 pixels, laid out as `nhwc` or `nchw`.",
        "The image is the one float input with four axes and at most four channels; among several, the one with "
        "three. `--input-shape` takes its sizes in the model's order or in the file's. The metadata key `p2o.pixels` "
        "records the preprocessing, so that `verify` feeds each side what it takes: in `--inputs`, a uint8 array is "
        "the file's pixels, and a float array the model's input.",
        '"nhwc"',
    ]
    mean: Annotated[
        Sequence[float] | float | None,
        "--mean A,B,C",
        "Makes the file subtract this mean from the image, in pixel units.",
        "The numbers are in the model's order of channels. Values that differ from those of `inference.yml` get a "
        "warning. Without `--pixels`, the input keeps its type and layout.",
        "[123.675, 116.28, 103.53]",
    ]
    std: Annotated[
        Sequence[float] | float | None,
        "--std A,B,C",
        "Makes the file divide the image by this, after the mean.",
        "One number serves all channels.",
        "255",
    ]
    swap_channels: Annotated[
        bool,
        "--swap-channels",
        "Makes the file take BGR for an RGB model, or the reverse.",
        "The swap comes before the mean. The first convolution takes over these steps where that is exact.",
    ]
    metadata: Annotated[
        Mapping[str, PathArg] | None,
        "--metadata KEY=VALUE",
        "Stores a string in the file, or with `KEY=@FILE` a text file; may be repeated.",
        "The file must be UTF-8. Two lists of an `inference.yml` beside the model are stored unless you give their "
        "keys: `character_dict` as `character`, which RapidOCR reads, and `label_list` as `labels`. Each entry is one "
        "line, and is taken as it is written, so `no` and `010` stay text. A list that is not valid YAML, or has an "
        "ambiguous entry, gets a warning and is not stored.",
        '{"k": "v", "f": Path("f.txt")}',
    ]
    optimize: Annotated[bool, "--no-optimize", "Skips the rewrites that only make the graph faster.", _FOLDS, "", True]
    check: Annotated[bool, "--check", "Writes the file only if it passes `onnx.checker`, with shape inference."]
    verify: Annotated[
        bool,
        "--verify",
        "Writes the file only if it gives Paddle's answer.",
        "It needs `paddlepaddle` and the target's runtime.",
    ]
    custom_ops: Annotated[
        Mapping[str, Callable[["CustomOp"], object]] | None,
        "",
        "For a Paddle op, by its name, a function that takes a `CustomOp` and emits the op's nodes.",
        "It also overrides an op that p2o has.",
        '{"my_op": function}',
    ]


class ExportKeywords(_Graph, total=False):
    explain: Annotated[bool, "--explain", "Lists each rewrite rule that fired or declined, and why."]
    external_data: Annotated[
        bool,
        "--external-data",
        "Puts the weights in `OUT.data`, as happens anyway past 2 GiB.",
        "The model names that file by a relative path, so the pair can be moved together but not renamed.",
    ]


class ToOnnxKeywords(_Weights, _Graph, total=False): ...


class ConvertKeywords(_Weights, ExportKeywords, total=False): ...


class VerifyKeywords(_Weights, _Tolerance, total=False):
    inputs: Annotated[
        _Inputs | None,
        "--inputs PATH",
        "Real inputs to compare on: pictures, .npy or .npz files, or folders of them.",
        _INPUT_FORMS + " Without them, the inputs are made up.",
        '{"x": array}',
    ]
    input_shapes: Annotated[
        _Shapes | None,
        "--input-shape NAME=DIMS",
        "The sizes of a made-up input or a resized picture, as in `x=1,3,640,640`.",
        "Give it once for each input; a single input needs no name.",
        '{"x": [1, 3, 640, 640]}',
    ]
    target: Annotated[
        str | None,
        "--target NAME",
        "The runtime to run the file in; by default, the one that it was written for.",
        "",
        '"ncnn"',
    ]
    provider: Annotated[
        str | None,
        "--provider NAME",
        "Runs the file on a provider of ONNX Runtime, such as `cuda`, `webgpu` or `qnn`.",
        "A note lists the nodes that fell back to the CPU.",
        '"cuda"',
    ]
    seed: Annotated[int, "--seed N", "The seed of the made-up inputs; by default 0.", "", "1", 0]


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
            function.__doc__ += f"\n    {name}: {option.meaning} {option.details}".rstrip()
        vars(function)["__signature__"] = signature.replace(parameters=parameters)
        return function

    return decorate
