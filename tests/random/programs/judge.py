"""Saves a program, converts it, runs the file, and says what became of it."""

import pkgutil
import random
from dataclasses import dataclass, field, replace

import onnx
import p2o

from .comparing import difference, eager_answers, stops_by_rounding, unexplained_by_rounding
from .saving import save
from .vocabulary import Unfit
from .worker import Died, Worker, fill_new_memory

FAULTS = ("wrong", "invalid", "crashed")
VERDICTS = ("undefined", "refused", "right", "unsteady", "ambiguous", *FAULTS)
# What fills the memory that Paddle has not written.
FILLS = (0x3F, 0xC1)
# A file that does not load, or that kills the runtime, is invalid whatever the rounding.
STOPPED_IN_A_NODE = "while running"
# Such an output is declared with one of its ranks, and none of its sizes.
RANK_WARNING = "decide this output's rank"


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
                outcome = self._converted(saved, options)
                if outcome.verdict in FAULTS:
                    return saved.program, self._confirmed(saved, outcome)
                outcomes.append(outcome)
            return saved.program, outcomes[0]
        except (Unfit, Died) as error:
            return program, Outcome("undefined", _one_line(error))

    def _confirmed(self, saved, fault):
        """Only Paddle runs again, in fresh processes: a fault of the file counts even if it would not come back."""
        for byte in FILLS:
            self.paddle.stop()
            self.paddle.call(fill_new_memory, byte)
            again = self.paddle.call(save, saved.program, self._folder)
            self.paddle.stop()
            for first, second in zip(saved.answers, again.answers, strict=True):
                if any(map(difference, first, second)):
                    return Outcome("ambiguous", "two runs of Paddle differ")
        return fault

    def _converted(self, saved, options):
        path = str(self._folder / "model.onnx")
        try:
            converted = self._runtime.call(_convert, saved.model, path, options)
        except Died:
            return Outcome("crashed", "the converter died", options)
        if isinstance(converted, Outcome):
            return converted
        warns_of_ranks = any(RANK_WARNING in warning for warning in converted)
        outcome = Outcome("right")
        for runner in self._trial.runners:
            try:
                results = self._runtime.call(_run, runner, path, saved.feeds, warns_of_ranks)
            except Died:
                results = "the runtime died"
            found = self._failed(saved, results) if isinstance(results, str) else self._compare(saved, results)
            if found.verdict in FAULTS:
                return replace(found, options=options, runner=runner)
            if outcome.verdict == "right":
                outcome = found
        return outcome

    def _failed(self, saved, message):
        is_unsteady = STOPPED_IN_A_NODE in message and self.paddle.call(stops_by_rounding, saved.program)
        return Outcome("unsteady") if is_unsteady else Outcome("invalid", message)

    def _compare(self, saved, results):
        outcome = Outcome("right")
        tolerance = self._trial.tolerance
        for feed, (outputs, answers) in enumerate(zip(results, saved.answers, strict=True)):
            named = zip(saved.program.outputs, outputs, answers, strict=True)
            pairs = {name: (got, want) for name, got, want in named if difference(got, want, tolerance)}
            if not pairs:
                continue
            eager = dict(zip(saved.program.outputs, self.paddle.call(eager_answers, saved.program, feed), strict=True))
            pairs = {name: pair for name, pair in pairs.items() if not _sides_with_eager_mode(*pair, eager[name])}
            if not pairs:
                outcome = Outcome("ambiguous", "the file gives what eager mode gives, and the graph does not")
                continue
            outcome = Outcome("unsteady")
            for name, why in self.paddle.call(unexplained_by_rounding, saved.program, feed, pairs, tolerance).items():
                return Outcome("wrong", f"{name} in feed {feed}: {why}", output=name)
        return outcome


def _sides_with_eager_mode(got, want, eager):
    """Paddle's graph trusts the types and shapes that it recorded, and its eager mode sees the real ones."""
    return (want.dtype, want.shape) != (eager.dtype, eager.shape) and not difference(got, eager)


def _one_line(error):
    """Of a failure inside a branch, the cause comes last."""
    line = " ".join(str(error).split()) or type(error).__name__
    return line if len(line) < 700 else f"{line[:250]} ... {line[-450:]}"


def _convert(model, path, options):
    """The warnings, if there is a valid file."""
    try:
        result = p2o.convert(model, path, **options)
    except p2o.ConversionError as error:
        is_own_fault = any(problem.code == "internal" for problem in error.problems)
        return Outcome("crashed" if is_own_fault else "refused", _one_line(error.problems[0].message), options)
    except BaseException as error:  # a panic is no Exception
        return Outcome("crashed", _one_line(error), options)
    try:
        onnx.checker.check_model(path, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        return Outcome("invalid", _one_line(error), options, "onnx.checker")
    return result.warnings


def _run(runner, path, feeds, warns_of_ranks):
    """The outputs for each feed, or what went wrong."""
    run, graph = pkgutil.resolve_name(runner), onnx.load(path, load_external_data=False).graph
    try:
        results = run(path, [{given.name: feed[given.name] for given in graph.input} for feed in feeds])
    except Exception as error:
        return _one_line(error)
    for outputs in results:
        for declared, output in zip(graph.output, outputs, strict=True):
            sizes = declared.type.tensor_type.shape.dim
            stated = [size.dim_value if size.HasField("dim_value") else None for size in sizes]
            is_true = len(stated) == output.ndim and all(
                a in (None, b) for a, b in zip(stated, output.shape, strict=True)
            )
            if not is_true and not (warns_of_ranks and not any(stated)):
                return f"{declared.name} is declared as {stated}, and comes out as {list(output.shape)}"
    return results
