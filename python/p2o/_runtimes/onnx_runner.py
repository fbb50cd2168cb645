"""Runs an ONNX file in a runtime, which holds it in a child process."""

import os
import tempfile
from collections.abc import Mapping
from typing import Any

import numpy as np

from .._errors import refusal
from . import onnx_file
from .child import Child, ChildError
from .onnx_file import HELD, OnnxFile
from .runtime import Array, Feeds, Runtime, session_notes

_loaded: dict[str, Any] = {}  # in the child


def describe(child: Child, path: str, label: str) -> OnnxFile:
    try:
        file = child.call(onnx_file.describe, path)
    except ChildError as error:
        raise refusal("bad-onnx", f"{label} is not an ONNX file, or is damaged: {error}") from None
    if not file.outputs:
        raise refusal("bad-onnx", f"{label} is not an ONNX model: it has no outputs")
    return file


class OnnxRunner:
    def __init__(self, child: Child, runtime: Runtime, path: str, file: OnnxFile, label: str, scratch: str) -> None:
        self.runtime = runtime
        self.file = file
        self.notes: list[str] = []
        self._child = child
        self._path = path
        self._label = label
        self._scratch = scratch
        self._loaded_edits: object = None

    def run(self, names: list[str], feeds: Mapping[str, Array], held: Feeds | None = None) -> list[Array]:
        """Raises `ChildError` if the model fails on the inputs.

        `names` may include inner values. What reads a value in `held` gets that array, and not what the file computes.
        """
        held = held or {}
        inner = [name for name in names if name not in self.file.outputs]
        edits = inner, {name: array.shape for name, array in held.items()}
        try:
            if self._loaded_edits != edits:
                self._load(inner, held)
                self._loaded_edits = edits
            stand_ins = {name + HELD: array for name, array in held.items()}
            outputs = self._child.call(run_in_child, names, {**feeds, **stand_ins})
            if not (inner or held):
                self.notes = [*dict.fromkeys(self.notes + self._child.call(notes_in_child))]
            return outputs
        except ChildError:
            self._loaded_edits = None  # the process may be gone
            raise

    def first_after_rounding(self, shown: set[str]) -> list[str]:
        return self._child.call(onnx_file.first_after_rounding, self._path, shown)

    def _load(self, inner: list[str], held: Feeds) -> None:
        try:
            self._child.call(load_in_child, self.runtime, self._path, self._scratch, inner, held)
        except ChildError as error:
            if inner or held:
                raise
            raise refusal("bad-onnx", f"{self.runtime.title} cannot load {self._label}: {error}") from None


def load_in_child(runtime: Runtime, path: str, scratch: str, shown: list[str], held: Feeds) -> None:
    _loaded.clear()
    session_notes.clear()
    folder = _loaded["folder"] = tempfile.TemporaryDirectory(dir=scratch)
    if shown or held:
        edited_path = os.path.join(folder.name, "edited.onnx")
        onnx_file.write_edited(path, edited_path, shown, held)
        path = edited_path
    _loaded["session"] = runtime.load(path, tempfile.mkdtemp(dir=folder.name))


def run_in_child(names: list[str], feeds: Feeds) -> list[Array]:
    return [np.asarray(value) for value in _loaded["session"](names, feeds)]


def notes_in_child() -> list[str]:
    return session_notes
