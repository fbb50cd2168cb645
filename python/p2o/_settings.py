"""What a model's `inference.yml` says."""

import math
from dataclasses import dataclass, field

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
        pairs = (zip(a * len(b), b * len(a), strict=True) for a, b in ((self.mean, other.mean), (self.std, other.std)))
        return all(math.isclose(a, b, rel_tol=1e-2) for both in pairs for a, b in both)


@dataclass
class Settings:
    metadata: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    normalisation: Normalisation | None = None
