"""What a model's `inference.yml` says, and what follows from that for a conversion."""

import math
from collections.abc import Container
from dataclasses import dataclass, field
from itertools import cycle
from typing import cast

from ._options import Options

FILE_NAME = "inference.yml"


@dataclass(frozen=True)
class Normalisation:
    """A model takes `(pixel - mean) / std`. Each has one number, or one for each channel in the model's order."""

    mean: tuple[float, ...] = (127.5,)
    std: tuple[float, ...] = (127.5,)
    order: str = "RGB"

    @property
    def flags(self) -> str:
        mean, std = (",".join(f"{number:.7g}" for number in numbers) for numbers in (self.mean, self.std))
        return f"--mean {mean} --std {std}"

    def is_near(self, other: "Normalisation") -> bool:
        """As near as people round these numbers."""
        pairs = [*zip(cycle(self.mean), other.mean * len(self.mean)), *zip(cycle(self.std), other.std * len(self.std))]
        return all(math.isclose(ours, theirs, rel_tol=1e-2) for ours, theirs in pairs)


@dataclass
class Settings:
    metadata: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    normalisation: Normalisation | None = None

    def remarks(self, options: Options, overridden: Container[str]) -> tuple[list[str], list[str]]:
        """The notes and the warnings."""
        counts = {key: len(text.splitlines()) for key, text in self.metadata.items() if key not in overridden}
        notes = [f"metadata `{key}` holds {count} entries from {FILE_NAME}" for key, count in counts.items()]
        warnings = [*self.warnings]
        stated = self.normalisation
        mean, std = (tuple(cast(list[float], numbers)) for numbers in (options["mean"] or [0], options["std"] or [1]))
        given = Normalisation(mean, std)
        if stated and not (options["pixels"] or options["mean"] or options["std"]):
            swap = f"and --swap-channels unless they are in {stated.order}"
            notes.append(f"to take raw pixels as {FILE_NAME} says, add --pixels nhwc {stated.flags}, {swap}")
        elif stated and not stated.is_near(given):
            warnings.append(f"the file normalises by {given.flags}, but {FILE_NAME} says {stated.flags}")
        elif options["pixels"] and max(map(abs, given.std)) < 1:
            warnings.append("--mean and --std are in pixel units: values meant for 0 to 1 need multiplying by 255")
        return notes, warnings
