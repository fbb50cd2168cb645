import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_the_docs_list_the_ops_of_the_table():
    rendered = subprocess.check_output([sys.executable, ROOT / "scripts" / "op_docs.py"], text=True)
    assert (ROOT / "docs" / "ops.md").read_text() == rendered, "run: python scripts/op_docs.py > docs/ops.md"
