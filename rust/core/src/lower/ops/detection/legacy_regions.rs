//! How Paddle 1's detectors decode and clip their boxes. `im_info` has a row of `height, width, scale` for each image.

use super::boxes::{Boxes, halves};
use super::greedy::{Greedy, box_indices, boxes_at, gather_nd};
use super::ragged::{best_of_each_image, capped, largest};
use crate::lower::ops::lod::{Batch, RAGGED, lod_operands};
use crate::lower::prelude::*;

pub const OPS: &[Row] = rows! {
    "box_clip" => box_clip, RAGGED;
    "box_decoder_and_assign" => decode_and_assign;
    "polygon_box_transform" => polygon_box_transform;
    "retinanet_detection_output" => retinanet_output;
};

/// `[images, 4]`: the largest value of each coordinate, in the image as it was before scaling.
fn last_pixel(info: Val) -> Val {
    (info.gather(1, info.graph().ints(&[1, 0, 1, 0])) / info.slice(1, 2, 3)).round_ties_away() - 1.0
}

fn box_clip<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let [boxes, info, lengths] = lod_operands(op)?;
    let boxes = boxes.tensor()?;
    let last = Batch::new(boxes, lengths)?.for_each_row(last_pixel(info.tensor()?));
    let corners = reshaped(boxes, &[boxes.dim(0)?, Dim::product(&boxes.dims()?[1..]) / 4, 4.into()]);
    Ok(reshaped(corners.min(last.unsqueeze(&[1])).max(0.0), &boxes.dims()?))
}

/// The boxes of all classes, and that of each region's best class besides the background.
fn decode_and_assign<'g>(op: &Op<'g>) -> Result<[Val<'g>; 2]> {
    let [regions, variances, deltas, scores] = op.tensors()?;
    let deltas_of_classes = reshaped(deltas, &[deltas.dim(0)?, scores.dim(1)?, 4.into()]);
    let [shift, log_scale] = halves(deltas_of_classes * variances.flatten().slice(0, 0, 4), 2);
    let regions = regions.unsqueeze(&[1]);
    let boxes = Boxes::new(regions, true).displaced(shift, log_scale.min(op.attr::<f64>("box_clip")?)).joined();
    // The region itself stands for the background, and wins only where no class scores over -1.
    let none = Dim::Known(0);
    let rivals = scores.slice(1, 1, i64::MAX).pad(&[none, 1.into()], &[none; 2], scores.like(-1.0));
    let best = op.g.node(ArgMax, [rivals]).axis(1).keepdims(true).emit();
    let choices = op.g.concat(&[regions, boxes.slice(1, 1, i64::MAX)], 1);
    Ok([reshaped(boxes, &deltas.dims()?), boxes_at(choices, best)?.squeeze(&[1])])
}

/// EAST's offsets from each cell become coordinates. A cell is four pixels, and the channels hold x and y in turn.
fn polygon_box_transform<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let [offsets] = op.tensors()?;
    let g = op.g;
    let channels = (g.positions(offsets.dim(0)? * offsets.dim(1)?)).with(Mod, 2).equal(0);
    let is_x = reshaped(channels, &[offsets.dim(0)?, offsets.dim(1)?, 1.into(), 1.into()]);
    let cells = is_x.select(g.positions(offsets.dim(3)?), g.positions(offsets.dim(2)?).unsqueeze(&[1]));
    Ok(cells.cast(offsets.dtype()) * 4.0 - offsets)
}

/// Each level's best pairs of anchor and class are decoded, and suppressed together. The rows come best first.
fn retinanet_output<'g>(op: &Op<'g>) -> Result<[Val<'g>; 2]> {
    let [deltas, scores, anchors, info] = op.operands()?;
    let [deltas, scores, anchors] = [deltas.list()?, scores.list()?, anchors.list()?];
    let is_matched = !scores.is_empty() && deltas.len() == scores.len() && anchors.len() == scores.len();
    ensure!(is_matched, operand, "each level needs boxes, scores and anchors");
    let g = op.g;
    let info = info.tensor()?;
    let classes = scores[0].dim(2)?;
    let mut boxes_by_level = Vec::new();
    let mut scores_by_level = Vec::new();
    for level in 0..scores.len() {
        let pairs = scores[level].reshape(&[0, -1]);
        let [best, positions] = largest(pairs, capped(pairs.dim(1)?, op.attr("nms_top_k")?));
        let anchor = positions / classes.vector(g);
        let [shift, log_scale] = halves(boxes_at(deltas[level], anchor)?, 2);
        boxes_by_level.push(Boxes::new(anchors[level].gather(0, anchor), true).displaced(shift, log_scale).joined());
        // Paddle spares the last level the threshold.
        let stated: f64 = op.attr("score_threshold")?;
        let is_candidate = best.greater(if level + 1 < scores.len() { stated } else { 0.0 }).unsqueeze(&[1]);
        let class = (positions - anchor * classes.vector(g)).unsqueeze(&[1]);
        let is_of_class = g.positions(classes).unsqueeze(&[1]).equal(class);
        scores_by_level.push(is_candidate.and(is_of_class).select(best.unsqueeze(&[1]), f64::NEG_INFINITY));
    }
    let unscaled = g.concat(&boxes_by_level, 1) / info.slice(1, 2, 3).unsqueeze(&[1]);
    let boxes = unscaled.min(last_pixel(info).unsqueeze(&[1])).max(0.0);
    let scores = g.concat(&scores_by_level, 2);
    let greedy = Greedy {
        score_threshold: f64::NEG_INFINITY,
        most_candidates: -1,
        most_kept: op.attr("keep_top_k")?,
        overlap_threshold: op.attr("nms_threshold")?,
        eta: op.attr("nms_eta")?,
        is_inclusive: true,
        are_proper: false,
    };
    let selection = greedy.select(boxes, scores)?;
    let [order, counts] =
        best_of_each_image(gather_nd(scores, selection), selection.pick(1, 0), scores.dim(0)?, greedy.most_kept)?;
    let selection = selection.gather(0, order);
    let label = (selection.slice(1, 1, 2) + 1).cast(boxes.dtype());
    let columns = [label, gather_nd(scores, selection).unsqueeze(&[1]), gather_nd(boxes, box_indices(selection))];
    Ok([g.concat(&columns, 1), counts])
}
