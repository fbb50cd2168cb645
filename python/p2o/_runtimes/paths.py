"""Paths for libraries that take only files, and only with names in UTF-8."""

import os
import tempfile
from pathlib import Path


def on_disk(file: str | bytes, scratch: str) -> str:
    """A path that any library can open, for a file or a file's content."""
    if isinstance(file, str):
        return _in_utf8(file, scratch)
    path = Path(tempfile.mkdtemp(dir=scratch), "model.onnx")  # some runtimes go by the suffix, and Paddle does not
    path.write_bytes(file)
    return str(path)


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
