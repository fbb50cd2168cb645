"""Runs trials until every output has said something, or one differs."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextlib import suppress

from .._child import ChildError
from .._errors import refusal
from .._results import Comparison, Difference, Verification
from .inputs import InputSet
from .trial import Trial
from .wording import describe_inputs

# Sets of inputs that are one another's fallback: the first that Paddle takes is compared.
Round = Iterable[InputSet]


class Judge:
    def __init__(
        self, trial: Callable[[InputSet], Trial], locate: Callable[[Trial, float], Difference | None], notes: list[str]
    ) -> None:
        self._trial = trial
        self._locate = locate
        self._notes = notes
        self._outputs: list[Comparison] = []
        self._difference: Difference | None = None
        self._rejections: list[str] = []
        self._silences: dict[str, str | None] = {}  # None once an output has said something
        self._floats_spoke = False

    def verdict(self, usual: Iterable[Round], waking: Iterable[Round], *, given: bool, file: str) -> Verification:
        for alternatives in usual:
            self._play(alternatives, is_usual=True)
        if not self._outputs:
            advice = "nothing was compared; give inputs that the model takes, with --input-shape or --inputs"
            raise refusal("cannot-verify", self._rejections[0], advice, file=file)
        # The user knows what a model is for. If their inputs make it speak at all, a quiet flag or mask is only noted.
        if not (given and self._floats_spoke):
            for alternatives in waking:
                if not (self._ok and self._silent):
                    break
                self._play(alternatives, is_usual=False)
        silent = [f"`{name}` says nothing on the inputs tried: {why}" for name, why in self._silent.items()]
        if self._ok and silent and not (given and self._floats_spoke):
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
            trial = self._trial(inputs)
            try:
                outcomes = trial.compare()
            except ChildError as error:
                rejection = f"Paddle itself rejects {describe_inputs(trial.shapes)}, which is no mismatch: {error}"
                self._rejections += [rejection] if is_usual else []
                continue
            self._notes += inputs.notes
            for comparison, silence, is_float in outcomes:
                was_silent = self._silences.setdefault(comparison.name, silence)
                if is_usual or not comparison.ok or (was_silent and not silence):
                    self._outputs.append(comparison)
                if not silence:
                    self._silences[comparison.name] = None
                    self._floats_spoke |= is_float
            failed = [outcome.comparison for outcome in outcomes if not outcome.comparison.ok]
            if failed and self._difference is None:
                with suppress(ChildError):  # a file that does not run has no inner values; its outputs' results say why
                    self._difference = self._locate(trial, failed[0].tolerance)
            return
