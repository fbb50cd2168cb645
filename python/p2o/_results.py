"""What the public functions return."""

import math
from dataclasses import dataclass, field

from ._errors import Problem


@dataclass(kw_only=True)
class Tensor:
    """A named value's type. In `shape`, a string is an unknown size; `None` is an unknown rank."""

    name: str
    dtype: str
    shape: list[int | str] | None


@dataclass(kw_only=True)
class InnerValue(Tensor):
    """The result of one Paddle op. `outputs=` takes its name."""

    op: str
    layer: str | None


@dataclass(kw_only=True)
class Inspection:
    """A Paddle model, described. `lowest_opset` is `None` if `problems` would stop its conversion."""

    model: str
    inputs: list[Tensor]
    outputs: list[Tensor]
    values: list[InnerValue]
    op_counts: dict[str, int]
    weight_count: int
    weight_bytes: int
    lowest_opset: int | None
    problems: list[Problem]
    warnings: list[str]


@dataclass(kw_only=True)
class Comparison:
    """One output on one set of inputs. `error` is `None` where the values could not be compared.

    `inputs` says what they held: "seeded", "drawn text", a picture's path and so on.
    """

    name: str
    input_shapes: dict[str, list[int]]
    ok: bool
    error: float | None
    tolerance: float
    detail: str | None
    inputs: str = "given"


@dataclass(kw_only=True)
class Difference:
    """The first inner value that differs. `merged` names the layers that the ONNX file computes in the same step."""

    name: str
    op: str
    layer: str | None
    merged: list[str]
    error: float | None
    detail: str | None


@dataclass(kw_only=True)
class Verification:
    """An ONNX file compared with Paddle. True when `ok`."""

    ok: bool
    outputs: list[Comparison]
    first_difference: Difference | None
    notes: list[str]
    runtime: str = "ONNX Runtime"

    def __bool__(self) -> bool:
        return self.ok


@dataclass(kw_only=True)
class RuleRecord:
    """What one rewrite did. `declined` counts nodes by reason; `needed_for` is set if only the target asks for it."""

    rule: str
    fired: int
    declined: dict[str, int]
    needed_for: str | None


@dataclass(kw_only=True)
class Agreement:
    """How far one output of a file with fewer bits agrees with the float file's. docs/precision.md has the measures."""

    name: str
    measure: str  # "best classes", "labels", "mask", "boxes" or "signal to noise"
    share: float | None  # of the decisions that are the same, where there are any
    drift: float  # of the numbers behind them, from 0 to 1
    is_blank: bool = False  # it holds nothing, or NaN, where the float file finds something
    says_nothing: bool = False  # the float file finds nothing

    def __str__(self) -> str:
        if self.is_blank:
            return "it is blank, or not finite"
        if self.says_nothing and self.share is None:
            return "no evidence, since the float file finds nothing"
        if self.measure == "signal to noise":
            return (
                f"the signal is {-20 * math.log10(self.drift) + 0:.0f} dB over the noise"
                if self.drift
                else "it is the same"
            )
        share = "" if self.share is None else f"{self.share:.1%} of the {self.measure} the same, "
        return f"{share}a drift of {self.drift:.2g}"


@dataclass(kw_only=True)
class Reduction:
    """A file with fewer bits, measured against the float file. `time_ratio` is for one thread of this machine's CPU."""

    size_ratio: float
    time_ratio: float | None  # only for ONNX Runtime's files
    calibrated_on: int
    compared_on: int
    held_out: bool  # whether those compared on were not calibrated on
    agreements: list[Agreement]


@dataclass(kw_only=True)
class Report:
    """A finished conversion. `size` counts the bytes of both files. `copied` are the side files put beside them."""

    path: str
    data_path: str | None
    size: int
    opset: int
    node_count: int
    inputs: list[Tensor]
    outputs: list[Tensor]
    notes: list[str]
    warnings: list[str]
    verification: Verification | None
    target: str = "onnxruntime"
    rules: list[RuleRecord] = field(default_factory=list)
    copied: list[str] = field(default_factory=list)
    kept_fp32: list[str] = field(default_factory=list)  # by `keep_fp32` or `fp16_within`
    fp16_error: float | None = None  # as `fp16_within` measured it
    int8_error: float | None = None  # as `int8_within` measured it
    reduction: Reduction | None = None  # where `inputs` were given for a file with fewer bits
