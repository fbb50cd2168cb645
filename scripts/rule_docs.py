"""Rewrite docs/rules.md from the doc comments of the core's rewrite rules: python scripts/rule_docs.py."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
SOURCE = ROOT / "rust/core/src"
PAGE = ROOT / "docs/rules.md"
HEAD = """\
# Rewrite rules

`scripts/rule_docs.py` writes this page from the rules' doc comments. `p2o convert --explain` lists which of them
fired on a model, and why the others declined. They also run inside branches and loops.
"""
STAGES = {
    "optimize": ("Optimizing", "These are good for every runtime. `--no-optimize` skips them."),
    "lower": ("Exact forms", "These keep Paddle's answer for [unusual numbers](limits.md), where those can occur."),
    "transformers": ("Transformers", "[Transformers](transformers.md) says when these run."),
    "precision": ("Precision", "These serve quantized models, and the [options for fewer bits](precision.md)."),
    "legalize": ("Legalizing", "These replace what an opset or a runtime lacks."),
    "targets": ("For single targets", "Each runs only for the [targets](targets.md) that name it, with a reason."),
}


def rules_in(folder: str) -> dict[str, str]:
    """By name, the first paragraph of the doc comment of each rule that a list in this folder names."""
    paths = [path for path in sorted((SOURCE / folder).rglob("*.rs")) if "test" not in path.name]
    code = "".join(path.read_text(encoding="utf-8") for path in paths)
    listed = set(re.findall(r"\w+::(\w+)", "".join(re.findall(r"rules! \{(.*?)\};", code, re.DOTALL))))
    found = re.findall(r"((?:^///.*\n)+)(?:pub )?fn (\w+)[^{]*-> Planned", code, re.MULTILINE)
    return {name: first_paragraph(comment) for comment, name in found if name in listed}


def first_paragraph(comment: str) -> str:
    text = " ".join(comment.partition("///\n")[0].replace("///", "").split())
    return re.sub(r"\[(`[^`]+`)\]", r"\1", text).replace("|", r"\|")


def render() -> str:
    parts = [HEAD]
    for folder, (title, when) in STAGES.items():
        rows = "".join(f"| `{name}` | {text} |\n" for name, text in sorted(rules_in(folder).items()))
        parts.append(f"## {title}\n\n{when}\n\n| Rule | What it does |\n| --- | --- |\n{rows}")
    return "\n".join(parts)


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
