"""Each graph on which a rule's snapshot shows it firing gives the same numbers before and after."""

import os
import subprocess
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx.reference import ReferenceEvaluator

ROOT = Path(__file__).parents[2]
DRAWS = 24
NARROWED = {"to_fp16": "float16", "weights_to_fp16": "float16", "compute_in_float32": "float32"}
TOLERANCE = {"float16": 1e-3, "float32": 1e-5, "float64": 1e-9}
# The rules whose job is to round otherwise, and by how much: the quantisers in these graphs have a scale of 0.1.
ROUNDING = {"insert_qdq": 0.1, "strip_fake_quant": 0.1}
WRONG_IN_ONNXRUNTIME = {"bound_backward_slice"}
# These take their scales from calibration and from a weights file, which a snapshot's graph lacks. Only their types and
# shapes are compared here; tests/api/test_calibration.py compares their numbers.
CALIBRATED = {"run_in_integers", "shrink_weight"}
RANDOM = {"draw_by_dropout"}  # tests/ops/test_random.py compares the distributions


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rule-graphs")
    command = ["cargo", "test", "--quiet", "--locked", "--package", "p2o-core", "--lib"]
    subprocess.run(command, cwd=ROOT, env=os.environ | {"P2O_RULE_GRAPHS": str(folder)}, check=True)
    return folder


def draw_inputs(model, generator):
    """Integers are sizes, pads, axes or indices, so each draw has another narrow range of them."""
    sizes = {}
    low = generator.integers(-1, 3)
    high = low + generator.integers(1, 4)
    feeds = {}
    for given in model.graph.input:
        declared = given.type.tensor_type
        dims = declared.shape.dim
        shape = [
            sizes.setdefault(dim.dim_param, generator.integers(3, 9)) if dim.dim_param else dim.dim_value
            for dim in dims
        ]
        dtype = onnx.helper.tensor_dtype_to_np_dtype(declared.elem_type)
        values = generator.uniform(-3, 3, shape) if dtype.kind == "f" else generator.integers(low, high, shape)
        feeds[given.name] = np.asarray(values, dtype)
    return feeds


def unoptimized_onnxruntime(model):
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])


def answers_before(load, model):
    """The draws that the graph takes, with its answers. A draw may well be out of range."""
    generator = np.random.default_rng(0)
    try:
        session = load(model)
    except Exception:
        return
    for _ in range(DRAWS):
        feeds = draw_inputs(model, generator)
        try:
            yield feeds, session.run(None, feeds)
        except Exception:
            continue


def allowed_error(rule, wanted):
    if wanted.dtype.kind != "f":
        return 0
    largest = np.abs(wanted[np.isfinite(wanted)].astype(float)).max(initial=0)
    return ROUNDING.get(rule) or largest * TOLERANCE[NARROWED.get(rule, wanted.dtype.name)]


def compare(rule, before, after):
    # Many rules exist because ONNX Runtime cannot run the graph from before.
    loaders = [ReferenceEvaluator] if rule in WRONG_IN_ONNXRUNTIME else [unoptimized_onnxruntime, ReferenceEvaluator]
    for load in loaders:
        if answers := list(answers_before(load, before)):
            break
    assert answers, "no draw runs"
    session = load(after)
    for feeds, wanted in answers:
        for got, want in zip(session.run(None, feeds), wanted, strict=True):
            assert (got.dtype, got.shape) == (want.dtype, want.shape)
            if rule not in CALIBRATED | RANDOM:
                np.testing.assert_allclose(got, want, rtol=0, atol=allowed_error(rule, want))


def test_every_rule_keeps_the_numbers(folder):
    faults = {}
    files = sorted(folder.glob("*.before.onnx"))
    for path in files:
        rule, case, _, _ = path.name.split(".")
        after = onnx.load(folder / f"{rule}.{case}.after.onnx")
        try:
            compare(rule, onnx.load(path), after)
        except Exception as error:
            faults[f"{rule}.{case}"] = " ".join(str(error).split())[:300]
    assert faults == {}
    snapshots = [path for path in (ROOT / "rust/core/src").rglob("*.snap") if "\nfired:" in path.read_text("utf-8")]
    assert {path.name.split(".")[0] for path in files} == {path.stem for path in snapshots}
