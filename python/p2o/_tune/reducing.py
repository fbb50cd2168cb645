"""Makes a file with fewer bits from real inputs: calibrates, chooses the layers, and judges the result."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from importlib.util import find_spec
from typing import Any, NamedTuple, cast

from .. import _core
from .._errors import ConversionError, Problem, bad_option, refusal
from .._options import REDUCING, Options
from .._results import Agreement, Reduction
from .._runtimes.packages import require_packages
from .._sources import Source
from .._verify import decisions, given_inputs
from .._verify.input_rounds import Round
from .._verify.wording import listed
from .bench import Bench, CannotRunError, Case, bench_for, largest_error
from .samples import evenly, spooled
from .tuning import Tuner

# Real inputs have shown several times the error of made-up ones.
_MADE_UP_MARGIN = 2
_ONE_HELD_OUT_IN = 4
_MOST_HELD_OUT = 24
_MOST_WITHIN = 64
_MOST_VERIFIED = 4
# A search runs its inputs dozens of times, so it takes few large ones or many small ones.
_MOST_SEARCHED = 32
_SEARCHED_ELEMENTS = 6_000_000
_TIMED = 2


class Reduced(NamedTuple):
    plan: _core.Plan
    error: float | None = None  # as a `within` option measured it
    reduction: Reduction | None = None
    warnings: Sequence[str] = ()


def reduce(source: Source, options: Options, config: Mapping[str, object], announce: Callable[[str], None]) -> Reduced:
    """Where the inputs are many or can be read only once, `options` is left with a few of them, for verifying."""
    is_int8 = options["int8"] or options["int8_within"] is not None
    within = "--fp16-within" if options["fp16_within"] is not None else "--int8-within"
    flag = within if _limit(options) is not None else "--inputs"
    probed = source.model.compile({**config, "probes": options["inputs"] is not None})
    calibrates = is_int8 and probed.probes is not None
    # Verifying runs the file in its own runtime, so it can do without these measurements.
    can_do_without = options["verify"] and not calibrates and _limit(options) is None
    if can_do_without and not find_spec("onnxruntime"):
        return Reduced(source.model.compile({**config}))
    require_packages(flag, "onnxruntime")
    exact = source.model.compile({**config, **dict.fromkeys((*REDUCING, "keep_fp32"))})
    try:
        with bench_for(flag, exact, source, options) as bench:
            tuner = Tuner(source.model, bench, announce, {**config})
            if options["inputs"] is None:
                error = _fp16_within(tuner, bench.cases(bench.samples.made_up()), options)
                return Reduced(tuner.compile(), error)
            return _on_inputs(tuner, probed, exact, options, calibrates=calibrates)
    except CannotRunError:
        if not can_do_without:
            raise
        return Reduced(source.model.compile({**config}))


def _limit(options: Options) -> float | None:
    return options["int8_within"] if options["fp16_within"] is None else options["fp16_within"]


def _on_inputs(tuner: Tuner, probed: _core.Plan, exact: _core.Plan, options: Options, *, calibrates: bool) -> Reduced:
    bench = tuner.bench
    items = spooled(options["inputs"], bench.scratch)
    calibrating, judged = _parted(items) if calibrates else (items, evenly(items, _MOST_HELD_OUT))
    if calibrates or given_inputs.is_stream(options["inputs"]):
        options["inputs"] = cast(Any, [given_inputs.read_one(item) for item in evenly(judged, _MOST_VERIFIED)])
    if probed.probes is not None:
        tuner.config["calibration"] = bench.observe(probed, _announced(tuner, calibrating, is_strict=calibrates))

    error = None
    if options["fp16_within"] is not None:
        error = _fp16_within(tuner, _cases(bench, evenly(items, _MOST_WITHIN)), options)
    elif options["int8_within"] is not None:
        error = _int8_within(tuner, _cases(bench, evenly(items, _MOST_WITHIN)), options["int8_within"])
    elif calibrates:
        cases = _searched(bench, calibrating)
        _refuse_silence(bench, cases)
        tuner.keep_floats_within(tuner.strain, cases, 1.0)

    tuner.announce("comparing with the float file")
    plan = tuner.compile()
    cases = _cases(bench, judged)
    agreements = bench.agreements(bench.answers(plan, cases), cases)
    failed = [agreement for agreement in agreements if not decisions.holds(agreement)]
    # A bound of the user's takes the place of ours, and so does a comparison with Paddle. Four bits never meet it.
    only_warns = error is not None or options["int4_weights"]
    is_verified = options["verify"] and (options["tolerance"] is not None or not calibrates)
    if any(found.is_blank or not (is_verified or only_warns) for found in failed):
        raise _disagreement(tuner, failed, cases)
    reduction = Reduction(
        size_ratio=plan.size / exact.size,
        time_ratio=bench.time_ratio(plan, cases[:_TIMED]),
        calibrated_on=0 if probed.probes is None else len(calibrating),
        compared_on=len(judged),
        held_out=probed.probes is None or len(calibrating) < len(items),
        agreements=agreements,
    )
    warnings = [f"`{found.name}` no longer agrees with the float file's: {found}" for found in failed if only_warns]
    return Reduced(plan, error, reduction, warnings)


def _parted(items: list[object]) -> tuple[list[object], list[object]]:
    """Those to calibrate on, and those to judge by. A single input must serve for both."""
    indices = range(len(items))
    held_out = {*evenly(indices[_ONE_HELD_OUT_IN - 1 :: _ONE_HELD_OUT_IN] or indices[-1:], _MOST_HELD_OUT)}
    return [items[i] for i in indices if i not in held_out] or items, [items[i] for i in sorted(held_out)]


def _announced(tuner: Tuner, items: list[object], *, is_strict: bool) -> Iterator[Round]:
    for number, item in enumerate(items, 1):
        tuner.announce(f"calibrating on input {number} of {len(items)}")
        if is_strict:
            tuner.bench.samples.refuse_guesses(item)
        yield tuner.bench.samples.of(item)


def _cases(bench: Bench, items: list[object]) -> list[Case]:
    return bench.cases(map(bench.samples.of, items))


def _searched(bench: Bench, items: list[object]) -> list[Case]:
    elements = sum(array.size for array in next(bench.samples.of(items[0])).feeds.values())
    count = min(max(_SEARCHED_ELEMENTS // max(elements, 1), 4), _MOST_SEARCHED)
    return _cases(bench, evenly(items, count))


def _refuse_silence(bench: Bench, cases: list[Case]) -> None:
    if all(found.says_nothing for found in bench.agreements([case.wanted for case in cases], cases)):
        message = "the float model finds nothing in these inputs, so a broken file would agree with it too"
        raise refusal("bad-inputs", message, "give --inputs like those that the model will meet in use")


def _fp16_within(tuner: Tuner, cases: list[Case], options: Options) -> float:
    are_made_up = options["inputs"] is None
    limit = (options["fp16_within"] or 0.0) / (_MADE_UP_MARGIN if are_made_up else 1)
    error = tuner.keep_fp32_within(largest_error, cases, limit)
    if error > limit:
        complaint = "the model gives another answer each time, even in float32, so no error can be measured"
        raise bad_option("--fp16-within", complaint, "use --fp16 with --keep-fp32")
    inputs = "made-up inputs; --inputs takes real ones" if are_made_up else "the given inputs"
    tuner.config["fp32_remark"] = f", for an error of {error:.2g} on {inputs}"
    return error


def _int8_within(tuner: Tuner, cases: list[Case], limit: float) -> float:
    error = tuner.keep_floats_within(tuner.error, cases, limit)
    if error > limit:
        raise bad_option("--int8-within", f"the error is {error:.2g} even with every layer in float32", "allow more")
    tuner.config["fp32_remark"] = f", for an error of {error:.2g} on the given inputs"
    return error


def _disagreement(tuner: Tuner, failed: list[Agreement], cases: list[Case]) -> ConversionError:
    problems = [
        Problem(code="mismatch", message=f"`{found.name}` no longer agrees with the float file's: {found}")
        for found in failed
    ]
    if blamed := tuner.most_harmful(evenly(cases, 4)):
        problems.append(Problem(code="mismatch", message=f"the most harm is done by {listed(blamed)}", layer=blamed[0]))
    problems[-1].help = "keep layers in float32 with --keep-fp32, or give more --inputs, like those met in use"
    return ConversionError(problems)
