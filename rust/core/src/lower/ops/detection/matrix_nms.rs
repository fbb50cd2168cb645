//! Matrix NMS, which lowers the score of a box by its overlap with the better boxes of its class.

use super::boxes::{Boxes, check_corners};
use super::nms::{Foreground, detections};
use super::ragged::{best_of_each_image, capped, count, largest, positions_of};
use crate::lower::prelude::*;

pub const OPS: &[Row] = rows! {
    "matrix_nms" => matrix_nms;
};

/// The most pairs of boxes that are compared at once.
pub const MOST_PAIRS: i64 = 1 << 20;

/// Loops over the classes that have candidates, so that each one's matrix is only as large as it must be.
fn matrix_nms<'g>(op: &Op<'g>) -> Result<[Val<'g>; 3]> {
    let g = op.g;
    let [boxes, scores] = op.tensors()?;
    check_corners(boxes)?;
    let foreground = Foreground::new(op, scores)?;
    let classes = foreground.scores.dim(1)?.scalar(g);
    let per_image = scores.dim(2)?.scalar(g);
    let lists = g.node(Flatten, [foreground.scores]).axis(2).emit();
    let candidates = count(lists.greater(op.attr::<f64>("score_threshold")?));
    let busy_lists = positions_of(candidates.greater(0));
    let all_boxes = boxes.reshape(&[-1, 4]);
    let most_candidates = op.attr("nms_top_k")?;
    let post_threshold = op.attr::<f64>("post_threshold")?;

    let is_few = |count: i64| count >= 0 && count.saturating_mul(count) <= MOST_PAIRS;
    let has_few = is_few(most_candidates) || scores.known_size(2).is_ok_and(is_few);

    // The first entries are placeholders, since some runtimes cannot carry an empty tensor into a loop.
    let entries = [g.ints(&[0]), g.vector(scores.dtype(), &[0.0])];
    let found = g.repeat(Some(busy_lists.dim(0)?.scalar(g)), None, &entries, |round, found| {
        let list = busy_lists.gather(0, round);
        let k = capped(Dim::from(candidates.gather(0, list)), most_candidates);
        let [score, position] = largest(lists.gather(0, list), k);
        let ranked_boxes = all_boxes.gather(0, list / classes * per_image + position);
        let score = score * if has_few { decay(op, ranked_boxes)? } else { decay_by_rows(op, ranked_boxes)? };
        let kept = positions_of(score.greater(post_threshold));
        let append = |all: Val<'g>, of_list: Val<'g>| g.concat(&[all, of_list.gather(0, kept)], 0);
        Ok((None, vec![append(found[0], list * per_image + position), append(found[1], score)]))
    })?;
    let [place, score] = [found[0], found[1]].map(|all| all.slice(0, 1, i64::MAX));

    let image = place / (classes * per_image);
    let [best, counts] = best_of_each_image(score, image, scores.dim(0)?, op.attr("keep_top_k")?)?;
    let [place, score, image] = [place, score, image].map(|all| all.gather(0, best));
    let list = place / per_image;
    let index = place - (list - image) * per_image;
    Ok(detections(foreground.label(list - image * classes), score, all_boxes.gather(0, index), index, counts))
}

/// Some boxes, each compared with all that may be better. Paddle's comparisons skip a NaN, and so do these.
pub struct Pairs<'g> {
    overlap: Val<'g>,
    is_better: Val<'g>,
}

impl<'g> Pairs<'g> {
    /// `rows` are those of `boxes` that have `ranks`.
    fn new(op: &Op<'g>, rows: Val<'g>, ranks: Val<'g>, boxes: Val<'g>) -> Result<Self> {
        let is_better = op.g.positions(boxes.dim(0)?).less(ranks.unsqueeze(&[1]));
        Pairs::of(op, rows.unsqueeze(&[1]), boxes.unsqueeze(&[0]), is_better)
    }

    /// The boxes broadcast to `[rows, columns, 4]`.
    pub fn of(op: &Op<'g>, rows: Val<'g>, columns: Val<'g>, is_better: Val<'g>) -> Result<Self> {
        let is_inclusive = !op.attr::<bool>("normalized")?;
        let overlap = Boxes::new(rows, is_inclusive).overlap(Boxes::new(columns, is_inclusive));
        Ok(Pairs { overlap: overlap.squeeze(&[2]), is_better })
    }

    /// Each row's largest overlap with a better box.
    pub fn worst(&self) -> Val<'g> {
        self.is_better.and(self.overlap.greater(0.0)).select(self.overlap, 0.0).reduce(ReduceMax, &[1], false)
    }

    /// The factor for each row's score, from each column's largest overlap.
    pub fn decay(&self, op: &Op<'g>, worst: Val<'g>) -> Result<Val<'g>> {
        let sigma: f64 = op.attr("gaussian_sigma")?;
        let factor = if op.attr("use_gaussian")? {
            ((worst * worst - self.overlap * self.overlap) * sigma).apply(Exp)
        } else {
            (1.0 - self.overlap) / (1.0 - worst)
        };
        Ok(self.is_better.and(factor.less(1.0)).select(factor, 1.0).reduce(ReduceMin, &[1], false))
    }
}

/// The factor for each score, from boxes that come best first.
fn decay<'g>(op: &Op<'g>, boxes: Val<'g>) -> Result<Val<'g>> {
    let pairs = Pairs::new(op, boxes, op.g.positions(boxes.dim(0)?), boxes)?;
    pairs.decay(op, pairs.worst())
}

/// The same for a few rows at a time, so that memory does not grow with the square of the boxes. A row needs only the
/// rows before it, and the best box neither overlaps a better one nor decays.
fn decay_by_rows<'g>(op: &Op<'g>, boxes: Val<'g>) -> Result<Val<'g>> {
    let g = op.g;
    let count = boxes.dim(0)?;
    let rows_at_once = (Dim::Known(MOST_PAIRS) / count.max(1)).max(1);
    let rounds = (count - 1).max(0).div_ceil(rows_at_once);
    let of_best = [0.0, 1.0].map(|number| g.vector(boxes.dtype(), &[number]));
    let found = g.repeat(Some(rounds.scalar(g)), None, &of_best, |round, found| {
        let start = Dim::from(round) * rows_at_once + 1;
        let end = start + rows_at_once;
        let ranks = g.positions(count).slice(0, start, end);
        let pairs = Pairs::new(op, boxes.slice(0, start, end), ranks, boxes.slice(0, 0, end))?;
        let worst = g.concat(&[found[0], pairs.worst()], 0);
        Ok((None, vec![worst, g.concat(&[found[1], pairs.decay(op, worst)?], 0)]))
    })?;
    Ok(found[1])
}
