"""Running the command, and editing saved models."""

import json
import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import onnxruntime
import p2o
import pytest
from p2o._windows import in_ascii

ROOT = Path(__file__).parents[2]
MODELS = ROOT / "models"
# Absolute, since the tests change folder.
ENVIRONMENT = os.environ | {"PYTHONPATH": str(Path(p2o.__file__).parents[1])}

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX files and signals")
windows_only = pytest.mark.skipif(os.name != "nt", reason="needs Windows")
needs_paddle = pytest.mark.skipif(not find_spec("paddle"), reason="needs Paddle")


def python(*arguments, env=None, **settings):
    settings = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"} | settings
    return subprocess.run([sys.executable, *map(str, arguments)], env=ENVIRONMENT | (env or {}), **settings)


def cli(*arguments, status=0, before=None, **settings):
    """Run `p2o`, after the Python code in `before`, and check how it ends."""
    start = ["-c", f"{before}\nimport sys, p2o._cli\nsys.exit(p2o._cli.main())"] if before else ["-m", "p2o"]
    done = python(*start, *arguments, **settings)
    errors = done.stderr if isinstance(done.stderr, str) else (done.stderr or b"").decode()
    assert "Traceback" not in errors and "error[internal]" not in errors, errors
    assert done.returncode == status, errors
    return done


def refused(function, *arguments, **options):
    """The only problem that the call raises."""
    with pytest.raises(p2o.ConversionError) as caught:
        function(*arguments, **options)
    (problem,) = caught.value.problems
    return problem


def run(model, **feeds):
    source = str(model) if isinstance(model, (str, Path)) else model.SerializeToString()
    return onnxruntime.InferenceSession(source, providers=["CPUExecutionProvider"]).run(None, feeds)


def noise(*shape):
    return np.random.default_rng(0).standard_normal(shape, dtype=np.float32)


def metadata_of(model):
    return {entry.key: entry.value for entry in model.metadata_props}


def replace_in_graph(folder, old, new):
    graph = folder / "model.json"
    text = graph.read_text(encoding="utf-8")
    assert old in text
    graph.write_text(text.replace(old, new), encoding="utf-8")


def edit_graph(folder, edit):
    graph = folder / "model.json"
    document = json.loads(graph.read_bytes())
    edit(document["program"]["regions"][0]["blocks"][0]["ops"])
    graph.write_text(json.dumps(document), encoding="utf-8")


def save(layer, folder, *specs):
    """Save with Paddle alone. Each spec is the arguments of an InputSpec."""
    import paddle

    layer.eval()
    folder.mkdir(parents=True, exist_ok=True)
    prefix = os.path.join(in_ascii(os.path.abspath(folder)), "model")  # for Paddle on Windows
    paddle.jit.save(layer, prefix, input_spec=[paddle.static.InputSpec(*spec) for spec in specs])
    return folder


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())
