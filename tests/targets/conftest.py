import contextlib
from importlib.util import find_spec

import pytest
from p2o._runtimes import RUNTIMES
from p2o._runtimes.child import Child
from probe_target import Judge, Probe

SECONDS_FOR_A_CASE = 300


@pytest.fixture(scope="session")
def children():
    """One process for each toolchain, which starts on its first call."""
    with contextlib.ExitStack() as stack:
        yield {target: stack.enter_context(Child()) for target in RUNTIMES}


@pytest.fixture
def probe(target, children):
    """Converts for the test's `target`, and runs the file in that toolchain."""
    runtime = RUNTIMES[target]
    if not all(map(find_spec, runtime.modules)):
        pytest.skip(f"needs: pip install {runtime.install}")
    return Probe(Judge(children[target], runtime, SECONDS_FOR_A_CASE), target)
