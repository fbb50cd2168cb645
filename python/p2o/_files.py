"""Finds a model's two files from whatever the user named."""

from __future__ import annotations

import os
from collections.abc import Iterable
from contextlib import ExitStack
from itertools import islice
from pathlib import Path

from . import _core, _option_values, _paddle2, _sniff
from ._declaring import attempt
from ._errors import ConversionError, Problem, refusal, unreadable
from ._options import PathArg
from ._text import listed, replaced

_SIDE_SUFFIXES = (".yml", ".yaml", ".json", ".txt", ".pkl", ".model")
_PADDLEX_FILES = ("inference.yml", "scaler.pkl")
_MOST_DEPTH = 3
_MOST_FOLDERS = 1000
_GRAPH_SUFFIXES = (".json", ".pdmodel")
_PADDLE1_GRAPHS = ("__model__", "model")
_PADDLE1_WEIGHTS = ("__params__", "params")


def checked_path(option: str, path: object) -> str:
    return str(attempt(option, _option_values.path, path))


class ModelFiles:
    """A model on disk. Inside `with`, the core's refusals become our own."""

    def __init__(self, model: PathArg, params: PathArg | None = None, *, needs_weights: bool = True) -> None:
        model = checked_path("MODEL", model)
        self.default_output: str | None = _default_output(model)
        self.archive: str | None = None
        self.aliases: dict[str, str] = {}  # what to call each temporary path
        self.source = self.graph = _find_graph(model)
        self.params = os.fspath(params or _params_beside(self.source))
        self.is_paddle2 = _check_graph(self.source, self.params) == _sniff.PADDLE2_GRAPH
        # Only the core can tell whether a model has weights, so a missing default file is its to report.
        has_file_per_weight = self.is_paddle2 and os.path.isdir(self.params)
        if needs_weights and not has_file_per_weight and (params or os.path.lexists(self.params)):
            _check_params(self.params)
        self._scratch = ExitStack()

    def __enter__(self) -> ModelFiles:
        return self

    def follow_names(self, names: Iterable[str]) -> None:
        """Inside `with`: if these name values as Paddle's translator numbers them, `graph` becomes its translation."""
        if self.is_paddle2 and (name := _paddle2.translators_name(self.source, names)):
            self.graph = self._scratch.enter_context(_paddle2.translated(self.source, name))
            self.is_paddle2 = False

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        self._scratch.close()
        if isinstance(error, _core.Refusal):
            raise ConversionError(self.problems(error.args[0])) from None

    def shown(self, text: str) -> str:
        return replaced(text, self.aliases)

    def side_files(self) -> list[str]:
        """The settings, dictionaries and scalers that came with the model."""
        folder = os.path.dirname(self.source)
        try:
            names = sorted(os.listdir(folder or "."))
        except OSError:
            names = [*_PADDLEX_FILES]
        if len(_models_among(folder, names)) > 1:  # no other name tells whose it is
            names = [*_PADDLEX_FILES]
        paths = [os.path.join(folder, name) for name in names if name.endswith(_SIDE_SUFFIXES) and name[0] != "."]
        return [
            path for path in paths if os.path.isfile(path) and not _is_kind(path, _sniff.GRAPH) and path != self.source
        ]

    def problems(self, found: Iterable[_core.ProblemFields]) -> list[Problem]:
        """The core's problems, with what only the folder can tell."""
        problems = [Problem(**fields) for fields in found]
        for problem in problems:
            if problem.file == self.graph or (problem.file is None and problem.index is not None):
                problem.file = self.source
            if problem.code == "not-a-model":
                problem.help = _advice_on_neighbours(self.source) or problem.help
        return problems


def _default_output(model: str) -> str:
    """`model`'s name with `.onnx`."""
    if os.path.isdir(model) and not _with_suffix(model):
        folder = os.path.normpath(model)
        return (os.path.abspath(folder) if os.path.basename(folder) in (".", "..") else folder) + ".onnx"
    return (os.path.splitext(model)[0] if os.path.isfile(model) else model) + ".onnx"


def _with_suffix(prefix: str) -> str | None:
    return next((prefix + suffix for suffix in _GRAPH_SUFFIXES if os.path.isfile(prefix + suffix)), None)


def _find_graph(model: str) -> str:
    if os.path.exists(model) and not os.path.isdir(model):
        return model
    if graph := _with_suffix(model):
        return graph
    if os.path.isdir(model):
        return _only_model_in(model)
    if os.path.isfile(model + ".pdparams"):
        return model + ".pdparams"  # for its own message
    if os.path.islink(model):
        raise refusal("unreadable-file", f"{model} is a link to {os.readlink(model)}, which does not exist", file=model)
    try:
        os.stat(model)
    except PermissionError as error:
        raise unreadable(model, error) from None
    except OSError:
        pass
    advice = "give a .json or .pdmodel file, the prefix given to paddle.jit.save, or a folder with one model"
    raise refusal("unreadable-file", f"{model} does not exist", _advice_on_neighbours(model) or advice, file=model)


def _only_model_in(folder: str) -> str:
    try:
        names = sorted(os.listdir(folder))
    except OSError as error:
        raise unreadable(folder, error) from None
    models = _models_among(folder, names) or _models_below(folder)
    if len(models) == 1:
        return models[0]
    if models:
        raise refusal(
            "several-models",
            f"{folder} holds several models: {listed(models)}",
            "name one, or name each and give -o DIR/",
            file=folder,
        )
    if checkpoint := next((name for name in names if name.endswith(".pdparams")), None):
        return os.path.join(folder, checkpoint)  # for its own message
    advice = "paddle.jit.save writes a model as NAME.json and NAME.pdiparams"
    raise refusal("not-a-model", f"{folder} holds no Paddle model (.json or .pdmodel)", advice, file=folder)


def _models_below(top: str) -> list[str]:
    """A download wraps the model's folder in one or two more."""
    models = []
    for folder, inner, names in islice(os.walk(top), _MOST_FOLDERS):
        is_deepest = len(Path(folder).relative_to(top).parts) == _MOST_DEPTH
        inner[:] = [] if is_deepest else sorted(name for name in inner if not name.startswith((".", "__MACOSX")))
        models += _models_among(folder, sorted(names))
    return models


def _models_among(folder: str, names: list[str]) -> list[str]:
    by_stem: dict[str, str] = {}
    for name in names:  # sorted, so that NAME.json wins over NAME.pdmodel
        stem, suffix = os.path.splitext(name)
        path = os.path.join(folder, name)
        if name.startswith("._") or not (suffix in _GRAPH_SUFFIXES or name in _PADDLE1_GRAPHS):
            continue
        if name == "model" and not _is_kind(path, _sniff.PADDLE2_GRAPH):
            continue
        if suffix != ".json" or stem + ".pdiparams" in names or _is_kind(path, _sniff.GRAPH):
            by_stem.setdefault(stem, path)
    return list(by_stem.values())


def _is_kind(path: str, kind: str) -> bool:
    try:
        return _sniff.kind_of(path) == kind
    except ConversionError:
        return False


def _advice_on_neighbours(path: str) -> str | None:
    folder = os.path.dirname(path)
    try:
        names = sorted(os.listdir(folder or "."))
    except OSError:
        return None
    models = [model for model in _models_among(folder, names) if os.path.basename(model) != os.path.basename(path)]
    if not models:
        return None
    return f"the model beside it is {models[0]}" if len(models) == 1 else f"the models beside it are {listed(models)}"


def _params_beside(graph: str) -> str:
    folder, name = os.path.split(graph)
    usual = os.path.splitext(graph)[0] + ".pdiparams"
    if not _is_kind(graph, _sniff.PADDLE2_GRAPH):
        return usual
    older = [os.path.join(folder, own) for own in _PADDLE1_WEIGHTS]
    missing = (folder or ".") if name in _PADDLE1_GRAPHS else usual  # Paddle 1 also saved one file for each weight
    return next(filter(os.path.isfile, [*older, usual] if name == "__model__" else [usual, *older]), missing)


def _check_graph(graph: str, params: str) -> str:
    kind = _sniff.kind_of(graph)
    if kind == _sniff.WEIGHTS:
        if os.path.isfile(params) and _sniff.kind_of(params) in (_sniff.GRAPH, _sniff.PADDLE2_GRAPH):
            message = f"the two files are swapped: {graph} holds the weights, and {params} the graph"
            raise refusal("not-a-model", message, f"give {params} as the model", file=graph)
        advice = _advice_on_neighbours(graph) or "give the .json or .pdmodel file that was saved with it"
        raise refusal("not-a-model", f"{graph} holds a model's weights, not its graph", advice, file=graph)
    if kind in _sniff.MISTAKES:
        what, advice = _sniff.MISTAKES[kind]
        if kind == _sniff.CHECKPOINT and (neighbours := _advice_on_neighbours(graph)):
            advice = f"{advice}; {neighbours}"
        raise refusal("not-a-model", f"{graph} {what}", advice, file=graph)
    if kind == _sniff.UNKNOWN and graph.endswith((".pdmodel", "__model__")):
        message = f"{graph} does not start as a Paddle 2 model does: it is damaged, encrypted or something else"
        raise refusal("not-a-model", message, "download or export it again", file=graph)
    return kind


def _check_params(params: str) -> None:
    kind = _sniff.kind_of(params)
    if kind in (_sniff.GRAPH, _sniff.PADDLE2_GRAPH):
        advice = "the weights are the .pdiparams file that was saved with it"
        raise refusal("bad-weights", f"{params} holds a model's graph, not its weights", advice, file=params)
    if kind in _sniff.MISTAKES and kind != "empty":  # empty is right for a model without weights
        what, advice = _sniff.MISTAKES[kind]
        raise refusal("bad-weights", f"{params} {what}", advice, file=params)
