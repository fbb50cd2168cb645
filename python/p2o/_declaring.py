"""How an option is declared, and what follows from that for the Python functions."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from ._errors import bad_option

_Function = TypeVar("_Function", bound=Callable[..., object])


@dataclass(frozen=True)
class Option:
    """Annotates a keyword's type in one of the `TypedDict`s of `_options.py`."""

    usage: str  # "--flag" for a switch, "--flag VALUE", or "" if only Python has it
    meaning: str  # for --help, the docstring and the docs
    default: object = None
    check: Callable[[Any], object] = bool  # gives the keyword's value in its plain form, or raises `Unfit`
    parse: Callable[[list[str]], object] = lambda words: words[-1]  # the keyword's value, from each use of the flag
    example: str = ""  # of the keyword's value

    @property
    def flag(self) -> str:
        return self.usage.partition(" ")[0]


class Unfit(Exception):
    """Its arguments are what is wrong with an option's value, and perhaps what to do."""


def declared(keywords: type) -> dict[str, Option]:
    return {name: hint.__metadata__[0] for name, hint in keywords.__annotations__.items()}


def attempt(option: str, function: Callable[[Any], Any], value: object) -> Any:
    try:
        return function(value)
    except Unfit as unfit:
        raise bad_option(option, *unfit.args) from None


def check_all(keywords: type, given: Mapping[str, object]) -> dict[str, object]:
    """Each of `keywords` in its plain form, whether it is given or not."""
    values = {name: given.get(name, option.default) for name, option in declared(keywords).items()}
    for name, option in declared(keywords).items():
        if values[name] is not None or option.default is not None:
            values[name] = attempt(option.flag or name, option.check, values[name])
    return values


def spelt_out(keywords: type) -> Callable[[_Function], _Function]:
    """Puts `keywords` in place of a function's `**options`, for `help` and `inspect.signature`."""

    def decorate(function: _Function) -> _Function:
        signature = inspect.signature(function)
        *parameters, rest = signature.parameters.values()
        lines = [inspect.getdoc(function) or ""]
        for name, option in declared(keywords).items():
            hint = keywords.__annotations__[name].__origin__
            parameters.append(inspect.Parameter(name, rest.KEYWORD_ONLY, default=option.default, annotation=hint))
            lines.append(f"    {name}: {option.meaning}")
        vars(function)["__signature__"] = signature.replace(parameters=parameters)
        function.__doc__ = "\n".join(lines)
        return function

    return decorate
