"""The Rust core. Private: the package's own modules are its only callers. A refusal is a `p2o.ConversionError`."""

from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from typing import Any, TypedDict, final

__version__: str
LOWEST_OPSET: int
HIGHEST_OPSET: int
TARGETS: list[str]  # the first is the default
MODEL_IN_FOLDER: str

class ProblemFields(TypedDict):
    code: str  # such as "unsupported-op", "not-a-model", "bad-weights", "opset-too-low", "bad-option"
    message: str
    help: str | None
    file: str | None
    op: str | None  # Paddle's name for the first op with this problem
    index: int | None  # that op's position in the graph file
    layer: str | None
    count: int  # how many ops share the problem
    lowest_opset: int | None  # for "opset-too-low"

class TensorFields(TypedDict):
    name: str
    dtype: str  # numpy's name, or "bfloat16"
    shape: list[int | str] | None  # None for an unknown rank; a str is an unknown size

class ListedValue(TensorFields):
    op: str
    layer: str | None

class InnerValue(ListedValue):
    """A result of an op outside any branch or loop. In the ONNX file, it and its node bear `name`."""

    id: int  # its `%` in the graph file
    fetched_as: str | None  # a graph output bears this name instead

class Inspection(TypedDict):
    inputs: list[TensorFields]
    outputs: list[TensorFields]
    values: list[InnerValue]  # in the order of execution
    listed_values: list[ListedValue]  # the same, as a user sees them
    op_counts: dict[str, int]  # the commonest first
    weight_count: int
    weight_bytes: int
    cache_axes: dict[str, int]  # for an input that comes back longer as an output: the axis that grows
    index_limits: dict[str, int]  # for an input that indexes a table, such as token ids: the table's rows
    lowest_opset: int | None  # None when the model is refused
    problems: list[ProblemFields]
    warnings: list[str]

class Origin(TypedDict):
    op: str
    result: int  # which of the op's results it is
    operands: list[int]
    reads_inputs: bool  # their elements, not just their shapes
    is_random: bool
    computed_by: str  # the op that computes its elements, which later ones have at most rearranged
    scores: tuple[int, int] | None  # for the labels from an argmax: the scores, and their axis
    variable: str | None  # in the older format, the name of the variable that holds it

class Flow(TypedDict):
    origins: dict[int, Origin]  # by id, for the results of the ops outside any branch or loop
    outputs: list[int]  # the ids of the fetches' results
    parameters: dict[str, bool]  # whether each is loaded; of Paddle 2's, the others have a record all the same

class OpFields(TypedDict):
    name: str
    family: str
    limits: str  # empty when there are none

class UnconvertedFields(TypedDict):
    name: str  # a * stands for any beginning
    reason: str

class RuleFields(TypedDict):
    rule: str
    fired: int
    declined: dict[str, int]
    needed_for: str | None

class TargetFields(TypedDict):
    name: str
    title: str
    run_with: str | None  # None if p2o's files were never run in it
    opsets: list[int]  # the lowest and the highest
    default_opset: int
    needs_fixed_sizes: bool
    lacks: list[str]
    limits: list[str]
    rules: list[dict[str, str]]  # each one's `name`, `seen` and `why`

class CustomCall(TypedDict):
    op: str
    layer: str | None
    opset: int
    inputs: list[TensorFields | list[TensorFields] | None]  # by position; None is an absent operand
    attributes: dict[str, Any]
    results: list[TensorFields | None]  # as Paddle recorded them; None is an unused result

class Normalisation(TypedDict):
    mean: list[float]
    std: list[float]
    order: str

class Layer(TypedDict):
    name: str
    size: int  # the elements of its weights
    is_weighted: bool  # whether it multiplies by them or looks them up
    stays_fp32: bool
    saving: float  # the nanoseconds that running in integers is estimated to save; 0 if it does not

class FolderPlan(TypedDict):
    copies: list[str]  # the files to copy into the folder
    stale: list[str]  # what an earlier conversion put there for another model
    checksums: dict[str, int]  # for the option `side_files`
    warnings: list[str]

@final
class Plan:
    """A converted model whose weights are still in Paddle's file."""

    @property
    def opset(self) -> int: ...
    @property
    def inputs(self) -> list[TensorFields]: ...
    @property
    def outputs(self) -> list[TensorFields]: ...
    @property
    def node_count(self) -> int: ...
    @property
    def rules(self) -> list[RuleFields]: ...
    @property
    def layers(self) -> list[Layer]:
        """Empty unless single layers may stay in float32."""

    @property
    def probes(self) -> list[tuple[str, int | None]] | None:
        """With the option `probes`: the outputs to observe, each with the axis of its channels."""

    @property
    def notes(self) -> list[str]: ...
    @property
    def warnings(self) -> list[str]: ...
    @property
    def size(self) -> int:
        """The bytes of one file that holds the weights too."""

    @property
    def needs_external_data(self) -> bool: ...
    def write(
        self,
        path: str | PathLike[str],
        data: tuple[str | PathLike[str], str] | None = None,
        progress: Callable[[int, int], None] | None = None,
    ) -> None:
        """Fill `path`, which exists and is empty, or is a pipe or device.

        `data` is an empty file for the weights, and the name by which the model refers to it.
        `progress` gets the bytes done and the total. A failed write raises OSError; Ctrl-C raises KeyboardInterrupt.
        """

    def to_bytes(self) -> bytes: ...

@final
class Model:
    """A Paddle model, parsed once. Bytes are a file's content, and a string is any path that `MODEL` may be."""

    def __init__(
        self, model: str | bytes, weights: str | bytes | None = None, *, reads_weights: bool = True
    ) -> None: ...
    @property
    def graph_path(self) -> str | None: ...
    @property
    def weights_path(self) -> str | None: ...
    @property
    def is_paddle2(self) -> bool: ...
    def close(self) -> None:
        """Closes the weights file, also for the plans."""

    def files(self) -> list[str]:
        """The graph, the weights and the side files."""

    def plan_folder(self, options: Mapping[str, object], folder: str, /) -> FolderPlan: ...
    def compile(self, options: Mapping[str, object], /) -> Plan:
        """The core picks the fields of its `Config` from `options`, which is a dict; None is the default.

        Each function in `custom_ops` is called through `_custom.lower`, and its exceptions pass through.
        """

    def inspect(self, options: Mapping[str, object], /) -> Inspection:
        """Describe the model without its weights. Refuses only a shape that cannot be used."""

    def flow(self) -> Flow: ...
    def probing(self, values: Sequence[int], /) -> str:
        """A graph that Paddle can run on a CPU, and whose outputs are these values."""

def check_options(options: Mapping[str, object], /) -> dict[str, object]:
    """Those of `Config`'s fields that are given, in their plain forms, but for `metadata`, which may name files."""

def is_archive(content: bytes, /) -> bool: ...
def split_at_archive(path: str, /) -> tuple[str, str] | None:
    """The archive that `path` is or leads into, and the rest of `path`."""

def member_path(name: str, /) -> str | None:
    """None if the member would land outside its archive."""

def follow_links(path: str, links: Mapping[str, str], /) -> str | None: ...
def belongs_to_a_model(path: str, /) -> bool: ...
def is_side_file(name: str, /) -> bool: ...
def safetensors_folder(named: str, /) -> str | None: ...
def default_output(model: str, /) -> str: ...
def folder_name(model: str, /) -> str: ...
def normalisation(step: str, settings: Mapping[str, object], order: str, /) -> Normalisation | None: ...
def pixel_advice(stated: Normalisation | None, options: Mapping[str, object], /) -> tuple[list[str], list[str]]:
    """The notes and the warnings."""

def target(name: str, /) -> TargetFields: ...
def supported_ops() -> list[OpFields]: ...
def unconverted_ops() -> list[UnconvertedFields]: ...
