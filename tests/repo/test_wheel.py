"""A user has only the wheel, so nothing that p2o can show may point to a file of the repository."""

import ast
import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
REPOSITORY_FILE = re.compile(r"\b(?:docs|scripts|tests|benchmarks|compat|rust)/|\w\.md\b")


def shown_texts():
    """Each string and docstring of the package, and the core's code and data without their comments."""
    for path in (ROOT / "python/p2o").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Constant) and isinstance(node.value, str):
                yield path, node.value
    for path in ROOT.glob("rust/*/src/**/*"):
        if path.suffix in (".rs", ".toml", ".txt") and "test" not in path.name:
            for line in path.read_text(encoding="utf-8").splitlines():
                if not line.lstrip().startswith(("//", "#")):
                    yield path, line


def test_no_message_or_docstring_names_a_file_that_the_wheel_lacks():
    texts = [*shown_texts()]
    assert {path.suffix for path, _ in texts} >= {".py", ".rs", ".toml"}
    assert [(path.name, text) for path, text in texts if REPOSITORY_FILE.search(text)] == []
