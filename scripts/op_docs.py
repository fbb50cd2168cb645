"""Rewrite docs/ops.md from the core's table of ops: python scripts/op_docs.py."""

from pathlib import Path

from p2o import _core

PAGE = Path(__file__).parents[1] / "docs/ops.md"
HEAD = """# Supported ops

Made by `scripts/op_docs.py` from the table that `p2o ops` prints. An in-place form, such as `relu_`, shares its op's
row. For any op, an element type that ONNX Runtime cannot compute, even through an exact cast, is refused by name.
For float64, [`--fp32`](cli.md#convert) is the way out.
"""
REFUSED = """## Not supported

These are all the other ops of Paddle 3.3, and `*` stands for any beginning. A refusal gives the same reason.

| Reason | Ops |
| --- | --- |
"""


def render() -> str:
    families: dict[str, list[_core.OpFields]] = {}
    for op in sorted(_core.supported_ops(), key=lambda op: op["name"]):
        families.setdefault(op["family"], []).append(op)
    parts = [HEAD]
    for family, ops in sorted(families.items()):
        parts.append(f"## {family}\n\n" + ", ".join(f"`{op['name']}`" for op in ops) + "\n")
        limited: dict[str, list[str]] = {}
        for op in ops:
            if op["limits"]:
                limited.setdefault(op["limits"], []).append(f"`{op['name']}`")
        if limited:
            rows = "".join(f"| {', '.join(names)} | {limits} |\n" for limits, names in limited.items())
            parts.append(f"| Op | Limits |\n| --- | --- |\n{rows}")
    reasons: dict[str, list[str]] = {}
    for refused in _core.unconverted_ops():
        reasons.setdefault(refused["reason"], []).append(f"`{refused['name']}`")
    parts.append(REFUSED + "".join(f"| {reason} | {', '.join(names)} |\n" for reason, names in reasons.items()))
    return "\n".join(parts)


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
