"""Opens a model in whatever form it was given. The core finds its files; an archive is unpacked for it first."""

import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path

from . import _core
from ._errors import NO_ROOM, ConversionError, bad_option, quoted, refusal
from ._settings import FILE_NAME, Settings

ARCHIVE_SUFFIX = re.compile(r"(\.tar)?\.(tar|tgz|gz|xz|bz2|zip)$", re.IGNORECASE)
_LONGEST_PATH = 4096


class Source:
    """An open model. What it unpacks lies in a private folder until `stack` closes, and no message names that."""

    def __init__(self, stack: ExitStack) -> None:
        self._stack = stack
        self.unpacked: dict[str | bytes, str] = {}  # the folder by the archive

    def open(self, model: object, params: object, reads_weights: bool) -> None:
        self.graph = self._outside_archive(_path_or_content("MODEL", model))
        self.weights = None if params is None else _path_or_content("--params", params)
        if isinstance(self.weights, str) and not os.path.exists(self.weights):
            self.weights = self._outside_archive(self.weights)
        self.model = _core.Model(self.graph, self.weights, reads_weights=reads_weights)
        self.name = self.shown(self.model.graph_path or "<the model's bytes>")

    @cached_property
    def settings(self) -> Settings:
        path = self.model.graph_path and os.path.join(os.path.dirname(self.model.graph_path), FILE_NAME)
        if not (path and os.path.lexists(path)):
            return Settings()
        from . import _inference_yml

        return _inference_yml.read(path)

    def shown(self, text: str) -> str:
        for archive, folder in self.unpacked.items():
            text = text.replace(folder, archive if isinstance(archive, str) else "<the model's bytes>")
        return text

    def _outside_archive(self, given: str | bytes) -> str | bytes:
        archive, inner = _split_at_archive(given) if isinstance(given, str) else (given, ())
        if not _core.is_archive(archive):
            return given
        if archive not in self.unpacked:
            from ._archives import unpack

            self.unpacked[archive] = self._stack.enter_context(temporary_folder())
            unpack(archive, self.unpacked[archive])
        return os.path.join(self.unpacked[archive], *inner)


@contextmanager
def opened(model: object, params: object = None, *, reads_weights: bool = True) -> Iterator[Source]:
    with ExitStack() as stack:
        source = Source(stack)
        try:
            source.open(model, params, reads_weights)
            yield source
        except ConversionError as error:
            for problem in error.problems:
                problem.message = source.shown(problem.message)
                problem.help = problem.help and source.shown(problem.help)
                problem.file = problem.file and source.shown(problem.file)
            raise


@contextmanager
def temporary_folder() -> Iterator[str]:
    import tempfile

    folder = None
    try:
        with tempfile.TemporaryDirectory(prefix="p2o-") as folder:
            yield folder
    except OSError as error:
        if folder and error.errno not in NO_ROOM:
            raise
        advice = "set TMPDIR to a folder that you can write to, with room for the model"
        raise refusal("unwritable-file", f"cannot write temporary files: {error.strerror}", advice) from None


def checked_path(option: str, value: object) -> str:
    path = os.fspath(value) if isinstance(value, os.PathLike) else value
    if not (isinstance(path, str) and 0 < len(path) <= _LONGEST_PATH and "\0" not in path):
        raise bad_option(option, f"{quoted(path)} is not a path")
    return path


def default_output(model: str) -> str:
    """`model`'s name with `.onnx`. For one of several models in an archive, that follows the archive's."""
    archive, inner = _split_at_archive(model)
    if _core.is_archive(archive):
        return re.sub(r"\.(json|pdmodel)$", "", "-".join([ARCHIVE_SUFFIX.sub("", archive), *inner])) + ".onnx"
    if os.path.isdir(model):
        folder = os.path.normpath(model)
        return (os.path.abspath(folder) if os.path.basename(folder) in (".", "..") else folder) + ".onnx"
    return (os.path.splitext(model)[0] if os.path.isfile(model) else model) + ".onnx"


def _path_or_content(option: str, value: object) -> str | bytes:
    return bytes(value) if isinstance(value, (bytes, bytearray, memoryview)) else checked_path(option, value)


def _split_at_archive(path: str) -> tuple[str, tuple[str, ...]]:
    """The file that `path` leads into, as `ocr.zip/det` does, and the steps from there. Otherwise `path` itself."""
    for outer in filter(os.path.isfile, Path(path).parents):
        if ".." not in (inner := Path(path).relative_to(outer).parts):
            return str(outer), inner
    return path, ()
