"""What docs/architecture.md promises of the core's source."""

import graphlib
import re
from pathlib import Path

SOURCE = Path(__file__).parents[2] / "rust/core/src"
ALL = {path.relative_to(SOURCE): path.read_text(encoding="utf-8") for path in SOURCE.rglob("*.rs")}
CODE = {path: text.partition("#[cfg(test)]\nmod tests {")[0] for path, text in ALL.items() if "test" not in path.name}
MODULES = {tuple(p for p in path.with_suffix("").parts if p not in ("mod", "lib")): text for path, text in CODE.items()}
SNAPSHOTS = {path.stem: path.read_text(encoding="utf-8") for path in SOURCE.rglob("*.snap")}
RULE_LISTS = [rows for text in CODE.values() for rows in re.findall(r"=\s+rules! \{(.*?)\};", text, re.DOTALL)]
RULES = [name for rows in RULE_LISTS for name in re.findall(r"^\s*\w+::(\w+)", rows, re.MULTILINE)]


def paths_in(tree):
    """`a::{b, c::d}` gives `a::b` and `a::c::d`."""
    head, brace, rest = tree.partition("{")
    if not brace:
        return [tuple(part for part in tree.strip().split("::") if part != "self")]
    return [
        path
        for item in re.findall(r"(?:[^,{]|\{.*?\})+", rest.rstrip()[:-1])
        if item.strip()
        for path in paths_in(head + item.strip())
    ]


def uses(module, visibility):
    for tree in re.findall(rf"^{visibility}use (.*?);", MODULES[module], re.MULTILINE | re.DOTALL):
        for path in paths_in(" ".join(tree.split())):
            base = () if path[0] == "crate" else module[: len(module) - path.count("super")]
            whole = (*base, *(part for part in path if part not in ("crate", "super")))
            if path[0] in ("crate", "super") or (*module, path[0]) in MODULES:
                yield whole


def homes(path):
    """The modules that define what a path names, past any that only pass it on."""
    module = next(path[:end] for end in range(len(path), -1, -1) if path[:end] in MODULES)
    item = path[len(module) :][:1]
    if item == ("*",):
        return {module}.union(*map(homes, uses(module, r"pub\S* ")))
    passed_on = [used for used in uses(module, r"(?:pub\S* )?") if used[-1:] == item and used not in MODULES]
    return homes(passed_on[0]) if passed_on else {module}


def test_no_module_imports_one_that_imports_it():
    imports = {module: set().union(*map(homes, uses(module, ""))) - {module} for module in MODULES}
    assert ("ir", "val") in imports["optimize", "pads"]
    graphlib.TopologicalSorter(imports).prepare()
    folders = {}
    for module, imported in imports.items():
        folders.setdefault(module[:1], set()).update(other[:1] for other in imported if other[:1] != module[:1])
    graphlib.TopologicalSorter(folders).prepare()


def test_no_op_is_spelt_as_a_string():
    ops = re.findall(r"(\w+): \w+(?:\([\w:]+\))?, [A-Z]", ALL[Path("ir/table.rs")])
    assert "Conv" in ops
    spelling = [path.as_posix() for path, text in ALL.items() if re.search(f'"({"|".join(ops)})"', text)]
    assert spelling == []


def test_the_first_stages_name_no_runtime():
    runtimes = re.compile(r"onnx ?runtime|\b(ORT|openvino|opencv|tract|ezkl|mnn|ncnn|rknn|tensorrt)\b", re.IGNORECASE)
    assert any(map(runtimes.search, ALL.values()))
    assert [
        path
        for path, text in ALL.items()
        if path.parts[0] in ("lower", "optimize", "ir", "rewrite", "analysis") and runtimes.search(text)
    ] == []


def test_every_rule_has_a_snapshot_of_firing():
    assert "fold_pad" in RULES
    assert [rule for rule in RULES if not re.search(r"^(fired|refused):", SNAPSHOTS.get(rule, ""), re.MULTILINE)] == []


def test_every_reason_to_decline_has_a_snapshot():
    pattern = r'\bSkip\(\s*"([^"]+)"|\brequire\((?:[^;"]*?),\s*"([^"]+)",?\s*\)'
    reasons = {"".join(found) for text in CODE.values() for found in re.findall(pattern, text)}
    assert {"the input is not padded", "a negative pad crops"} < reasons
    shown = {reason for text in SNAPSHOTS.values() for reason in re.findall(r"^declined: (.*)", text, re.MULTILINE)}
    assert reasons - shown == set()


def test_every_rule_says_what_it_does():
    undocumented = [
        name
        for text in CODE.values()
        for above, name in re.findall(r"^(.*)\n(?:pub )?fn (\w+)[^{]*-> Planned", text, re.MULTILINE)
        if name in RULES and not above.startswith("///")
    ]
    assert undocumented == []


def test_every_rule_is_in_the_reference():
    page = (SOURCE.parents[2] / "docs/rules.md").read_text(encoding="utf-8")
    assert [rule for rule in RULES if f"| `{rule}` |" not in page] == [], "run: python scripts/rule_docs.py"


def test_only_four_files_lie_at_the_root():
    assert {path.name for path in ALL if len(path.parts) == 1} == {"lib.rs", "config.rs", "problem.rs", "pipeline.rs"}


def test_only_the_rewrite_folder_calls_the_driver():
    assert {path.parts[0] for path, text in CODE.items() if re.search(r"\bDriver\b", text)} == {"rewrite"}


def test_no_check_holds_state():
    folders = {path.parts[0] for path, text in CODE.items() if "RefCell" in text}
    assert folders == {"ir", "lower"}, "only the arena, and lowering's record of the attributes read, may have one"
    assert [path for path, text in CODE.items() if "RefCell" in text and "Planned" in text] == []
