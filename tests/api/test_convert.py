"""`p2o.convert`, `p2o.to_onnx` and `p2o.inspect`, with their options."""

import inspect
import pickle
from pathlib import Path

import numpy as np
import onnx
import p2o
import pytest
from p2o._windows import in_ascii
from support.usage import (
    MODELS,
    metadata_of,
    names_in,
    needs_paddle,
    noise,
    python,
    refused,
    replace_in_graph,
    run,
    save,
)


def paddle_outputs(folder, array):
    import paddle

    outputs = paddle.jit.load(str(folder / "model"))(paddle.to_tensor(array))
    return [output.numpy() for output in (outputs if isinstance(outputs, (list, tuple)) else [outputs])]


@pytest.mark.parametrize(
    ("name", "feed", "array"),
    [
        ("tiny_classifier", "image", noise(3, 3, 32, 32)),
        ("tiny_segmenter", "image", noise(2, 3, 37, 50)),
        ("tiny_tagger", "tokens", np.arange(14, dtype="int64").reshape(2, 7) * 3),
    ],
)
@needs_paddle
def test_each_tiny_model_gives_paddles_answer(name, feed, array):
    p2o.convert(MODELS / name, "out.onnx", check=True)
    for got, want in zip(run("out.onnx", **{feed: array}), paddle_outputs(MODELS / name, array), strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-5)


@needs_paddle
def test_the_script_makes_the_tiny_models(tmp_path):
    assert python(MODELS / "make_models.py", Path(in_ascii(str(tmp_path)), "made")).returncode == 0
    assert names_in(Path("made")) == sorted(path.name for path in MODELS.glob("tiny_*"))
    for made in Path("made").iterdir():
        assert p2o.inspect(made).op_counts == p2o.inspect(MODELS / made.name).op_counts


def test_the_report_describes_the_file(classifier):
    report = p2o.convert(classifier, Path("out.onnx"))
    model = onnx.load("out.onnx")
    assert (report.path, report.data_path, report.opset) == ("out.onnx", None, 17)
    assert (report.size, report.node_count) == (Path("out.onnx").stat().st_size, len(model.graph.node))
    (image,), (scores,) = report.inputs, report.outputs
    assert (image.name, image.dtype, image.shape[1:]) == ("image", "float32", [3, 32, 32])
    assert isinstance(image.shape[0], str) and scores.shape == [image.shape[0], 10]
    assert pickle.loads(pickle.dumps(report)) == report


def test_to_onnx_gives_the_same_model_and_writes_nothing(classifier):
    model = p2o.to_onnx(classifier, check=True)
    assert names_in(Path()) == ["classifier"] and names_in(classifier) == ["model.json", "model.pdiparams"]
    assert model == onnx.load(p2o.convert(classifier).path)


def test_nothing_prints(classifier, capfd):
    (classifier / "inference.yml").write_text("[")
    assert p2o.convert(classifier, check=True).warnings
    refused(p2o.convert, "absent")
    assert capfd.readouterr() == ("", "")


def test_an_error_lists_every_unsupported_op_and_pickles(classifier):
    replace_in_graph(classifier, '"1.relu"', '"1.first_unknown"')
    replace_in_graph(classifier, '"1.hardswish"', '"1.second_unknown"')
    with pytest.raises(p2o.ConversionError) as caught:
        p2o.convert(classifier)
    problems = caught.value.problems
    assert [(problem.code, problem.op) for problem in problems] == [
        ("unsupported-op", "first_unknown"),
        ("unsupported-op", "second_unknown"),
    ]
    assert "/ReLU/" in problems[0].layer and "/ReLU/" in str(caught.value)
    assert pickle.loads(pickle.dumps(caught.value)).problems == problems


@needs_paddle
def test_a_given_opset_is_never_raised():
    import paddle

    class Warp(paddle.nn.Layer):
        def forward(self, x, grid):
            return paddle.nn.functional.grid_sample(x, grid)

    model = save(Warp(), Path("warp"), ([1, 2, 5, 5],), ([1, 3, 3, 2],))
    lowest = p2o.inspect(model).lowest_opset
    problem = refused(p2o.convert, model, opset=lowest - 1)
    assert (problem.code, problem.lowest_opset) == ("opset-too-low", lowest)
    assert p2o.convert(model, opset=lowest).opset == lowest


def test_fixed_sizes_give_a_static_graph(segmenter):
    report = p2o.convert(segmenter, input_shapes={"image": [1, 3, 32, np.int64(48)]})
    assert [output.shape for output in report.outputs] == [[1, 4, 32, 48], [1, 32, 48]]
    assert "Shape" not in {node.op_type for node in onnx.load(report.path).graph.node}


def test_sizes_can_be_named_and_a_single_input_needs_no_name(segmenter):
    (image,) = p2o.convert(segmenter, input_shapes=["n", 3, None, "w"]).inputs
    assert image.shape[:2] == ["n", 3] and isinstance(image.shape[2], str) and image.shape[3] == "w"


@needs_paddle
def test_a_shape_that_the_model_cannot_take_names_the_op():
    import paddle

    model = save(paddle.nn.Conv2D(3, 4, 5), Path("conv"), ([None, 3, None, None],))
    assert refused(p2o.convert, model, input_shapes=[1, 3, 2, 2]).op == "conv2d"


def test_rename(segmenter):
    model = p2o.to_onnx(segmenter, rename={"image": "pixels", "fetch_name_1": "labels"})
    assert [value.name for value in (*model.graph.input, *model.graph.output)] == ["pixels", "fetch_name_0", "labels"]


@pytest.mark.parametrize(
    ("options", "existing"),
    [
        ({"rename": {"nothing": "x"}}, "fetch_name_0"),
        ({"outputs": ["nothing"]}, "fetch_name_0"),
        ({"input_shapes": {"nothing": [1]}}, "image"),
    ],
)
def test_an_unknown_name_gets_the_names_that_exist(classifier, options, existing):
    problem = refused(p2o.convert, classifier, **options)
    assert "nothing" in problem.message and existing in str(problem)


def test_a_cut_drops_weights_and_unsupported_ops(classifier):
    whole = p2o.convert(classifier, "whole.onnx")
    replace_in_graph(classifier, '"1.hardswish"', '"1.unknown"')
    pooled = next(value for value in p2o.inspect(classifier).values if value.op == "pool2d")
    cut = p2o.convert(classifier, "cut.onnx", outputs=[pooled.name], check=True)
    assert cut.size < whole.size / 4
    assert run("cut.onnx", image=noise(1, 3, 32, 32))[0].shape == (1, 16, 16, 16)


@needs_paddle
def test_fp16_shrinks_the_weights_and_keeps_the_interface(classifier):
    full, half = p2o.convert(classifier, "full.onnx"), p2o.convert(classifier, "half.onnx", fp16=True, check=True)
    assert half.size < 0.6 * full.size
    assert (half.inputs, half.outputs) == (full.inputs, full.outputs)
    image = noise(2, 3, 32, 32)
    np.testing.assert_allclose(run("half.onnx", image=image)[0], paddle_outputs(classifier, image)[0], atol=2e-3)


def test_a_string_in_the_metadata_names_no_input(classifier):
    for _ in range(2):
        assert p2o.convert(classifier, "out.onnx", metadata={"name": "out.onnx"}).path == "out.onnx"


def test_metadata_from_a_string_and_from_a_file(classifier):
    Path("words.txt").write_bytes("\ufeff甲\r\n乙\r\n".encode())
    model = p2o.to_onnx(classifier, metadata={"at": "@literal", "words": Path("words.txt")})
    assert metadata_of(model) == {"at": "@literal", "words": "甲\n乙\n"}


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"opset": 8}, "--opset"),
        ({"opset": 25}, "--opset"),
        ({"opset": "13"}, "--opset"),
        ({"opset": True}, "--opset"),
        ({"input_shapes": "1,3"}, "--input-shape"),
        ({"input_shapes": {"image": "1,3"}}, "--input-shape"),
        ({"input_shapes": {"image": [0, 3, 32, 32]}}, "--input-shape"),
        ({"input_shapes": {"image": [1.5, 3, 32, 32]}}, "--input-shape"),
        ({"input_shapes": {"image": [2**63, 3, 32, 32]}}, "--input-shape"),
        ({"rename": [("a", "b")]}, "--rename"),
        ({"rename": {"image": ""}}, "--rename"),
        ({"rename": {"image": "\udcff"}}, "--rename"),
        ({"outputs": []}, "--outputs"),
        ({"outputs": ["a", "a"]}, "--outputs"),
        ({"metadata": ["a"]}, "--metadata"),
        ({"metadata": {"version": 2}}, "--metadata"),
        ({"metadata": {"words": Path("absent.txt")}}, "--metadata"),
        ({"pixels": "hwc"}, "--pixels"),
        ({"params": 3}, "--params"),
        ({"output": ""}, "--output"),
        ({"custom_ops": {"op": 1}}, "custom_ops"),
    ],
)
def test_a_bad_option_is_named(classifier, options, named):
    problem = refused(p2o.convert, classifier, **options)
    assert problem.code == "bad-option" and problem.message.startswith(named)


def test_inspect_needs_no_weights(classifier):
    (classifier / "model.pdiparams").unlink()
    found = p2o.inspect(classifier, input_shapes=[5, 3, 32, 32])
    assert [tensor.shape for tensor in (*found.inputs, *found.outputs)] == [[5, 3, 32, 32], [5, 10]]
    assert (found.op_counts["conv2d"], found.op_counts["pool2d"], found.problems) == (2, 2, [])
    numbers = (16 * 3 * 9 + 16) + 4 * 16 + (32 * 16 * 9 + 32) + (32 * 10 + 10)
    assert (found.weight_count, found.weight_bytes) == (10, 4 * numbers)


def test_inspect_says_what_would_be_refused(classifier):
    replace_in_graph(classifier, '"1.relu"', '"1.unknown"')
    found = p2o.inspect(classifier)
    assert found.lowest_opset is None and [problem.op for problem in found.problems] == ["unknown"]


def test_only_the_documented_names_are_public():
    assert all(getattr(p2o, name) for name in p2o.__all__)
    modules = {path.name for path in Path(p2o.__file__).parent.iterdir()} - {"py.typed"}
    assert [name for name in modules if not name.startswith("_")] == []


@pytest.mark.parametrize("name", ["convert", "to_onnx", "export", "inspect", "verify"])
def test_each_argument_is_typed_and_documented(name):
    function = getattr(p2o, name)
    parameters = inspect.signature(function).parameters.values()
    for parameter in parameters:
        assert parameter.annotation is not parameter.empty and f"    {parameter.name}: " in function.__doc__
    positional = [parameter.name for parameter in parameters if parameter.kind == parameter.POSITIONAL_OR_KEYWORD]
    with pytest.raises(TypeError, match="fp8"):
        function(*positional, fp8=True)
