"""Paddle and ONNX Runtime, each holding one model in a process of its own."""

import os
from collections.abc import Mapping, Sequence

from .. import _core
from .._child import Child, ChildError
from .._errors import refusal
from .._files import ModelFiles
from . import in_child
from .in_child import Array


class PaddleRunner:
    def __init__(self, child: Child, files: ModelFiles, scratch: str) -> None:
        self.flow = _core.flow(files.graph, files.params)
        self._child = child
        self._files = files
        self._edited = os.path.join(scratch, "probed.json")

    def run(self, values: Sequence[int], feeds: Mapping[str, Array]) -> list[Array]:
        """Raises `ChildError` if Paddle rejects the inputs. Loads afresh, since a run can change weights in place."""
        with open(self._edited, "w", encoding="utf-8") as file:
            file.write(_core.probing(self._files.graph, values))
        try:
            self._child.call(in_child.load_in_paddle, self._edited, self._files.params, self.flow["parameters"])
        except ChildError as error:
            source = self._files.source
            message = f"Paddle cannot load {source}, so there is nothing to compare with: {error}"
            advice = "this is no mismatch; it may need a newer Paddle, or an op that the installed one lacks"
            raise refusal("cannot-verify", message, advice, file=source) from None
        return self._child.call(in_child.run_in_paddle, dict(feeds))


class OnnxRunner:
    def __init__(self, child: Child, source: str | bytes, label: str) -> None:
        self._child = child
        self._source = source
        self._label = label
        self._exposed: list[str] | None = None
        try:
            self.file = child.call(in_child.describe_onnx, source)
        except ChildError as error:
            raise refusal("bad-onnx", f"{label} is not an ONNX file, or is damaged: {error}") from None
        if not self.file.outputs:
            raise refusal("bad-onnx", f"{label} is not an ONNX model: it has no outputs")

    def run(self, names: list[str], feeds: Mapping[str, Array]) -> list[Array]:
        """Raises `ChildError` if the model fails on the inputs. `names` may include inner values."""
        inner = [name for name in names if name not in self.file.outputs]
        try:
            if self._exposed != inner:
                self._load(inner)
            return self._child.call(in_child.run_in_onnxruntime, names, dict(feeds))
        except ChildError:
            self._exposed = None  # the process may be gone
            raise

    def _load(self, inner: list[str]) -> None:
        try:
            self._child.call(in_child.load_in_onnxruntime, self._source, inner)
        except ChildError as error:
            if inner:
                raise
            raise refusal("bad-onnx", f"ONNX Runtime cannot load {self._label}: {error}") from None
        self._exposed = inner
