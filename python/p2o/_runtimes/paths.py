"""Paths for libraries that take only files, and only with names in UTF-8 or in ASCII."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .._windows import IS_WINDOWS


def on_disk(file: str | bytes, scratch: str) -> str:
    """A path that any library can open, for a file or a file's content."""
    if isinstance(file, str):
        return _in_utf8(file, scratch)
    path = Path(tempfile.mkdtemp(dir=scratch), "model.onnx")  # some runtimes go by the suffix, and Paddle does not
    path.write_bytes(file)
    return str(path)


def for_paddle(file: str | bytes, scratch: str) -> str:
    """As `on_disk`. On Windows, Paddle opens only paths in ASCII: this sees to the name, and `entered` to the rest."""
    path = on_disk(file, scratch)
    if IS_WINDOWS and os.path.isfile(path) and not os.path.basename(path).isascii():
        return shutil.copyfile(path, os.path.join(tempfile.mkdtemp(dir=scratch), "copy"))
    return path


@contextmanager
def entered(path: str) -> Iterator[str]:
    """Where Paddle needs it, makes `path`'s folder the current one, and gives the path from there. For the child."""
    if not IS_WINDOWS or path.isascii():
        yield path
        return
    folder, name = (path, os.curdir) if os.path.isdir(path) else os.path.split(path)
    before = os.getcwd()
    os.chdir(folder)
    try:
        yield name
    finally:
        os.chdir(before)


def _in_utf8(path: str, scratch: str) -> str:
    """`path`, or a link to it in `scratch` if it is not UTF-8, as a name from a GBK archive is not."""
    if _is_utf8(path):
        return path
    link = os.path.join(tempfile.mkdtemp(dir=scratch), "link")
    folder, name = os.path.split(os.path.abspath(path))
    if not _is_utf8(name):
        os.symlink(os.path.abspath(path), link)
        return link
    os.symlink(folder, link)  # so that a data file is still found beside its model
    return os.path.join(link, name)


def _is_utf8(path: str) -> bool:
    return os.fsencode(path) == path.encode(errors="replace")
