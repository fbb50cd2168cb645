"""The files that go with a model, and what becomes of them in an output folder."""

import filecmp
import json
import os
import re
import zlib
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from ._errors import refusal, unreadable

MODEL_IN_FOLDER = "inference.onnx"  # the name that PaddleX and PaddleOCR look for
RECORD_KEY = "p2o.side_files"  # in the model's metadata: the checksum of each file that was put beside it

# The files by which PaddleX, PaddleDetection and PaddleSeg run the model in a folder.
_SETTINGS = ("inference.yml", "infer_cfg.yml", "deploy.yaml", "scaler.pkl")
_SIDE_FILE = re.compile(
    r"""inference\.yml | infer_cfg\.yml | deploy\.yaml | scaler\.pkl
    | (config|generation_config|preprocessor_config|tokenizer|tokenizer_config|special_tokens_map|added_tokens)\.json
    | vocab\.(txt|json) | merges\.txt | (spiece|sentencepiece(\.bpe)?|tokenizer)\.model
    | (\w[\w-]*[_-])?(dict|labels?|label_list)(_v?\d+)?\.txt | ppocr_keys\w*\.txt""",
    re.VERBOSE,
)
_PREPROCESSING = re.compile(rb"normaliz|pre_?process|resizeimg|transform(s|_ops)\b", re.IGNORECASE)


def belongs_to_a_model(name: str) -> bool:
    return bool(_SIDE_FILE.fullmatch(name)) or name.endswith((".json", ".pdmodel", ".pdiparams"))


def side_files(graph: str, *, is_alone: bool) -> list[str]:
    """The settings, dictionaries and scalers beside a graph file. `is_alone` if no other model lies there."""
    folder = os.path.dirname(graph)
    names = [*_SETTINGS]
    if is_alone:  # or no other name tells whose it is
        with suppress(OSError):
            names = sorted(filter(_SIDE_FILE.fullmatch, os.listdir(folder or ".")))
    if names == ["config.json"] and not re.search(rb'"(Global|model_type|architectures)"', _read(folder, names[0])):
        return []  # any project has such a file
    paths = [os.path.join(folder, name) for name in names]
    return [path for path in paths if os.path.isfile(path) and path != graph]


def tells_to_preprocess(path: str) -> bool:
    return path.endswith((".yml", ".yaml", "config.json")) and bool(_PREPROCESSING.search(_read(path)))


@dataclass
class FolderPlan:
    copies: dict[str, str] = field(default_factory=dict)  # each side file's source, by its new path
    stale: list[str] = field(default_factory=list)  # what an earlier conversion put there for another model
    record: dict[str, int] = field(default_factory=dict)


def plan_folder(folder: str, sources: Iterable[str]) -> FolderPlan:
    """Refuses if a file that no conversion put there would be replaced, or be taken for this model's."""
    by_name = {os.path.basename(source): source for source in sources}
    ours = _earlier_copies(folder)
    plan = FolderPlan()
    for name in sorted({*by_name, *ours, *_SETTINGS}):
        path = os.path.join(folder, name)
        source = by_name.get(name)
        is_there = os.path.lexists(path)
        if source and os.path.exists(path) and os.path.samefile(source, path):
            continue
        if is_there and name not in ours:
            if source and os.path.isfile(path) and filecmp.cmp(source, path, shallow=False):
                continue
            harm = "would be replaced" if source else "would be taken for the new file's settings"
            advice = f"move it away, choose another folder, or write only the model, with -o DIR/{MODEL_IN_FOLDER}"
            raise refusal("unwritable-file", f"{path} is not as a conversion left it, and {harm}", advice, file=path)
        if source:
            plan.copies[path] = source
            plan.record[name] = zlib.crc32(_read(source))
        elif is_there:
            plan.stale.append(path)
    return plan


def _earlier_copies(folder: str) -> set[str]:
    """The files that came with the ONNX file that is there now, and have not been changed since."""
    model = os.path.join(folder, MODEL_IN_FOLDER)
    if not os.path.isfile(model):
        return set()
    import onnx

    with suppress(Exception):
        entries = onnx.load(model, load_external_data=False).metadata_props
        record = json.loads({entry.key: entry.value for entry in entries}[RECORD_KEY])
        return {
            name
            for name, checksum in record.items()
            if _SIDE_FILE.fullmatch(name)
            and Path(folder, name).is_file()
            and zlib.crc32(_read(folder, name)) == checksum
        }
    return set()


def _read(*parts: str) -> bytes:
    path = Path(*parts)
    try:
        return path.read_bytes() if path.is_file() else b""
    except OSError as error:
        raise unreadable(str(path), error) from None
