"""Reads the `inference.yml` of a PaddleX or PaddleOCR download: its dictionary, its labels and how it treats pixels."""

import os
import re
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import yaml

from . import _core
from ._sources import NORMALISING_STEPS, Settings

_METADATA_KEYS = {"character_dict": "character", "label_list": "labels"}
_MOST_BYTES = 16 << 20
_MOST_DEPTH = 64
_MOST_MERGED = 10_000
# Of PaddleOCR and PaddleClas, of PaddleDetection, and of PaddleSeg.
_LISTS_OF_STEPS = ("transform_ops", "Preprocess", "transforms")
# Of a text detector's mask, and of PaddleDetection's boxes.
_THRESHOLDS = ("thresh", "draw_threshold")


class _Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    """With limits, since deep nesting overflows the parser's stack, and merged aliases multiply."""

    depth = 0

    def descend_resolver(self, *_: object) -> None:
        self.depth += 1
        if self.depth > _MOST_DEPTH:
            raise ValueError(f"it nests more than {_MOST_DEPTH} deep")

    def ascend_resolver(self) -> None:
        self.depth -= 1

    def flatten_mapping(self, node: yaml.MappingNode) -> None:
        super().flatten_mapping(node)
        if len(node.value) > _MOST_MERGED:
            raise ValueError("it merges too many entries")


_Loader.add_constructor("tag:yaml.org,2002:python/tuple", yaml.SafeLoader.construct_yaml_seq)


def read(path: str) -> Settings:
    try:
        content = _content(path)
        entries = [*_entries([*yaml.compose_all(content, _Loader)], set())]
    except (OSError, ValueError, yaml.YAMLError) as error:
        cause = getattr(error, "strerror", None) or " ".join(str(error).replace('in "<byte string>", ', "at ").split())
        return Settings(warnings=[f"cannot read {path}, so its dictionary and labels are not stored: {cause}"])
    settings = Settings(normalisation=_normalisation(entries), steps=_steps(entries), threshold=_threshold(entries))
    lines = re.split("\r\n|[\n\r\x85\u2028\u2029]", content.decode(errors="replace"))
    for key, node in entries:
        if key in _METADATA_KEYS and _METADATA_KEYS[key] not in settings.metadata:
            try:
                if text := _as_lines(node, lines):
                    settings.metadata[_METADATA_KEYS[key]] = text
            except ValueError as error:
                settings.warnings.append(f"`{key}` of {path} is not stored: {error}")
    return settings


def _content(path: str) -> bytes:
    if not (os.path.isfile(path) and os.path.getsize(path)):
        raise ValueError("it is empty, or not a file")
    if os.path.getsize(path) > _MOST_BYTES:
        raise ValueError(f"it is larger than {_MOST_BYTES >> 20} MiB")
    content = Path(path).read_bytes()
    if content.startswith(b"version https://git-lfs"):
        raise ValueError("it is a Git LFS pointer")
    return content


def _entries(nodes: list[yaml.Node], seen: set[yaml.Node]) -> Iterator[tuple[str, yaml.Node]]:
    """The keys and values of all mappings, at any depth. A mapping with a `type` also stands under that name."""
    for node in nodes:
        if isinstance(node, yaml.ScalarNode) or node in seen:
            continue
        seen.add(node)
        children = node.value
        if isinstance(node, yaml.MappingNode):
            mapping = {key.value: value for key, value in node.value if isinstance(key, yaml.ScalarNode)}
            yield from mapping.items()
            if isinstance(mapping.get("type"), yaml.ScalarNode):
                yield mapping["type"].value, node
            children = [value for _, value in node.value]
        yield from _entries(children, seen)


def _as_lines(node: yaml.Node, lines: list[str]) -> str:
    if not isinstance(node, yaml.SequenceNode):
        is_tokenizer = isinstance(node, yaml.MappingNode) and any("tokenizer" in key.value for key, _ in node.value)
        if is_tokenizer or node.tag.endswith(":null"):  # a formula recogniser has the first
            return ""
        raise ValueError(f"line {node.start_mark.line + 1} does not start a list")
    entries = [_as_written(entry, lines) for entry in node.value]
    if sum(map(len, entries)) > _MOST_BYTES:
        raise ValueError(f"its aliases expand to more than {_MOST_BYTES >> 20} MiB")
    text = "\n".join(entries)
    if text.splitlines() != entries:  # as RapidOCR splits it: one line more or less would shift every later class
        raise ValueError("its entries do not fit one to a line")
    return text


def _as_written(entry: yaml.Node, lines: list[str]) -> str:
    """An entry is text, also where it looks like a number or a truth value, or omits the quotes that `[UNK]` needs."""
    first = entry.start_mark.line
    if isinstance(entry, yaml.ScalarNode) and entry.value and entry.end_mark.line == first:
        return str(entry.value)
    later = [line.strip() for line in lines[first + 1 : entry.end_mark.line + bool(entry.end_mark.column)]]
    if isinstance(entry, yaml.ScalarNode) and (entry.value or entry.style in ("'", '"')):
        if not any(line.startswith("- ") for line in later):  # or a lone quote has swallowed them
            return str(entry.value)
    elif not any(line and not line.startswith("#") for line in later[:-1]):
        written = re.fullmatch(r" *- +(\S.*?) *", "".join(lines[first : first + 1]))
        if written:
            return written[1]
    raise ValueError(f"the entry on line {first + 1} needs quotes")


def _steps(entries: list[tuple[str, yaml.Node]]) -> list[tuple[str, dict[str, object]]]:
    """A step is `{name: settings}`, or its settings with a `type`."""
    lists = [node for key, node in entries if key in _LISTS_OF_STEPS and isinstance(node, yaml.SequenceNode)]
    steps = []
    for node in lists[0].value if lists else ():
        try:
            step = _Loader("").construct_document(node)
            ((name, settings),) = [(step["type"], step)] if "type" in step else step.items()
            steps.append((str(name), dict(settings or {})))
        except (AttributeError, TypeError, ValueError, RecursionError, yaml.YAMLError):
            steps.append((f"the step on line {node.start_mark.line + 1}", {}))
    return steps


def _threshold(entries: list[tuple[str, yaml.Node]]) -> float:
    for key, node in entries:
        if key in _THRESHOLDS and isinstance(node, yaml.ScalarNode):
            with suppress(ValueError):
                if 0 < float(node.value) < 1:
                    return float(node.value)
    return Settings.threshold


def _normalisation(entries: list[tuple[str, yaml.Node]]) -> "_core.Normalisation | None":
    modes = [node.value for key, node in entries if key == "img_mode" and isinstance(node, yaml.ScalarNode)]
    order = "BGR" if "BGR" in unicodedata.normalize("NFKC", " ".join(modes)).upper() else "RGB"
    for name, node in entries:
        if name in NORMALISING_STEPS:
            with suppress(TypeError, ValueError, RecursionError, yaml.YAMLError):
                if found := _core.normalisation(name, _Loader("").construct_document(node) or {}, order):
                    return found
    return None
