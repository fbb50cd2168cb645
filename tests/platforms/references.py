"""Save what another platform must reproduce: models, Paddle's answers, and the hash of each ONNX file.

    python tests/platforms/references.py FOLDER [MORE...]

The models are the op tests' cases, the tiny models, and all those in the MORE folders, which are not copied.
Saving needs Paddle. `pytest tests/platforms --references=FOLDER` does not.
"""

import hashlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
import zlib
from pathlib import Path

import p2o

ROOT = Path(__file__).parents[2]
INDEX = "references.json"
GRAPHS = ("model.json", "inference.json", "*.pdmodel", "__model__")
OPTIONS = [
    {"fp16": True},
    {"fp16_weights": True},
    {"int8_weights": True},
    {"int4_weights": True},
    {"opset": 11},
    {"optimize": False},
    *({"target": target} for target in ("openvino", "tensorrt", "mnn", "ncnn", "rknn")),
]


def outcome(model, options, output):
    """The hash of the file, or the codes of the refusal."""
    try:
        report = p2o.convert(model, output, **options)
    except p2o.ConversionError as error:
        return " ".join(problem.code for problem in error.problems)
    digest = hashlib.sha256()
    for path in filter(None, (report.path, report.data_path)):
        digest.update(Path(path).read_bytes())
    return digest.hexdigest()


def models_in(folder):
    models = sorted({graph.parent for name in GRAPHS for graph in Path(folder).rglob(name)})
    if not models:
        sys.exit(f"there is no model in {folder}")
    return models


def conversions(folder, more):
    """Each model, the options to try besides none, and Paddle's answer."""
    for model in models_in(folder / "ops"):
        yield model, [OPTIONS[zlib.crc32(model.name.encode()) % len(OPTIONS)]], f"ops/{model.name}/ref.npz"
    for model in models_in(folder / "tiny"):
        yield model, OPTIONS, None
    for other in more:
        yield from ((model, [], None) for model in models_in(other))


def save(folder, more):
    for part in ("ops", "tiny"):
        shutil.rmtree(folder / part, ignore_errors=True)
    shutil.copytree(ROOT / "models", folder / "tiny")
    tables = [ROOT / "tests/ops", "-k=-static or -dynamic", f"--save-cases={folder / 'ops'}"]
    subprocess.run([sys.executable, "-m", "pytest", "--quiet", "--disable-warnings", *tables], check=True)
    with tempfile.TemporaryDirectory() as scratch:
        output = Path(scratch, "model.onnx")
        index = [
            {
                "model": os.path.relpath(model, folder),
                "outcomes": [(options, outcome(model, options, output)) for options in ({}, *others)],
                "answer": answer,
            }
            for model, others, answer in conversions(folder, more)
        ]
    (folder / INDEX).write_text(json.dumps(index, indent=1), encoding="utf-8")
    print(f"{len(index)} models, {sum(len(entry['outcomes']) for entry in index)} conversions")


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    save(Path(sys.argv[1]).resolve(), sys.argv[2:])
