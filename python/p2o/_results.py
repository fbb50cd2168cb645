"""What the public functions return."""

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
