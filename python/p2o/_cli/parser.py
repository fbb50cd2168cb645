"""An `argparse` parser that reports as the rest of p2o does, and the forms of the values that it reads."""

from __future__ import annotations

import argparse
import os

from .._errors import refusal
from . import terminal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, NoReturn


def _formatter(prog: str) -> argparse.HelpFormatter:
    """Left to itself, argparse imports `shutil` and three compression libraries to learn the width."""
    columns = os.get_terminal_size(1).columns if os.isatty(1) and os.name == "posix" else 0
    return argparse.RawDescriptionHelpFormatter(prog, width=(columns or 100) - 2)


class Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        # An abbreviation that works today would stop working when an option is added.
        settings.setdefault("allow_abbrev", False)
        super().__init__(formatter_class=_formatter, **settings)

    def error(self, message: str) -> NoReturn:
        raise refusal("bad-option", message.removeprefix("argument "), f"see `{self.prog} --help`")

    def _print_message(self, message: str, file: object = None) -> None:
        terminal.show(message.rstrip("\n"))


class Collect(argparse.Action):
    """Gathers a repeated option's (key, value) pairs in a dict."""

    def __call__(
        self,
        parser: argparse.ArgumentParser,
        namespace: argparse.Namespace,
        values: Any,
        option_string: str | None = None,
    ) -> None:
        key, value = values
        gathered = getattr(namespace, self.dest) or {}
        if key in gathered:
            raise argparse.ArgumentError(self, "given twice" if key is None else f"`{key}` is given twice")
        setattr(namespace, self.dest, gathered | {key: value})


def pair(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not key or not equals:
        raise argparse.ArgumentTypeError(f"`{text}` is not two parts with `=` between them")
    return key, value


def shape(text: str) -> tuple[str | None, list[int | str]]:
    name, equals, dims = text.rpartition("=")
    words = [word.strip() for word in dims.strip("[]() ").split(",")] if dims else []
    sizes = [-1 if word in ("?", "None") else int(word) if _is_number(word) else word for word in words]
    return name if equals else None, sizes


def _is_number(word: str) -> bool:
    return word.removeprefix("-").isdecimal()
