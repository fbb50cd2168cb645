"""Parts of real models that must convert, and be right, in the toolchains named."""

import dataclasses

import numpy as np
import paddle
import paddle.nn.functional as F
import pytest
from support.cases import case, floats, ints, save_as_case, weight

ALL = ["openvino", "opencv", "tract", "mnn", "ncnn"]


def assert_right(probe, folder, function, *inputs, dynamic=False):
    save_as_case(case(function, *inputs), folder / "case", dynamic)
    assert probe.verdict(folder / "case", folder) == ("right", "")


def dense(x, outputs, seed=0):
    return F.linear(x, weight(floats(x.shape[-1], outputs, seed=seed) / 4), weight(floats(outputs, seed=seed)))


def attend(tokens, heads=2, mask=None):
    _, count, width = tokens.shape
    parts = dense(tokens, 3 * width).reshape([-1, count, 3, heads, width // heads]).transpose([2, 0, 3, 1, 4])
    scores = paddle.matmul(parts[0] * 0.5, parts[1].transpose([0, 1, 3, 2]))
    if mask is not None:
        scores = scores.reshape([-1, len(mask), heads, count, count]) + weight(mask)[None, :, None]
        scores = scores.reshape([-1, heads, count, count])
    mixed = paddle.matmul(F.softmax(scores), parts[2]).transpose([0, 2, 1, 3]).reshape([-1, count, width])
    return dense(mixed, width, seed=1)


@pytest.mark.parametrize("target", ALL)
def test_a_text_recogniser(probe, tmp_path):
    def recognise(image):
        maps = F.hardswish(F.conv2d(image, weight(floats(8, 3, 3, 3) / 4), stride=2, padding=1))
        maps = F.relu(maps * F.hardsigmoid(F.adaptive_avg_pool2d(maps, 1)))
        tokens = F.max_pool2d(maps, [4, 2]).flatten(2).transpose([0, 2, 1])
        return F.softmax(dense(F.swish(F.layer_norm(tokens + attend(tokens), 8)), 11))

    assert_right(probe, tmp_path, recognise, floats(1, 3, 8, 24))


@pytest.mark.parametrize("target", ALL)
def test_the_shifted_windows_of_swin(probe, tmp_path):
    def block(image):
        maps = F.conv2d(image, weight(floats(8, 3, 2, 2) / 4), stride=2).transpose([0, 2, 3, 1])
        shifted = paddle.roll(F.layer_norm(maps, 8), (-1, -1), (1, 2))
        windows = shifted.reshape([-1, 2, 3, 4, 3, 8]).transpose([0, 1, 3, 2, 4, 5]).reshape([-1, 9, 8])
        windows = attend(windows, mask=floats(8, 9, 9))
        joined = windows.reshape([-1, 2, 4, 3, 3, 8]).transpose([0, 1, 3, 2, 4, 5]).reshape([-1, 6, 12, 8])
        maps = maps + paddle.roll(joined, (1, 1), (1, 2))
        merged = maps.reshape([-1, 3, 2, 6, 2, 8]).transpose([0, 1, 3, 4, 2, 5]).reshape([-1, 18, 32])
        return dense(merged, 5)

    assert_right(probe, tmp_path, block, floats(1, 3, 12, 24))


@pytest.mark.parametrize("target", ["openvino", "opencv", "tract", "mnn"])
@pytest.mark.parametrize("dtype", ["float32", "int64"])
def test_a_stable_sort_keeps_the_order_of_ties(probe, tmp_path, dtype):
    def orders(x):
        return [paddle.argsort(x, axis, down, stable=True) for axis in (0, 1) for down in (False, True)]

    assert_right(probe, tmp_path, orders, ints(20, 9000).astype(dtype))


@pytest.mark.parametrize("target", ["openvino", "opencv", "tract", "mnn"])
def test_a_fixed_nms_keeps_the_earlier_of_equal_scores(probe, tmp_path):
    def detect(boxes, scores):
        return paddle._C_ops.multiclass_nms3(boxes, scores, None, 0.1, 30, 12, 0.4, True, 1.0, -1)

    corners = floats(1, 80, 2, low=0, high=50)
    boxes = np.concatenate([corners, corners + floats(1, 80, 2, low=5, high=25)], -1)
    scores = (ints(1, 3, 80, low=0, high=2) * np.reshape([0.5, 0.7, 0.1], (3, 1))).astype("float32")
    scores[0, 0, [70, 3, 41]] = 0.9
    assert_right(dataclasses.replace(probe, fixed_nms=True), tmp_path, detect, boxes, scores)


@pytest.mark.parametrize("target", ["openvino"])
@pytest.mark.parametrize("first_rows", [0, 1])
def test_a_loop_whose_values_grow(probe, tmp_path, first_rows):
    def decode(row, steps):
        def step(at, rows, last):
            rows = paddle.concat([rows, row + rows.sum(0, keepdim=True) * 0.5])
            return at + 1, rows, paddle.static.nn.cond(at + 1 == steps, lambda: rows * 2, lambda: last)

        first = row[:first_rows]
        return paddle.static.nn.while_loop(lambda at, *_: at < steps, step, [steps * 0, first, first + 1])[1:]

    assert_right(probe, tmp_path, decode, floats(1, 4), np.array([5]))
