"""Saves a program, converts it, runs the file, and says what became of it."""

import pkgutil
import random
import re
from dataclasses import dataclass, field, replace

import onnx
import p2o

from .comparing import difference, rounding_slack, stops_by_rounding
from .saving import save
from .vocabulary import Unfit
from .worker import Died, Worker

FAULTS = ("wrong", "invalid", "crashed")
VERDICTS = ("undefined", "refused", "limited", "right", "unsteady", *FAULTS)
# docs/limits.md asks for this opset where a tensor turns out empty at run time.
RESHAPES_EMPTY_FROM = 14
# ONNX Runtime's two ways to stop at a -1 beside a size that turns out to be 0.
EMPTY_RESHAPE = re.compile("size != 0 &&|with value zero exceeds the dimension size")
# A file that does not load, or that kills the runtime, is invalid whatever the rounding.
STOPPED_IN_A_NODE = "while running"


@dataclass(frozen=True)
class Trial:
    """What each program goes through."""

    options: dict = field(default_factory=dict)  # for `p2o.convert`
    opsets: tuple[int, ...] = tuple(range(9, 25))  # one of them is tried beside the default
    runners: tuple[str, ...] = ("programs.runners:optimised", "programs.runners:unoptimised")
    tolerance: float | None = None

    def conversions(self, seed):
        chance = random.Random(seed)
        if not self.opsets:
            return [self.options]
        return [self.options, {"opset": chance.choice(self.opsets), "optimize": chance.random() < 0.7} | self.options]


@dataclass(frozen=True)
class Outcome:
    verdict: str
    detail: str = ""
    options: dict | None = None
    runner: str = ""
    output: str = ""  # the one that is wrong


class Judge:
    """Paddle has a process to itself: where it writes out of bounds, that must not look like a runtime's crash."""

    def __init__(self, folder, trial):
        self._folder, self._trial = folder, trial
        self.paddle, self._runtime = Worker(), Worker()

    def stop(self):
        self.paddle.stop()
        self._runtime.stop()

    def judge(self, program, conversions):
        """The program as Paddle saved it, and the outcome of the first conversion, or of the first that fails."""
        try:
            saved = self.paddle.call(save, program, self._folder)
            outcomes = []
            for options in conversions:
                if saved.may_turn_empty and options.get("opset", RESHAPES_EMPTY_FROM) < RESHAPES_EMPTY_FROM:
                    options = options | {"opset": RESHAPES_EMPTY_FROM}
                outcomes.append(self._converted(saved, options))
                if outcomes[-1].verdict in FAULTS:
                    return saved.program, outcomes[-1]
            return saved.program, outcomes[0]
        except (Unfit, Died) as error:
            return program, Outcome("undefined", _one_line(error))

    def _converted(self, saved, options):
        path = str(self._folder / "model.onnx")
        try:
            outcome = self._runtime.call(_convert, saved.model, path, options)
        except Died:
            return Outcome("crashed", "the converter died", options)
        if outcome:
            return outcome
        verdict = "right"
        for runner in self._trial.runners:
            try:
                results = self._runtime.call(_run, runner, path, saved.feeds)
            except Died:
                results = "the runtime died"
            if isinstance(results, str) and saved.may_turn_empty and EMPTY_RESHAPE.search(results):
                return Outcome("limited", "a reshape cannot work out a size beside one that turns out to be 0")
            found = self._failed(saved, results) if isinstance(results, str) else self._compare(saved, results)
            if found.verdict in FAULTS:
                return replace(found, options=options, runner=runner)
            verdict = found.verdict if verdict == "right" else verdict
        return Outcome(verdict)

    def _failed(self, saved, message):
        is_unsteady = STOPPED_IN_A_NODE in message and self.paddle.call(stops_by_rounding, saved.program)
        return Outcome("unsteady") if is_unsteady else Outcome("invalid", message)

    def _compare(self, saved, results):
        verdict, tolerance = "right", self._trial.tolerance
        for feed, (outputs, answers) in enumerate(zip(results, saved.answers, strict=True)):
            if not any(difference(got, want, tolerance) for got, want in zip(outputs, answers, strict=True)):
                continue
            verdict, slacks = "unsteady", self.paddle.call(rounding_slack, saved.program, feed)
            for name, got, want, slack in zip(saved.program.outputs, outputs, answers, slacks, strict=True):
                if slack is not None and (why := difference(got, want, tolerance, slack)):
                    return Outcome("wrong", f"{name} in feed {feed}: {why}", output=name)
        return Outcome(verdict)


def _one_line(error):
    """Of a failure inside a branch, the cause comes last."""
    line = " ".join(str(error).split()) or type(error).__name__
    return line if len(line) < 700 else f"{line[:250]} ... {line[-450:]}"


def _convert(model, path, options):
    """None if there is a valid file."""
    try:
        p2o.convert(model, path, **options)
    except p2o.ConversionError as error:
        is_own_fault = any(problem.code == "internal" for problem in error.problems)
        return Outcome("crashed" if is_own_fault else "refused", _one_line(error.problems[0].message), options)
    except BaseException as error:  # a panic is no Exception
        return Outcome("crashed", _one_line(error), options)
    try:
        onnx.checker.check_model(path, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        return Outcome("invalid", _one_line(error), options, "onnx.checker")
    return None


def _run(runner, path, feeds):
    """The outputs for each feed, or what went wrong."""
    run, graph = pkgutil.resolve_name(runner), onnx.load(path, load_external_data=False).graph
    try:
        results = run(path, [{given.name: feed[given.name] for given in graph.input} for feed in feeds])
    except Exception as error:
        return _one_line(error)
    may_vary = any(node.op_type in ("If", "Loop", "Squeeze") for node in graph.node)
    for outputs in results:
        for declared, output in zip(graph.output, outputs, strict=True):
            sizes = declared.type.tensor_type.shape.dim
            stated = [size.dim_value if size.HasField("dim_value") else None for size in sizes]
            # p2o warns of an output whose rank depends on the path, and declares none of its sizes.
            is_open = len(stated) > output.ndim and not any(stated) and may_vary
            is_true = len(stated) == output.ndim and all(
                a in (None, b) for a, b in zip(stated, output.shape, strict=True)
            )
            if not is_true and not is_open:
                return f"{declared.name} is declared as {stated}, and comes out as {list(output.shape)}"
    return results
