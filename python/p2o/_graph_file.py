"""Walks the ops of a `model.json`, for the code that hands one to Paddle. Converting never comes here."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

Op = dict[str, Any]


def kind(op: Op) -> str:
    """The op's name without its dialect."""
    return str(op["#"]).partition(".")[2] or "parameter"


def operands(op: Op) -> list[int]:
    return [operand["%"] for operand in op.get("I", [])]


def results(op: Op) -> list[dict[str, Any]]:
    return [op["O"]] if op["#"] == "p" else op.get("O", [])


def attribute(op: Op, name: str) -> Any:
    return next((entry["AT"].get("D") for entry in op["A"] if isinstance(entry, dict) and entry["N"] == name), None)


def blocks(op: Op) -> list[dict[str, Any]]:
    return [block for region in op.get("regions", []) for block in region["blocks"]]


def nested(ops: list[Op]) -> Iterator[Op]:
    """`ops`, and the ops of their branches and loops."""
    for op in ops:
        yield op
        for block in blocks(op):
            yield from nested(block["ops"])


def highest_id(ops: list[Op]) -> int:
    return max((result["%"] for op in nested(ops) for result in results(op)), default=0)
