"""The measures behind `verify`, and its seeded inputs."""

import numpy as np
import pytest
from p2o._verify import evidence, inputs, measure, ties

INF, NAN, LOWEST = np.inf, np.nan, np.finfo("float32").min


@pytest.mark.parametrize(
    ("got", "want", "error"),
    [
        ([1.0, -4.5], [1.0, -4.0], 0.125),
        ([INF, NAN, 2.5], [INF, NAN, 2.0], 0.25),
        ([LOWEST, 1.5], [LOWEST, 1.0], 0.5),
        ([NAN, 1.0], [1.0, 1.0], None),
        ([1.0, 1.0], [NAN, 1.0], None),
        ([-INF], [INF], None),
        ([[1.0]], [1.0], None),
        ([], [], 0.0),
        (3.0, 2.0, 0.5),
    ],
)
def test_the_error_of_floats(got, want, error):
    assert measure.gap(np.array(got, "float32"), np.array(want, "float32")).error == error


def test_the_error_of_integers_and_of_another_type():
    assert measure.gap(np.array([1, 2, 3, 900]), np.array([1, 2, 3, 4])) == (0.25, "1 of 4 values differ")
    assert measure.gap(np.array([1], "int32"), np.array([1], "int64")).error is None


def test_a_repeated_detection_cannot_stand_for_a_missing_one():
    want = np.array([[0, 0.9, 1, 1, 5, 5], [1, 0.8, 2, 2, 9, 9], [1, 0.8, 2, 2, 9, 9]], "float32")
    assert measure.detections_gap(want[::-1][measure.detection_order(want[::-1], want)], want).error == 0
    got = want[[0, 0, 1]]
    assert measure.detections_gap(got[measure.detection_order(got, want)], want).error > 0.1


def test_a_scores_error_shows_beside_large_coordinates():
    want = np.array([[0, 0.5, 100, 100, 900, 900]], "float32")
    assert measure.detections_gap(want + np.float32([0, 0.05, 0, 0, 0, 0]), want).error == pytest.approx(0.1)


def test_an_exact_tie_has_one_right_label():
    assert measure.labels_gap(np.array([1]), np.array([0]), np.array([[2.0, 2.0]]), axis=1) is None


def seeded(limits=None, seed=0, **types):
    tensors = [{"name": name, "dtype": dtype, "shape": shape} for name, (dtype, shape) in types.items()]
    return [made.feeds for made in inputs.Maker(tensors, {}, limits or {}, np.random.default_rng(seed)).seeded()]


@pytest.mark.parametrize(
    ("shape", "first", "second"),
    [
        (["n", "c", "h", "w"], (1, 3, 64, 96), (2, 3, 160, 128)),
        (["n", "h", "w", 3], (1, 64, 96, 3), (2, 160, 128, 3)),
        (["n", 3, 48, "w"], (1, 3, 48, 96), (2, 3, 48, 128)),
        ([1, 3, "s", "s"], (1, 3, 64, 64), (1, 3, 160, 160)),
        (["n", "t", 7], (1, 8, 7), (2, 13, 7)),
    ],
)
def test_seeded_sizes(shape, first, second):
    assert [feeds["x"].shape for feeds in seeded(x=("float32", shape))[:2]] == [first, second]


def test_seeded_values_suit_their_inputs():
    _, feeds, *_ = seeded(
        {"ids": 5},
        ids=("int32", ["n", 200]),
        image=("float32", ["n", 3, "h", "w"]),
        im_shape=("float32", ["n", 2]),
        scale_factor=("float32", ["n", 2]),
    )
    assert feeds["ids"].dtype == np.int32 and set(feeds["ids"].flat) == {0, 1, 2, 3, 4}
    assert feeds["im_shape"].tolist() == [[160, 128]] * 2 and (feeds["scale_factor"] == 1).all()


def test_a_seed_decides_the_values():
    (first,), (again,), (other,) = (seeded(seed=seed, x=("float32", [9])) for seed in (1, 1, 2))
    assert (first["x"] == again["x"]).all() and (first["x"] != other["x"]).all()


@pytest.mark.parametrize(
    ("op", "values", "why"),
    [
        ("relu", [0.0, 0.0, 0.0], "all zero"),
        ("relu", [], "empty"),
        ("log", [NAN, -INF], "no finite value"),
        ("sigmoid", [1e-3, 1e-9, 0.0], "near zero"),
        ("sigmoid", [1.0, 0.9999, 1e-4], "saturated"),
        ("softmax", [0.999, 0.001], "saturated"),
        ("tanh", [-1.0, 1.0, 0.999], "saturated"),
        ("relu6", [0.0, 6.0, 6.0], "saturated"),
        ("add", [7.0, 7.0001, 7.0], "alike"),
        ("argmax", [2, 2, 2], "alike"),
        ("matmul", [1e-4, -2e-4, 0.0], None),
        ("sigmoid", [1.0, 0.4, 0.0], None),
        ("softmax", [1e-4, 2e-4, 3e-4], None),
        ("sign", [-1.0, 1.0, 1.0], None),
        ("sum", [5], None),
        ("argmax", [2, 0, 2], None),
    ],
)
def test_what_says_nothing(op, values, why):
    origin = {"computed_by": op, "reads_inputs": True, "is_random": False}
    silence = evidence.silence(np.array(values), origin, 1, is_detections=False)
    assert silence is None if why is None else why in silence
    assert evidence.silence(np.array(values), origin | {"reads_inputs": False}, 1, is_detections=False) is None


@pytest.mark.parametrize("rows", [np.zeros((0, 6)), [[0, 0, 0, 0, 1, 1]], [[-1, 0.5, 0, 0, 9, 9]]])
def test_no_detections_say_nothing(rows):
    origin = {"computed_by": "concat", "reads_inputs": True, "is_random": False}
    assert evidence.silence(np.float32(rows), origin, 1, is_detections=True) == "it holds no detections"


@pytest.mark.parametrize(
    ("got", "count"), [([0, 2, 3, -7, 9], 0), ([0, 3, 3, -7, 9], 1), ([0, 2, 4, -7, 9], None), ([0, 4, 3, -7, 9], None)]
)
@pytest.mark.parametrize("gives_values", [True, False])
def test_only_a_tie_may_round_the_other_way(got, count, gives_values):
    x, want, unit = np.array([0.1, 2.5, 3.2, -7.4, 9]) * 0.3, np.array([0, 2, 3, -7, 9]), 0.3 if gives_values else 1.0
    assert ties._count(np.array(got) * unit, want * unit, x, gives_values) == count
