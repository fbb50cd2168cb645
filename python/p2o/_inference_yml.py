"""Reads the `inference.yml` of a PaddleX or PaddleOCR download: its dictionary, its labels and how it treats pixels."""

import math
import os
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

FILE_NAME = "inference.yml"

_METADATA_KEYS = {"character_dict": "character", "label_list": "labels"}
_MOST_BYTES = 16 << 20
_MOST_DEPTH = 64
# The steps that normalise, each with the mean and deviation that PaddleX takes where the file states none.
_NORMALISING = {
    "NormalizeImage": ([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]),
    "Normalize": ([0.5], [0.5]),
    "RecResizeImg": ([0.5], [0.5]),
}


@dataclass(frozen=True)
class Normalisation:
    """A model takes `(pixel - mean) / std`. Each has one number, or one for each channel in the model's order."""

    mean: tuple[float, ...] = (127.5,)
    std: tuple[float, ...] = (127.5,)
    order: str = "RGB"

    @property
    def flags(self) -> str:
        mean, std = (",".join(f"{number:.7g}" for number in numbers) for numbers in (self.mean, self.std))
        return f"--mean {mean} --std {std}"

    def is_near(self, other: "Normalisation") -> bool:
        """As near as people round these numbers."""
        pairs = (zip(a * len(b), b * len(a), strict=True) for a, b in ((self.mean, other.mean), (self.std, other.std)))
        return all(math.isclose(a, b, rel_tol=1e-2) for both in pairs for a, b in both)


@dataclass
class Settings:
    metadata: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    normalisation: Normalisation | None = None


def path_beside(graph: str) -> str:
    return os.path.join(os.path.dirname(graph), FILE_NAME)


def read(path: str) -> Settings:
    """What the file says, if there is one."""
    if not os.path.lexists(path):
        return Settings()
    try:
        entries = _entries(_content(path))
        lists = {key: value for key, value in reversed(entries) if key in _METADATA_KEYS and _is_strings(value)}
        if any(sum(map(len, lines)) > _MOST_BYTES for lines in lists.values()):
            raise ValueError(f"its aliases expand to more than {_MOST_BYTES >> 20} MiB")
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or " ".join(str(error).split())
        return Settings(warnings=[f"cannot read {path}, so its dictionary and labels are not stored: {cause}"])
    settings = Settings(normalisation=_normalisation(entries))
    for key, lines in reversed(lists.items()):
        text = "\n".join(lines)
        # Readers use `splitlines`. One line more or less would shift every later class.
        if text.splitlines() == lines:
            settings.metadata[_METADATA_KEYS[key]] = text
        else:
            settings.warnings.append(f"`{key}` of {path} is not stored: its entries do not fit one to a line")
    return settings


def _is_strings(value: object) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(item, str) for item in value)


def _normalisation(entries: list[tuple[str, Any]]) -> Normalisation | None:
    """A step is a mapping under its name, or in PaddleDetection's and PaddleSeg's files one whose `type` names it."""
    for name, step in entries:
        if name in _NORMALISING and isinstance(step, dict):
            with suppress(TypeError, ValueError, ZeroDivisionError):
                above, _, below = ("1" if step.get("is_scale") in ("false", "False") else _scale(step)).partition("/")
                unit = float(below or 1) / float(above)
                stated = [step.get(key, usual) for key, usual in zip(("mean", "std"), _NORMALISING[name], strict=True)]
                if step.get("norm_type", "none") not in ("mean_std", "none", "null", ""):
                    stated = [0, 1]
                mean, std = (
                    tuple(float(x) * unit for x in (own if isinstance(own, list) else [own])) for own in stated
                )
                if mean and std and all(map(math.isfinite, mean + std)) and all(std):
                    return Normalisation(mean, std, "BGR" if ("img_mode", "BGR") in entries else "RGB")
    return None


def _scale(step: dict[str, Any]) -> str:
    """Paddle's tools evaluate this as Python. In published files it is a number, or a quotient such as `1./255.`."""
    scale = step.get("scale")
    return scale if isinstance(scale, str) and scale not in ("", "null") else "1/255"


def _content(path: str) -> bytes:
    if not os.path.isfile(path):
        raise ValueError("it is not a file")
    with open(path, "rb") as file:
        content = file.read(_MOST_BYTES + 1)
    if len(content) > _MOST_BYTES:
        raise ValueError(f"it is larger than {_MOST_BYTES >> 20} MiB")
    if content.startswith(b"version https://git-lfs"):
        raise ValueError("it is a Git LFS pointer")
    return content


def _entries(content: bytes) -> list[tuple[str, Any]]:
    """The keys and values of all mappings, at any depth, and each mapping that has a `type` under that.

    Walks the parser's events: every scalar stays a string, no tag runs, no alias expands and nothing recurses.
    """
    import yaml

    entries: list[tuple[str, Any]] = []
    anchored: dict[str | None, Any] = {}
    items: list[Any] = []  # those so far of the innermost open collection, a mapping's being keys and values in turn
    parents: list[tuple[list[Any], Any]] = []
    parser = getattr(yaml, "CBaseLoader", yaml.BaseLoader)(content)
    try:
        for event in iter(parser.get_event, None):
            if type(event) is yaml.ScalarEvent:
                items.append(event.value)
                anchored[event.anchor] = event.value
            elif isinstance(event, yaml.CollectionStartEvent):
                if len(parents) == _MOST_DEPTH:
                    raise ValueError(f"it nests more than {_MOST_DEPTH} deep")
                parents.append((items, event))
                items = []
            elif isinstance(event, yaml.CollectionEndEvent):
                value: Any = items
                items, start = parents.pop()
                if isinstance(start, yaml.MappingStartEvent):
                    value = {key: own for key, own in zip(value[::2], value[1::2], strict=True) if isinstance(key, str)}
                    entries += value.items()
                    entries += [(value["type"], value)] if isinstance(value.get("type"), str) else []
                items.append(value)
                anchored[start.anchor] = value
            elif isinstance(event, yaml.AliasEvent):
                items.append(anchored.get(event.anchor))
    except yaml.YAMLError as error:
        raise ValueError(str(error).replace('in "<byte string>", ', "at ")) from None
    return entries
