"""The verdict on each output of one trial."""

from typing import NamedTuple

from .._results import Comparison
from .._runtimes.child import ChildError
from .._runtimes.runtime import Array
from . import decisions, evidence
from .allowances import Allowance, allowances, for_rounded_weights
from .measure import Gap
from .output_gaps import RANDOM, is_detections, output_gaps
from .trial import Trial, joined

_FP16_TOLERANCE = 2e-2
_INT8_TOLERANCE = 1e-1
_FP16_DRIFT = 2e-2
_LARGEST_BATCH = 64


class Outcome(NamedTuple):
    comparison: Comparison
    silence: str | None  # why it is no evidence, however well it agrees
    is_float: bool


def compare(trial: Trial, given_tolerance: float | None) -> list[Outcome]:
    """Raises `ChildError` if Paddle rejects the inputs."""
    batches = trial.run_paddle()
    tolerance = _default_tolerance(trial) if given_tolerance is None else float(given_tolerance)
    try:
        found = trial.run_file(trial.output_names)
    except ChildError as error:
        failure = Gap(None, f"{trial.onnx.runtime.title} fails: {error}")
        return [Outcome(_comparison(trial, name, failure, tolerance), None, False) for name in trial.output_names]
    wanted = joined(batches, like=found)
    gaps = output_gaps(trial, found, wanted, tolerance)
    batch = _batch_size(trial)
    origins = trial.output_origins
    signals = [evidence.signal(want, origin, batch) for want, origin in zip(wanted, origins, strict=True)]

    verdicts = [Allowance(gap, tolerance, unexplained=gap.error) for gap in gaps]
    if failed := [i for i, gap in enumerate(gaps) if not _passes(gap, tolerance)]:
        allowed = allowances(trial, wanted, gaps, signals, tolerance, may_widen=given_tolerance is None)
        for i in allowed.keys() & failed:
            verdicts[i] = allowed[i]
        if given_tolerance is None and (_has_integers(trial) or trial.onnx.file.has_fp16):
            for i, allowance in _by_decisions(trial, found, wanted, gaps).items():
                verdicts[i] = verdicts[i] if _passes(verdicts[i].gap, verdicts[i].tolerance) else allowance
        failed = [i for i, verdict in enumerate(verdicts) if not _passes(verdict.gap, verdict.tolerance)]
        if failed and given_tolerance is None and not trial.are_inputs_given:
            allowed = for_rounded_weights(trial, wanted, gaps, tolerance)
            for i in allowed.keys() & failed:
                verdicts[i] = allowed[i]

    outcomes = []
    for name, verdict, want, origin, signal in zip(trial.output_names, verdicts, wanted, origins, signals, strict=True):
        comparison = _comparison(trial, name, verdict.gap, verdict.tolerance)
        silence = evidence.silence(want, origin, batch, is_detections=is_detections(trial, want))
        silence = silence or evidence.drowned(verdict.unexplained, signal)
        if silence and comparison.ok:
            comparison.detail = f"no evidence: {silence}"
        outcomes.append(Outcome(comparison, silence, is_float=want.dtype.kind in "fc"))
    return outcomes


def _by_decisions(trial: Trial, found: list[Array], wanted: list[Array], gaps: list[Gap]) -> dict[int, Allowance]:
    """A file with fewer bits is right where it decides as Paddle does, whatever its largest error."""
    names = trial.output_names
    most_drift = decisions.MOST_DRIFT if _has_integers(trial) else _FP16_DRIFT
    judged = {
        agreement.name: agreement for agreement in decisions.agreements(names, [found], [wanted], trial.threshold)
    }
    boxes = next((agreement for agreement in judged.values() if agreement.measure == "boxes"), None)
    allowed = {}
    for i, name in enumerate(names):
        agreement = judged.get(name, boxes)
        if agreement and decisions.holds(agreement, most_drift) and found[i].dtype == wanted[i].dtype:
            detail = f"judged by {agreement.measure}: {agreement}"
            largest = "" if gaps[i].error is None else f"; the largest error is {gaps[i].error:.2g}"
            allowed[i] = Allowance(Gap(agreement.drift, detail + largest), most_drift, unexplained=None)
    return allowed


def _has_integers(trial: Trial) -> bool:
    return trial.onnx.file.is_int8 or bool(trial.onnx.file.weight_bits)


def _default_tolerance(trial: Trial) -> float:
    if _has_integers(trial):
        return _INT8_TOLERANCE
    return max(
        trial.onnx.runtime.tolerance, _FP16_TOLERANCE if trial.onnx.file.has_fp16 or trial.paddle.has_bfloat16 else 0.0
    )


def _batch_size(trial: Trial) -> int:
    sizes = [len(array) for array in trial.feeds.values() if array.ndim > 1]
    return max((size for size in sizes if size <= _LARGEST_BATCH), default=1)


def _passes(gap: Gap, tolerance: float) -> bool:
    return gap is RANDOM or gap.within(tolerance)


def _comparison(trial: Trial, name: str, gap: Gap, tolerance: float) -> Comparison:
    return Comparison(
        name=name,
        input_shapes=trial.shapes,
        ok=_passes(gap, tolerance),
        error=gap.error,
        tolerance=tolerance,
        detail=gap.detail,
        inputs=trial.label,
    )
