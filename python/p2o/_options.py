"""Every option, declared once. The command line, the keywords and the tables in docs/usage.md follow from this.

To add one, declare it in the class of the commands that take it, and run `scripts/option_docs.py`. If the core acts on
it, add its field to `options` in rust/binding/src/lib.rs.
"""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, Literal, TypeAlias, TypedDict, Union, cast

from . import _core
from . import _option_values as values
from ._declaring import Option, check_all, declared

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from ._custom import CustomOp

PathArg: TypeAlias = str | os.PathLike[str]
ModelArg: TypeAlias = PathArg | bytes
Dims: TypeAlias = Sequence[int | str | None]

DEFAULT_OPSET = 17
INT8_KEY = "p2o.int8"  # in the metadata of a file that rounds otherwise than Paddle
TARGET_KEY = "p2o.target"  # in the metadata of a file that is not for the default target


class _Reader(TypedDict, total=False):
    target: Annotated[
        str | None,
        Option(
            "--target NAME",
            f"The toolchain that reads the file: {', '.join(f'`{name}`' for name in _core.TARGETS)}. "
            "Default: the first; for `verify`, the one recorded in the file.",
            check=values.one_of(*_core.TARGETS),
            parse=lambda words: words[-1].strip().lower(),
            example='"ncnn"',
        ),
    ]
    input_shapes: Annotated[
        Mapping[str, Dims] | Mapping[str | None, Dims] | Dims | None,
        Option(
            "--input-shape NAME=DIMS",
            "An input's sizes, such as `x=1,3,h,w`. A number fixes a size, a name labels an unknown one, and `-1` or "
            "`?` (`None`) leaves it unknown. A single input needs no name. May be repeated.",
            check=values.shapes,
            parse=values.parse_shapes,
            example='{"x": [1, 3, "h", "w"]}',
        ),
    ]


class InspectKeywords(_Reader, total=False):
    no_nms: Annotated[
        bool,
        Option("--no-nms", "Ends a detector at the `boxes` and `scores` that its NMS would get.", False),
    ]


class _Weights(TypedDict, total=False):
    params: Annotated[
        ModelArg | None,
        Option(
            "--params FILE",
            "The weights, if they are not beside the graph. Python also takes the file's bytes.",
            check=values.path_or_content,
        ),
    ]


class _Comparing(TypedDict, total=False):
    inputs: Annotated[
        Union[PathArg, Sequence[PathArg], Mapping[str, Union["ArrayLike", PathArg]], "ArrayLike", None],
        Option(
            "--inputs FILE",
            "What to compare on: a PNG or JPEG picture, which may be repeated; a `.npz` file; a `.npy` file for a "
            "single input; or `NAME=FILE` for each input. Python also takes arrays. Default: made-up inputs.",
            check=lambda inputs: inputs,
            parse=values.parse_inputs,
            example='{"x": array}',
        ),
    ]
    tolerance: Annotated[
        float | None,
        Option(
            "--tolerance T",
            "The largest error that verifying allows, over the output's largest magnitude.",
            check=values.magnitude,
            parse=values.parse_number,
        ),
    ]


class _Graph(InspectKeywords, _Comparing, total=False):
    opset: Annotated[
        int | None,
        Option(
            "--opset N",
            f"{_core.LOWEST_OPSET} to {_core.HIGHEST_OPSET}, and never raised. "
            f"Default: the target's own, which is {DEFAULT_OPSET} unless `p2o targets` says otherwise, "
            "or the lowest higher one that the model needs.",
            check=values.opset,
            parse=values.parse_number,
        ),
    ]
    rename: Annotated[
        Mapping[str, str] | None,
        Option(
            "--rename OLD=NEW",
            "Renames an input or output. The other options take the old names. May be repeated.",
            check=values.by_name(values.name),
            parse=values.parse_pairs,
            example='{"x": "image"}',
        ),
    ]
    outputs: Annotated[
        Sequence[str] | None,
        Option(
            "--outputs A,B",
            "Keeps only what these outputs need. `inspect --values` lists the inner values that can be named too.",
            check=values.names,
            parse=values.parse_list,
            example='["a", "b"]',
        ),
    ]
    fp16: Annotated[
        bool, Option("--fp16", "Half-precision weights and arithmetic. Inputs and outputs keep their types.", False)
    ]
    fp16_weights: Annotated[
        bool, Option("--fp16-weights", "Stores the weights in half precision, and computes in single.", False)
    ]
    fp16_within: Annotated[
        float | None,
        Option(
            "--fp16-within T",
            "Half precision, except for the few layers that keep the error on `--inputs` under T. Needs onnxruntime.",
            check=values.magnitude,
            parse=values.parse_number,
            example="0.01",
        ),
    ]
    keep_fp32: Annotated[
        Sequence[str] | None,
        Option(
            "--keep-fp32 PATTERN",
            "Layers, ops or weights that half precision leaves alone; `*` stands for anything. May be repeated.",
            check=values.names,
            parse=values.parse_list,
            example='["Head", "softmax"]',
        ),
    ]
    fp32: Annotated[
        bool,
        Option(
            "--fp32",
            "Computes in float32 what the target lacks in float64. Inputs and outputs keep their types.",
            False,
        ),
    ]
    int8: Annotated[
        bool,
        Option(
            "--int8",
            "Writes a model that Paddle quantised in the form that the target runs in integers. It rounds otherwise.",
            False,
        ),
    ]
    pixels: Annotated[
        Literal["nhwc", "nchw"] | None,
        Option(
            "--pixels LAYOUT",
            "The image input takes uint8 pixels, in the layout `nhwc` or `nchw`.",
            check=values.one_of("nhwc", "nchw"),
            parse=lambda words: words[-1].lower(),
        ),
    ]
    swap_channels: Annotated[
        bool, Option("--swap-channels", "Reverses the image's channels first: BGR for RGB.", False)
    ]
    mean: Annotated[
        Sequence[float] | float | None,
        Option(
            "--mean A,B,C",
            "Then subtracts this from the image: in pixel units, and in the model's order of channels.",
            check=values.for_each_channel,
            parse=values.parse_numbers,
            example="[123.675, 116.28, 103.53]",
        ),
    ]
    std: Annotated[
        Sequence[float] | float | None,
        Option(
            "--std A,B,C",
            "Then divides the image by this. One number serves all channels, as for `--mean`.",
            check=values.divisors,
            parse=values.parse_numbers,
            example="255",
        ),
    ]
    metadata: Annotated[
        Mapping[str, PathArg] | None,
        Option(
            "--metadata KEY=VALUE",
            "Stores a string, or with `KEY=@FILE` (a `Path`) the text of a UTF-8 file. May be repeated.",
            check=values.by_name(values.text_or_file),
            parse=values.parse_metadata,
            example='{"k": "v", "f": Path("f.txt")}',
        ),
    ]
    optimize: Annotated[bool, Option("--no-optimize", "Skips the passes that only tidy the graph.", True)]
    check: Annotated[
        bool, Option("--check", "Runs `onnx.checker`, with shape inference, before the file is placed.", False)
    ]
    verify: Annotated[bool, Option("--verify", "Compares the file with Paddle before it is placed.", False)]
    custom_ops: Annotated[
        Mapping[str, Callable[["CustomOp"], object]] | None,
        Option(
            "",
            "By a Paddle op's name, a function that takes a `CustomOp` and emits its nodes.",
            check=values.by_name(values.function),
            example='{"my_op": function}',
        ),
    ]


class ExportKeywords(_Graph, total=False):
    explain: Annotated[bool, Option("--explain", "Lists each rule that fired or declined, how often, and why.", False)]
    external_data: Annotated[
        bool,
        Option("--external-data", "Puts the weights in `OUT.data`. Automatic when the file would pass 2 GiB.", False),
    ]


class ToOnnxKeywords(_Weights, _Graph, total=False): ...


class ConvertKeywords(_Weights, ExportKeywords, total=False): ...


class VerifyKeywords(_Weights, _Reader, _Comparing, total=False):
    seed: Annotated[int, Option("--seed N", "For the seeded inputs. Default: 0.", 0, values.count, values.parse_number)]


class Options(ConvertKeywords, VerifyKeywords, total=False):
    """Every option in its plain form, with the defaults filled in."""


def checked(keywords: type, given: Mapping[str, object]) -> Options:
    """The options of a call to a function that takes `keywords`."""
    for name in given.keys() - declared(keywords).keys():
        raise TypeError(f"got an unexpected keyword argument {name!r}")
    return cast(Options, check_all(Options, given))
