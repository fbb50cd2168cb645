"""Every op that Paddle has is either supported or has a reason."""

import re
from fnmatch import fnmatchcase
from pathlib import Path

import p2o
import paddle
import pytest
from p2o import _core
from support.cases import floats, save

HEADERS = Path(paddle.__file__).parent / "include/paddle/fluid/pir/dialect/operator/ir"
TEXTS = [header.read_text() for header in HEADERS.glob("*.h") if "onednn" not in header.name]
PADDLE_OPS = {name.rstrip("_") for text in TEXTS for name in re.findall(r'"pd_op\.(\w+)"', text)}
LACKING = PADDLE_OPS - {op["name"] for op in _core.supported_ops()}
REASONS = {op["name"]: op["reason"] for op in _core.unconverted_ops()}


def test_each_op_is_supported_or_has_a_reason():
    assert len(PADDLE_OPS) > 1000
    assert {name for name in LACKING if not any(fnmatchcase(name, pattern) for pattern in REASONS)} == set()


def test_each_reason_is_for_an_op_that_is_not_supported():
    assert {name for name in REASONS if "*" not in name} - LACKING == set()


def test_no_op_with_a_cpu_kernel_is_called_gpu_only():
    kernels = paddle.base.core._get_registered_phi_kernels("all")
    on_cpu = {name for name, forms in kernels.items() if any("CPU" in form for form in forms)}
    assert {name for name, reason in REASONS.items() if reason.startswith("GPU only")} & on_cpu == set()


def test_the_refusal_repeats_the_reason(tmp_path):
    model, _ = save(paddle.linalg.svd, [floats(3, 3)], tmp_path)
    with pytest.raises(p2o.ConversionError, match=re.escape(f"`svd` is not supported ({REASONS['svd']})")):
        p2o.to_onnx(model)
