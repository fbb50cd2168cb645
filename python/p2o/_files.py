"""Finds a model's two files from whatever the user named."""

from __future__ import annotations

import os
from collections.abc import Iterable
from itertools import islice
from pathlib import Path

from . import _core, _option_values, _sniff
from ._declaring import attempt
from ._errors import ConversionError, Problem, refusal, unreadable
from ._options import PathArg
from ._text import listed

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
        self.graph = _find_graph(model)
        self.params = os.fspath(params or _params_beside(self.graph))
        self.is_paddle2 = _check_graph(self.graph, self.params) == _sniff.PADDLE2_GRAPH
        # Only the core can tell whether a model has weights, so a missing default file is its to report.
        has_file_per_weight = self.is_paddle2 and os.path.isdir(self.params)
        if needs_weights and not has_file_per_weight and (params or os.path.lexists(self.params)):
            _check_params(self.params)

    def __enter__(self) -> ModelFiles:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if isinstance(error, _core.Refusal):
            raise ConversionError(self.problems(error.args[0])) from None

    def is_alone(self) -> bool:
        folder = os.path.dirname(self.graph)
        try:
            return len(_models_among(folder, sorted(os.listdir(folder or ".")))) <= 1
        except OSError:
            return False

    def problems(self, found: Iterable[_core.ProblemFields]) -> list[Problem]:
        """The core's problems, with what only the folder can tell."""
        problems = [Problem(**fields) for fields in found]
        for problem in problems:
            if problem.file == self.graph or (problem.file is None and problem.index is not None):
                problem.file = self.graph
            if problem.code == "not-a-model":
                problem.help = _advice_on_neighbours(self.graph) or problem.help
        return problems


def default_output_of(model: str) -> str:
    """`model`'s name with `.onnx`."""
    if os.path.isdir(model) and not _with_suffix(model):
        folder = os.path.normpath(model)
        return (os.path.abspath(folder) if os.path.basename(folder) in (".", "..") else folder) + ".onnx"
    return (os.path.splitext(model)[0] if os.path.isfile(model) else model) + ".onnx"


def _with_suffix(prefix: str) -> str | None:
    paths = [prefix + suffix for suffix in _GRAPH_SUFFIXES if os.path.isfile(prefix + suffix)]
    graphs = [path for path in paths if _is_kind(path, _sniff.GRAPH) or _is_kind(path, _sniff.PADDLE2_GRAPH)]
    is_unrelated = os.path.isdir(prefix) and not os.path.exists(prefix + ".pdiparams")
    return next(iter(graphs or ([] if is_unrelated else paths)), None)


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
            by_stem.setdefault(stem, _with_suffix(os.path.join(folder, stem)) or path)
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
