"""A Paddle graph, edited so that Paddle loads it and hands back any of its values."""

from __future__ import annotations

import itertools
import json
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from .._graph_file import Op, attribute, blocks, highest_id, kind, nested, operands, results

_RANDOM = {
    *("bernoulli", "binomial", "dirichlet", "exponential", "gaussian", "gaussian_inplace", "gumbel_softmax"),
    *("multinomial", "poisson", "randint", "randperm", "standard_gamma", "top_p_sampling"),
    *("truncated_gaussian_random", "uniform", "uniform_inplace", "uniform_random_batch_size_like"),
}
_RANKING = {"argsort", "generate_proposals", "matrix_nms", "multiclass_nms", "multiclass_nms3", "nms", "topk"}
_KEEPS_ELEMENTS = {"assign", "cast", "flatten", "reshape", "squeeze", "unsqueeze"}
_LARGEST_FLOAT32 = 3.4028234663852886e38


class Probe(NamedTuple):
    """A value as it stands after the op at `position`. A later op may change it in place."""

    value: int
    position: int


class PaddleGraph:
    """The core has checked the file by now."""

    def __init__(self, path: str) -> None:
        with open(path, "rb") as file:
            self._document = json.loads(file.read())
        self._block = self._document["program"]["regions"][0]["blocks"][0]
        self._ops: list[Op] = _loadable(self._block["ops"], itertools.count(highest_id(self._block["ops"]) + 1))
        self._positions = {result["%"]: position for position, op in enumerate(self._ops) for result in results(op)}
        fetches = [(attribute(op, "col"), i, op) for i, op in enumerate(self._ops) if kind(op) == "fetch"]
        self.outputs = [Probe(operands(op)[0], position) for _, position, op in sorted(fetches)]
        parameters = [op for op in nested(self._ops) if op["#"] == "p"]
        self.stored_weights = sorted({op["A"][3] for op in parameters if _is_stored(op)})
        self.unstored_weights = sorted({op["A"][3] for op in parameters if not _is_stored(op)})
        self.ranks_by_score = any(kind(op) in _RANKING for op in nested(self._ops))
        self.random_values = self._random_values()

    def probe(self, value: int) -> Probe:
        return Probe(value, self._positions[value])

    def fetching(self, probes: Sequence[Probe]) -> str:
        """The graph's text with `probes` for outputs. It ends at the last, so Paddle need not know the later ops."""
        first_id = highest_id(self._ops) + 1
        fetches: dict[int, list[Op]] = {}
        for column, probe in enumerate(probes):
            fetch = {
                "#": "1.fetch",
                "A": [_entry("name", "0.a_str", f"p2o_probe_{column}"), _entry("col", "0.a_i32", column)],
                "I": [{"%": probe.value}],
                "O": [{"%": first_id + column, "TT": self._type_of(probe.value)}],
                "OA": [_entry("persistable", "0.a_array", [{"#": "0.a_bool", "D": True}])],
            }
            fetches.setdefault(probe.position, []).append(fetch)
        ops = []
        for position, op in enumerate(self._ops[: max(fetches) + 1]):
            ops += [op] if kind(op) != "fetch" else []
            ops += fetches.get(position, [])
        self._block["ops"] = ops
        return json.dumps(self._document, sort_keys=True)

    def scores_behind(self, value: int) -> tuple[Probe, int] | None:
        """If `value` holds the labels from an argmax: the scores, and their axis."""
        op = self._origin(value)
        if kind(op) != "argmax" or attribute(op, "flatten"):
            return None
        scores, axis = operands(op)
        constant = self._constant(axis)
        return None if constant is None else (self.probe(scores), int(constant))

    def is_sigmoid(self, value: int) -> bool:
        return kind(self._origin(value)) == "sigmoid"

    def made_from(self, value: int, known: set[int]) -> list[int]:
        """The values between `value` and the nearest ones in `known`, in the order of execution."""
        found: set[int] = set()
        pending = [value]
        while pending:
            for operand in operands(self._producer(pending.pop())):
                if operand in self._positions and operand not in known and operand not in found:
                    found.add(operand)
                    pending.append(operand)
        return sorted(found, key=self._positions.__getitem__)

    def reads_weights(self, value: int) -> bool:
        sources = [operand for operand in operands(self._producer(value)) if operand in self._positions]
        return any(self._producer(source)["#"] == "p" for source in sources)

    def _producer(self, value: int) -> Op:
        return self._ops[self._positions[value]]

    def _origin(self, value: int) -> Op:
        """The op that computes the elements of `value`."""
        op = self._producer(value)
        while kind(op) in _KEEPS_ELEMENTS or self._is_unit_scale(op):
            op = self._producer(operands(op)[0])
        return op

    def _type_of(self, value: int) -> Any:
        return next(result["TT"] for result in results(self._producer(value)) if result["%"] == value)

    def _constant(self, value: int) -> Any:
        op = self._producer(value)
        return attribute(op, "value") if kind(op) == "full" else None

    def _is_unit_scale(self, op: Op) -> bool:
        return kind(op) == "scale" and attribute(op, "bias") == 0 and self._constant(operands(op)[1]) == 1

    def _random_values(self) -> set[int]:
        random: set[int] = set()
        for outer in self._ops:
            inner = list(nested([outer]))
            if any(_is_random(op) or not random.isdisjoint(operands(op)) for op in inner):
                random.update(result["%"] for result in results(outer))
                random.update(operands(op)[0] for op in inner if kind(op).endswith("_") and operands(op))
        return random - {0}


def _is_random(op: Op) -> bool:
    if kind(op) in ("dropout", "rrelu"):
        return not attribute(op, "is_test")
    return kind(op).removesuffix("_") in _RANDOM


def _is_stored(parameter: Op) -> bool:
    return bool(parameter["OA"][0]) if "OA" in parameter else not parameter["A"][3].endswith("__non_persistable")


def _entry(name: str, attribute_kind: str, value: object) -> dict[str, Any]:
    return {"N": name, "AT": {"#": attribute_kind, "D": value}}


def _loadable(ops: list[Op], ids: Iterator[int]) -> list[Op]:
    """`ops` without what stops Paddle from loading or running its own file on a CPU."""
    mended = []
    for op in ops:
        for block in blocks(op):
            block["ops"] = _loadable(block["ops"], ids)
        entries = {} if op["#"] == "p" else {entry["N"]: entry["AT"] for entry in op["A"]}
        for value in entries.values():
            if value["#"] == "1.a_place" and value["D"][0] > 1:  # 0 is any device, 1 the CPU
                value["D"] = [1, 0, ""]
        if kind(op) == "feed":  # the executor feeds only `data`
            op = _as_data(op)
        # Paddle writes infinities and NaN as "VD", but cannot read that back.
        if kind(op) == "hardtanh":
            for bound in (entries["t_min"], entries["t_max"]):
                if bound.get("VD") in ("INF", "-INF"):
                    bound["D"] = _LARGEST_FLOAT32 if bound.pop("VD") == "INF" else -_LARGEST_FLOAT32
        numbers: list[dict[str, Any]] = []
        if kind(op) in ("full", "assign_value", "assign_value_"):
            numbers = [entries["value"]] if kind(op) == "full" else entries["values"]["D"]
        if any("VD" in number for number in numbers):
            mended += _as_division_by_zero(op, ids)
        else:
            mended.append(op)
    return mended


def _as_data(feed: Op) -> Op:
    element, shape = feed["O"][0]["TT"]["D"][:2]
    short = element["#"].removeprefix("0.t_")
    families = {"bf": "bfloat", "f": "float", "ui": "uint", "i": "int", "bool": "bool"}
    family = short.rstrip("0123456789")
    entries = [
        _entry("name", "0.a_str", attribute(feed, "name")),
        _entry("shape", "1.a_intarray", shape),
        _entry("dtype", "1.a_dtype", families.get(family, family) + short[len(family) :]),
        _entry("place", "1.a_place", [0, 0, ""]),
    ]
    return feed | {"#": "1.data", "A": entries}


def _as_division_by_zero(op: Op, ids: Iterator[int]) -> list[Op]:
    """A `full` or an `assign_value`, as the quotient of two that hold only finite numbers."""

    def numerator(number: dict[str, Any]) -> dict[str, Any]:
        return (
            {"#": number["#"], "D": {"INF": 1.0, "-INF": -1.0, "NaN": 0.0}[number["VD"]]} if "VD" in number else number
        )

    def denominator(number: dict[str, Any]) -> dict[str, Any]:
        return {"#": number["#"], "D": 0.0 if "VD" in number else 1.0}

    def fresh_result() -> list[dict[str, Any]]:
        return [op["O"][0] | {"%": next(ids)}]

    parts: list[Op] = []
    for part in (numerator, denominator):
        entries = []
        for entry in op["A"]:
            if entry["N"] == "value":
                entry = entry | {"AT": part(entry["AT"])}
            elif entry["N"] == "values":
                entry = _entry("values", "0.a_array", [part(number) for number in entry["AT"]["D"]])
            entries.append(entry)
        parts.append(op | {"#": op["#"].removesuffix("_"), "A": entries, "I": [], "O": fresh_result()})
    divide: Op = op | {"#": "1.divide", "A": [], "I": [{"%": part["O"][0]["%"]} for part in parts]}
    if not op["I"]:
        return [*parts, divide]
    divide["O"] = fresh_result()
    return [*parts, divide, op | {"#": "1.assign_out_", "A": [], "I": [{"%": divide["O"][0]["%"]}, *op["I"]]}]
