"""The tables of tests/ops at fixed sizes, in each toolchain that is installed. `--all-cases` runs more than a sample.

A case must give Paddle's answer or be refused, unless `expected_failures/` lists it. Then it must still fail.
"""

import functools
import importlib
import os
import zlib
from pathlib import Path

import p2o
import pytest
import yaml
from support.cases import save_as_case

ONE_CASE_IN = 10
HERE = Path(__file__).parent
# For each target, the cases that fail under each reason.
LISTS = {path.stem: yaml.safe_load(path.read_bytes()) for path in sorted(HERE.glob("expected_failures/*.yaml"))}
EXPECTED = {
    target: {name: reason for reason, names in reasons.items() for name in names} for target, reasons in LISTS.items()
}
MODULES = [importlib.import_module(f"ops.{path.stem}") for path in sorted(HERE.parent.glob("ops/test_*.py"))]
ROWS = [
    (f"{table.removeprefix('test_')}-{name}", one)
    for module in MODULES
    for table, test in vars(module).items()
    if table.startswith("test_")
    for name, one in getattr(test, "cases", {}).items()
    if one.is_plain
]
CASES = dict(ROWS)


def pytest_generate_tests(metafunc):
    if "name" in metafunc.fixturenames:
        one_in = (
            1 if metafunc.config.getoption("--all-cases") else ONE_CASE_IN * int(os.environ.get("P2O_ONE_CASE_IN", "1"))
        )
        names = [name for name in CASES if zlib.crc32(name.encode()) % one_in == 0]
        metafunc.parametrize(("name", "target"), [(name, target) for name in names for target in LISTS])


@pytest.fixture(scope="session")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cases")

    @functools.cache
    def save(name):
        save_as_case(CASES[name], folder / name, dynamic=False)
        return folder / name

    return save


def test_a_case_is_right_or_refused(name, target, probe, saved, tmp_path):
    verdict, why = probe.verdict(saved(name), tmp_path)
    if reason := EXPECTED[target].get(name):
        assert verdict in ("wrong", "invalid"), f"it is {verdict} now: take it out of expected_failures/{target}.yaml"
        pytest.xfail(reason)
    assert verdict in ("right", "refused"), why


def test_each_case_has_one_name():
    assert len(CASES) == len(ROWS) > 0


@pytest.mark.parametrize("target", LISTS)
def test_each_expected_failure_is_a_case_under_a_limit_of_its_target(target):
    limits = p2o._core.target(target)["limits"]
    assert [name for name in EXPECTED[target] if name not in CASES] == []
    assert [words for words in LISTS[target] if not any(words in limit for limit in limits)] == []
