"""`--int8-weights` and `--int4-weights`."""

import numpy as np
import p2o
import paddle
import paddle.nn.functional as F
import pytest
from onnx import TensorProto, numpy_helper
from support.cases import feed, floats, ints, run, save, weight
from support.graphs import data, fetch, op, parameter, record_head, tensor_type, write

# Rounding to n steps leaves 1 / n of uniform weights' deviation.
ERRORS = {"int8_weights": 0.015, "int4_weights": 0.1}


def error(got, want):
    return np.linalg.norm(got - want) / np.linalg.norm(want)


def stored(proto, kind):
    return [numpy_helper.to_array(tensor) for tensor in proto.graph.initializer if tensor.data_type == kind]


def tied(rows):
    def model(tokens):
        table = weight(floats(rows, 70))
        words = F.embedding(tokens, table)
        return words, paddle.matmul(words.flip(-1), table, transpose_y=True)

    return model, ints(2, 5, low=0, high=rows)


def in_a_loop(x):
    matrix = weight(floats(64, 64) / 8)
    steps = [paddle.zeros([], "int64"), x]
    return paddle.static.nn.while_loop(lambda count, x: count < 1, lambda count, x: [count + 1, x @ matrix], steps)[1]


MODELS = {
    "linear": (lambda x: F.linear(x, weight(floats(70, 48)), weight(floats(48))), floats(3, 70)),
    "sequence": (lambda x: x @ weight(floats(96, 33)), floats(2, 3, 96)),
    "vector": (lambda x: x @ weight(floats(64, 64)), floats(64)),
    "small tied table": tied(64),
    "large tied table": tied(4000),
    "convolution": (lambda x: F.conv2d(x, weight(floats(16, 16, 3, 3))), floats(1, 16, 6, 6)),
    "transposed convolution": (lambda x: F.conv2d_transpose(x, weight(floats(16, 16, 3, 3))), floats(1, 16, 6, 6)),
    "in a loop": (in_a_loop, floats(3, 64)),
}


@pytest.mark.parametrize("option", ERRORS)
@pytest.mark.parametrize("name", MODELS)
def test_a_weight_is_stored_once_and_the_answer_is_close(name, option, tmp_path):
    function, x = MODELS[name]
    model, (wanted,) = save(function, [x], tmp_path, dynamic=x.ndim < 4 and name != "in a loop", feeds=[feed([x])])
    original = max(stored(p2o.to_onnx(model), TensorProto.FLOAT), key=np.size)
    for target, opset in [("onnxruntime", 17), ("onnxruntime", 11), ("onnx", 17)]:
        proto = p2o.to_onnx(model, target=target, opset=opset, **{option: True})
        has_kernel = target == "onnxruntime" and "convolution" not in name
        has_kernel &= option == "int4_weights" or name in ("linear", "vector", "in a loop")  # the others have many rows
        assert ("com.microsoft" in [entry.domain for entry in proto.opset_import]) == has_kernel
        blocks = [array for array in stored(proto, TensorProto.UINT8) if array.ndim == 3]
        assert sum(map(len, blocks)) in original.shape
        assert sum(array.size for array in stored(proto, TensorProto.FLOAT)) < original.size / 8
        for got, want in zip(run(proto, feed([x])), wanted, strict=True):
            assert 0 < error(got, want) < ERRORS[option] * 1.5


def test_a_matrix_of_several_bands(tmp_path):
    matrix = np.random.default_rng(0).uniform(-1, 1, (96, 50_000)).astype("float32")
    product = op("matmul", [1, 2], {3: tensor_type(2, 50_000)}, transpose_x=False, transpose_y=False)
    ops = [parameter(2, "w", *matrix.shape), data(1, 2, 96), product, fetch(3, 2, 50_000)]
    model = write(tmp_path, ops, record_head(*matrix.shape) + matrix.tobytes())
    (got,) = run(p2o.to_onnx(model, int4_weights=True), {"x": floats(2, 96)})
    wanted = floats(2, 96) @ matrix
    assert max(error(got[:, at : at + 1000], wanted[:, at : at + 1000]) for at in range(0, 50_000, 1000)) < 0.1


def test_the_smallest_layers_keep_8_bits_and_a_named_one_its_floats(tmp_path):
    def layers(x):
        return [paddle.nn.Linear(64, width, bias_attr=False)(x) for width in (16, 256, 256)]

    model, _ = save(layers, [floats(2, 64)], tmp_path)
    nodes = p2o.to_onnx(model, int4_weights=True, keep_fp32=["linear_2"]).graph.node
    assert sorted(node.op_type for node in nodes) == ["MatMul", "MatMulNBits", "MatMulNBits"]
    assert [entry.i for node in nodes for entry in node.attribute if entry.name == "bits"] == [8, 4]


def test_the_first_words_of_a_vocabulary_keep_8_bits(tmp_path):
    def model(tokens):
        table = weight(floats(2048, 64))
        return paddle.gather(table, tokens), paddle.matmul(
            weight(floats(2, 64)) * tokens[0].cast("float32"), table, transpose_y=True
        )

    tokens = np.array([1, 255, -2048, 256, 2047, -1])
    path, _ = save(model, [tokens], tmp_path)
    wanted_words, wanted_logits = run(p2o.to_onnx(path), feed([tokens]))
    words, logits = run(p2o.to_onnx(path, int4_weights=True), feed([tokens]))
    for got, want, border in [(words, wanted_words, 3), (logits.T, wanted_logits.T, 256)]:
        assert error(got[:border], want[:border]) < 0.015 < error(got[border:], want[border:]) < 0.12


def bits_by_width(proto):
    products = [
        {entry.name: entry.i for entry in node.attribute} for node in proto.graph.node if node.op_type == "MatMulNBits"
    ]
    return {product["N"]: product["bits"] for product in products}


@pytest.mark.parametrize("opset", [17, 23])
def test_the_values_of_an_attention_get_more_bits(opset, tmp_path):
    def model(x):
        query, key, value = (x @ weight(floats(64, width, seed=seed)) for seed, width in enumerate([512, 512, 32]))
        narrow = [x @ weight(floats(64, 24, seed=seed)) for seed in range(8)]
        return F.softmax(query @ key.T) @ value, *narrow

    path, _ = save(model, [floats(3, 64)], tmp_path)
    assert bits_by_width(p2o.to_onnx(path, int4_weights=True, opset=opset))[32] == 8
    assert bits_by_width(p2o.to_onnx(path, int8_weights=True, opset=opset)).keys() == {512, 24}


def test_the_last_layer_and_one_with_a_huge_weight_keep_8_bits(tmp_path):
    def model(x):
        matrices = [floats(256, 64 + index) for index in range(44)]
        matrices[20][0, 0] = 100
        return [x @ weight(matrix) for matrix in [*matrices, floats(256, 90)]]

    path, _ = save(model, [floats(2, 256)], tmp_path)
    bits = bits_by_width(p2o.to_onnx(path, int4_weights=True))
    assert [width for width in range(75, 108) if bits[width] == 8] == [84, 90]


@pytest.fixture
def magnifying(tmp_path):
    """Its sines turn any rounding into another answer."""

    def model(x):
        for seed in range(3):
            x = paddle.sin(x @ weight(floats(64, 64, seed=seed)))
        return x

    return save(model, [floats(4, 64)], tmp_path)[0]


@pytest.mark.parametrize("option", ERRORS)
def test_verify_goes_layer_by_layer_on_made_up_inputs_only(option, magnifying):
    proto = p2o.to_onnx(magnifying, **{option: True})
    result = p2o.verify(magnifying, proto)
    assert result.ok
    assert "layer by layer" in result.outputs[0].detail
    assert not p2o.verify(magnifying, proto, inputs=feed([floats(4, 64)])).ok


@pytest.mark.parametrize("fault", ["scales", "op"])
def test_verify_fails_a_wrong_file_in_4_bits(fault, magnifying):
    proto = p2o.to_onnx(magnifying, int4_weights=True)
    if fault == "scales":
        scales = next(tensor for tensor in proto.graph.initializer if tensor.name.endswith("scales"))
        scales.raw_data = (numpy_helper.to_array(scales) * np.float32(1.3)).tobytes()
    else:
        next(node for node in proto.graph.node if node.op_type == "Sin").op_type = "Tanh"
    assert not p2o.verify(magnifying, proto).ok


def test_sines_and_infinities_keep_their_floats(tmp_path):
    def model(x, positions):
        mask = np.where(floats(64, 64) > 1, -np.inf, 0).astype("float32")
        return x * F.embedding(positions, weight(floats(64, 64))), x + F.embedding(positions, weight(mask))

    path, _ = save(model, [floats(3, 64), ints(3, low=0)], tmp_path)
    assert stored(p2o.to_onnx(path, int8_weights=True), TensorProto.UINT8) == []


@pytest.mark.parametrize("other", ["int8_weights", "int8", "fp16", "fp16_weights"])
def test_one_precision_at_a_time(other, classifier):
    with pytest.raises(p2o.ConversionError, match="leave one out"):
        p2o.to_onnx(classifier, int4_weights=True, **{other: True})
