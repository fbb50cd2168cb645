"""The examples in the docs run, and the reference names every option and field."""

import dataclasses
import re
import runpy
import shlex
import shutil
import subprocess
import sys

import onnx
import p2o
import paddle
import pytest
from p2o._cli import other_converters
from support.usage import ENVIRONMENT, MODELS, ROOT, cli, replace_in_graph


def page(name):
    return (ROOT / "docs" / name).read_text(encoding="utf-8")


def examples(language):
    for name in ("recipes.md", "from-paddle2onnx.md"):
        for section in re.split(r"^#+ (?=.*\n\n)", page(name), flags=re.MULTILINE):
            for code in re.findall(rf"^```{language}\n(.*?)^```", section, re.MULTILINE | re.DOTALL):
                yield pytest.param(code, id=section.splitlines()[0])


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


READMES = "README.md", "README.zh.md"


def readme_code(name, language):
    """Its lines, without comments."""
    blocks = re.findall(
        rf"^```{language}\n(.*?)^```", (ROOT / name).read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL
    )
    return [line.partition(" # ")[0].rstrip() for block in blocks for line in block.splitlines()]


@pytest.mark.parametrize("language", ["sh", "python"])
def test_both_readmes_have_the_same_commands(language):
    assert readme_code("README.zh.md", language) == readme_code("README.md", language) != []


def test_both_readmes_link_to_the_same_pages_and_to_each_other():
    english, chinese = (set(re.findall(r"\]\((.*?)\)", (ROOT / name).read_text(encoding="utf-8"))) for name in READMES)
    assert (english - chinese, chinese - english) == ({"README.zh.md"}, {"README.md"})


def test_the_readmes_commands(segmenter):
    """`scripts/test` has done the installing, and is what runs this."""
    replace_in_graph(segmenter, '"image"', '"x"')
    shutil.make_archive("det_infer", "tar", ".", segmenter)
    for stem in ("inference", "model"):
        for suffix in (".json", ".pdiparams"):
            shutil.copy(segmenter / f"model{suffix}", stem + suffix)
    commands = [part for line in readme_code("README.md", "sh") for part in line.split(" && ")]
    ours = [shlex.split(command)[1:] for command in commands if re.match(r"(\.venv/bin/)?p2o ", command)]
    assert len(ours) == len(
        [command for command in commands if not re.search(r"-m venv|pip install|scripts/test", command)]
    )
    for words in ours:
        assert cli(*words).stdout
    exec("\n".join(readme_code("README.md", "python")), {"paddle": paddle, "layer": paddle.nn.Conv2D(3, 4, 3)})
    assert [node.op_type for node in onnx.load("out.onnx").graph.node] == ["Conv"]


@pytest.mark.parametrize("command", ["convert", "inspect", "verify"])
def test_usage_names_every_option(command):
    flags = set(re.findall(r"--[a-z0-9-]+", cli(command, "--help").stdout)) - {"--output"}
    assert [flag for flag in flags if flag not in page("usage.md")] == []


def test_the_tables_of_options_are_current():
    render = runpy.run_path(ROOT / "scripts/option_docs.py")["render"]
    assert "`--fp16`" in render(re.sub(r"(?m)^\| `--.*\n", "", page("usage.md")))
    assert render(page("usage.md")) == page("usage.md"), "run scripts/option_docs.py"


def test_usage_names_every_field():
    for result in (getattr(p2o, name) for name in p2o.__all__):
        if dataclasses.is_dataclass(result):
            (row,) = re.findall(rf"^\| `{result.__name__}` .*", page("usage.md"), re.MULTILINE)
            assert [field for field in result.__annotations__ if f"`{field}`" not in row] == []


def test_the_table_names_every_paddle2onnx_flag():
    parsers = other_converters._paddle2onnx_parser(), other_converters._older_flags_parser()
    flags = {flag for parser in parsers for flag in parser._option_string_actions} - {"-h", "--help"}
    assert [flag for flag in flags if f"`{flag}`" not in page("from-paddle2onnx.md")] == []
