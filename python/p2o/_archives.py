"""Unpacks an archive, and checks all of it. Only plain files are written, and only inside the given folder."""

import errno
import io
import lzma
import os
import shutil
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple

from . import _core, _windows
from ._errors import NO_ROOM, refusal

_MOST_BYTES = 16 << 30
_MOST_MEMBERS = 20_000
_CHUNK = 1 << 20
# An encrypted zip raises RuntimeError.
_DAMAGE = (tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError, ValueError)


class _Member(NamedTuple):
    name: str
    size: int
    content: IO[bytes] | None  # of a plain file
    link: str | None = None  # the target, from the link's folder
    mode: int = 0


def unpack(given: str | bytes, folder: str) -> None:
    archive = given if isinstance(given, str) else "<the model's bytes>"
    room = shutil.disk_usage(folder).free
    links = {}
    written: set[str] = set()
    total = 0
    try:
        for count, member in enumerate(_members(given), 1):
            total += member.size
            if total > _MOST_BYTES or count > _MOST_MEMBERS:
                limit = f"{_MOST_BYTES >> 30} GiB" if total > _MOST_BYTES else f"{_MOST_MEMBERS} files"
                advice = "if you trust it, unpack it yourself, and give the folder"
                raise refusal("past-limit", f"the archive {archive} holds more than {limit}", advice, file=archive)
            if total > room:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            path = _core.member_path(member.name)
            if path is None:
                message = f"the archive {archive} has a member, `{member.name}`, that would land outside its folder"
                raise refusal("bad-archive", message, "do not trust this archive", file=archive)
            if member.link is not None:
                links[path] = member.link
            elif member.content:
                links.pop(path, None)
                _write(member.content, member.mode, _claim(archive, folder, path, written))
        for path in links:
            _place_link(archive, folder, path, links, written)
    except (OSError, *_DAMAGE) as error:
        if getattr(error, "errno", None) in NO_ROOM:
            raise
        message = f"cannot unpack the archive {archive}: {getattr(error, 'strerror', None) or error}"
        raise refusal("bad-archive", message, "if it is cut off or damaged, download it again", file=archive) from None


def _on_disk(folder: str, path: str) -> Path:
    return Path(_windows.verbatim(folder), _windows.respelt(path) if _windows.IS_WINDOWS else path)


def _claim(archive: str, folder: str, path: str, written: set[str]) -> Path:
    """Where a member goes. It may replace an earlier member of the same name, and no other."""
    target = _on_disk(folder, path)
    if path not in written and target.is_file():
        message = f"in the archive {archive}, `{path}` differs from another name only in letter case"
        advice = "this file system cannot hold both; unpack only the model's files, and give their folder"
        raise refusal("bad-archive", message, advice, file=archive)
    written.add(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    return target


def _write(content: IO[bytes], mode: int, target: Path) -> None:
    with content, open(target, "wb") as file:
        shutil.copyfileobj(content, file, _CHUNK)
    target.chmod((mode or 0o666) & 0o666 | 0o600)  # what was private stays so when it is copied out


def _place_link(archive: str, folder: str, path: str, links: dict[str, str], written: set[str]) -> None:
    """A linked folder needs nothing: its files are there under their real names."""
    target = _core.follow_links(path, links)
    if target and _on_disk(folder, target).is_file():
        link = _claim(archive, folder, path, written)
        link.unlink(missing_ok=True)
        os.link(_on_disk(folder, target), link)
    elif _core.belongs_to_a_model(path):
        message = f"in the archive {archive}, `{path}` is a link to `{links[path]}`, which the archive does not hold"
        raise refusal("bad-archive", message, "pack it again with the files themselves, as `tar -h` does", file=archive)


def _members(given: str | bytes) -> Iterator[_Member]:
    with open(given, "rb") if isinstance(given, str) else io.BytesIO(given) as file:
        is_zip = file.read(4) == b"PK\x03\x04"
        file.seek(0)
        yield from _zip_members(file) if is_zip else _tar_members(file)


def _zip_members(file: IO[bytes]) -> Iterator[_Member]:
    with zipfile.ZipFile(file) as zipped:
        for entry in zipped.infolist():
            name = entry.filename.replace("\\", "/")
            mode = entry.external_attr >> 16
            if stat.S_ISLNK(mode) and entry.file_size < _CHUNK:
                yield _Member(name, 0, None, zipped.read(entry).decode())
            else:
                yield _Member(name, entry.file_size, None if name.endswith("/") else zipped.open(entry), mode=mode)


class _CheckedHeader(tarfile.TarInfo):
    """`tarfile` takes a missing or damaged header for the archive's end."""

    @classmethod
    def fromtarfile(cls, tar: tarfile.TarFile) -> Any:
        try:
            return super().fromtarfile(tar)
        except tarfile.HeaderError as error:
            if type(error).__name__ == "EOFHeaderError":  # the true end
                raise
            raise tarfile.ReadError(f"{error} at byte {tar.offset}") from None


def _tar_members(file: IO[bytes]) -> Iterator[_Member]:
    if not tarfile.is_tarfile(file):
        raise ValueError("it is neither a whole .zip nor a .tar, plain or compressed")
    file.seek(0)
    with tarfile.open(fileobj=file, tarinfo=_CheckedHeader) as tar:
        for entry in tar:
            if entry.issym() or entry.islnk():
                to_root = "../" * (_core.member_path(entry.name) or "").count("/")  # whence a hard link starts
                yield _Member(entry.name, 0, None, entry.linkname if entry.issym() else to_root + entry.linkname)
            else:
                content = tar.extractfile(entry) if entry.isfile() else None
                yield _Member(entry.name, entry.size, content, mode=entry.mode)
        # A compressed stream checks its checksum only at its end.
        while padding := tar.fileobj.read(_CHUNK):
            if padding.strip(b"\0"):
                raise ValueError(f"a header is blank at byte {tar.offset}, and more follows")
            yield _Member("", len(padding), None)
