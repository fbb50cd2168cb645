"""Opens a model in whatever form it was given: files, an archive, or bytes in memory."""

from __future__ import annotations

import os
import re
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path

from . import _core, _model_folder, _option_values, _sniff
from ._declaring import attempt
from ._errors import NO_ROOM, ConversionError, Problem, refusal
from ._files import ModelFiles, default_output_of
from ._options import ModelArg, Options, checked
from ._settings import FILE_NAME, Settings
from ._text import replaced

_ARCHIVE_SUFFIX = re.compile(r"(\.tar)?\.(tar|tgz|gz|xz|bz2|zip)$", re.IGNORECASE)


class Source:
    """An open model, and what came with it."""

    def __init__(self, files: ModelFiles, archives: Iterable[str], aliases: Mapping[str, str]) -> None:
        self._files = files
        self._aliases = aliases
        self.name = files.graph
        self.is_paddle2 = files.is_paddle2
        self.paths = [files.graph, files.params, *archives]

    @cached_property
    def settings(self) -> Settings:
        path = os.path.join(os.path.dirname(self.name), FILE_NAME)
        if not os.path.lexists(path):
            return Settings()
        from . import _inference_yml

        return _inference_yml.read(path)

    @cached_property
    def _model(self) -> _core.Model:
        return _core.Model(self._files.graph, self._files.params)

    def side_files(self) -> list[str]:
        return _model_folder.side_files(self.name, is_alone=self._files.is_alone())

    def shown(self, text: str) -> str:
        return replaced(text, self._aliases)

    def problems(self, found: Iterable[_core.ProblemFields]) -> list[Problem]:
        return self._files.problems(found)

    def compile(self, options: Mapping[str, object]) -> _core.Plan:
        return self._model.compile(dict(options))

    def inspect(self, **options: object) -> _core.Inspection:
        return _core.Model(self._files.graph).inspect(checked(Options, options))

    def flow(self) -> _core.Flow:
        return self._model.flow()

    def probing(self, values: Sequence[int]) -> str:
        return self._model.probing(values)

    def on_disk(self, scratch: str) -> tuple[str, str]:
        """The graph and the weights, for Paddle."""
        return self._files.graph, self._files.params


@contextmanager
def temporary_folder() -> Iterator[str]:
    folder = None
    try:
        with tempfile.TemporaryDirectory(prefix="p2o-") as folder:
            yield folder
    except OSError as error:
        if folder and error.errno not in NO_ROOM:
            raise
        advice = "set TMPDIR to a folder that you can write to, with room for the model"
        raise refusal("unwritable-file", f"cannot write temporary files: {error.strerror}", advice) from None


@contextmanager
def opened(model: ModelArg, params: ModelArg | None = None, *, needs_weights: bool = True) -> Iterator[Source]:
    """What is not yet a file lies in a private temporary folder meanwhile. No message names that folder."""
    given: str | bytes = attempt("MODEL", _option_values.path_or_content, model)
    aliases: dict[str, str] = {}
    unpacked: dict[str, str] = {}
    with ExitStack() as stack:

        def as_path(value: ModelArg, name: str, alias: str) -> str:
            if isinstance(value, bytes):
                path = os.path.join(stack.enter_context(temporary_folder()), name)
                Path(path).write_bytes(value)
                aliases[path] = alias
                return path
            return os.fspath(value)

        def through_archive(path: str) -> str:
            archive, inner = _split_at_archive(path)
            if archive and archive not in unpacked:
                from ._archives import unpack

                unpacked[archive] = stack.enter_context(temporary_folder())
                aliases[unpacked[archive]] = aliases.get(archive, archive)
                unpack(archive, unpacked[archive])
            return str(Path(unpacked[archive], inner)) if archive else path

        try:
            path = as_path(given, "graph", "<the model's bytes>")
            weights = None if params is None else as_path(params, "weights", "<the weights' bytes>")
            if weights and not os.path.exists(weights):
                weights = through_archive(weights)
            with ModelFiles(through_archive(path), weights, needs_weights=needs_weights) as files:
                yield Source(files, unpacked, aliases)
        except ConversionError as error:
            for problem in error.problems:
                problem.message = replaced(problem.message, aliases)
                problem.help = problem.help and replaced(problem.help, aliases)
                problem.file = problem.file and replaced(problem.file, aliases)
            raise


def _split_at_archive(path: str) -> tuple[str, str]:
    """The archive that `path` is or leads into, if any, and the rest of `path`."""
    for outer in (Path(path), *Path(path).parents):
        if os.path.isfile(outer) and _sniff.kind_of(str(outer)) == _sniff.ARCHIVE:
            inner = Path(path).relative_to(outer)
            return ("", path) if ".." in inner.parts else (str(outer), "/".join(inner.parts))
    return "", path


def default_output(model: str) -> str:
    """`model`'s name with `.onnx`. For one of several models in an archive, that follows the archive's."""
    archive, inner = _split_at_archive(model)
    if not archive:
        return default_output_of(model)
    inner_names = Path(re.sub(r"\.(json|pdmodel)$", "", inner)).parts
    return "-".join([_ARCHIVE_SUFFIX.sub("", archive), *inner_names]) + ".onnx"


def name_of(model: str) -> str:
    """What to call the folder for this model's output. Paddle's downloads all call their graph `inference`."""
    folder, name = os.path.split(os.path.abspath(model))
    if os.path.isdir(model):
        return name
    stem = re.sub(r"\.(json|pdmodel)$", "", _ARCHIVE_SUFFIX.sub("", name))
    is_generic = stem in ("inference", "model", "__model__") and not _ARCHIVE_SUFFIX.search(name)
    return (os.path.basename(folder) if is_generic else stem).strip(".") or "model"
