"""The options that trade digits for size or speed: which go together, and which layers they leave alone."""

from __future__ import annotations

from collections.abc import Sequence
from difflib import get_close_matches
from fnmatch import fnmatchcase

from . import _core
from ._errors import bad_option
from ._options import Options
from ._text import listed


def settled(options: Options) -> Options:
    """`--fp16-within` alone means `--fp16`."""
    is_half = options["fp16"] or (options["fp16_within"] is not None and not options["fp16_weights"])
    if options["fp16"] and options["fp16_weights"]:
        raise bad_option("--fp16-weights", "it computes in single precision, and --fp16 in half", "leave one out")
    if options["int8"] and (is_half or options["fp16_weights"]):
        raise bad_option("--int8", "it does not go with half precision", "leave one out")
    if options["keep_fp32"] and not (is_half or options["fp16_weights"]):
        raise bad_option("--keep-fp32", "it has no effect in single precision", "add --fp16 or --fp16-weights")
    return options | {"fp16": is_half}


def matching(patterns: Sequence[str], layers: Sequence[_core.HalfLayer]) -> list[str]:
    """The names of the layers that any pattern fits. A pattern that fits none is refused."""
    names: dict[str, None] = {}
    for pattern in patterns:
        found = [layer["name"] for layer in layers if any(_fits(alias, pattern) for alias in layer["aliases"])]
        if not found:
            known = {part for layer in layers for alias in layer["aliases"] for part in alias.split("/") if part}
            near = get_close_matches(pattern, sorted(known))
            advice = f"the nearest names are {listed(near)}" if near else "`p2o inspect --values` lists the names"
            raise bad_option("--keep-fp32", f"`{pattern}` matches no layer, op or weight that would be halved", advice)
        names |= dict.fromkeys(found)
    return [*names]


def _fits(name: str, pattern: str) -> bool:
    """A pattern stands for one or more whole steps of a path, so a block's name covers all that is in it."""
    steps = pattern.strip("/")
    return fnmatchcase(f"/{name.strip('/')}/", f"*/{steps}/*") or fnmatchcase(name, f"{pattern}.[wb]_*")
