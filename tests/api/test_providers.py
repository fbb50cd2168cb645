"""`verify` on a provider of ONNX Runtime, and for TensorRT."""

from importlib.util import find_spec

import p2o
import pytest


@pytest.mark.parametrize("name", ["cpu", " CPU", "CPUExecutionProvider"])
def test_a_provider_is_named_in_any_of_its_spellings(name, segmenter):
    result = p2o.verify(segmenter, p2o.to_onnx(segmenter), provider=name)
    assert (result.ok, result.runtime) == (True, "ONNX Runtime on CPU")


def test_a_provider_that_is_not_installed_is_refused_with_those_that_are(segmenter):
    with pytest.raises(p2o.ConversionError, match=r"`abacus` is not among those installed: .*cpu"):
        p2o.verify(segmenter, p2o.to_onnx(segmenter), provider="abacus")


def test_a_provider_does_not_go_with_another_target(segmenter):
    with pytest.raises(p2o.ConversionError, match="another runtime"):
        p2o.verify(segmenter, p2o.to_onnx(segmenter), provider="cpu", target="onnx")


def test_verifying_for_tensorrt_says_whether_an_engine_was_built(segmenter):
    result = p2o.verify(segmenter, p2o.to_onnx(segmenter, target="tensorrt"))
    is_installed = any(map(find_spec, ["tensorrt", "tensorrt_rtx", "tensorrt_rtx_bindings"]))
    assert result.ok
    assert any(("built the engine" if is_installed else "no engine was built") in note for note in result.notes)


def test_fixed_nms_leaves_a_model_without_nms_alone(segmenter):
    assert p2o.to_onnx(segmenter, fixed_nms=True).graph == p2o.to_onnx(segmenter).graph


def test_fixed_nms_does_not_go_with_no_nms(segmenter):
    with pytest.raises(p2o.ConversionError, match=r"bad-option.*--fixed-nms"):
        p2o.to_onnx(segmenter, fixed_nms=True, no_nms=True)
