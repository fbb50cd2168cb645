"""`custom_ops`: Python functions that emit the nodes for ops that p2o does not support."""

import numpy as np
import onnx
import p2o
import pytest
from support.usage import MODELS, noise, refused, replace_in_graph, run


@pytest.fixture
def model(segmenter):
    replace_in_graph(segmenter, '"1.leaky_relu"', '"1.my_op"')
    return segmenter


def convert(model, function, **options):
    return p2o.to_onnx(model, custom_ops={"my_op": function}, check=True, **options)


@pytest.mark.parametrize("opset", [11, 17])
def test_nodes_in_onnxs_domain(model, opset):
    seen = []

    def leaky_relu(op):
        (x,) = op.inputs
        scaled = op.node("Mul", x, op.constant(op.attributes["negative_slope"]))
        seen.append((op.name, op.layer, op.opset, scaled.dtype, scaled.shape))
        return op.node("Max", x, scaled)

    converted = convert(model, leaky_relu, opset=opset, input_shapes=["n", 3, 20, 12])
    assert seen[-1] == ("my_op", "/Sequential_1/LeakyReLU/", opset, "float32", ["n", 16, 10, 6])
    image = noise(2, 3, 20, 12)
    expected = run(p2o.to_onnx(MODELS / "tiny_segmenter"), image=image)[0]
    np.testing.assert_allclose(run(converted, image=image)[0], expected, atol=1e-5)


def test_several_outputs_and_attributes_with_unknown_sizes(model):
    def leaky_relu_in_parts(op):
        parts = op.node("Split", op.inputs[0], op.constant([8, 8]), outputs=2, axis=1)
        return op.node("Concat", *(op.node("LeakyRelu", part, alpha=0.01) for part in parts), axis=1)

    image = noise(1, 3, 9, 14)
    expected = run(p2o.to_onnx(MODELS / "tiny_segmenter"), image=image)[0]
    np.testing.assert_allclose(run(convert(model, leaky_relu_in_parts), image=image)[0], expected, atol=1e-5)


def test_a_node_in_the_users_own_domain(model):
    def emit(op):
        return op.domain_node("com.example", "Leaky", op.inputs[0], like=op.inputs[0], version=3, slope=0.5, mode="a")

    converted = convert(model, emit)
    (node,) = [node for node in converted.graph.node if node.domain]
    assert (node.domain, node.op_type) == ("com.example", "Leaky")
    assert {entry.name: onnx.helper.get_attribute_value(entry) for entry in node.attribute} == {
        "slope": 0.5,
        "mode": b"a",
    }
    assert {entry.domain: entry.version for entry in converted.opset_import} == {"": 17, "com.example": 3}


@pytest.mark.parametrize(
    ("function", "said"),
    [
        (lambda op: None, "returns no result"),
        (lambda op: "x", "not a tensor of this op"),
        (lambda op: [op.inputs[0]] * 2, "returns 2 results"),
        (lambda op: op.node("Mul", op.inputs[0], 2.0), "not a tensor of this op"),
        (lambda op: op.node("NoSuchOp", op.inputs[0]), "not valid at opset 17"),
        (lambda op: op.node("Relu", op.inputs[0], alpha=1.0), "alpha"),
        (lambda op: op.node("Mul", op.inputs[0], op.constant(2)), "Mul node is not valid"),
        (lambda op: op.node("Shape", op.inputs[0]), "is int64, and Paddle's is float32"),
        (lambda op: op.node("LeakyRelu", op.inputs[0], alpha=object()), "cannot be the attribute `alpha`"),
        (lambda op: op.constant("text"), "numbers or booleans"),
        (lambda op: op.domain_node("", "Relu", op.inputs[0]), "call `node`"),
    ],
)
def test_a_mistake_in_the_function_is_explained(model, function, said):
    problem = refused(convert, model, function)
    assert (problem.code, problem.op) == ("bad-custom-op", "my_op") and said in problem.message


def test_the_functions_own_exception_passes_through(model):
    with pytest.raises(KeyError, match="absent"):
        convert(model, lambda op: op.attributes["absent"])
