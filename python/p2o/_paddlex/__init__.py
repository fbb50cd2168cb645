"""PaddleX publishes models as `config.json` with safetensors. Its own classes hold their graph, so they are exported.

Nothing in the folder is run as code, and nothing is downloaded: `config.json` only chooses among the classes below.
"""

import json
import os
import reprlib
import shutil
from importlib.util import find_spec
from pathlib import Path

from .. import _core
from .._errors import ConversionError, Problem, refusal
from .._runtimes.child import Child, ChildError
from .families import CONFIG, FAMILIES, WEIGHTS, Family

_INSTALL = "pip install paddlepaddle setuptools 'paddlex>=3.7' safetensors"


def export_folder(folder: str, scratch: str) -> list[str]:
    """Saves the model in `scratch`, with its settings beside it, as PaddleX's own export would. Gives the warnings."""
    family = _family_of(folder)
    if not all(map(find_spec, ("paddle", "paddlex", "safetensors"))):
        message = f"{folder} holds weights and no graph, and only PaddleX's own classes can build that"
        raise refusal("missing-package", message, _INSTALL, file=folder)
    # An index would make PaddleX load the files that it names, whatever their format.
    if any(name.endswith(".index.json") for name in os.listdir(folder)):
        message = f"{folder} has an index of several weights files"
        raise refusal("cannot-export", message, f"keep all weights in {WEIGHTS}, without an index", file=folder)
    try:
        with Child() as child:
            problems, warnings = child.call(_save, family, folder, scratch)
    except ChildError as error:
        message = f"PaddleX cannot build {family.class_name} from {folder}: {error}"
        raise refusal(
            "cannot-export", message, f"check the download, and that this works: {_INSTALL}", file=folder
        ) from None
    if problems:
        raise ConversionError(problems)
    for name in filter(_core.is_side_file, os.listdir(folder)):
        if os.path.isfile(os.path.join(folder, name)):
            shutil.copyfile(os.path.join(folder, name), os.path.join(scratch, name))
    return warnings


def _family_of(folder: str) -> Family:
    path = os.path.join(folder, CONFIG)
    try:
        config = json.loads(Path(path).read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise refusal("unreadable-file", f"cannot read {path}: {error}", "download it again", file=path) from None
    model_type = config.get("model_type") if isinstance(config, dict) else None
    if not (isinstance(model_type, str) and model_type in FAMILIES):
        shown = reprlib.repr(model_type)
        message = f"{folder} holds weights and no graph, and p2o knows no class for the model type {shown}"
        advice = f"build the layer in Python and call p2o.export. The known types are {', '.join(FAMILIES)}"
        raise refusal("not-a-model", message, advice, file=path)
    return FAMILIES[model_type]


def _save(family: Family, folder: str, scratch: str) -> tuple[list[Problem], list[str]]:
    """In the child process, since importing PaddleX sets up its logging and its caches."""
    os.environ["PADDLE_PDX_CACHE_HOME"] = os.path.join(scratch, "cache")
    os.environ["PADDLE_PDX_DISABLE_MODEL_SOURCE_CHECK"] = "True"
    os.environ["HF_HUB_OFFLINE"] = "1"
    from .layers import save

    try:
        return [], save(family, folder, os.path.join(scratch, "inference"))
    except ConversionError as error:
        return error.problems, []
