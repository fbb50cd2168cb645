"""Reads the OCR dictionary and the class labels from the `inference.yml` of a PaddleX or PaddleOCR download."""

import os

FILE_NAME = "inference.yml"

_METADATA_KEYS = {"character_dict": "character", "label_list": "labels"}
_MOST_BYTES = 16 << 20
_MOST_DEPTH = 64


def path_beside(graph: str) -> str:
    return os.path.join(os.path.dirname(graph), FILE_NAME)


def read_metadata(path: str) -> tuple[dict[str, str], list[str]]:
    """The metadata in the file, if there is one, and warnings."""
    if not os.path.lexists(path):
        return {}, []
    try:
        lists = _wanted_lists(_read(path))
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or " ".join(str(error).split())
        return {}, [f"cannot read {path}, so its dictionary and labels are not stored: {cause}"]
    metadata, warnings = {}, []
    for key, entries in lists.items():
        text = "\n".join(entries)
        # Readers use `splitlines`. One line more or less would shift every later class.
        if text.splitlines() == entries:
            metadata[_METADATA_KEYS[key]] = text
        else:
            warnings.append(f"`{key}` of {path} is not stored: its entries do not fit one to a line")
    return metadata, warnings


def _read(path: str) -> bytes:
    if not os.path.isfile(path):
        raise ValueError("it is not a file")
    with open(path, "rb") as file:
        content = file.read(_MOST_BYTES + 1)
    if len(content) > _MOST_BYTES:
        raise ValueError(f"it is larger than {_MOST_BYTES >> 20} MiB")
    if content.startswith(b"version https://git-lfs"):
        raise ValueError("it is a Git LFS pointer")
    return content


def _wanted_lists(content: bytes) -> dict[str, list[str]]:
    """Walks the parser's events: every scalar stays a string, no tag runs, no alias expands and nothing recurses."""
    import yaml

    found: dict[str, list[str]] = {}
    anchored: dict[str | None, list[str] | str | None] = {}
    # The items so far of each open collection, a mapping's being keys and values in turn; None for a nested one.
    items: list[str | None] = []
    parents: list[tuple[list[str | None], bool, str | None]] = []
    in_mapping = False

    def add(value: list[str] | str | None) -> None:
        key = items[-1] if in_mapping and len(items) % 2 else None
        if key in _METADATA_KEYS and isinstance(value, list) and value:
            found.setdefault(key, value)
        items.append(value if isinstance(value, str) else None)

    parser = getattr(yaml, "CBaseLoader", yaml.BaseLoader)(content)
    try:
        for event in iter(parser.get_event, None):
            if type(event) is yaml.ScalarEvent:
                items.append(event.value)
                anchored[event.anchor] = event.value
            elif isinstance(event, yaml.CollectionStartEvent):
                if len(parents) == _MOST_DEPTH:
                    raise ValueError(f"it nests more than {_MOST_DEPTH} deep")
                parents.append((items, in_mapping, event.anchor))
                items, in_mapping = [], isinstance(event, yaml.MappingStartEvent)
            elif isinstance(event, yaml.CollectionEndEvent):
                strings = [item for item in items if item is not None]
                value = strings if not in_mapping and len(strings) == len(items) else None
                items, in_mapping, anchor = parents.pop()
                anchored[anchor] = value
                add(value)
            elif isinstance(event, yaml.AliasEvent):
                add(anchored.get(event.anchor))
    except yaml.YAMLError as error:
        raise ValueError(str(error).replace('in "<byte string>", ', "at ")) from None
    if any(sum(map(len, entries)) > _MOST_BYTES for entries in found.values()):
        raise ValueError(f"its aliases expand to more than {_MOST_BYTES >> 20} MiB")
    return found
