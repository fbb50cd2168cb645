"""Paddle and the toolchain that runs the ONNX file, each holding one model in a process of its own."""

import os
from collections.abc import Iterable, Mapping, Sequence

from .. import _core
from .._child import Child, ChildError
from .._errors import refusal
from .._files import ModelFiles
from . import in_child, older_format
from .in_child import Array
from .toolchains import installed


class PaddleRunner:
    def __init__(self, child: Child, files: ModelFiles, scratch: str) -> None:
        self.flow = _core.Model(files.graph, files.params).flow()
        self._child = child
        self._files = files
        self._edited = os.path.join(scratch, "probed.json")

    def can_give(self, value: int) -> bool:
        return True

    def caveat(self, ops: Iterable[str]) -> str | None:
        """Why a mismatch may be Paddle's own."""
        return None

    def run(self, values: Sequence[int], feeds: Mapping[str, Array]) -> list[Array]:
        """Raises `ChildError` if Paddle rejects the inputs. Loads afresh, since a run can change weights in place."""
        with open(self._edited, "w", encoding="utf-8") as file:
            file.write(_core.Model(self._files.graph).probing(values))
        try:
            self._child.call(in_child.load_in_paddle, self._edited, self._files.params, self.flow["parameters"])
        except ChildError as error:
            source = self._files.source
            message = f"Paddle cannot load {source}, so there is nothing to compare with: {error}"
            advice = "this is no mismatch; it may need a newer Paddle, or an op that the installed one lacks"
            raise refusal("cannot-verify", message, advice, file=source) from None
        return self._child.call(in_child.run_in_paddle, dict(feeds))


class OlderPaddleRunner(PaddleRunner):
    """For the format of Paddle 1 and 2, where values are fetched by their variables' names."""

    def __init__(self, child: Child, files: ModelFiles, scratch: str) -> None:
        super().__init__(child, files, scratch)
        self._version, self._variables = self._load()

    def can_give(self, value: int) -> bool:
        return self.flow["origins"][value]["variable"] in self._variables

    def caveat(self, ops: Iterable[str]) -> str | None:
        return older_format.caveat(self._version, ops)

    def run(self, values: Sequence[int], feeds: Mapping[str, Array]) -> list[Array]:
        self._load()
        names = [str(self.flow["origins"][value]["variable"]) for value in values]
        try:
            return self._child.call(older_format.run, names, dict(feeds))
        except ChildError as error:
            if self._version.startswith("2."):
                raise
            unable = f"the installed Paddle {self._version} cannot run every file of the older format"
            raise ChildError(f"{error}. But {unable}; {older_format.ADVICE}") from None

    def _load(self) -> tuple[str, set[str]]:
        # Of separate files, the core has checked the names of those that are read, and no others.
        is_folder = os.path.isdir(self._files.params)
        weights = [name for name, is_read in self.flow["parameters"].items() if is_read or not is_folder]
        try:
            return self._child.call(older_format.load, self._files.graph, self._files.params, weights)
        except ChildError as error:
            source = self._files.source
            message = f"the installed Paddle cannot load {source}, which is in the older format: {error}"
            advice = f"this is no mismatch; {older_format.ADVICE}"
            raise refusal("cannot-verify", message, advice, file=source) from None


class OnnxRunner:
    def __init__(self, child: Child, target: str | None, source: str | bytes, label: str, scratch: str) -> None:
        if isinstance(source, bytes):
            content, source = source, os.path.join(scratch, "model.onnx")
            with open(source, "wb") as file:
                file.write(content)
        self._child = child
        self._source = source
        self._label = label
        self._scratch = scratch
        self._loaded: object = None
        try:
            self.file = child.call(in_child.describe_onnx, source)
        except ChildError as error:
            raise refusal("bad-onnx", f"{label} is not an ONNX file, or is damaged: {error}") from None
        if not self.file.outputs:
            raise refusal("bad-onnx", f"{label} is not an ONNX model: it has no outputs")
        self.toolchain = installed(target or self.file.target)

    def run(self, names: list[str], feeds: Mapping[str, Array], held: dict[str, Array] | None = None) -> list[Array]:
        """Raises `ChildError` if the model fails on the inputs.

        `names` may include inner values. What reads a value in `held` gets that array, and not what the file computes.
        """
        inner, held = [name for name in names if name not in self.file.outputs], held or {}
        edits = inner, {name: array.shape for name, array in held.items()}
        try:
            if self._loaded != edits:
                self._load(inner, held)
                self._loaded = edits
            more = {name + in_child.HELD: array for name, array in held.items()}
            return self._child.call(in_child.run_in_toolchain, names, {**feeds, **more})
        except ChildError:
            self._loaded = None  # the process may be gone
            raise

    def _load(self, inner: list[str], held: dict[str, Array]) -> None:
        try:
            self._child.call(in_child.load_in_toolchain, self.toolchain.load, self._source, self._scratch, inner, held)
        except ChildError as error:
            if inner or held:
                raise
            raise refusal("bad-onnx", f"{self.toolchain.title} cannot load {self._label}: {error}") from None
