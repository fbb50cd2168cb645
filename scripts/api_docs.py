"""Rewrite docs/api.md from the docstrings of the public names: python scripts/api_docs.py."""

import inspect
import re
from collections.abc import Callable
from pathlib import Path

import p2o
from p2o._options import ConvertKeywords, Option, Options, VerifyKeywords, declared

PAGE = Path(__file__).parents[1] / "docs/api.md"
HEAD = """\
# The Python API

`scripts/api_docs.py` writes this page from the docstrings, which `help()` shows too. Only these names are public.
p2o prints nothing and never exits. Each keyword means the same as [the flag](cli.md) beside it.
"""
FUNCTIONS: tuple[Callable[..., object], ...] = (p2o.convert, p2o.to_onnx, p2o.export, p2o.inspect, p2o.verify)
SECTIONS = {
    "Errors": ["ConversionError", "Problem"],
    "Custom ops": ["CustomOp"],
}


def parts_of(thing: object) -> tuple[str, dict[str, str]]:
    """A docstring's prose, and the entries under its `Args:` or `Attributes:`."""
    prose, *listed = re.split(r"\n\n(?:Args|Attributes):\n", inspect.getdoc(thing) or "")
    entries = re.findall(r"^    (\w+): (.*(?:\n {8}.*)*)", "".join(listed), re.MULTILINE)
    return prose, {name: " ".join(text.split()) for name, text in entries}


def table(head: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [head, ["---"] * len(head), *rows]) if rows else ""


def call_of(name: str, function: Callable[..., object], options: frozenset[str] = frozenset()) -> str:
    signature = inspect.signature(function)
    kept = [parameter for key, parameter in signature.parameters.items() if key not in options | {"self"}]
    words = [str(parameter.replace(annotation=parameter.empty)) for parameter in kept] + ["**options"] * bool(options)
    return f"{name}({', '.join(words)})"


def keyword_row(name: str, option: Option) -> list[str]:
    flag = f"`{option.usage.partition(' ')[0]}`" if option.usage else ""
    meaning = option.meaning if option.usage else f"{option.meaning} {option.details}"
    return [f"`{name}={option.example or not option.default}`", flag, meaning]


def of_function(function: Callable[..., object]) -> list[str]:
    prose, entries = parts_of(function)
    keywords = [name for name in entries if name in declared(Options)]
    call = call_of(f"p2o.{function.__name__}", function, frozenset(keywords))
    arguments = [[f"`{name}`", text] for name, text in entries.items() if name not in keywords]
    own_options = {"convert": ConvertKeywords, "verify": VerifyKeywords}.get(function.__name__)
    if own_options:
        options = table(["Keyword", "Flag", "Meaning"], [keyword_row(*item) for item in declared(own_options).items()])
    elif len(keywords) < len(lacking := declared(ConvertKeywords).keys() - keywords):
        options = f"Of the keywords of `convert`, it takes {', '.join(f'`{name}`' for name in keywords)}."
    else:
        options = f"It takes the keywords of `convert`, except {', '.join(f'`{name}`' for name in sorted(lacking))}."
    signature = f"```text\n{call} -> {inspect.signature(function).return_annotation}\n```"
    return [f"## {function.__name__}", signature, prose, table(["Argument", "Meaning"], arguments), options]


def of_class(name: str) -> list[str]:
    kind = getattr(p2o, name)
    prose, fields = parts_of(kind)
    parts = [f"### {name}", prose, table(["Field", "Meaning"], [[f"`{key}`", text] for key, text in fields.items()])]
    for key, method in vars(kind).items():
        if inspect.isfunction(method) and not key.startswith("_"):
            parts += [f"**`{call_of(key, method)}`**", parts_of(method)[0]]
    return parts


def render() -> str:
    parts = [part for function in FUNCTIONS for part in of_function(function)]
    classes = [name for name in p2o.__all__ if inspect.isclass(getattr(p2o, name))]
    results = [name for name in classes if not any(name in names for names in SECTIONS.values())]
    for title, names in (SECTIONS | {"Results": results}).items():
        parts += [f"## {title}", *(part for name in names for part in of_class(name))]
    parts.append("Results compare by value, and can be pickled.")
    return HEAD + "".join(f"\n{part}\n" for part in parts if part)


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
