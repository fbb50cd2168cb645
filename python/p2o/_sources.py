"""Opens a model in whatever form it was given: files, an archive, or bytes in memory."""

import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from . import _option_values, _sniff
from ._declaring import attempt
from ._errors import ConversionError, refusal
from ._files import ModelFiles
from ._options import ModelArg
from ._text import replaced

_ARCHIVE_SUFFIX = re.compile(r"(\.tar)?\.(tar|tgz|gz|xz|bz2|zip)$", re.IGNORECASE)


@contextmanager
def opened(model: ModelArg, params: ModelArg | None = None, *, needs_weights: bool = True) -> Iterator[ModelFiles]:
    """What is not yet a file lies in a private temporary folder meanwhile. No message names that folder."""
    given: str | bytes = attempt("MODEL", _option_values.path_or_content, model)
    aliases: dict[str, str] = {}
    with ExitStack() as stack:

        def new_folder() -> str:
            return stack.enter_context(tempfile.TemporaryDirectory(prefix="p2o-"))

        def as_path(value: ModelArg, name: str, alias: str) -> str:
            if not isinstance(value, bytes):
                return os.fsdecode(value)
            try:
                path = os.path.join(new_folder(), name)
                Path(path).write_bytes(value)
            except OSError as error:
                message = f"cannot put {alias} in a temporary file: {error.strerror}"
                raise refusal("unwritable-file", message, "set TMPDIR to a folder with room for them") from None
            aliases[path] = alias
            return path

        try:
            path = named = as_path(given, "graph", "<the model's bytes>")
            if isinstance(given, bytes):
                aliases = {path + ".pdiparams": "<no params>"} | aliases
            weights = None if params is None else as_path(params, "weights", "<the weights' bytes>")
            if os.path.isfile(named) and _sniff.kind_of(named) == _sniff.ARCHIVE:
                from ._archives import unpack

                path = new_folder()
                aliases = {path: named} | aliases
                unpack(named, path)
            with ModelFiles(path, weights, needs_weights=needs_weights) as files:
                files.aliases = aliases
                if isinstance(given, bytes):
                    files.default_output = None
                elif path != named:
                    files.archive, files.default_output = named, _ARCHIVE_SUFFIX.sub("", named) + ".onnx"
                yield files
        except ConversionError as error:
            for problem in error.problems:
                problem.message = replaced(problem.message, aliases)
                problem.help, problem.file = (text and replaced(text, aliases) for text in (problem.help, problem.file))
            raise


def name_of(model: str) -> str:
    """What to call the folder for this model's output. Paddle's downloads all call their graph `inference`."""
    folder, name = os.path.split(os.path.abspath(model))
    if os.path.isdir(model):
        return name
    stem = re.sub(r"\.(json|pdmodel)$", "", _ARCHIVE_SUFFIX.sub("", name))
    is_generic = stem in ("inference", "model", "__model__") and not _ARCHIVE_SUFFIX.search(name)
    return (os.path.basename(folder) if is_generic else stem).strip(".") or "model"
