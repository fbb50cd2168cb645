"""What the public functions return."""

import math
from dataclasses import dataclass, field

from ._errors import Problem


@dataclass(kw_only=True)
class Tensor:
    """A named value's type.

    Attributes:
        name: The value's name.
        dtype: numpy's name for its element type.
        shape: Its sizes, with a string for an unknown one; `None` if the rank is unknown.
    """

    name: str
    dtype: str
    shape: list[int | str] | None


@dataclass(kw_only=True)
class InnerValue(Tensor):
    """The result of one Paddle op: a `Tensor` whose name `outputs=` takes.

    Attributes:
        op: The Paddle op.
        layer: The layer that made it, if the model records one.
    """

    op: str
    layer: str | None


@dataclass(kw_only=True)
class Inspection:
    """A Paddle model, described.

    Attributes:
        model: The graph file.
        inputs: The model's inputs.
        outputs: Its outputs.
        values: The results of its ops outside any branch or loop.
        op_counts: How often each Paddle op occurs.
        weight_count: The number of weights.
        weight_bytes: Their size.
        lowest_opset: The lowest opset at which it converts; `None` if there are `problems`.
        problems: What a conversion would refuse.
        warnings: Where the file would be sure to differ from Paddle.
    """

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
    """One output on one set of inputs.

    Attributes:
        name: The output's name.
        input_shapes: The sizes of the inputs.
        ok: Whether the output passes.
        error: Its error; `None` where the values could not be compared.
        tolerance: The error that was allowed.
        detail: What else there is to say, such as why the tolerance was widened.
        inputs: What the inputs held: "seeded", "drawn text", a picture's path and so on.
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
    """The first inner value that differs. A branch or a loop counts as one step.

    Attributes:
        name: The value's name.
        op: The Paddle op that computes it.
        layer: That op's layer.
        merged: The other layers that the ONNX file computes in the same step, any of which may be at fault.
        error: The value's error.
        detail: How it differs, where there is no `error`.
    """

    name: str
    op: str
    layer: str | None
    merged: list[str]
    error: float | None
    detail: str | None


@dataclass(kw_only=True)
class Verification:
    """An ONNX file compared with Paddle. True when `ok`.

    Attributes:
        ok: Whether every output passes.
        outputs: One entry for each output and set of inputs.
        first_difference: Where a file that p2o wrote first parts from Paddle.
        notes: What was done, and after a mismatch what may help.
        runtime: What ran the file.
    """

    ok: bool
    outputs: list[Comparison]
    first_difference: Difference | None
    notes: list[str]
    runtime: str = "ONNX Runtime"

    def __bool__(self) -> bool:
        return self.ok


@dataclass(kw_only=True)
class RuleRecord:
    """What one rewrite rule did.

    Attributes:
        rule: The rule's name.
        fired: How many nodes it rewrote.
        declined: How many it left, by the reason.
        needed_for: Why the target asks for it; `None` for a rule that every target gets.
    """

    rule: str
    fired: int
    declined: dict[str, int]
    needed_for: str | None


@dataclass(kw_only=True)
class Agreement:
    """How far one output of a file with fewer bits agrees with the float file's.

    Attributes:
        name: The output's name.
        measure: "best classes", "labels", "mask", "boxes" or "signal to noise".
        share: The share of the decisions that are the same, where there are any.
        drift: How far the numbers behind them have moved, from 0 to 1.
        is_blank: Whether it holds nothing, or NaN, where the float file finds something.
        says_nothing: Whether the float file finds nothing.
    """

    name: str
    measure: str
    share: float | None
    drift: float
    is_blank: bool = False
    says_nothing: bool = False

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
    """A file with fewer bits, measured against the float file.

    Attributes:
        size_ratio: Its size over the float file's.
        time_ratio: Its time over the float file's, on one thread of this machine; only for ONNX Runtime's files.
        calibrated_on: The number of inputs that it was calibrated on.
        compared_on: The number that it was compared on.
        held_out: Whether those compared on were not calibrated on.
        agreements: One for each output.
    """

    size_ratio: float
    time_ratio: float | None
    calibrated_on: int
    compared_on: int
    held_out: bool
    agreements: list[Agreement]


@dataclass(kw_only=True)
class Report:
    """A finished conversion.

    Attributes:
        path: The ONNX file.
        data_path: The file of its weights, with external data.
        size: The bytes of both files.
        opset: The file's opset.
        node_count: The number of its nodes.
        inputs: Its inputs.
        outputs: Its outputs.
        notes: What you may want to know, such as a renamed output.
        warnings: What needs your attention, such as a difference from Paddle.
        verification: The result of `verify=True`.
        target: The runtime that the file is for.
        rules: What each rule did, with `explain=True`.
        copied: The files that were put beside it.
        kept_fp32: The layers that a lower precision left in float32.
        fp16_error: The error that `fp16_within` measured.
        int8_error: The error that `int8_within` measured.
        reduction: For a file with fewer bits, how it compares with the float file on `inputs`.
    """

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
    kept_fp32: list[str] = field(default_factory=list)
    fp16_error: float | None = None
    int8_error: float | None = None
    reduction: Reduction | None = None
