"""How a file with fewer bits is judged, and how pictures are prepared for that."""

import numpy as np
import pytest
from p2o import _inference_yml
from p2o._verify import decisions, preprocessing
from p2o._verify.pictures import Normalisation
from PIL import Image


def line(*labels):
    return np.eye(5, dtype="float32")[None, list(labels)] * 0.95 + 0.01


def mask(top, bottom):
    probabilities = np.zeros((1, 1, 100, 100), "float32")
    probabilities[..., top:bottom, 10:30] = 1
    return probabilities


def boxes(*rows):
    return np.float32(rows).reshape(-1, 6)


CAT = [0, 0.9, 10, 10, 50, 50]
DOG = [1, 0.8, 60, 60, 90, 90]
WAVE = np.sin(np.arange(100, dtype="float32")) * 3 + 100
LONG = [0, 1, 0, 2, 0, 3, 0, 4] * 4


@pytest.mark.parametrize(
    ("measure", "want", "got", "holds"),
    [
        ("best classes", line(*LONG, 1, 0, 0), line(*LONG, 0, 1, 0), True),
        ("best classes", line(0, 0, 1, 0, 2, 0), line(0, 0, 1, 0, 3, 0), False),
        ("best classes", line(1, *[0] * 99), line(*[0] * 100), False),
        ("best classes", np.float32([[0.5, 0.45, 0.05]]), np.float32([[0.45, 0.5, 0.05]]), True),
        ("best classes", np.float32([[0.7, 0.25, 0.05]]), np.float32([[0.45, 0.5, 0.05]]), False),
        ("mask", mask(10, 30), mask(11, 30), True),
        ("mask", mask(10, 30), mask(20, 40), False),
        ("mask", mask(10, 11), mask(0, 0), False),
        ("labels", mask(10, 30).astype("int32"), mask(11, 30).astype("int32"), True),
        ("labels", mask(10, 11).astype("int32"), mask(0, 0).astype("int32"), False),
        ("boxes", boxes(CAT, DOG), boxes(DOG, [2, 0.1, 0, 0, 5, 5], np.add(CAT, [0, 0.02, 1, 0, 0, 1])), True),
        ("boxes", boxes(CAT, DOG), boxes(CAT), False),
        ("boxes", boxes(CAT), boxes([1, *CAT[1:]]), False),
        ("boxes", boxes(CAT), boxes(), False),
        ("signal to noise", WAVE, WAVE + 0.1, True),
        ("signal to noise", WAVE, np.full_like(WAVE, 100), False),
        ("signal to noise", WAVE, np.float32([np.nan, *WAVE[1:]]), False),
    ],
)
def test_a_file_is_judged_by_what_it_decides(measure, want, got, holds):
    [agreement] = decisions.agreements(["y"], [[got]], [[want]], 0.5)
    assert (agreement.measure, decisions.holds(agreement)) == (measure, holds)


@pytest.mark.parametrize(
    ("text", "holds"),
    [
        ("PostProcess: {name: DBPostProcess, box_thresh: 0.6, thresh: 0.3}", False),
        ("draw_threshold: 0.3", False),
        ("PostProcess: {name: DBPostProcess, thresh: high}", True),
        ("PostProcess: {name: DBPostProcess}", True),
    ],
)
def test_the_threshold_is_the_models_own(text, holds, tmp_path):
    (tmp_path / "inference.yml").write_text(text)
    threshold = _inference_yml.read(str(tmp_path / "inference.yml")).threshold
    want = mask(10, 30) + mask(40, 50) * 0.45
    got = mask(10, 30) + mask(40, 50) * 0.25
    [agreement] = decisions.agreements(["y"], [[got]], [[want]], threshold)
    assert decisions.holds(agreement) == holds


def test_the_count_of_boxes_goes_with_them():
    found = decisions.agreements(
        ["boxes", "count"], [[boxes(CAT), np.int32([1])]], [[boxes(CAT, DOG), np.int32([2])]], 0.5
    )
    assert [agreement.name for agreement in found] == ["boxes"]


@pytest.mark.parametrize(
    ("text", "size", "corners"),
    [
        (
            "transform_ops: [DecodeImage: {img_mode: BGR}, RecResizeImg: {image_shape: [3, 48, 320]}]",
            (48, 320),
            (-1, 0),
        ),
        ("transform_ops: [RecResizeImg: {image_shape: [3, 48, 64]}, KeepKeys: {}]", (48, 96), (1, 1)),
        ("transform_ops: [ClsResizeImg: {image_shape: [3, 48, 64]}, ClsLabelEncode: null]", (48, 64), (1, 1)),
        ("transform_ops: [DetResizeForTest: {resize_long: 960}]", (512, 1024), (255, 255)),
        ("transform_ops: [DetResizeForTest: {limit_side_len: 128, limit_type: max}]", (64, 128), (255, 255)),
        ("transform_ops: [DetResizeForTest: null]", (736, 1472), (255, 255)),
        ("transform_ops: [ResizeImage: {resize_short: 64}, CropImage: {size: 56}]", (56, 56), (255, 255)),
        ("Preprocess: [{type: Resize, interp: 2, keep_ratio: false, target_size: [32, 64]}]", (32, 64), (255, 255)),
        (
            "Preprocess: [{type: Resize, interp: 1, target_size: [80, 100]}, {type: PadStride, stride: 32}]",
            (64, 128),
            (255, 0),
        ),
        ("Deploy: {transforms: [{type: Resize, target_size: [32, 64]}, {type: Normalize}]}", (64, 32), (1, 1)),
    ],
)
def test_a_red_picture_is_prepared_as_each_suite_does(text, size, corners, tmp_path):
    (tmp_path / "inference.yml").write_text(text)
    settings = _inference_yml.read(str(tmp_path / "inference.yml"))
    normalisation = Normalisation(**settings.normalisation or {"mean": [0], "std": [1]})
    assert preprocessing.unknown_step(settings.steps) is None
    values = preprocessing.prepared(Image.new("RGB", (200, 100), "red"), settings.steps, 3, normalisation)
    assert values.shape == (*size, 3)
    assert (values[0, 0, 0], values[-1, -1, 0]) == pytest.approx(corners)
