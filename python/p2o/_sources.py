"""Opens a model in whatever form it was given. The core finds its files; an archive is unpacked for it first."""

import os
import reprlib
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cached_property

from . import _core, _windows
from ._errors import NO_ROOM, ConversionError, bad_option, refusal

NORMALISING_STEPS = ("NormalizeImage", "Normalize", "RecResizeImg", "ClsResizeImg")
_LONGEST_PATH = 4096


@dataclass
class Settings:
    """What a model's `inference.yml` says."""

    metadata: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    normalisation: "_core.Normalisation | None" = None
    steps: list[tuple[str, dict[str, object]]] = field(default_factory=list)  # that prepare a picture
    threshold: float = 0.5  # over which a pixel of a mask, or the score of a box, counts


class Source:
    """An open model. What it unpacks lies in a private folder until `stack` closes, and no message names that."""

    def __init__(self, stack: ExitStack) -> None:
        self._stack = stack
        self.unpacked: dict[str | bytes, str] = {}  # the folder by the archive
        self.exported: dict[str, str] = {}  # the folder with a saved graph, by PaddleX's folder without one
        self.warnings: list[str] = []

    def open(self, model: object, params: object, reads_weights: bool) -> None:
        self._given = _path_or_content("MODEL", model)
        self.graph = self._outside_archive(self._given)
        if isinstance(self.graph, str) and params is None and (folder := _core.safetensors_folder(self.graph)):
            self.graph = self._export(folder)
        self.weights = None if params is None else _path_or_content("--params", params)
        if isinstance(self.weights, str) and not os.path.exists(self.weights):
            self.weights = self._outside_archive(self.weights)
        self.model = _core.Model(self.graph, self.weights, reads_weights=reads_weights)
        self._stack.callback(self.model.close)  # before the unpacked folder goes
        self.name = self.shown(self.model.graph_path or "<the model's bytes>")

    @cached_property
    def settings(self) -> Settings:
        path = self.model.graph_path and os.path.join(os.path.dirname(self.model.graph_path), "inference.yml")
        path = path and _windows.at_any_length(path)
        if not (path and os.path.lexists(path)):
            return Settings()
        from . import _inference_yml

        return _inference_yml.read(path)

    def default_output(self) -> str:
        if isinstance(self._given, bytes):
            raise bad_option("--output", "a model given as bytes has no name to give its file", "name the output")
        return _core.default_output(self._given)

    def shown(self, text: str) -> str:
        for folder, scratch in self.exported.items():
            text = text.replace(os.path.join(scratch, "inference.json"), folder).replace(scratch, folder)
        for archive, folder in self.unpacked.items():
            name = archive if isinstance(archive, str) else "<the model's bytes>"
            text = text.replace(_windows.verbatim(folder), name).replace(folder, name)
        return text

    def _export(self, folder: str) -> str:
        from ._paddlex import export_folder

        self.exported[folder] = self._stack.enter_context(temporary_folder())
        self.warnings += export_folder(folder, self.exported[folder])
        return self.exported[folder]

    def _outside_archive(self, given: str | bytes) -> str | bytes:
        split = _core.split_at_archive(given) if isinstance(given, str) else _core.is_archive(given) and (given, "")
        if not split:
            return given
        archive, inner = split
        if archive not in self.unpacked:
            from ._archives import unpack

            self.unpacked[archive] = self._stack.enter_context(temporary_folder())
            unpack(archive, self.unpacked[archive])
        return os.path.normpath(os.path.join(self.unpacked[archive], inner))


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
        folder = tempfile.mkdtemp(prefix="p2o-")
        yield _windows.in_ascii(folder)
    except OSError as error:
        if folder and error.errno not in NO_ROOM:
            raise
        advice = "set TMPDIR to a folder that you can write to, with room for the model"
        raise refusal("unwritable-file", f"cannot write temporary files: {error.strerror}", advice) from None
    finally:
        if folder:  # a virus scanner that holds a file open is no reason to fail
            shutil.rmtree(_windows.verbatim(folder), ignore_errors=True)


def checked_path(option: str, value: object) -> str:
    path = os.fspath(value) if isinstance(value, os.PathLike) else value
    if not (isinstance(path, str) and 0 < len(path) <= _LONGEST_PATH and "\0" not in path):
        raise bad_option(option, f"{reprlib.repr(path)} is not a path")
    _windows.check_name(option, path)
    return _windows.at_any_length(path)


def _path_or_content(option: str, value: object) -> str | bytes:
    return bytes(value) if isinstance(value, (bytes, bytearray, memoryview)) else checked_path(option, value)
