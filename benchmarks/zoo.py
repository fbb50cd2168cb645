"""Finds the models for the measurements that take a folder of them, which the repository is too small to hold.

Each model is a folder, or a .tar.xz of one, with `model.json`, its weights, `ref*.npz` and `case.json`. A `ref*.npz`
holds inputs as `in/NAME`, and Paddle's outputs as `out/0` and so on. `case.json` holds a `tolerance`, and for a
detector `unordered_rows`.
"""

import argparse
import json
import tarfile
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass
class Case:
    """A saved model, with reference inputs and the tolerance that its outputs are held to."""

    name: str
    folder: Path

    @property
    def model(self) -> Path:
        return self.folder / "model.json"

    @property
    def tolerance(self) -> float:
        return float(json.loads((self.folder / "case.json").read_text())["tolerance"])

    @property
    def has_unordered_rows(self) -> bool:
        return bool(json.loads((self.folder / "case.json").read_text()).get("unordered_rows"))

    def inputs(self) -> Iterator[dict[str, NDArray[Any]]]:
        for path in sorted(self.folder.glob("ref*.npz")):
            with np.load(path) as arrays:
                yield {key.removeprefix("in/"): arrays[key] for key in arrays if key.startswith("in/")}


def parser(description: str | None) -> argparse.ArgumentParser:
    made = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    made.add_argument("models", type=Path, help="a folder with one archive or folder for each model")
    return made


def cases(models: Path, patterns: Sequence[str]) -> Iterator[Case]:
    """The models whose names match. An archive is unpacked only while its case is in use."""
    entries = {path.name.removesuffix(".tar.xz"): path for path in sorted(models.iterdir())}
    for pattern in patterns:
        if not any(fnmatch(name, pattern) for name in entries):
            raise SystemExit(f"no model in {models} matches {pattern}")
    for name, path in entries.items():
        if not any(fnmatch(name, pattern) for pattern in patterns):
            continue
        if path.is_dir():
            yield Case(name, path)
            continue
        with tempfile.TemporaryDirectory() as folder:
            with tarfile.open(path) as archive:
                archive.extractall(folder, filter="data")
            yield Case(name, next(Path(folder).rglob("model.json")).parent)
