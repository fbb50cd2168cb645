"""The generated pages are current, the links resolve, and the manual names every code, flag and field."""

import dataclasses
import importlib
import re
from pathlib import Path

import p2o
import pytest
from api_docs import parts_of
from p2o._cli import other_converters

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


def read(path):
    return (ROOT / path).read_text(encoding="utf-8")


def prose(page):
    return re.sub(r"^ *```.*?^ *```", "", read(page), flags=re.MULTILINE | re.DOTALL)


def links(page):
    return set(re.findall(r"\]\((.*?)\)", prose(page)))


def anchors(page):
    titles = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("name", sorted(path.stem for path in ROOT.glob("scripts/*_docs.py")))
def test_a_generated_page_is_current(name):
    script = importlib.import_module(name)
    assert read(script.PAGE) == script.render(), f"run: python scripts/{name}.py"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_paths_resolve(page):
    for link in links(page):
        if not link.startswith("https://"):
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            assert target.exists() and (not anchor or anchor in anchors(target)), link
    for path in re.findall(r"`((?:benchmarks|compat|models|python|rust|scripts|tests)/[^`\s]*)", prose(page)):
        assert any(ROOT.glob(path.rstrip("/"))), path


def test_the_readme_leads_to_every_page():
    assert {page.relative_to(ROOT).as_posix() for page in PAGES} - links("README.md") == {"README.md"}


def test_both_readmes_have_the_same_links_and_figures():
    english, chinese = "README.md", "README.zh.md"
    assert (links(english) - links(chinese), links(chinese) - links(english)) == ({chinese}, {english})
    assert {*re.findall(r"\d+(?:\.\d+)?", prose(english))} == {*re.findall(r"\d+(?:\.\d+)?", prose(chinese))}


def test_each_error_code_has_its_advice():
    python = "".join(map(read, ROOT.glob("python/p2o/**/*.py")))
    codes = {*re.findall(r'(?:refusal\(\s*|code=)"([a-z-]+)"', python)}
    codes |= {*re.findall(r'Code::\w+ => "([a-z-]+)"', read("rust/core/src/problem.rs"))}
    rows = "".join(re.findall(r"^\| `.*? \|", read("docs/errors.md"), re.MULTILINE))
    assert {*re.findall(r"`(.*?)`", rows)} == codes


def test_each_field_of_a_result_is_described():
    for result in filter(dataclasses.is_dataclass, (getattr(p2o, name) for name in p2o.__all__)):
        assert [*parts_of(result)[1]] == [*result.__annotations__]


def test_each_flag_of_paddle2onnx_is_listed():
    parsers = other_converters._paddle2onnx_parser(), other_converters._older_flags_parser()
    flags = {flag for parser in parsers for flag in parser._option_string_actions} - {"-h", "--help"}
    assert [flag for flag in flags if f"`{flag}`" not in read("docs/from-paddle2onnx.md")] == []
