"""Under Paddle 2, which `scripts/test-paddle2` provides, the tables of cases run in its format."""

import os
import zlib
from pathlib import Path

import pytest
from support import cases, paddle2
from support.cases import IS_PADDLE2

NOT_COMPARED = {
    "test_scatters[put_along_axis-": "it writes to other memory for a negative index",
    "test_copies[repeat-": "it crashes on a negative axis",
    "test_gathers[take_along_axis_broadcast-": "it reads other memory for a negative index",
    "test_nan_in_order[extremes-": "whether a NaN wins its maximum depends on its place",
    "test_digits[complex_of_any_scale-": "its complex division overflows where Paddle 3's does not",
    "test_zero_signs[summed-": "a sum of one term keeps its -0.0",
    "test_narrowed[half_to_byte-": "its build for CPUs rounds to float16 toward zero",
    "test_pools[position_sensitive-": "it crashes",
    "test_resampling[far_grid-": "it crashes on a coordinate past the range of an integer",
}
LISTED = Path(__file__).with_name("not_in_paddle2.txt").read_text(encoding="utf-8").splitlines()
ROWS = (line.split(": ") for line in LISTED if not line.startswith("#"))
NOT_IN_PADDLE2 = {f"{table}[{case}" for table, names in ROWS for case in names.split()}


def pytest_collection_modifyitems(items):
    """With P2O_ONE_CASE_IN=N, one in N of the cases that compare with Paddle is run.

    Under Paddle 2 no other test here is, since those edit JSON or look at the form of the result.
    """
    one_in = int(os.environ.get("P2O_ONE_CASE_IN", "1"))
    for item in [item for item in items if item.path.parent.name == "ops"]:
        compares = item.function.__module__ == "support.cases" or hasattr(item.function, "hypothesis")
        if zlib.crc32(item.name.encode()) % one_in if compares else IS_PADDLE2:
            items.remove(item)
        for start, why in NOT_COMPARED.items():
            if IS_PADDLE2 and item.name.startswith(start):
                item.add_marker(pytest.mark.skip(f"Not compared with Paddle 2: {why}"))


if IS_PADDLE2:
    paddle2.add_missing_ops()

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report():
        with paddle2.any_function_exists():
            return (yield)

    @pytest.fixture(autouse=True)
    def skip_what_paddle2_cannot_express(request, monkeypatch):
        if request.node.name.rpartition("-")[0] not in NOT_IN_PADDLE2:
            return

        def save_or_skip(*arguments, save=cases.save, **options):
            try:
                return save(*arguments, **options)
            except Exception as error:
                pytest.skip(f"Paddle 2 cannot express it: {' '.join(str(error).split())[-200:]}")

        monkeypatch.setattr(cases, "save", save_or_skip)
