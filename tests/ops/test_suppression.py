"""Non-maximum suppression and region proposals."""

import re
from dataclasses import replace

import numpy as np
import onnx
import p2o
import pytest
from paddle import _C_ops
from paddle.static import nn
from paddle.vision import ops
from support.cases import assert_same, case, feed, fixed, floats, save, table


def boxes(*shape, extent=10.0, seed=0):
    """Boxes that crowd a square, so that many overlap."""
    corner = floats(*shape, 2, low=0, high=extent / 2, seed=seed)
    return np.concatenate([corner, corner + floats(*shape, 2, low=extent / 4, high=extent / 2, seed=seed)], -1)


def scores(*shape, seed=0):
    return floats(*shape, low=0, high=1, seed=seed)


def counts(*values):
    return np.array(values, "int32")


def images(count, classes, size, **options):
    return fixed(boxes(count, size, **options), -1), scores(count, classes, size)


def regions(classes, *sizes):
    return fixed(boxes(sum(sizes), classes), -1), scores(sum(sizes), classes), counts(*sizes)


def multiclass(*inputs, more=(), refused=None, **changed):
    settings = dict(score=0.3, top=-1, keep=-1, overlap=0.4, normalized=True, eta=1.0, background=-1) | changed

    def suppress(boxes, scores, counts=None):
        return _C_ops.multiclass_nms3(boxes, scores, counts, *settings.values())

    return case(suppress, *inputs, more=more, refused=refused)


BATCH = images(3, 4, 30)
OTHER_BATCHES = (
    images(1, 3, 1),
    images(2, 3, 50),
    (BATCH[0], BATCH[1] * 0),
    (BATCH[0], BATCH[1] * [[[1]], [[0]], [[1]]]),
)
OTHER_BATCHES = tuple((boxes, scores.astype("float32")) for boxes, scores in OTHER_BATCHES)
TIED = (BATCH[0], np.round(BATCH[1] * 4) / 4)
# Corners in any order on a small grid: inverted boxes, empty boxes, and boxes that only touch.
IMPROPER = fixed(np.round(floats(2, 40, 4, low=0, high=4)), -1)

MULTICLASS = dict(
    unlimited=multiclass(*BATCH, more=OTHER_BATCHES),
    limited=multiclass(*BATCH, top=8, keep=7, background=0, more=OTHER_BATCHES),
    one_image=multiclass(*(fixed(one) for one in (boxes(1, 30), scores(1, 4, 30))), top=100, keep=5, background=2),
    one_image_with_nothing=multiclass(fixed(boxes(1, 3)), fixed(scores(1, 2, 3)), score=1.0, keep=5),
    ties=multiclass(*TIED, top=9, keep=11, score=0.25),
    no_candidates=multiclass(*BATCH, top=0),
    none_kept=multiclass(*BATCH, keep=0),
    pixels=multiclass(*images(2, 3, 40, extent=40), normalized=False, keep=20, more=[images(2, 3, 40, extent=2)]),
    improper=multiclass(IMPROPER, scores(2, 3, 40), top=25, keep=40),
    improper_pixels=multiclass(IMPROPER, scores(2, 3, 40), normalized=False),
    adaptive=multiclass(*BATCH, overlap=0.9, eta=0.8, keep=30, more=OTHER_BATCHES),
    threshold_over_one=multiclass(*BATCH, overlap=1.5, top=5),
    float64=multiclass(fixed(boxes(2, 20).astype("float64"), -1), scores(2, 3, 20).astype("float64"), top=9, keep=8),
    regions=multiclass(*regions(4, 9, 0, 14), keep=8, background=3, more=[regions(5, 1), regions(4, 30, 2)]),
    regions_of_one_image=multiclass(*regions(3, 25), top=6, background=0),
    regions_tied=multiclass(regions(3, 12, 13)[0], np.round(scores(25, 3) * 4) / 4, counts(12, 13), keep=5),
)
test_multiclass_nms = table(**MULTICLASS)


def polygons(*shape, corners=4, extent=10.0, dents=0.0):
    """Stretched and turned, and half of them clockwise. `dents` pulls corners toward the centre."""
    angles = np.arange(corners) * np.pi * 2 / corners + np.pi / 4
    rim = np.exp(1j * angles) * (1 - floats(*shape, corners, low=0, high=dents))
    stretched = rim.real * floats(*shape, 1, low=1, high=6) + 1j * rim.imag * floats(*shape, 1, low=-3, high=3)
    centre = floats(*shape, 1, low=0, high=extent) + 1j * floats(*shape, 1, low=0, high=extent, seed=1)
    points = stretched * np.exp(1j * floats(*shape, 1)) + centre
    return fixed(np.stack([points.real, points.imag], -1).reshape(*shape, -1).astype("float32"), -1)


def as_corners(rectangles):
    return fixed(rectangles[..., [0, 1, 2, 1, 2, 3, 0, 3]].astype("float32"), -1)


TURNED = polygons(3, 40), scores(3, 4, 40)
OTHER_TURNED = (
    (polygons(1, 1), scores(1, 2, 1)),
    (polygons(2, 400, extent=40), scores(2, 3, 400)),
    (TURNED[0], TURNED[1] * 0),
    (TURNED[0], TURNED[1] * np.float32([[[1]], [[0]], [[1]]])),
)
# Each overlaps only the next, which scores a little less.
CHAIN = as_corners(np.arange(150)[None, :, None] * [1, 0, 1, 0] + [0, 0, 2, 2])

POLYGON = dict(
    unlimited=multiclass(*TURNED, overlap=0.1, more=OTHER_TURNED),
    limited=multiclass(*TURNED, top=90, keep=7, background=1, normalized=False, more=OTHER_TURNED),
    ties=multiclass(TURNED[0], np.round(TURNED[1] * 4) / 4, top=9, keep=11, score=0.25),
    no_candidates=multiclass(*TURNED, top=0),
    only_background=multiclass(fixed(polygons(1, 2).array), fixed(scores(1, 1, 2)), background=0),
    any_overlap=multiclass(*TURNED, overlap=0.0),
    negative_threshold=multiclass(*TURNED, overlap=-0.1),
    adaptive=multiclass(*TURNED, overlap=0.8, eta=0.8, keep=30, more=OTHER_TURNED[:1]),
    shared_sides=multiclass(as_corners(IMPROPER.array), scores(2, 3, 40), overlap=0.21),
    touching=multiclass(as_corners(IMPROPER.array), scores(2, 3, 40), overlap=0.0),
    chain=multiclass(CHAIN, np.linspace(1, 0.5, 150, dtype="float32")[None, None], overlap=0.2),
    dented=multiclass(polygons(2, 50, corners=8, dents=0.8), scores(2, 2, 50), overlap=0.1),
    sixteen_corners=multiclass(polygons(1, 30, corners=16, dents=0.3), scores(1, 2, 30), overlap=0.2),
    float64=multiclass(fixed(TURNED[0].array.astype("float64"), -1), TURNED[1].astype("float64"), overlap=0.2),
)
test_polygon_nms = table(**POLYGON)


def matrix(*inputs, more=(), **changed):
    settings = dict(score_threshold=0.3, post_threshold=0.2, nms_top_k=-1, keep_top_k=-1, background_label=-1) | changed
    return case(lambda boxes, scores: ops.matrix_nms(boxes, scores, return_index=True, **settings), *inputs, more=more)


MATRIX = dict(
    linear=matrix(*BATCH, more=OTHER_BATCHES),
    gaussian=matrix(*BATCH, use_gaussian=True, gaussian_sigma=1.5, nms_top_k=9, keep_top_k=12, background_label=1),
    pixels=matrix(*images(1, 3, 30, extent=3), normalized=False, keep_top_k=10, background_label=0),
    many_rows=matrix(*images(1, 1, 1700), score_threshold=0.01, post_threshold=0.01, keep_top_k=300),
    improper=matrix(IMPROPER, scores(2, 3, 40)),
    float64=matrix(fixed(boxes(2, 20).astype("float64"), -1), scores(2, 3, 20).astype("float64")),
)
test_matrix_nms = table(**MATRIX)

PLAIN = dict(
    in_order=case(lambda x: ops.nms(x, 0.3), fixed(boxes(40), -1), more=[(boxes(1),), (boxes(90),)], op="nms"),
    beside_a_branch=case(
        lambda x: (lambda kept: nn.cond(x.sum() > 0, lambda: -1 - kept, lambda: kept))(ops.nms(x, 0.3)),
        fixed(boxes(40), -1),
    ),
    by_score=case(lambda x, score: ops.nms(x, 0.5, score), fixed(boxes(40), -1), scores(40)),
    improper=case(lambda x: ops.nms(x, 0.1), fixed(IMPROPER.array[0], -1)),
)
test_nms = table(**PLAIN)


def assert_padded(outputs, wanted):
    """Paddle's rows come first. The rest are of class -1 in the detections, and zeros in all else."""
    assert_same([got[: len(want)] for got, want in zip(outputs, wanted, strict=True)], wanted)
    for got, want in zip(outputs, wanted, strict=True):
        padding = got[len(want) :].copy()
        if padding.dtype.kind == "f":
            padding[:, 0] += 1
        assert not padding.any()


def padded(cases):
    return {name: replace(one, options={"fixed_nms": True}, compare=assert_padded) for name, one in cases.items()}


test_fixed_multiclass_nms = table(**padded({name: one for name, one in MULTICLASS.items() if "regions" not in name}))
# A long unrolled search takes seconds to load, so these are the short ones.
QUICK_POLYGONS = "limited", "ties", "no_candidates", "only_background", "adaptive"
test_fixed_polygon_nms = table(**padded({name: POLYGON[name] for name in QUICK_POLYGONS}))
test_fixed_matrix_nms = table(**padded(MATRIX))
test_fixed_nms = table(**padded({name: one for name, one in PLAIN.items() if name != "beside_a_branch"}))
test_fixed_nms_refuses_two_stages = table(
    regions=replace(MULTICLASS["regions"], options={"fixed_nms": True}, refused="two-stage"),
)


@pytest.mark.parametrize("one", [MULTICLASS["limited"], POLYGON["limited"], MATRIX["gaussian"]])
def test_with_fixed_nms_every_size_is_known(one, tmp_path):
    model, (wanted,) = save(one.function, one.inputs, tmp_path, feeds=[feed(one.inputs)])
    proto = p2o.to_onnx(model, fixed_nms=True)
    assert not re.search("NonMaxSuppression|NonZero", onnx.printer.to_text(proto.graph))
    rows = [output.type.tensor_type.shape.dim[0].dim_value for output in proto.graph.output]
    most_kept = max(counts.max() for counts in wanted if counts.ndim == 1)
    assert sorted(rows) == [3, 3 * most_kept, 3 * most_kept]


def head(count, height, width):
    anchors = fixed(boxes(height, width, 3, extent=60), -1)
    variances = fixed(floats(height, width, 3, 4, low=0.5, high=1.5), -1)
    sizes = fixed(np.round(floats(count, 2, low=30, high=60)), -1)
    return scores(count, 3, height, width), floats(count, 12, height, width, low=-1, high=1), sizes, anchors, variances


def proposals(*inputs, more=(), **settings):
    return case(lambda *all: ops.generate_proposals(*all, return_rois_num=True, **settings), *inputs, more=more)


HEAD = head(2, 4, 5)

test_generate_proposals = table(
    limited=proposals(*HEAD, pre_nms_top_n=40, post_nms_top_n=9, more=[head(1, 1, 1), head(3, 6, 4)]),
    unlimited=proposals(*HEAD, pre_nms_top_n=0, post_nms_top_n=0, min_size=12),
    pixels=proposals(*HEAD, pixel_offset=True, nms_thresh=0.3),
    adaptive=proposals(*HEAD, nms_thresh=0.9, eta=0.9),
    without_nms=proposals(*HEAD, nms_thresh=0.0, post_nms_top_n=3, min_size=8),
    an_image_too_small=proposals(*HEAD[:2], fixed(np.float32([[3, 3], [50, 50]]), -1), *HEAD[3:], min_size=5),
    huge_deltas=proposals(HEAD[0], HEAD[1] * 6, fixed(np.full((2, 2), 9000, "float32"), -1), *HEAD[3:]),
)


def distribute(regions, sizes, more=(), **settings):
    def levels(regions, sizes):
        parts, *others = ops.distribute_fpn_proposals(regions, 2, 5, 4, 224, rois_num=sizes, **settings)
        # Paddle's executor returns no tensor that has LoD, and transposing drops it.
        return [part.transpose([1, 0]) for part in parts], others

    return case(levels, fixed(regions, -1), sizes, more=more)


SPREAD = boxes(30) * floats(30, 1, low=10, high=200)
ON_THE_STEPS = np.float32([[0, 0, side, side] for side in (448, 447, 224, 223, 112, 111, 0, -300)])

test_distribute_fpn_proposals = table(
    batch=distribute(SPREAD, counts(11, 19), more=[(SPREAD[:1], counts(1)), (SPREAD, counts(5, 20, 5))]),
    on_the_steps=distribute(ON_THE_STEPS, counts(8)),
    pixels=distribute(ON_THE_STEPS, counts(3, 5), pixel_offset=True),
)


def collect(limit, score):
    def best(*given):
        regions, sizes = _C_ops.collect_fpn_proposals(given[:2], given[2:4], given[4:], limit)
        return regions.transpose([1, 0]), sizes

    levels = fixed(SPREAD[:11], -1), fixed(SPREAD[11:], -1), fixed(score[:11], -1), fixed(score[11:], -1)
    return case(best, *levels, counts(4, 7), counts(10, 9))


test_collect_fpn_proposals = table(
    all=collect(100, scores(30, 1)),
    tied=collect(12, np.round(scores(30, 1) * 4)),
)
