"""Paddle 1's two-stage detectors, which tell the regions of their images apart by LoD."""

import numpy as np
import paddle
from support.cases import case, fixed, floats, table, weight
from support.paddle2 import old_op

MAPS = fixed(floats(2, 3, 5, 6), 1)
INFO = fixed(np.float32([[40, 48, 1.6], [33, 41, 0.5]]), 1)
ONE_IMAGE = [(floats(1, 3, 4, 7), np.float32([[32, 56, 1]]))]
CLASSES = 3


def head(x, channels, seed=0):
    return paddle.nn.functional.conv2d(x, weight(floats(channels, 3, 1, 1, seed=seed) / 4))


def anchors(x, size):
    settings = dict(anchor_sizes=[size], aspect_ratios=[0.5, 2.0], stride=[8.0, 8.0], variances=[1.0] * 4)
    return old_op("anchor_generator", "Anchors Variances", Input=x, **settings)


def proposals(x, info, size=12.0, min_size=0.0):
    boxes, variances = anchors(x, size)
    given = dict(Scores=head(x, 2, size).sigmoid(), BboxDeltas=head(x, 8, size), Anchors=boxes, Variances=variances)
    settings = dict(pre_nms_topN=30, post_nms_topN=9, nms_thresh=0.6, min_size=min_size, eta=1.0)
    return old_op("generate_proposals", "RpnRois RpnRoiProbs", ImInfo=info, **given, **settings)


def pooled(kind, x, regions):
    outputs = "Out Argmax:int64" if kind == "roi_pool" else "Out"
    found = old_op(kind, outputs, X=x, ROIs=regions, pooled_height=2, pooled_width=2, spatial_scale=0.125)
    return paddle.utils.flatten(found)[0]


def pyramid(x, info):
    levels = [proposals(x, info, size) for size in (8.0, 24.0)]
    regions, scores = ([*parts] for parts in zip(*levels, strict=True))
    best = old_op("collect_fpn_proposals", "FpnRois", MultiLevelRois=regions, MultiLevelScores=scores, post_nms_topN=30)
    block = best.block
    parts = [block.create_var(dtype="float32") for _ in range(2)]
    order = block.create_var(dtype="int32")
    settings = dict(min_level=2, max_level=3, refer_level=3, refer_scale=14)
    outputs = dict(MultiFpnRois=parts, RestoreIndex=order)
    block.append_op(type="distribute_fpn_proposals", inputs=dict(FpnRois=best), outputs=outputs, attrs=settings)
    features = paddle.concat([pooled("roi_align", x, part) for part in parts])
    return best, old_op("lod_reset", X=old_op("gather", X=features, Index=order), Y=best)


def detections(x, info):
    regions, features = pyramid(x, info)
    scores = paddle.nn.functional.softmax(old_op("mul", X=features, Y=weight(floats(12, CLASSES))))
    deltas = old_op("mul", X=features, Y=weight(floats(12, 4 * CLASSES))).reshape([-1, CLASSES, 4])
    unscaled = regions / old_op("sequence_expand", X=info[:, 2:], Y=regions)
    decoding = dict(code_type="decode_center_size", box_normalized=False, axis=1, variance=[0.1, 0.1, 0.2, 0.2])
    boxes = old_op("box_coder", "OutputBox", PriorBox=unscaled, TargetBox=deltas, **decoding)
    boxes = old_op("box_clip", "Output", Input=boxes, ImInfo=info)
    limits = dict(score_threshold=0.1, nms_top_k=-1, keep_top_k=5, nms_threshold=0.5, normalized=False)
    return old_op("multiclass_nms", BBoxes=boxes, Scores=scores, **limits)


def mask_features(x, info):
    """Mask R-CNN pools again, over the detections."""
    found = detections(x, info)
    boxes = paddle.slice(found, [1], [2], [6])
    return found, pooled("roi_align", x, boxes * old_op("sequence_expand", X=info[:, 2:], Y=boxes))


def retinanet(x, info):
    def rows(channels, seed):
        return head(x, 2 * channels, seed).transpose([0, 2, 3, 1]).reshape([0, -1, channels])

    sizes = (10.0, 20.0)
    return old_op(
        "retinanet_detection_output",
        BBoxes=[rows(4, size) for size in sizes],
        Scores=[rows(CLASSES, size).sigmoid() for size in sizes],
        Anchors=[anchors(x, size)[0].reshape([-1, 4]) for size in sizes],
        ImInfo=info,
        **dict(score_threshold=0.7, nms_top_k=25, keep_top_k=12, nms_threshold=0.4, nms_eta=1.0),
    )


def assigned(corners, deltas, scores):
    regions = paddle.concat([corners, corners + 9], 1)
    given = dict(PriorBox=regions, PriorBoxVar=weight(floats(4, low=0.1)), TargetBox=deltas, BoxScore=scores)
    return old_op("box_decoder_and_assign", "DecodeBox OutputAssignBox", **given, box_clip=1.0)


def on_images(detector):
    return case(detector, MAPS, INFO, more=ONE_IMAGE, newest_opset=21)


test_detectors = table(
    proposals=on_images(lambda x, info: [proposals(x, info), proposals(x, info, min_size=11.0)]),
    no_proposals=on_images(lambda x, info: proposals(x, info, min_size=500.0)),
    roi_pool=on_images(lambda x, info: pooled("roi_pool", x, proposals(x, info)[0])),
    pyramid=on_images(pyramid),
    mask_rcnn=on_images(mask_features),
    retinanet=on_images(retinanet),
    assigned=case(assigned, *(fixed(floats(5, width), 1) for width in (2, 4 * CLASSES, CLASSES))),
    east=case(lambda x: old_op("polygon_box_transform", "Output", Input=x), fixed(floats(2, 4, 3, 5), 1)),
)
