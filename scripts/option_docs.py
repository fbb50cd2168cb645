"""Rewrite the tables of options in docs/usage.md from their declarations: python scripts/option_docs.py."""

import re
from pathlib import Path

from p2o import _options
from p2o._options import declared


def table(marker: re.Match[str]) -> str:
    rows = [marker[1], "| Option | Keyword | Meaning |", "| --- | --- | --- |"]
    for name, option in declared(getattr(_options, marker[2])).items():
        value = option.example or (str(not option.default) if isinstance(option.default, bool) else "")
        usage = f"`{option.usage}`" if option.usage else ""
        rows.append(f"| {usage} | `{name}{value and '='}{value}` | {option.meaning} |")
    return "\n".join(rows) + "\n"


def render(page: str) -> str:
    return re.sub(r"(<!-- (\w+), by scripts/option_docs.py -->\n)\n(?:\|.*\n)*", table, page)


if __name__ == "__main__":
    path = Path(__file__).parents[1] / "docs/usage.md"
    path.write_text(render(path.read_text(encoding="utf-8")), encoding="utf-8")
