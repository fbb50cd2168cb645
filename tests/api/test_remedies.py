"""A file that differs from Paddle comes with the option that would help."""

import p2o
import pytest
from onnx import numpy_helper


def help_for(model, **options):
    with pytest.raises(p2o.ConversionError) as caught:
        p2o.convert(model, "out.onnx", verify=True, **options)
    return caught.value.problems[-1].help


@pytest.mark.parametrize(
    ("options", "named"),
    [({"fp16": True}, "--fp16-within"), ({"int4_weights": True}, "--int8-weights"), ({}, "--tolerance")],
)
def test_a_failed_conversion_names_the_option(classifier, options, named):
    assert named in help_for(classifier, tolerance=1e-12, **options)


def test_the_option_that_is_named_helps(classifier):
    assert "--fp16-within" in help_for(classifier, fp16=True, tolerance=2e-5)
    assert p2o.convert(classifier, "out.onnx", verify=True, fp16_within=2e-5, tolerance=2e-5).verification.ok


def test_a_wrong_custom_op_is_named(classifier):
    assert "`hardswish`" in help_for(classifier, custom_ops={"hardswish": lambda op: op.node("Relu", op.inputs[0])})


def test_verify_advises_only_on_a_file_of_ours(classifier):
    model = p2o.to_onnx(classifier)
    weight = model.graph.initializer[0]
    weight.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(weight) * 2, weight.name))
    assert "--no-optimize" in p2o.verify(classifier, model).notes[-1]
    model.producer_name = "another"
    assert p2o.verify(classifier, model).notes == []
