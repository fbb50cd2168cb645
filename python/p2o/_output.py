"""Puts a converted model in place, so that the path holds the old file or the whole new one."""

from __future__ import annotations

import errno
import os
import shutil
import stat
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from ._core import Plan
from ._errors import ConversionError, refusal
from ._model_folder import MODEL_IN_FOLDER, FolderPlan, plan_folder
from ._sources import temporary_folder

Progress = Callable[[int, int], None]
Examine = Callable[[str], None]


class Destination:
    """Where a model goes. Checked before the work starts."""

    def __init__(self, path: str, inputs: Iterable[str], side_files: Iterable[str]) -> None:
        self._inputs = list(inputs)
        self._new_folders: list[Path] = []  # the innermost first
        self.folder = FolderPlan()
        self.path = path
        if is_folder(path):
            self.path = os.path.join(path, MODEL_IN_FOLDER)
            self._new_folders = [folder for folder in (Path(path), *Path(path).parents) if not os.path.lexists(folder)]
            self.folder = plan_folder(path, side_files)
            for replaced in (*self.folder.copies, *self.folder.stale):
                self._check_plain_file(replaced)
        path = self.path
        existing = self._checked(path)
        self._is_stream = existing is not None and (not stat.S_ISREG(existing.st_mode) or is_standard_output(path))
        # A link stays a link: the file that it points at is replaced.
        self._target = os.path.realpath(path) if os.path.islink(path) else path
        folder = os.path.dirname(self._target) or "."
        if not (self._is_stream or self._new_folders or os.path.isdir(folder)):
            raise refusal(
                "unwritable-file", f"cannot write {path}: there is no folder {folder}", "create it", file=path
            )

    def write(
        self, plan: Plan, external_data: bool, examine: Examine | None, progress: Progress | None
    ) -> tuple[int, str | None]:
        """Return the bytes written and the data file's path. `examine` sees the new file first, and may refuse it."""
        try:
            if self._is_stream:
                return self._write_stream(plan, external_data, examine, progress), None
            data_path = self._target + ".data" if external_data else None
            if data_path:
                self._check_data_path(data_path)
            for folder in reversed(self._new_folders):
                folder.mkdir(exist_ok=True)
            with _Staging(*os.path.split(self._target)) as staging:
                size = staging.fill(plan, external_data, progress)
                if examine:
                    examine(staging.model)
                staging.place(self._target, data_path, self.folder)
            return size, data_path
        except OSError as error:
            raise self._unwritable(error) from None
        finally:
            for folder in self._new_folders:
                with suppress(OSError):  # it holds the new model
                    folder.rmdir()

    def _write_stream(self, plan: Plan, external_data: bool, examine: Examine | None, progress: Progress | None) -> int:
        if external_data and os.path.realpath(self.path) != os.path.realpath(os.devnull):
            message = f"{self.path} is a pipe or a device, and external data needs a second file beside the model"
            raise refusal("unwritable-file", message, "write to a file", file=self.path)
        if examine:
            with temporary_folder() as scratch, _Staging(scratch, "model.onnx") as staging:
                staging.fill(plan, external_data, progress)
                examine(staging.model)
        plan.write(self.path, (os.devnull, "model.onnx.data") if external_data else None, progress)
        return plan.size

    def _checked(self, path: str) -> os.stat_result | None:
        try:
            existing = os.stat(path)
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError as error:
            raise self._unwritable(error) from None
        if stat.S_ISDIR(existing.st_mode):
            advice = "move it away, or choose another output path"
            raise refusal("unwritable-file", f"cannot write {path}: it is a folder", advice, file=path)
        for source in self._inputs:
            if os.path.exists(source) and os.path.samestat(existing, os.stat(source)):
                message = f"the output {path} is the input {source}, which would be lost"
                raise refusal("output-is-input", message, "choose another output path", file=path)
        return existing

    def _check_plain_file(self, path: str) -> None:
        existing = self._checked(path)
        if existing and not stat.S_ISREG(existing.st_mode):
            raise refusal("unwritable-file", f"cannot write {path}: it is a pipe or a device", file=path)

    def _check_data_path(self, path: str) -> None:
        self._check_plain_file(path)
        try:
            os.path.basename(path).encode()
        except UnicodeEncodeError:
            message = f"ONNX names a data file in UTF-8, which {path} is not"
            raise refusal("unwritable-file", message, "choose another output path", file=path) from None

    def _unwritable(self, error: OSError) -> ConversionError:
        advice = {
            errno.ENOSPC: "free some space, or write to another disk",
            errno.EACCES: "choose an output path in a folder that you can write to",
            errno.EROFS: "choose an output path in a folder that you can write to",
        }.get(error.errno or 0)
        return refusal(
            "unwritable-file", f"cannot write {self.path}: {error.strerror or error}", advice, file=self.path
        )


def is_folder(path: str) -> bool:
    return path.endswith(("/", os.sep)) or os.path.isdir(path)


def is_standard_output(path: str) -> bool:
    try:
        found = os.stat(path)
        return found.st_ino != 0 and os.path.samestat(found, os.fstat(1))  # Windows numbers no pipe or console
    except OSError:
        return False


class _Staging:
    """A new folder beside the output. The files bear their final names there, so that the pair can be run."""

    def __init__(self, parent: str, name: str) -> None:
        self._folder = os.path.join(parent, f"p2o-partial-{os.urandom(6).hex()}")
        self.model = os.path.join(self._folder, name)
        self._data = self.model + ".data"
        self._holds_old_files = False

    def __enter__(self) -> _Staging:
        return self

    def __exit__(self, *_: object) -> None:
        if not self._holds_old_files:
            shutil.rmtree(self._folder, ignore_errors=True)

    def fill(self, plan: Plan, external_data: bool, progress: Progress | None) -> int:
        os.mkdir(self._folder)
        paths = [self.model, self._data] if external_data else [self.model]
        for path in paths:
            open(path, "xb").close()
        plan.write(self.model, (self._data, os.path.basename(self._data)) if external_data else None, progress)
        return sum(map(os.path.getsize, paths))

    def place(self, model: str, data: str | None, folder: FolderPlan) -> None:
        _keep_permissions(model, self.model)
        if not (data or folder.copies or folder.stale):
            os.replace(self.model, model)
            return
        new = {path: self._copy(source, path) for path, source in folder.copies.items()}
        if data:
            _keep_permissions(data if os.path.exists(data) else model, self._data)
            new[data] = self._data
        new[model] = self.model
        # The old model leaves first and the new one comes last, so that neither ever meets the other's files.
        old = filter(os.path.lexists, [*reversed(new), *folder.stale])
        moves = [(path, os.path.join(self._folder, f"old-{os.path.basename(path)}")) for path in old]
        moves += [(staged, path) for path, staged in new.items()]
        self._holds_old_files = True  # if undoing fails too, they must not be cleared away
        try:
            for source, target in moves:
                os.replace(source, target)
        except BaseException:
            for source, target in reversed(moves):
                if not os.path.lexists(source) and os.path.lexists(target):
                    os.replace(target, source)
            self._holds_old_files = False
            raise
        self._holds_old_files = False

    def _copy(self, source: str, path: str) -> str:
        """The copy is no less private than its source, or the file that it replaces."""
        staged = os.path.join(self._folder, os.path.basename(path))
        mode = 0o666
        for other in filter(os.path.exists, (source, path)):
            mode &= os.stat(other).st_mode
        Path(staged).touch(mode | 0o600)
        return shutil.copyfile(source, staged)


def _keep_permissions(old: str, new: str) -> None:
    """A private file stays private when it is replaced."""
    with suppress(OSError):  # no old file, or a file system without permissions
        os.chmod(new, os.stat(old).st_mode & 0o777)
