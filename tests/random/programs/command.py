"""Draws random Paddle programs, converts them, and compares the files with Paddle. Exits 1 if any is faulty."""

import argparse
import ast
import json
import re
import shutil
import tempfile
import textwrap
from collections import Counter
from pathlib import Path

import paddle

from .draw import Settings, draw
from .judge import FAULTS, VERDICTS, Judge, Outcome, Trial
from .shrink import shrink
from .worker import Died


def _option(text):
    name, _, value = text.partition("=")
    try:
        return name, ast.literal_eval(value)
    except (ValueError, SyntaxError):
        return name, value


def _arguments():
    parser = argparse.ArgumentParser(prog="python tests/random", description=__doc__)
    add = parser.add_argument
    add("--seed", type=int, default=0, help="the first program's seed; the others count up from it")
    add("--count", type=int, default=1000)
    add("--draw", type=_option, action="append", default=[], metavar="NAME=VALUE", help="a field of draw.Settings")
    add("--convert", type=_option, action="append", default=[], metavar="NAME=VALUE", help="a keyword of p2o.convert")
    add("--opsets", type=int, nargs="*", default=Trial.opsets, help="one of them is tried beside the default")
    add("--runners", nargs="+", default=Trial.runners, metavar="MODULE:FUNCTION", help="see runners.py")
    add("--tolerance", type=float)
    add("--no-shrink", action="store_true")
    add("--keep", type=Path, help="a folder for the files of each faulty program")
    add(
        "--json", type=Path, help="a file for the running counts of verdicts, and of the reasons to leave a program out"
    )
    return parser.parse_args()


def _report(seed, program, outcome):
    print(f"seed {seed} is {outcome.verdict} with {outcome.options} in {outcome.runner}: {outcome.detail}")
    print(textwrap.indent(program.source(), "    "), flush=True)


def main():
    paddle.disable_signal_handler()
    arguments = _arguments()
    settings = Settings(**dict(arguments.draw))
    trial = Trial(dict(arguments.convert), tuple(arguments.opsets), tuple(arguments.runners), arguments.tolerance)
    verdicts, reasons = Counter(dict.fromkeys(VERDICTS, 0)), Counter()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        judge = Judge(folder, trial)
        for seed in range(arguments.seed, arguments.seed + arguments.count):
            program, outcome = _try(judge, seed, settings, trial)
            verdicts[outcome.verdict] += 1
            if outcome.verdict in ("undefined", "refused", "ambiguous"):
                reasons[f"{outcome.verdict}: {re.sub(r'[0-9]+', 'N', outcome.detail)[:160]}"] += 1
            if outcome.verdict in FAULTS:
                if not arguments.no_shrink:
                    program, outcome = shrink(judge, program, outcome)
                _report(seed, program, outcome)
                if arguments.keep:
                    judge.judge(program, [outcome.options])
                    shutil.copytree(folder, arguments.keep / str(seed), dirs_exist_ok=True)
            if arguments.json:
                counts = {"verdicts": verdicts, "reasons": dict(reasons.most_common())}
                arguments.json.write_text(json.dumps(counts, indent=1))
        judge.stop()
    print(", ".join(f"{count} {verdict}" for verdict, count in verdicts.items()))
    return any(verdicts[fault] for fault in FAULTS)


def _try(judge, seed, settings, trial):
    try:
        program = judge.paddle.call(draw, seed, settings)
    except Died:
        return None, Outcome("undefined", "Paddle died in eager mode")
    return judge.judge(program, trial.conversions(seed))
