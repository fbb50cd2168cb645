"""Times whole processes, side by side."""

import os
import statistics
import subprocess
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

Command = Sequence[str | Path]


@dataclass
class Cost:
    seconds: float
    cpu_seconds: float  # of all its threads, which other work on the machine moves less
    megabytes: float


def run_once(command: Command, output: Path) -> Cost | None:
    """None if the command fails. Each run writes a new file, with no earlier run's writing still under way."""
    output.unlink(missing_ok=True)
    os.sync()
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    process.returncode = os.waitstatus_to_exitcode(status)
    cost = Cost(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)
    return cost if status == 0 and output.exists() else None


def compare(commands: Mapping[str, Command], output: Path, runs: int) -> dict[str, Cost]:
    """The median cost of each command that works. They take turns, so that a slow moment hits them alike."""
    costs: dict[str, list[Cost]] = {name: [] for name in commands}
    for _ in range(runs):
        for name in list(costs):
            # One run tells enough about a command that takes seconds.
            if sum(cost.seconds for cost in costs[name]) > 2 * runs / 3:
                continue
            if cost := run_once(commands[name], output):
                costs[name].append(cost)
            else:
                del costs[name]
    output.unlink(missing_ok=True)
    return {
        name: Cost(
            statistics.median(cost.seconds for cost in measured),
            statistics.median(cost.cpu_seconds for cost in measured),
            max(cost.megabytes for cost in measured),
        )
        for name, measured in costs.items()
    }
