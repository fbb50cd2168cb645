"""Runs trials until every output has said something, or one differs."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress

from .._errors import refusal
from .._results import Comparison, Difference, Verification
from .._runtimes.child import ChildError
from .._runtimes.runtime import Feeds
from .comparing import Outcome, compare
from .input_rounds import Round, Rounds
from .trial import Trial
from .wording import describe_inputs


class Judge:
    def __init__(
        self,
        new_trial: Callable[[Feeds, str], Trial],
        locate: Callable[[Trial, float], Difference | None],
        tolerance: float | None,
        notes: list[str],
    ) -> None:
        self._new_trial = new_trial
        self._locate = locate
        self._tolerance = tolerance
        self._notes = notes
        self._outputs: list[Comparison] = []
        self._difference: Difference | None = None
        self._rejections: list[str] = []
        self._silences: dict[str, str | None] = {}  # None once an output has said something
        self._floats_spoke = False

    def verdict(self, rounds: Rounds, file: str) -> Verification:
        for alternatives in rounds.usual:
            self._play(alternatives, is_usual=True)
        if not self._outputs:
            advice = "nothing was compared; give inputs that the model takes, with --input-shape or --inputs"
            raise refusal("cannot-verify", self._rejections[0], advice, file=file)
        # The user knows what a model is for. If their inputs make it speak at all, a quiet flag or mask is only noted.
        if not (rounds.are_given and self._floats_spoke):
            for alternatives in rounds.waking:
                if not (self._ok and self._silent):
                    break
                self._play(alternatives, is_usual=False)
        silent = [f"`{name}` says nothing on the inputs tried: {why}" for name, why in self._silent.items()]
        if self._ok and silent and not (rounds.are_given and self._floats_spoke):
            advice = (
                "a broken file could give that too; give --inputs, with a picture or arrays that the model responds to"
            )
            raise refusal("cannot-verify", "; ".join(silent), advice, file=file)
        notes = [*dict.fromkeys(self._notes + self._rejections + (silent if self._ok else []))]
        return Verification(ok=self._ok, outputs=self._outputs, first_difference=self._difference, notes=notes)

    @property
    def _ok(self) -> bool:
        return all(output.ok for output in self._outputs)

    @property
    def _silent(self) -> dict[str, str]:
        return {name: why for name, why in self._silences.items() if why}

    def _play(self, alternatives: Round, *, is_usual: bool) -> None:
        for inputs in alternatives:
            trial = self._new_trial(inputs.feeds, inputs.label)
            try:
                outcomes = compare(trial, self._tolerance)
            except ChildError as error:
                if is_usual:
                    shapes = describe_inputs(trial.shapes)
                    self._rejections.append(f"Paddle itself rejects {shapes}, which is no mismatch: {error}")
                continue
            self._notes += inputs.notes
            for outcome in outcomes:
                self._record(outcome, is_usual=is_usual)
            failed = [outcome.comparison for outcome in outcomes if not outcome.comparison.ok]
            if failed and self._difference is None:
                with suppress(ChildError):  # a file that does not run has no inner values; its outputs' results say why
                    self._difference = self._locate(trial, failed[0].tolerance)
            return

    def _record(self, outcome: Outcome, *, is_usual: bool) -> None:
        """Of the waking rounds, only those that wake an output or show a fault are listed."""
        comparison = outcome.comparison
        was_silent = self._silences.setdefault(comparison.name, outcome.silence)
        if is_usual or not comparison.ok or (was_silent and not outcome.silence):
            self._outputs.append(comparison)
        if not outcome.silence:
            self._silences[comparison.name] = None
            self._floats_spoke |= outcome.is_float
