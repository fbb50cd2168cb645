"""Tells what a file is from its first bytes, so that a mistaken one gets its own message."""

import os
import stat

from ._errors import refusal, unreadable

GRAPH = "graph"
PADDLE2_GRAPH = "paddle 2 graph"
WEIGHTS = "weights"
CHECKPOINT = "checkpoint"
ARCHIVE = "archive"
UNKNOWN = "unknown"

_EXPORT = "export the model first: load the checkpoint into its layer, then call paddle.jit.save or p2o.export"

# Kinds that are neither of a model's two files: what each is, and what to do.
MISTAKES = {
    CHECKPOINT: ("is a training checkpoint (a pickle), which holds no graph", _EXPORT),
    "lfs": ("is a Git LFS pointer: the real file was not downloaded", "run `git lfs pull`, or download it again"),
    "empty": ("is empty", "download or export it again"),
    ARCHIVE: ("is an archive", "give the archive itself as the model, or unpack it"),
    "html": ("is a web page, saved in place of the file", "download it again, from the link to the raw file"),
    "onnx": ("is an ONNX file already", "give the Paddle model: a .json or .pdmodel file"),
}


def kind_of(path: str) -> str:
    """One of this module's constants, or a key of `MISTAKES`."""
    head = _head(path)
    if not head:
        return "empty"
    if head.startswith(bytes(16)):
        return WEIGHTS
    if head.startswith(b"version https://git-lfs"):
        return "lfs"
    if head.startswith((b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05")):
        return CHECKPOINT
    if head[0] == 0x0A and b"\x08\x00\x10" in head[2:9]:  # a ProgramDesc's first block: its length, then index 0
        return PADDLE2_GRAPH
    if head.startswith((b"PK\x03\x04", b"\x1f\x8b", b"\xfd7zXZ", b"BZh")) or head[257:262] == b"ustar":
        return ARCHIVE
    if head[0] == 0x08 and head[2:3] in (b"\x12", b"\x3a"):  # the IR version, then the producer or the graph
        return "onnx"
    text = head.replace(b"\0", b"")  # UTF-16 spells ASCII with zeros between
    if text.lstrip().lower().startswith((b"<!doctype html", b"<html")):
        return "html"
    return GRAPH if b'"magic"' in text and b'"pir"' in text else UNKNOWN


def _head(path: str) -> bytes:
    try:
        mode = os.stat(path).st_mode
        if not stat.S_ISREG(mode):  # opening a pipe would wait for ever
            what = "a folder" if stat.S_ISDIR(mode) else "a pipe or a device"
            raise refusal("unreadable-file", f"{path} is {what}, not a file", file=path)
        with open(path, "rb", buffering=0) as file:
            return file.read(1024)
    except OSError as error:
        raise unreadable(path, error) from None
