//! Matrix NMS in fixed sizes. A loop compares a block of candidates at a time with all of their class, so its time follows
//! the number of candidates, and its memory does not grow with the square of the boxes.

use super::lists::{Lists, best_of, compact, int32, positions};
use crate::lower::ops::detection::boxes::check_corners;
use crate::lower::ops::detection::matrix_nms::{MOST_PAIRS, Pairs};
use crate::lower::ops::detection::nms::Foreground;
use crate::lower::ops::detection::ragged::{count, largest};
use crate::lower::prelude::*;

/// Up to this many blocks, every box is measured, candidate or not, and no loop is needed.
const MOST_STRAIGHT_BLOCKS: i64 = 16;

pub fn matrix_nms<'g>(op: &Op<'g>) -> Result<[Val<'g>; 3]> {
    let g = op.g;
    let [boxes, scores] = op.tensors()?;
    check_corners(boxes)?;
    let lists = Lists::new(boxes, Foreground::new(op, scores)?, op.attr("score_threshold")?, op.attr("nms_top_k")?)?;
    let is_candidate = lists.scores.greater(lists.floor);
    let worst = for_each_candidate(is_candidate, boxes.like(0), |block| Ok(pairs(op, &lists, block)?.worst()))?;
    let decay = for_each_candidate(is_candidate, boxes.like(1), |block| {
        pairs(op, &lists, block)?.decay(op, worst.gather(0, block / int32(g, worst.dim(1)?)))
    })?;

    let floor = op.attr::<f64>("post_threshold")?.max(scores.dtype().lowest());
    let per_image = lists.classes * lists.scores.dim(1)?;
    let decayed = reshaped(is_candidate.select(lists.scores * decay, floor), &[lists.images, per_image]);
    let [best, ranks] = match op.attr::<i64>("keep_top_k")? {
        most_kept @ 0.. => best_of(decayed, most_kept, floor)?,
        _ => {
            let [best, ranks] = largest(decayed, per_image);
            [best, positions(g, per_image).gather(0, ranks)]
        }
    };
    let candidates = ranks + (positions(g, lists.images) * int32(g, per_image)).unsqueeze(&[1]);
    let is_kept = best.greater(floor);
    let kept = compact(is_kept, lists.images * best.dim(1)?)?;
    lists.detections(candidates.flatten().gather(0, kept), best.flatten().gather(0, kept), count(is_kept))
}

/// A number for each candidate, in the shape of the lists. `measure` gives those of a block of flat positions.
fn for_each_candidate<'g>(
    is_candidate: Val<'g>,
    elsewhere: Val<'g>,
    measure: impl Fn(Val<'g>) -> Result<Val<'g>>,
) -> Result<Val<'g>> {
    let g = is_candidate.graph();
    let sizes = is_candidate.dims()?;
    let all = Dim::product(&sizes);
    let block_size = (Dim::Known(MOST_PAIRS) / sizes[1].max(1)).max(1);
    if let (Some(all @ 1..), Some(size)) = (all.known(), block_size.known())
        && all <= size * MOST_STRAIGHT_BLOCKS
    {
        let block = |start: i64| positions(g, size.min(all - start).into()) + int32(g, start.into());
        let numbers = (0..all).step_by(size as usize).map(|start| measure(block(start)));
        return Ok(reshaped(g.concat(&numbers.collect::<Result<Vec<_>>>()?, 0), &sizes));
    }
    // The last block is made up with position 0, which is measured again to no harm.
    let waiting = compact(is_candidate, all + block_size)?;
    let rounds = Dim::from(count(is_candidate.flatten())).div_ceil(block_size);
    let entries = [g.fill(all.vector(g), elsewhere), positions(g, block_size)];
    let last = g.repeat(Some(rounds.scalar(g)), None, &entries, |_, carried| {
        let block = waiting.gather(0, carried[1]);
        let numbers = g.node(ScatterElements, [carried[0], block, measure(block)?]).axis(0).emit();
        Ok((None, vec![numbers, carried[1] + int32(g, block_size)]))
    })?;
    Ok(reshaped(last[0], &sizes))
}

/// Each candidate of a block with all of its list. Of equal scores, the earlier is the better.
fn pairs<'g>(op: &Op<'g>, lists: &Lists<'g>, block: Val<'g>) -> Result<Pairs<'g>> {
    let length = lists.scores.dim(1)?;
    let list = block / int32(op.g, length);
    let rank = (block - list * int32(op.g, length)).unsqueeze(&[1]);
    let score = lists.scores.flatten().gather(0, block).unsqueeze(&[1]);
    let others = lists.scores.gather(0, list);
    let is_better = others.at_least(score).and(!others.equal(score).and(positions(op.g, length).at_least(rank)));
    let rows = lists.boxes.gather(0, lists.box_rows.flatten().gather(0, block)).unsqueeze(&[1]);
    Pairs::of(op, rows, lists.boxes.gather(0, lists.box_rows.gather(0, list)), is_better)
}
