"""Unknown sizes have names that people can read, and two sizes share a name only if they are equal."""

from pathlib import Path

import numpy as np
import onnx
import p2o
import paddle
import pytest
from support.usage import MODELS, noise, run, save


def shapes(values):
    return {
        value.name: [dim.dim_param or dim.dim_value for dim in value.type.tensor_type.shape.dim] for value in values
    }


class Function(paddle.nn.Layer):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, a, b):
        return self.function(a, b)


def converted(function, folder, shape, **options):
    model = save(Function(function), Path(folder), (shape, "float32", "a"), (shape, "float32", "b"))
    return p2o.to_onnx(model, **options)


@pytest.mark.parametrize(
    ("options", "wanted"),
    [
        ({}, ["batch", 3, "height", "width"]),
        ({"pixels": "nhwc"}, ["batch", "height", "width", 3]),
        ({"input_shapes": ["n", 3, -1, "w"]}, ["n", 3, "height", "w"]),
        ({"input_shapes": [-1, 3, "width", -1]}, ["batch", 3, "width", "image_width"]),
    ],
)
def test_an_image(options, wanted):
    assert shapes(p2o.to_onnx(MODELS / "tiny_segmenter", **options).graph.input) == {"image": wanted}


def test_the_report_and_inspect_show_the_names_in_the_file(tmp_path):
    report = p2o.convert(MODELS / "tiny_segmenter", tmp_path / "out.onnx")
    graph = onnx.load(report.path).graph
    assert {tensor.name: tensor.shape for tensor in report.outputs} == shapes(graph.output)
    assert report.outputs[0].shape[::2] == ["batch", "out_height"]
    assert p2o.inspect(MODELS / "tiny_segmenter").inputs == report.inputs
    inner = {size for shape in shapes(graph.value_info).values() for size in shape if isinstance(size, str)}
    assert {"height_1", "width_1"} < inner and all(size.isidentifier() for size in inner)


def test_a_cache_is_no_image():
    inputs = shapes(p2o.to_onnx(MODELS / "tiny_decoder").graph.input)
    assert inputs["input_ids"] == ["input_ids_batch", "input_ids_length"]
    assert inputs["past.0.key"][2] == "past.0.key_length"


def test_sizes_that_may_differ_have_different_names(tmp_path):
    def function(a, b):
        return a * 2, b.tile([1, 1, 2, 1]), paddle.masked_select(a, a > 0), paddle.masked_select(b, b > 0)

    model = converted(function, tmp_path, [None, 3, None, None])
    feeds = {"a": noise(1, 3, 4, 5), "b": noise(2, 3, 6, 7)}
    declared = shapes([*model.graph.input, *model.graph.output])
    assert declared["a"] == ["a_batch", 3, "a_height", "a_width"] == declared[model.graph.output[0].name]
    assert declared[model.graph.output[1].name] == ["b_batch", 3, "out_height", "b_width"]
    sizes = {}
    for shape, array in zip(declared.values(), [*feeds.values(), *run(model, **feeds)], strict=True):
        for name, size in zip(shape, np.shape(array), strict=True):
            assert sizes.setdefault(name, size) == size, name


def test_one_name_on_two_inputs_makes_the_sizes_equal(tmp_path):
    model = converted(paddle.add, tmp_path, [None, 4], input_shapes={"a": ["n", 4], "b": ["n", 4]})
    assert [*shapes(model.graph.output).values()] == [["n", 4]]
