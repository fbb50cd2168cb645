//! Decodes the head of a YOLO detector.

use crate::lower::prelude::*;

pub const OPS: &[Row] = rows! {
    "yolo_box" => yolo_box;
};

/// Works on `[images, anchors, values, cells]`, since runtimes broadcast fastest along a long last axis.
fn yolo_box<'g>(op: &Op<'g>) -> Result<[Val<'g>; 2]> {
    let g = op.g;
    let [x, image_size] = op.tensors()?;
    let anchors = op.attr::<Vec<f64>>("anchors")?;
    let classes = op.attr::<i64>("class_num")?;
    ensure!(!anchors.is_empty() && anchors.len() % 2 == 0, attribute, "`anchors` must hold pairs of sizes");
    ensure!(classes > 0, attribute, "`class_num` is {classes}; expected at least 1");
    let count = anchors.len() as i64 / 2;
    let height = x.dim(2)?;
    let width = x.dim(3)?;

    let is_iou_aware = op.attr("iou_aware")?;
    let head = if is_iou_aware { x.slice(1, count, i64::MAX) } else { x };
    let parts = head.reshape(&[0, count, classes.saturating_add(5), -1]).split(2, &[2, 2, 1, classes].map(Dim::Known));
    let iou_share = op.attr::<f64>("iou_aware_factor")?;
    let mut confidence = parts[2].apply(Sigmoid);
    if is_iou_aware {
        let iou = x.slice(1, 0, count).reshape(&[0, count, 1, -1]);
        confidence = sigmoid_power(parts[2], 1.0 - iou_share) * sigmoid_power(iou, iou_share);
    }
    let is_dropped = confidence.less(op.attr::<f64>("conf_thresh")?);

    let image = image_size.gather(1, g.ints(&[1, 0])).cast(x.dtype()).unsqueeze(&[1, 3]);
    let grid = g.sizes(&[width, height]).cast(x.dtype()).unsqueeze(&[1]);
    let cell = g.positions(height * width);
    let row = cell / width.vector(g);
    let cell = g.stack(&[cell - row * width.vector(g), row], 0).cast(x.dtype());
    let stretch: f64 = op.attr("scale_x_y")?;
    let centre = (parts[0].apply(Sigmoid) * stretch + (cell - 0.5 * (stretch - 1.0))) * (image / grid);
    let anchors = g.vector(x.dtype(), &anchors).reshape(&[count, 2, 1]);
    let half = parts[1].apply(Exp) * (anchors / (grid * (2.0 * op.attr::<f64>("downsample_ratio")?)) * image);
    let low = centre - half;
    let high = centre + half;
    let last = image - 1.0;
    let corners = if op.attr("clip_bbox")? {
        // Paddle keeps a corner that lies inside, so a NaN goes to the border.
        [
            x.guard(Hazards::NAN, low.apply(Relu), || low.greater(0).select(low, 0)),
            x.guard(Hazards::NAN, high.min(last), || high.less(last).select(high, last)),
        ]
    } else {
        [low, high]
    };

    let listed = |values: Val<'g>, last: i64| values.transpose(&[0, 1, 3, 2]).reshape(&[0, -1, last]);
    let [boxes, confidence] = [g.concat(&corners, 2), confidence].map(|kept| is_dropped.select(x.like(0.0), kept));
    let scores = parts[3].apply(Sigmoid) * confidence;
    let scores = x.guard(Hazards::NAN, scores, || is_dropped.select(x.like(0.0), scores));
    Ok([listed(boxes, 4), listed(scores, classes)])
}

/// Decomposed, since a root amplifies the error that a runtime's `Sigmoid` has near 0.
fn sigmoid_power(x: Val, exponent: f64) -> Val {
    ((-x).apply(Exp) + 1.0).with(Pow, -exponent)
}
