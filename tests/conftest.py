import os
from importlib.util import find_spec
from pathlib import Path

# These are read when the libraries are imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("FLAGS_use_mkldnn", "0")
os.environ.setdefault("FLAGS_new_executor_sequential_run", "1")

import pytest

# The files in platforms/selection.txt also run without Paddle.
if find_spec("paddle"):
    import paddle

    # Paddle's handler reports a crash to the captured stderr, where it is lost, and hides pytest's own.
    paddle.disable_signal_handler()

pytest.register_assert_rewrite("support")


def pytest_addoption(parser):
    parser.addoption("--save-cases", type=Path, help="save the op tests' models in this folder, and check nothing")
    parser.addoption("--references", type=Path, help="in tests/platforms, the folder that references.py has saved")
    parser.addoption("--all-cases", action="store_true", help="in tests/targets, run every op case and not a sample")
