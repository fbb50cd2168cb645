"""Models as Paddle 2's own tools write them: Python's control flow, quantisation, and each layout of the weights."""

import numpy as np
import onnx
import p2o
import paddle
import pytest
from models.test_python_control_flow import FUNCTIONS, Calls
from paddle import nn
from paddle.static import InputSpec
from paddle.static.quantization import PostTrainingQuantization
from support.cases import assert_same, floats, run, static_mode

IMAGES = floats(2, 3, 8, 8)


def paddles_answer(prefix, **feeds):
    with static_mode():
        executor = paddle.static.Executor(paddle.CPUPlace())
        program, _, outputs = paddle.static.load_inference_model(str(prefix), executor)
        return executor.run(program, feeds, outputs)


@pytest.mark.parametrize("function", FUNCTIONS)
def test_pythons_control_flow(function, tmp_path):
    inputs = floats(5, 3), np.abs(floats(4, 3)), -np.abs(floats(1, 3))
    paddle.jit.save(Calls(function), str(tmp_path / "model"), [InputSpec([None, 3], name="x")])
    answers = [paddles_answer(tmp_path / "model", x=x) for x in inputs]
    for optimize in (True, False):
        proto = p2o.to_onnx(tmp_path / "model.pdmodel", optimize=optimize)
        assert {"If", "Loop"} & {node.op_type for node in proto.graph.node}
        for x, wanted in zip(inputs, answers, strict=True):
            assert_same(run(proto, {"x": x}), wanted)


def test_a_flag_may_be_a_bool_on_one_side_and_a_number_on_the_other(tmp_path):
    def flagged(x):
        flag = paddle.full([1], 3.0) if x.sum() > 0 else paddle.full([1], True, "bool")
        return x * flag.astype("float32")

    paddle.jit.save(Calls(flagged), str(tmp_path / "model"), [InputSpec([2, 3], name="x")])
    proto = p2o.to_onnx(tmp_path / "model.pdmodel")
    for x in (np.abs(floats(2, 3)), -np.abs(floats(2, 3))):
        assert_same(run(proto, {"x": x}), paddles_answer(tmp_path / "model", x=x))


def test_the_two_sides_of_a_branch_are_one_node(tmp_path):
    def choose(x):
        return paddle.static.nn.cond(x.sum() > 0, lambda: x * 2, lambda: x - 1)

    paddle.jit.save(Calls(choose), str(tmp_path / "model"), [InputSpec([2, 3], name="x")])
    graph = p2o.to_onnx(tmp_path / "model.pdmodel").graph
    assert [len(node.output) for node in graph.node if node.op_type == "If"] == [1]
    assert p2o.inspect(tmp_path / "model.pdmodel").outputs[0].shape == [2, 3]


def save_classifier(prefix):
    paddle.seed(0)
    layers = [nn.Conv2D(3, 4, 3), nn.ReLU(), nn.Conv2D(4, 4, 3, groups=4), nn.Flatten(), nn.Linear(64, 5)]
    paddle.jit.save(nn.Sequential(*layers), str(prefix), [InputSpec([None, 3, 8, 8], name="x")])


def assert_products_read_levels(proto):
    """The form in which runtimes recognise a quantised layer."""
    makers = {node.output[0]: node.op_type for node in proto.graph.node}
    products = [node for node in proto.graph.node if node.op_type in ("Conv", "MatMul", "Gemm")]
    assert [[makers.get(name) for name in node.input[:2]] for node in products] == [["DequantizeLinear"] * 2] * 3


@pytest.mark.parametrize("weights", ["abs_max", "channel_wise_abs_max"])
@pytest.mark.parametrize("onnx_format", [False, True])
def test_quantisation_after_training(weights, onnx_format, tmp_path):
    save_classifier(tmp_path / "float" / "model")
    with static_mode():
        with paddle.static.program_guard(paddle.static.Program()):
            image = paddle.static.data("x", [-1, 3, 8, 8])
        quantiser = PostTrainingQuantization(
            paddle.static.Executor(paddle.CPUPlace()),
            str(tmp_path / "float"),
            scope=paddle.static.global_scope(),
            model_filename="model.pdmodel",
            params_filename="model.pdiparams",
            data_loader=paddle.io.DataLoader(IMAGES, [image], paddle.CPUPlace(), return_list=False, batch_size=2),
            algo="abs_max",
            quantizable_op_type=["conv2d", "depthwise_conv2d", "matmul_v2"],
            weight_quantize_type=weights,
            onnx_format=onnx_format,
        )
        quantiser.quantize()
        quantiser.save_quantized_model(str(tmp_path), "model.pdmodel", "model.pdiparams")
    proto = p2o.to_onnx(tmp_path / "model.pdmodel")
    assert_same(run(proto, {"x": IMAGES}), paddles_answer(tmp_path / "model", x=IMAGES))
    assert_products_read_levels(p2o.to_onnx(tmp_path / "model.pdmodel", optimize=False))


@pytest.mark.parametrize(("graph", "weights"), [("__model__", "__params__"), ("model", "params"), ("__model__", None)])
def test_paddle_1s_files(graph, weights, tmp_path):
    save_classifier(tmp_path / "model")
    wanted, folder = paddles_answer(tmp_path / "model", x=IMAGES), tmp_path / "old"
    with static_mode():
        executor = paddle.static.Executor(paddle.CPUPlace())
        program, *_ = paddle.static.load_inference_model(str(tmp_path / "model"), executor)
        paddle.distributed.io.save_persistables(executor, str(folder), program, weights)
    (tmp_path / "model.pdmodel").rename(folder / graph)
    report = p2o.convert(folder, tmp_path / "out.onnx")
    assert_same(run(onnx.load(report.path), {"x": IMAGES}), wanted)
