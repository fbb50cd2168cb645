"""Unpacks a downloaded archive. Only plain files are written, and only inside the given folder."""

import lzma
import os
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import PureWindowsPath
from typing import IO

from ._errors import refusal
from ._text import byte_size

_MOST_BYTES = 16 << 30
_MOST_MEMBERS = 20_000
# An encrypted zip raises RuntimeError.
_DAMAGE = (tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError, ValueError)

# A member's name, its size, and how to open it if it is a plain file.
_Member = tuple[str, int, Callable[[], IO[bytes] | None] | None]


def unpack(archive: str, folder: str) -> None:
    room = shutil.disk_usage(folder).free
    total = 0
    try:
        for count, (name, size, opener) in enumerate(_members(archive), 1):
            total += size
            if total > _MOST_BYTES or count > _MOST_MEMBERS:
                limit = f"{_MOST_BYTES >> 30} GiB" if total > _MOST_BYTES else f"{_MOST_MEMBERS} files"
                advice = "if you trust it, unpack it yourself, and give the folder"
                raise refusal("past-limit", f"the archive {archive} holds more than {limit}", advice, file=archive)
            if total > room:
                message = f"{archive} holds more than the {byte_size(room)} that are free for temporary files"
                raise refusal("unwritable-file", message, "set TMPDIR to a folder with more room", file=archive)
            path = PureWindowsPath(name)  # it takes both kinds of slash, and knows drives
            if path.anchor or ".." in path.parts:
                message = f"the archive {archive} has a member, `{name}`, that would land outside its folder"
                raise refusal("bad-archive", message, "do not trust this archive", file=archive)
            if content := opener and opener():
                target = os.path.join(folder, *path.parts)
                os.makedirs(os.path.dirname(target), exist_ok=True)
                with content, open(target, "wb") as file:
                    shutil.copyfileobj(content, file, 1 << 20)
    except (OSError, *_DAMAGE) as error:
        message = f"cannot unpack the archive {archive}: {getattr(error, 'strerror', None) or error}"
        raise refusal("bad-archive", message, "if it is cut off or damaged, download it again", file=archive) from None


def _members(archive: str) -> Iterator[_Member]:
    """Neither reader gives more bytes than a member declares."""
    if tarfile.is_tarfile(archive):
        with tarfile.open(archive) as tar:
            for member in tar:
                yield member.name, member.size, partial(tar.extractfile, member) if member.isfile() else None
    elif zipfile.is_zipfile(archive):
        with zipfile.ZipFile(archive) as zipped:
            for entry in zipped.infolist():
                yield entry.filename, entry.file_size, None if entry.is_dir() else partial(zipped.open, entry)
    else:
        raise ValueError("it is neither a whole .zip nor a .tar, plain or compressed")
