//! Matrix NMS, which lowers the score of a box by its overlap with the better boxes of its class.

use super::boxes::{Boxes, check_corners};
use super::nms::{Foreground, detections};
use super::ragged::{best_of_each_image, capped, count, largest, positions_of};
use crate::lower::prelude::*;

pub const OPS: &[Row] = rows! {
    "matrix_nms" => matrix_nms, "equal scores keep their order, where Paddle's depends on its C++ library";
};

/// Loops over the classes that have candidates, so that each one's matrix is only as large as it must be.
fn matrix_nms<'g>(op: &Op<'g>) -> Result<[Val<'g>; 3]> {
    let (g, [boxes, scores]) = (op.g, op.tensors()?);
    check_corners(boxes)?;
    let foreground = Foreground::new(op, scores)?;
    let (classes, per_image) = (foreground.scores.dim(1)?.scalar(g), scores.dim(2)?.scalar(g));
    let lists = g.node(Flatten, [foreground.scores]).axis(2).emit();
    let candidates = count(lists.greater(op.attr::<f64>("score_threshold")?));
    let (busy_lists, all_boxes) = (positions_of(candidates.greater(0)), boxes.reshape(&[-1, 4]));
    let (most_candidates, post_threshold) = (op.attr("nms_top_k")?, op.attr::<f64>("post_threshold")?);

    // The first entries are placeholders, since some runtimes cannot carry an empty tensor into a loop.
    let entries = [g.ints(&[0]), g.vector(scores.dtype(), &[0.0])];
    let found = g.repeat(Some(busy_lists.dim(0)?.scalar(g)), None, &entries, |round, found| {
        let list = busy_lists.gather(0, round);
        let k = capped(Dim::from(candidates.gather(0, list)), most_candidates);
        let [score, position] = largest(lists.gather(0, list), k);
        let score = score * decay(op, all_boxes.gather(0, list / classes * per_image + position))?;
        let kept = positions_of(score.greater(post_threshold));
        let append = |all: Val<'g>, own: Val<'g>| g.concat(&[all, own.gather(0, kept)], 0);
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

/// The factor for each score, from boxes that come best first. Paddle's comparisons skip a NaN, and so do these.
fn decay<'g>(op: &Op<'g>, boxes: Val<'g>) -> Result<Val<'g>> {
    let is_inclusive = !op.attr::<bool>("normalized")?;
    let [own, others] = [1, 0].map(|axis| Boxes::new(boxes.unsqueeze(&[axis]), is_inclusive));
    let overlap = own.overlap(others).squeeze(&[2]);
    let ranks = op.g.positions(boxes.dim(0)?);
    let is_better = ranks.less(ranks.unsqueeze(&[1]));
    let worst = is_better.and(overlap.greater(0.0)).select(overlap, 0.0).reduce(ReduceMax, &[1], false);
    let sigma: f64 = op.attr("gaussian_sigma")?;
    let factor = match op.attr("use_gaussian")? {
        true => ((worst * worst - overlap * overlap) * sigma).apply(Exp),
        false => (1.0 - overlap) / (1.0 - worst),
    };
    Ok(is_better.and(factor.less(1.0)).select(factor, 1.0).reduce(ReduceMin, &[1], false))
}
