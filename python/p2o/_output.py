"""Puts a converted model in place, so that the path holds the old file or the whole new one."""

from __future__ import annotations

import errno
import os
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from . import _core, _windows
from ._errors import NO_ROOM, ConversionError, refusal
from ._sources import temporary_folder

Progress = Callable[[int, int], None] | None
Examine = Callable[[str], None] | None
Written = tuple[int, str | None]  # the bytes, and the data file's path

_OLD_FILES = ".p2o-replaced"  # in the staging folder


class Destination:
    """Where a model goes. Checked before the work starts."""

    def __init__(self, path: str, inputs: list[str], plan_folder: Callable[[str], _core.FolderPlan]) -> None:
        self._inputs = inputs
        self._new_folders: list[Path] = []  # the innermost first
        self.folder: _core.FolderPlan = {"copies": [], "stale": [], "checksums": {}, "warnings": []}
        self.path = path
        if is_folder(path):
            self._new_folders = [folder for folder in (Path(path), *Path(path).parents) if not os.path.lexists(folder)]
            self.folder = plan_folder(path)
            self.path = os.path.join(path, _core.MODEL_IN_FOLDER)
        self.copies = {os.path.join(path, os.path.basename(source)): source for source in self.folder["copies"]}
        for replaced in (self.path, *self.copies, *self.folder["stale"]):
            self._check(replaced)
        # A link stays a link: the file that it points at is replaced.
        self._target = os.path.realpath(self.path) if os.path.islink(self.path) else self.path
        parent = os.path.dirname(self._target) or "."
        if not (_is_stream(self.path) or self._new_folders or os.path.isdir(parent)):
            raise _unwritable(path, f"there is no folder {parent}", "create it")

    def write(self, plan: _core.Plan, external_data: bool, examine: Examine, progress: Progress) -> Written:
        """`examine` sees the new file first, and may refuse it."""
        try:
            if not _is_stream(self.path):
                return self._write_file(plan, external_data, examine, progress)
            if external_data and os.path.realpath(self.path) != os.path.realpath(os.devnull):
                raise _unwritable(self.path, "external data needs a second file, and this is a pipe or a device")
            if examine:
                with temporary_folder() as scratch:
                    examine(_fill(os.path.join(scratch, "model.onnx"), plan, external_data, progress)[-1])
            plan.write(self.path, (os.devnull, "model.onnx.data") if external_data else None, progress)
            return plan.size, None
        except OSError as error:
            advice = "free some space, or write to another disk" if error.errno in NO_ROOM else None
            if error.errno in (errno.EACCES, errno.EROFS):
                advice = "choose an output path in a folder that you can write to"
            if _windows.IS_WINDOWS and error.errno == errno.EACCES:
                advice = f"close any program that has the old file open, or {advice}"
            raise _unwritable(self.path, error.strerror or str(error), advice) from None
        finally:
            for folder in self._new_folders:
                with suppress(OSError):  # it holds the new model
                    folder.rmdir()

    def _write_file(self, plan: _core.Plan, external_data: bool, examine: Examine, progress: Progress) -> Written:
        data_path = self._target + ".data" if external_data else None
        if data_path:
            self._check(data_path)
            if _is_stream(data_path) or re.search("[\ud800-\udfff]", os.path.basename(data_path)):
                raise _unwritable(data_path, "ONNX needs a plain file, named in UTF-8", "choose another output path")
        for folder in reversed(self._new_folders):
            folder.mkdir(exist_ok=True)
        parent, name = os.path.split(self._target)
        with _staging(parent) as staging:
            # The files bear their final names there, so that the pair can be run.
            written = _fill(os.path.join(staging, name), plan, external_data, progress)
            size = sum(map(os.path.getsize, written))
            if examine:
                examine(written[-1])
            new = {path: _copy(_windows.at_any_length(source), staging, path) for path, source in self.copies.items()}
            for staged in written:
                path = os.path.join(parent, os.path.basename(staged))
                with suppress(OSError):  # no old file, or no permissions there; otherwise a private file stays private
                    shutil.copymode(path if os.path.exists(path) else self._target, staged)
                new[path] = staged
            _place(new, self.folder["stale"], staging)
        return size, data_path

    def _check(self, path: str) -> None:
        if os.path.isdir(path):
            raise _unwritable(path, "it is a folder", "move it away, or choose another output path")
        if _windows.IS_WINDOWS and os.path.isfile(path) and not os.access(path, os.W_OK):
            raise _unwritable(path, "it is read-only", "clear that attribute, or choose another output path")
        for source in filter(os.path.exists, self._inputs if os.path.exists(path) else ()):
            if os.path.samefile(path, source):
                message = f"the output {path} is the input {source}, which would be lost"
                raise refusal("output-is-input", message, "choose another output path", file=path)


def is_folder(path: str) -> bool:
    return path.endswith(("/", os.sep)) or os.path.isdir(path)


def is_standard_output(path: str) -> bool:
    try:
        found = os.stat(path)
        return found.st_ino != 0 and os.path.samestat(found, os.fstat(1))  # Windows numbers no pipe or console
    except OSError:
        return False


def _is_stream(path: str) -> bool:
    return os.path.exists(path) and (not os.path.isfile(path) or is_standard_output(path))


def _unwritable(path: str, cause: str, advice: str | None = None) -> ConversionError:
    return refusal("unwritable-file", f"cannot write {path}: {cause}", advice, file=path)


@contextmanager
def _staging(parent: str) -> Iterator[str]:
    folder = os.path.join(parent, f"p2o-partial-{os.urandom(6).hex()}")
    try:
        os.mkdir(folder)
        yield folder
    finally:
        if not os.path.exists(os.path.join(folder, _OLD_FILES)):  # or putting the old files back has failed too
            shutil.rmtree(folder, ignore_errors=True)


def _fill(model: str, plan: _core.Plan, external_data: bool, progress: Progress) -> list[str]:
    """Gives the new files, the model last."""
    paths = [model + ".data", model] if external_data else [model]
    for path in paths:
        open(path, "xb").close()
    plan.write(model, (paths[0], os.path.basename(paths[0])) if external_data else None, progress)
    return paths


def _copy(source: str, staging: str, path: str) -> str:
    """The copy is no less private than its source, or the file that it replaces."""
    staged = os.path.join(staging, os.path.basename(path))
    mode = os.stat(source).st_mode & os.stat(path if os.path.exists(path) else source).st_mode
    Path(staged).touch(mode & 0o666 | 0o600)
    return shutil.copyfile(source, staged)


def _place(new: dict[str, str], stale: list[str], staging: str) -> None:
    """The old model leaves first and the new one comes last, so that neither ever meets the other's files."""
    moves = [(staged, path) for path, staged in new.items()]
    if len(moves) == 1 and not stale:
        return os.replace(*moves[0])
    aside = os.path.join(staging, _OLD_FILES)
    old = filter(os.path.lexists, [*reversed(new), *stale])
    moves = [(path, os.path.join(aside, os.path.basename(path))) for path in old] + moves
    try:
        os.mkdir(aside)
        for source, target in moves:
            os.replace(source, target)
    except BaseException:
        for source, target in reversed(moves):
            if not os.path.lexists(source) and os.path.lexists(target):
                os.replace(target, source)
        shutil.rmtree(aside, ignore_errors=True)
        raise
    shutil.rmtree(aside, ignore_errors=True)
