//! Non-maximum suppression.

use super::boxes::{Boxes, check_corners, coordinates};
use super::greedy::{Greedy, any, box_indices, gather_nd};
use super::polygon_rounds::by_rounds;
use super::polygons::{POLYGON_SIZES, precise_enough};
use super::ragged::{best_of_each_image, count, image_of_rows, membership, needed_counts, positions_of, rising_order};
use crate::lower::prelude::*;

pub const OPS: &[Row] = rows! {
    "multiclass_nms3" => multiclass_nms, "a polygon must not cross itself, and an \
        overlap of two within Paddle's rounding of the threshold may fall on its other side";
    "nms" => nms, "a negative threshold is refused";
};

/// The scores on `axis` without the background's.
pub struct Foreground<'g> {
    pub scores: Val<'g>,
    /// The label of each class that is left, unless it is the class's position.
    labels: Option<Val<'g>>,
}

impl<'g> Foreground<'g> {
    /// From scores of `[_, classes, ...]`.
    pub fn new(op: &Op<'g>, scores: Val<'g>) -> Result<Self> {
        let background = op.attr::<i64>("background_label")?;
        let classes = scores.dim(1)?;
        if background < 0 || classes.known().is_some_and(|classes| background >= classes) {
            return Ok(Foreground::all(scores));
        }
        let all = op.g.positions(classes);
        let labels =
            op.g.concat(&[all.slice(0, 0, background), all.slice(0, background.saturating_add(1), i64::MAX)], 0);
        Ok(Foreground { scores: scores.gather(1, labels), labels: Some(labels) })
    }

    pub fn all(scores: Val<'g>) -> Self {
        Foreground { scores, labels: None }
    }

    pub fn label(&self, class: Val<'g>) -> Val<'g> {
        self.labels.map_or(class, |labels| labels.cast(class.dtype()).gather(0, class))
    }
}

/// Paddle's rows of `label, score, x1, y1, x2, y2`, its column of indices, and the count for each image.
pub fn detections<'g>(label: Val<'g>, score: Val<'g>, boxes: Val<'g>, index: Val<'g>, counts: Val<'g>) -> [Val<'g>; 3] {
    let columns = [label.cast(score.dtype()).unsqueeze(&[1]), score.unsqueeze(&[1]), boxes];
    [boxes.graph().concat(&columns, 1), index.cast(DType::I32).unsqueeze(&[1]), counts]
}

fn multiclass_nms<'g>(op: &Op<'g>) -> Result<[Val<'g>; 3]> {
    let [boxes, scores, counts] = op.operands()?;
    let boxes = boxes.tensor()?;
    let scores = scores.tensor()?;
    if scores.rank()? == 2 || !POLYGON_SIZES.contains(&coordinates(boxes)) {
        check_corners(boxes)?;
    }
    let greedy = Greedy::of_multiclass_nms(op)?;
    let foreground = Foreground::new(op, scores)?;
    match scores.rank()? {
        2 => with_boxes_by_class(greedy, boxes, foreground, needed_counts(counts.optional()?)?),
        _ => with_shared_boxes(greedy, boxes, foreground),
    }
}

/// Boxes are `[images, boxes, coordinates]` and scores `[images, classes, boxes]`.
fn with_shared_boxes<'g>(greedy: Greedy, boxes: Val<'g>, foreground: Foreground<'g>) -> Result<[Val<'g>; 3]> {
    let scores = foreground.scores;
    let selection = match coordinates(boxes) {
        4 => greedy.select(boxes, scores)?,
        _ if greedy.is_adaptive() || greedy.overlap_threshold < 0.0 => greedy.by_loop(boxes, scores)?,
        _ => by_rounds(greedy, precise_enough(boxes, greedy.overlap_threshold), scores)?,
    };
    let image = selection.pick(1, 0);
    let images = scores.dim(0)?;
    let (selection, counts) = keep_best(selection, gather_nd(scores, selection), image, images, greedy.most_kept)?;
    let [image, class, position] = [0, 1, 2].map(|column| selection.pick(1, column));
    let index = image * scores.dim(2)?.scalar(boxes.graph()) + position;
    let kept_boxes = boxes.reshape(&[-1, coordinates(boxes)]).gather(0, index);
    Ok(detections(foreground.label(class), gather_nd(scores, selection), kept_boxes, index, counts))
}

/// Boxes are `[regions, classes, 4]` and scores `[regions, classes]`. Paddle lists a class's boxes by region here.
fn with_boxes_by_class<'g>(
    greedy: Greedy,
    boxes: Val<'g>,
    foreground: Foreground<'g>,
    counts: Val<'g>,
) -> Result<[Val<'g>; 3]> {
    let g = boxes.graph();
    let regions = boxes.dim(0)?;
    let classes = boxes.dim(1)?.scalar(g);
    let images = counts.flatten().dim(0)?;
    // Classes have their own boxes and images share them, so the two swap roles.
    let boxes = foreground.labels.map_or(boxes, |labels| boxes.gather(1, labels)).transpose(&[1, 0, 2]);
    let mut scores = foreground.scores.transpose(&[1, 0]).unsqueeze(&[1]);
    if !images.is(1) {
        scores = membership(image_of_rows(counts, regions)?, images).select(scores, f64::NEG_INFINITY);
    }
    let selection = greedy.select(boxes, scores)?;
    let [class, image, region] = [0, 1, 2].map(|column| selection.pick(1, column));
    let selection = selection.gather(0, rising_order((image * classes + class) * regions.scalar(g) + region)?);
    let (selection, counts) =
        keep_best(selection, gather_nd(scores, selection), selection.pick(1, 1), images, greedy.most_kept)?;
    let label = foreground.label(selection.pick(1, 0));
    let index = selection.pick(1, 2) * classes + label;
    Ok(detections(label, gather_nd(scores, selection), gather_nd(boxes, box_indices(selection)), index, counts))
}

/// Each image's best `limit` rows, in the order that they had, and how many each image has.
fn keep_best<'g>(
    rows: Val<'g>,
    score: Val<'g>,
    image: Val<'g>,
    images: Dim<'g>,
    limit: i64,
) -> Result<(Val<'g>, Val<'g>)> {
    if limit < 0 {
        return Ok((rows, count(membership(image, images))));
    }
    let [best, counts] = best_of_each_image(score, image, images, limit)?;
    Ok((rows.gather(0, best.gather(0, rising_order(best)?)), counts))
}

/// The boxes come best first. Unlike the other ops, this one lets no empty or inverted box overlap another.
fn nms<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let [boxes] = op.tensors()?;
    let greedy = Greedy::of_nms(op)?;
    let given = Boxes::new(boxes.unsqueeze(&[0]), false);
    let scores = -op.g.positions(boxes.dim(0)?).cast(DType::F32).unsqueeze(&[0, 1]);
    let kept = greedy.by_node(Boxes { high: given.high.max(given.low), ..given }.joined(), scores)?.pick(1, 2);
    if boxes.dtype() != DType::F64 {
        return Ok(kept);
    }
    // `NonMaxSuppression` takes only float32.
    let exact = nms_by_loop(boxes, greedy.overlap_threshold)?;
    Ok(boxes.guard(Hazards::ALWAYS, kept, || exact))
}

/// Each round keeps the first box that is left, and drops those that overlap it.
fn nms_by_loop(boxes: Val, threshold: f64) -> Result<Val> {
    let g = boxes.graph();
    let upright = |boxes| {
        let given = Boxes::new(boxes, false);
        Boxes { high: given.high.max(given.low), ..given }
    };
    let positions = g.positions(boxes.dim(0)?);
    let all = positions.at_least(0);
    let last = g.repeat(None, Some(any(all)), &[all, !all], |_, carried| {
        let first = g.node(ArgMax, [carried[0].cast(DType::F32)]).axis(0).keepdims(true).emit();
        let is_first = positions.equal(first);
        let overlap = upright(boxes).overlap(upright(boxes.gather(0, first))).squeeze(&[1]);
        let is_left = carried[0].and(!is_first.or(overlap.greater(threshold)));
        Ok((Some(any(is_left)), vec![is_left, carried[1].or(is_first)]))
    })?;
    Ok(positions_of(last[1]))
}
