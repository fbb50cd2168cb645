"""The names and paths that Windows treats in its own way. Elsewhere, paths pass through unchanged."""

import os
import re
import sys

from ._errors import bad_option

IS_WINDOWS = sys.platform == "win32"

_VERBATIM = "\\\\?\\"
_DEVICE = "\\\\.\\"
# Windows takes 259 characters, and the files that p2o reads or stages in a folder add theirs to its path.
_LONGEST_PLAIN_PATH = 180
_FORBIDDEN = r'[<>:"|?*\x00-\x1f]'
_DEVICE_NAME = r"(con|conin\$|conout\$|prn|aux|nul|(com|lpt)[0-9¹²³]) *(\.|/|\Z)"
_UNSTORABLE = re.compile(rf"{_FORBIDDEN}|[. ](?=/|\Z)|(?<![^/])(?={_DEVICE_NAME}).", re.IGNORECASE)


def respelt(member: str) -> str:
    """An archive member's path, with `%3F` and the like for what Windows would refuse, drop or take for a device."""
    return _UNSTORABLE.sub(lambda found: f"%{ord(found[0]):02X}", member)


def verbatim(path: str) -> str:
    """`path` in the form to which Windows sets no limit of length."""
    if not IS_WINDOWS or path.startswith((_VERBATIM, _DEVICE)):
        return path
    absolute = os.path.abspath(path)
    if path.endswith(("/", "\\")):
        absolute = os.path.join(absolute, "")
    return _VERBATIM + ("UNC" + absolute[1:] if absolute.startswith("\\\\") else absolute)


def at_any_length(path: str) -> str:
    return verbatim(path) if IS_WINDOWS and len(os.path.abspath(path)) > _LONGEST_PLAIN_PATH else path


def in_ascii(path: str) -> str:
    """The short name of an existing path, if it needs one and its drive keeps them. Paddle opens no other."""
    if sys.platform == "win32" and not path.isascii():
        import ctypes

        short = ctypes.create_unicode_buffer(1 << 15)
        if ctypes.windll.kernel32.GetShortPathNameW(path, short, len(short)):
            return short.value
    return path


def check_name(option: str, path: str) -> None:
    """Windows would write `12:30.onnx` into a hidden stream of the file `12`, and `con.onnx` to the console."""
    if not IS_WINDOWS or path.startswith(_DEVICE) or path.lower() == os.devnull:
        return
    if found := re.search(_FORBIDDEN, os.path.splitdrive(path)[1]):
        advice = "leave out the backslash before the closing quote, or write / in its place"
        complaint = f"{path} holds `{found[0]}`, which Windows allows in no name"
        raise bad_option(option, complaint, advice if found[0] == '"' else None)
    if os.path.abspath(path).startswith(_DEVICE):
        raise bad_option(option, f"Windows takes {path} for a device", "choose another name")
