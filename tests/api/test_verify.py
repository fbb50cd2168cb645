"""`verify`, with real Paddle and real ONNX Runtime."""

import json
import os
from pathlib import Path

import numpy as np
import onnx
import p2o
import paddle
import pytest
from onnx import TensorProto, helper, numpy_helper
from p2o._runtimes.child import Child, ChildError
from support.usage import cli, names_in, noise, refused, run, save


def foreign_model(nodes, inputs, outputs, constants=None):
    """An ONNX model as another converter might write it."""
    graph = helper.make_graph(
        nodes,
        "foreign",
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name, shape in inputs.items()],
        [helper.make_empty_tensor_value_info(name) for name in outputs],
        [numpy_helper.from_array(np.asarray(value), name) for name, value in (constants or {}).items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def shapes_tried(result, name):
    return sorted({tuple(output.input_shapes[name]) for output in result.outputs})


def test_unknown_sizes_are_tried_twice_and_nothing_prints(segmenter, capfd):
    result = p2o.convert(segmenter, verify=True, external_data=True, rename={"image": "x"}).verification
    assert result.ok and result.first_difference is None
    assert shapes_tried(result, "image") == [(1, 3, 64, 96), (2, 3, 160, 128)]
    assert all(output.error <= output.tolerance == 1e-4 for output in result.outputs)
    assert capfd.readouterr() == ("", "")


def test_paddle_runs_its_ops_in_order():
    class AppendsInNestedLoops(paddle.nn.Layer):
        def forward(self, x):
            rows = [x[0]]
            for i in range(x.shape[0]):
                for j in range(x.shape[0]):
                    rows.append(x[i] * x[j])
            for i in range(x.shape[0]):  # noqa: B007 - Paddle carries `i` on from the loop above
                x = x.sin()
            return paddle.stack(rows), x

    report = p2o.export(AppendsInNestedLoops(), "out.onnx", [paddle.static.InputSpec([None, 3])], verify=True)
    assert report.verification.ok


def test_token_ids_are_valid_and_sizes_can_be_given(tagger):
    p2o.convert(tagger)
    result = json.loads(cli("verify", tagger, "tagger.onnx", "--input-shape", "3,?", "--seed", "7", "--json").stdout)
    assert result["ok"] and result["notes"] == []
    assert [output["input_shapes"] for output in result["outputs"]] == [{"tokens": [3, 8]}, {"tokens": [3, 13]}]


def test_a_changed_weight_is_traced_to_its_layer(segmenter):
    model = p2o.to_onnx(segmenter)
    node = [node for node in model.graph.node if node.op_type == "ConvTranspose"][0]  # noqa: RUF015
    (weight,) = [weight for weight in model.graph.initializer if weight.name == node.input[1]]
    changed = numpy_helper.to_array(weight).copy()
    changed[3, 2, 1, 1] += 0.05
    weight.CopyFrom(numpy_helper.from_array(changed, weight.name))
    onnx.save(model, "changed.onnx", save_as_external_data=True, location="changed.data")
    np.savez("inputs.npz", image=noise(1, 3, 20, 24).astype("float64"))

    printed = cli("verify", segmenter, "changed.onnx", "--inputs", "inputs.npz", status=1).stdout

    assert "DIFFERS  fetch_name_0  image=1,3,20,24" in printed
    assert "in layer /Sequential_2/Conv2DTranspose/," in printed


def test_a_mismatch_while_converting_leaves_no_new_file(classifier):
    Path("out.onnx").write_bytes(b"old")
    wrong = {"hardswish": lambda op: op.node("Relu", op.inputs[0])}
    with pytest.raises(p2o.ConversionError) as caught:
        p2o.convert(classifier, "out.onnx", verify=True, custom_ops=wrong)
    assert {problem.code for problem in caught.value.problems} == {"mismatch"}
    assert caught.value.problems[-1].layer == "/Sequential/Hardswish/"
    assert Path("out.onnx").read_bytes() == b"old" and names_in(Path()) == ["classifier", "out.onnx"]


def test_a_cut_and_renamed_half_precision_model(classifier):
    pooled = next(value for value in p2o.inspect(classifier).values if value.op == "pool2d")
    model = p2o.to_onnx(classifier, outputs=[pooled.name], rename={"image": "x", pooled.name: "y"}, fp16=True)
    result = p2o.verify(classifier, model, inputs={"x": noise(1, 3, 32, 32)})
    (output,) = result.outputs
    assert result and output.name == "y" and 1e-5 < output.error < 2e-3
    assert result.notes == ["the ONNX file leaves out Paddle's `fetch_name_0`"]


def test_a_renamed_cut_is_told_from_the_convolution_that_computes_it(classifier):
    normed = next(value for value in p2o.inspect(classifier).values if value.op.startswith("batch_norm"))
    model = p2o.to_onnx(classifier, outputs=[normed.name], rename={normed.name: "y"})
    (conv,) = [node for node in model.graph.node if node.op_type == "Conv"]
    assert "/conv2d." in conv.name and p2o.verify(classifier, model).ok


def test_a_freed_batch_is_compared_with_one_run_of_paddle_for_each_item():
    model = save(paddle.nn.Linear(4, 3), Path("fixed"), ([1, 4], "float32", "x"))
    result = p2o.convert(model, input_shapes=["batch", 4], verify=True).verification
    assert result.ok and shapes_tried(result, "x") == [(1, 4), (2, 4)]


class TakesOnly224(paddle.nn.Layer):
    def forward(self, x):
        return x + paddle.ones([224, 224])


def test_an_input_that_paddle_rejects_is_no_mismatch():
    model = save(TakesOnly224(), Path("strict"), ([None, 3, None, None], "float32", "x"))
    converted = p2o.to_onnx(model)
    result = p2o.verify(model, converted)
    assert result.ok and shapes_tried(result, "x") == [(1, 3, 224, 224)]
    assert result.notes[0].startswith("Paddle itself rejects x=1,3,64,96, which is no mismatch")
    problem = refused(p2o.verify, model, converted, inputs=noise(1, 3, 5, 5))
    assert problem.code == "cannot-verify" and "no mismatch" in problem.message


class Assorted(paddle.nn.Layer):
    def forward(self, boxes):
        _, best = paddle.topk(boxes[:, 1], 5)
        floor = paddle.full([1], float("-inf"))  # Paddle writes this, and cannot read it back
        ceiling = paddle.assign(np.array([np.inf] * 5 + [0.0], "float32"))
        return paddle.gather(boxes, best), paddle.rand([2, 3]), paddle.minimum(paddle.maximum(boxes, floor), ceiling)


def test_another_converters_file_with_reordered_detections_and_a_random_output():
    model = save(Assorted(), Path("assorted"), ([5, 6], "float32", "boxes"))
    nodes = [
        helper.make_node("Identity", ["in"], ["unsorted"]),
        helper.make_node("RandomUniform", [], ["random"], shape=[2, 3]),
        helper.make_node("Min", ["in", "ceiling"], ["clipped"]),
    ]
    constants = {"ceiling": np.array([np.inf] * 5 + [0.0], "float32")}
    result = p2o.verify(model, foreign_model(nodes, {"in": [5, 6]}, ["unsorted", "random", "clipped"], constants))
    assert result.ok
    assert [(output.error, output.detail) for output in result.outputs] == [
        (0.0, "the detections come in another order"),
        (None, "it is random, so only its type and shape are compared"),
        (0.0, None),
    ]


class Best(paddle.nn.Layer):
    def forward(self, x):
        return x[x[:, 1].topk(20)[1]]


@pytest.mark.parametrize(
    ("replaced", "score", "is_ok"), [(19, 0.5 - 1e-6, True), (19, 0.49, False), (0, 0.9 - 1e-6, False)]
)
def test_only_a_near_tie_for_the_last_place_may_go_to_another_detection(replaced, score, is_ok):
    model = save(Best(), Path("best"), ([21, 6], "float32", "x"))
    x = noise(21, 6)
    x[:, 1] = [*np.linspace(0.9, 0.5, 20), 0.1]
    other = np.zeros((20, 6), "float32")
    other[replaced] = 1, score - x[replaced, 1], 1, 1, 1, 1
    nodes = [helper.make_node("Gather", ["x", "rows"], ["best"]), helper.make_node("Add", ["best", "other"], ["kept"])]
    constants = {"rows": list(range(20)), "other": other}
    result = p2o.verify(model, foreign_model(nodes, {"x": [21, 6]}, ["kept"], constants), inputs=x)
    assert result.ok == is_ok
    assert ("last place" in (result.outputs[0].detail or "")) == is_ok


class Labels(paddle.nn.Layer):
    def forward(self, x):
        return x.argmax(axis=1), x.argmax(axis=1), x * 2


def test_a_near_tie_may_go_either_way_but_other_faults_fail():
    model = save(Labels(), Path("labels"), ([4, 6], "float32", "x"))
    x = noise(4, 6)
    x[0, :2] = 5.0, 5.000001
    nodes = [
        helper.make_node("Add", ["x", "nudge"], ["nudged"]),
        helper.make_node("ArgMax", ["nudged"], ["near"], axis=1, keepdims=0),
        helper.make_node("ArgMin", ["x"], ["wrong"], axis=1, keepdims=0),
        helper.make_node("Add", ["x", "x"], ["twice"]),
        helper.make_node("Gather", ["twice", "rows"], ["shuffled"]),
    ]
    constants = {"nudge": np.array([1e-5, 0, 0, 0, 0, 0], "float32"), "rows": [1, 0, 2, 3]}
    result = p2o.verify(model, foreign_model(nodes, {"x": [4, 6]}, ["near", "wrong", "shuffled"], constants), inputs=x)
    assert not result and [output.ok for output in result.outputs] == [True, False, False]
    assert result.outputs[0].detail.startswith("1 of 4 labels differ")


class Magnifies(paddle.nn.Layer):
    def forward(self, x):
        return paddle.sin(x * 3000.0), paddle.sin(x), paddle.nn.functional.sigmoid(x - 18.0)


def test_the_default_tolerance_widens_only_where_paddle_itself_is_unsteady():
    model = save(Magnifies(), Path("steep"), ([500], "float32", "x"))
    nodes = [
        helper.make_node("Div", ["x", "inverse"], ["angle"]),
        helper.make_node("Sin", ["angle"], ["rounded"]),
        helper.make_node("Mul", ["x", "nearly_one"], ["off"]),
        helper.make_node("Sin", ["off"], ["wrong"]),
        helper.make_node("Sub", ["x", "shift"], ["low"]),
        helper.make_node("Sigmoid", ["low"], ["tiny"]),
    ]
    constants = {"inverse": np.float32(1 / 3000), "nearly_one": np.float32(1.0002), "shift": np.float32(18)}
    other = foreign_model(nodes, {"x": [500]}, ["rounded", "wrong", "tiny"], constants)
    rounded, wrong, tiny = p2o.verify(model, other).outputs
    assert rounded.ok and rounded.error > 1e-4 and "Paddle's own answer moves" in rounded.detail
    assert not wrong.ok and wrong.tolerance == 1e-4 and wrong.error < 1e-3
    assert tiny.ok and tiny.tolerance == 1e-4
    assert not p2o.verify(model, other, tolerance=1e-4).outputs[0].ok


def test_a_file_that_fails_at_one_size_is_a_mismatch():
    model = save(paddle.nn.ReLU(), Path("relu"), ([None, 4], "float32", "x"))
    nodes = [helper.make_node("Relu", ["x"], ["r"]), helper.make_node("Reshape", ["r", "baked"], ["y"])]
    result = p2o.verify(model, foreign_model(nodes, {"x": ["n", 4]}, ["y"], {"baked": [1, 4]}))
    assert [output.ok for output in result.outputs] == [True, False]
    assert result.outputs[1].detail.startswith("ONNX Runtime fails")


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"onnx": "absent.onnx"}, "cannot read absent.onnx"),
        ({"onnx": "classifier/model.json"}, "is not an ONNX file"),
        ({"params": "segmenter/model.pdiparams"}, "segmenter"),
        ({"inputs": "absent.npz"}, "cannot read absent.npz"),
        ({"inputs": "classifier/model.json"}, "not a .npy or .npz file"),
        ({"inputs": {"x": noise(1)}}, "the model's inputs are `image`"),
        ({"inputs": {"image": noise(3, 32)}}, "the given array is float32[3, 32]"),
        ({"input_shapes": [1, 3, 64, 64]}, "the ONNX file takes"),
    ],
)
def test_what_cannot_be_compared_is_refused(classifier, segmenter, options, said):
    options = {"onnx": p2o.convert(classifier).path} | options
    assert said in str(refused(p2o.verify, classifier, **options))


@pytest.mark.parametrize("name", ["inputs.npz", "inputs.npy"])
def test_damaged_arrays_are_refused(classifier, name):
    (np.savez_compressed if name.endswith("z") else np.save)(name, np.ones((1, 3, 32, 32), "float32"))
    whole = Path(name).read_bytes()
    for damaged in whole[:100], whole[:62] + b"\xff(" * 8 + whole[78:]:
        Path(name).write_bytes(damaged)
        assert "is damaged" in refused(p2o.to_onnx, classifier, verify=True, inputs=name).message


class Ranks(paddle.nn.Layer):
    def forward(self, x):
        k = (x[0, 0] * 70).cast("int32")
        in_a_branch = x.argsort(axis=1, descending=True) if x.sum() > 0 else x.argsort(axis=1)
        tops = x.topk(70)[1], x.topk(k, largest=False)[1], x.T.topk(9, axis=0, sorted=False)[1]
        return x.argsort(), in_a_branch, *tops, x.kthvalue(77)[1]


def test_where_paddle_leaves_an_order_open_the_stable_one_counts():
    x = np.tile(np.float32([1, 0, 1, 2]), (2, 50))
    x[1] = x[1, ::-1]
    model = save(Ranks(), Path("ranks"), (x.shape, "float32", "x"))
    assert (paddle.to_tensor(x).argsort().numpy() != x.argsort(kind="stable")).any()
    converted = p2o.to_onnx(model)
    np.testing.assert_array_equal(run(converted, x=x)[0], x.argsort(kind="stable"))
    assert [output.error for output in p2o.verify(model, converted, inputs=x).outputs] == [0] * 6


def test_a_child_that_aborts_is_an_error_and_starts_again(capfd):
    with Child() as child:
        child.call(print, "unseen", flush=True)
        with pytest.raises(ChildError, match="its process ended with"):
            child.call(os._exit, 3)
        assert child.call(abs, -2) == 2
    assert capfd.readouterr() == ("", "")
