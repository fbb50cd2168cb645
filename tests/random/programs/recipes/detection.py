"""Boxes, regions and suppression. Scores are distinct, since Paddle leaves the order of equal ones open."""

from ..recipe import SINGLE, SUMMING, on

REGIONS = "{x}[:1], {boxes(3)}, {integers(3)}"
SCORED = "{boxes(x.shape[0], x.shape[2])}, distinct({x})"

RECIPES = [
    *on(
        SINGLE,
        f"vision.roi_align({REGIONS}, {{whole(1, 3)}}, 0.5, {{one(-1, 2)}}, {{flag()}})",
        f"vision.roi_pool({REGIONS}, {{whole(1, 3)}}, 0.5)",
        "vision.psroi_pool({x}[:1].tile([1, 4, 1, 1]), {boxes(3)}, {integers(3)}, 2, 0.5)",
        "vision.prior_box({x}, {tensor(1, 3, 9, 12)}, [4.0], [8.0], [2.0], flip={flag()}, clip={flag()})",
        "vision.yolo_box(not_past({x}, -9, 9)[:1, :1] * {weight(1, 6, 1, 1)}, {integers(60, 90)}[None], [10, 13], "
        "1, 0.4, 16)",
        "vision.deform_conv2d({x}, {tensor(x.shape[0], 2, *x.shape[2:], style='plain')}, {weight(2, x.shape[1], "
        "1, 1)})",
        "vision.generate_proposals(distinct({x})[:1, :1], {tensor(1, 4, *x.shape[2:], style='chances')}, "
        "paddle.full([1, 2], 12.0), {boxes(*x.shape[2:], 1)}, {tensor(*x.shape[2:], 1, 4, style='chances')}, "
        "9, 4, return_rois_num=True)",
        rank=4,
        rounding=SUMMING,
        weight=0.5,
    ),
    *on(
        SINGLE,
        f"C.multiclass_nms3({SCORED}, None, 0.3, {{one(-1, 3)}}, {{one(-1, 4)}}, 0.4, {{flag()}}, 1.0, {{one(-1, 0)}})",
        "C.multiclass_nms3({polygons(x.shape[0], x.shape[2])}, distinct({x}), None, 0.3, {one(-1, 3)}, {one(-1, 4)}, "
        "{one(0.1, 0.6)}, False, {one(1.0, 0.8)}, {one(-1, 0)})",
        f"vision.matrix_nms({SCORED}, 0.3, 0.2, {{one(-1, 3)}}, {{one(-1, 4)}}, {{flag()}}, 2.0, -1, "
        "return_index=True)",
        rank=3,
        rounding=SUMMING,
        weight=0.5,
    ),
    *on(
        SINGLE,
        "vision.nms({boxes(x.shape[0])}, 0.3, distinct({x}))",
        "vision.box_coder({boxes(2)}, [0.1, 0.2, 0.3, 0.4], {boxes(x.shape[0])})",
        "vision.box_coder({boxes(x.shape[0])}, [0.1] * 4, {x}[None, :, None].tile([1, 1, 4]), 'decode_center_size')",
        "vision.distribute_fpn_proposals({boxes(5)} * 70, 2, 5, 4, 224, rois_num={integers(5)})[1:]",
        "C.collect_fpn_proposals([{boxes(3)}], [{tensor(3, 1, style='chances')}], [{integers(3)}], 2)[0].T",
        rank=1,
        rounding=SUMMING,
        weight=0.5,
    ),
]
