//! Greedy NMS as a fixed number of steps.
//!
//! Each step keeps the best box that is left in any class of an image, and suppresses within that class. The scores of
//! the kept boxes fall from step to step, so `keep_top_k` steps give exactly the boxes that Paddle keeps.

use super::lists::{Lists, compact, found_rows, int32, positions};
use super::two_stages;
use crate::lower::ops::detection::boxes::{Boxes, check_corners, coordinates};
use crate::lower::ops::detection::greedy::Greedy;
use crate::lower::ops::detection::nms::Foreground;
use crate::lower::ops::detection::polygons::{POLYGON_SIZES, Polygons, precise_enough};
use crate::lower::ops::detection::ragged::count;
use crate::lower::prelude::*;

/// A longer search stops as soon as nothing is left. A shorter one runs to its end, so that it can be unrolled.
const MOST_STRAIGHT_STEPS: i64 = 1024;

pub fn multiclass_nms<'g>(op: &Op<'g>) -> Result<[Val<'g>; 3]> {
    let [boxes, scores, _] = op.operands()?;
    let boxes = boxes.tensor()?;
    let scores = scores.tensor()?;
    if scores.rank()? == 2 {
        return Err(two_stages());
    }
    if !POLYGON_SIZES.contains(&coordinates(boxes)) {
        check_corners(boxes)?;
    }
    let greedy = Greedy::of_multiclass_nms(op)?;
    let mut lists = Lists::new(boxes, Foreground::new(op, scores)?, greedy.score_threshold, greedy.most_candidates)?;
    if !lists.is_sorted {
        lists = lists.sorted()?;
    }
    let most_kept = lists.most_kept(greedy.most_kept)?;
    let is_kept = Search::new(&lists, greedy)?.run(most_kept)?;
    let kept = compact(is_kept, lists.images * most_kept)?;
    let counts = count(reshaped(is_kept, &[lists.images, lists.classes * is_kept.dim(1)?]));
    lists.detections(kept, lists.scores.flatten().gather(0, kept), counts)
}

/// The boxes come best first. Unlike the other ops, this one lets no empty or inverted box overlap another.
pub fn nms<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let [boxes] = op.tensors()?;
    let greedy = Greedy::of_nms(op)?;
    let length = boxes.dim(0)?;
    let given = Boxes::new(boxes.unsqueeze(&[0]), false);
    let upright = Boxes { high: given.high.max(given.low), ..given };
    let equal_scores = op.g.fill(op.g.sizes(&[1.into(), 1.into(), length]), boxes.like(1));
    let lists = Lists::new(upright.joined(), Foreground::all(equal_scores), 0.0, -1)?;
    let is_kept = Search { keeps_empty_pairs: true, ..Search::new(&lists, greedy)? }.run(length)?;
    let [kept] = found_rows([compact(is_kept, length)?.cast(DType::I64)], count(is_kept))?;
    Ok(kept)
}

struct Search<'l, 'g> {
    lists: &'l Lists<'g>,
    greedy: Greedy,
    /// For polygons `[lists, candidates, coordinates]`. For rectangles `[5, lists, candidates]`, of
    /// `x1, y1, -x2, -y2, area`, so that one `Max` gives all four sides of an intersection.
    geometry: Val<'g>,
    /// The length of a pixel in the rectangles' geometry.
    pixel: Val<'g>,
    has_polygons: bool,
    /// Whether two empty boxes that touch both stay, though their overlap is NaN.
    keeps_empty_pairs: bool,
}

/// Shrinks large boxes, so that their areas fit in half precision. A power of two changes no digit of an overlap.
fn pixel_length(boxes: Val) -> Val {
    const LONGEST_SIDE: f64 = 128.0;
    let far_corners = boxes.apply(Abs).greater(LONGEST_SIDE).cast(boxes.dtype()).reduce(ReduceSum, &[0, 1], false);
    far_corners.greater(0).select(boxes.like(1.0 / 64.0), 1)
}

/// The box that one step keeps in each image.
struct Pick<'g> {
    /// `[images]`
    list: Val<'g>,
    /// `[images, 1]`: its flat position in the lists.
    candidate: Val<'g>,
}

impl<'l, 'g> Search<'l, 'g> {
    fn new(lists: &'l Lists<'g>, greedy: Greedy) -> Result<Self> {
        let has_polygons = coordinates(lists.boxes) != 4;
        let pixel = pixel_length(lists.boxes);
        let geometry = if has_polygons {
            precise_enough(lists.boxes, greedy.overlap_threshold).gather(0, lists.box_rows)
        } else {
            let boxes = Boxes::new(lists.boxes * pixel, false);
            let size = if greedy.is_inclusive { boxes.size() + pixel } else { boxes.size() };
            let table = lists.boxes.graph().concat(&[boxes.low, -boxes.high, boxes.area_of(size)], 1);
            table.gather(0, lists.box_rows).transpose(&[2, 0, 1])
        };
        Ok(Search { lists, greedy, geometry, pixel, has_polygons, keeps_empty_pairs: false })
    }

    /// `[lists, candidates]`: whether each is kept.
    ///
    /// The scores are the search's state. A suppressed box sinks to the floor, and a kept one is mirrored below it.
    fn run(&self, most_kept: Dim<'g>) -> Result<Val<'g>> {
        let Lists { scores, floor, classes, .. } = *self.lists;
        let g = scores.graph();
        if scores.shape()?.contains(&Extent::Known(0)) {
            return Ok(scores.less(floor));
        }
        let steps = most_kept.min(classes * scores.dim(1)?);
        let stops_early = most_kept.known().is_none_or(|most| most > MOST_STRAIGHT_STEPS);
        let mut entries = vec![scores];
        if self.greedy.is_adaptive() {
            let threshold = self.geometry.like(self.greedy.overlap_threshold);
            entries.push(g.fill(g.sizes(&[scores.dim(0)?, 1.into()]), threshold));
            entries.push(g.fill(scores.shape_tensor(), threshold.like(0)));
        }
        let last = g.repeat(Some(steps.scalar(g)), None, &entries, |_, state| {
            let next = self.step(state)?;
            let goes_on = stops_early.then(|| next[0].reduce(ReduceMax, &[0, 1], false).greater(floor));
            Ok((goes_on, next))
        })?;
        Ok(last[0].less(floor))
    }

    fn step(&self, state: &[Val<'g>]) -> Result<Vec<Val<'g>>> {
        let Lists { floor, images, classes, .. } = *self.lists;
        let g = self.geometry.graph();
        let length = state[0].dim(1)?;
        let best_of_class = reshaped(state[0].reduce(ReduceMax, &[1], false), &[images, classes]);
        let class = g.node(ArgMax, [best_of_class]).axis(1).keepdims(false).emit();
        let list = positions(g, classes).gather(0, class) + positions(g, images) * int32(g, classes);
        let scores = state[0].gather(0, list);
        let rank = g.node(ArgMax, [scores]).axis(1).keepdims(true).emit();
        let column = list.unsqueeze(&[1]);
        let pick = Pick { list, candidate: column * int32(g, length) + positions(g, length).gather(0, rank) };

        let overlap = if self.has_polygons { self.polygon_overlap(&pick)? } else { self.rectangle_overlap(&pick)? };
        let threshold = self.greedy.overlap_threshold;
        let mut stays = if self.keeps_empty_pairs { !overlap.greater(threshold) } else { overlap.at_most(threshold) };
        let mut adaptive_rows = Vec::new();
        if let &[_, thresholds, worst] = state {
            // A lowered threshold also applies to the overlaps with the boxes kept earlier.
            let threshold = thresholds.gather(0, list);
            let lowered = threshold.greater(0.5).select(threshold * self.greedy.eta, threshold);
            let worst = worst.gather(0, list).max(overlap);
            stays = stays.and(worst.at_most(lowered));
            adaptive_rows = vec![lowered, worst];
        }
        let mirrored = 2.0 * floor - scores.reduce(ReduceMax, &[1], true);
        let suppressed = stays.select(scores, scores.min(floor));
        let marked = g.node(ScatterElements, [suppressed, rank, mirrored]).axis(1).emit();
        let rows = [marked].into_iter().chain(adaptive_rows);
        let written = |(&all, row)| g.node(ScatterND, [all, column.cast(DType::I64), row]).emit();
        Ok(state.iter().zip(rows).map(written).collect())
    }

    fn polygon_overlap(&self, pick: &Pick<'g>) -> Result<Val<'g>> {
        let kept = self.geometry.reshape(&[-1, coordinates(self.geometry)]).gather(0, pick.candidate);
        Ok(Polygons::new(self.geometry.gather(0, pick.list))?.overlap(Polygons::new(kept)?))
    }

    /// What `Boxes::overlap` gives, in a third of the nodes.
    fn rectangle_overlap(&self, pick: &Pick<'g>) -> Result<Val<'g>> {
        let g = self.geometry.graph();
        let others = self.geometry.gather(1, pick.list);
        let kept = self.geometry.reshape(&[5, -1]).gather(1, pick.candidate);
        let sums = (others + kept.gather(0, g.ints(&[2, 3, 0, 1, 4]))).split(0, &[4.into(), 1.into()]);
        let is_apart = sums[0].reduce(ReduceMax, &[0], true).greater(0);
        let sides = others.max(kept).split(0, &[Dim::Known(1); 5]);
        let [minus_width, minus_height] = [0, 1].map(|axis| {
            let side = sides[axis] + sides[axis + 2];
            if self.greedy.is_inclusive { side - self.pixel } else { side }
        });
        let shared = minus_width * minus_height;
        Ok(is_apart.select(shared.like(0), shared / (sums[1] - shared)).squeeze(&[0]))
    }
}
