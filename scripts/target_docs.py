"""Rewrite docs/targets.md from the targets' files: python scripts/target_docs.py."""

from pathlib import Path

from p2o import _core

PAGE = Path(__file__).parents[1] / "docs/targets.md"
HEAD = """\
# Targets

`scripts/target_docs.py` writes this page from the targets' files. [Deploy](deploy.md) says how to use them.

What a target lacks is decomposed where that is exact, and is otherwise refused. A limit is something that
the graph cannot show, so p2o cannot refuse it. Each target names the [rules](rules.md) that it needs.
"""


def section(target: "_core.TargetFields") -> str:
    run = f"Its files were run with {target['run_with']}." if target["run_with"] else "Its files were never run in it."
    lowest, highest = target["opsets"]
    facts = [run, f"It takes the opsets {lowest} to {highest}, by default {target['default_opset']}."]
    facts += ["It needs every input's sizes."] * target["needs_fixed_sizes"]
    rows = [f"| `{rule['name']}` | {rule['seen']} | {rule['why']} |" for rule in target["rules"]]
    parts = [
        [f"## `{target['name']}`"],
        [" ".join(facts)],
        [f"- It lacks {what}." for what in target["lacks"]] + [f"- Limit: {limit}" for limit in target["limits"]],
        ["| Rule | Seen in | Why |", "| --- | --- | --- |", *rows] if rows else [],
    ]
    return "".join("\n" + "\n".join(lines) + "\n" for lines in parts if lines)


def render() -> str:
    return HEAD + "".join(section(_core.target(name)) for name in _core.TARGETS)


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
