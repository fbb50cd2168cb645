"""The examples in the docs run.

A guide's `sh` and `python` blocks run as they stand, unless a comment `<!-- needs ... -->` lies above. Those, and the
commands in `text` blocks, need something that a clone lacks, so they are only parsed.
"""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from p2o._cli import arguments
from support.usage import ENVIRONMENT, MODELS, ROOT, cli

GUIDES = [path for path in sorted(ROOT.glob("docs/*.md")) if path.name != "architecture.md"]
BLOCK = re.compile(r"^(<!-- needs .* -->\n)?```(\w+)\n((?s:.*?))^```", re.MULTILINE)


def blocks(path, language, *, runs=True):
    found = BLOCK.findall(path.read_text(encoding="utf-8"))
    return [code for needs, kind, code in found if kind == language and bool(needs) != runs]


def examples(language, **settings):
    for path in GUIDES:
        for number, code in enumerate(blocks(path, language, **settings), 1):
            yield pytest.param(code, id=f"{path.stem}-{number}")


def commands(code):
    """The words after `p2o`, for each line that calls it."""
    lines = code.replace("\\\n", "").splitlines()
    return [shlex.split(line.partition(" | ")[0], comments=True)[1:] for line in lines if line.startswith("p2o ")]


@pytest.fixture(autouse=True)
def _as_in_a_checkout(in_empty_folder):
    shutil.copytree(MODELS, "models")


@pytest.mark.skipif(not shutil.which("sh"), reason="needs a POSIX shell")
@pytest.mark.parametrize("code", [*examples("sh")])
def test_a_shell_example(code):
    script = f'python() {{ command {shlex.quote(sys.executable)} "$@"; }}\np2o() {{ python -m p2o "$@"; }}\n{code}'
    done = subprocess.run(["sh", "-ec", script], env=ENVIRONMENT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout


@pytest.mark.parametrize("code", [*examples("python")])
def test_a_python_example(code, capsys):
    exec(code, {})
    assert "assert" in code or capsys.readouterr().out


@pytest.mark.parametrize("code", [*examples("python", runs=False)])
def test_an_example_that_cannot_run_here_is_python(code):
    compile(code, "example", "exec")


def test_each_command_on_a_model_of_the_readers_is_a_valid_call():
    calls = [words for path in GUIDES for code in blocks(path, "text") for words in commands(code)]
    assert len(calls) > 20
    for words in calls:
        assert arguments.parse(words).command == words[0]


@pytest.mark.parametrize("language", ["sh", "python"])
def test_both_readmes_have_the_same_code(language):
    english, chinese = (
        [re.sub(r" +# .*", "", code) for code in blocks(ROOT / name, language)]
        for name in ("README.md", "README.zh.md")
    )
    assert english == chinese != []


def test_the_readmes_commands(segmenter):
    """A tiny model stands in for each download. `scripts/check_paddle_tools.py` goes on to read the text."""
    shell = "".join(blocks(ROOT / "README.md", "sh"))
    for name in re.findall(r"\$url/(\S+)\.tar", shell):
        shutil.make_archive(name, "tar", ".", segmenter)
    for words in commands(shell):
        assert cli(*words).stdout
    (python,) = blocks(ROOT / "README.md", "python")
    folders = re.findall(r'_dir="(.*)"', python)
    assert len(folders) == 2 and all(Path(folder, "inference.onnx").is_file() for folder in folders)


@pytest.mark.parametrize("command", ["convert", "inspect", "verify"])
def test_the_help_of_each_option_is_one_sentence(command):
    declared = arguments.parse([command, "model", *["file"] * (command == "verify")]).declared
    assert [name for name, option in declared.items() if ". " in option.meaning] == []
