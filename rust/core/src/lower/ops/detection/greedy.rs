//! Greedy suppression of overlapping boxes, exactly as Paddle does it.
//!
//! `NonMaxSuppression` does the work. It differs from Paddle only where it keeps a box that is empty, inverted or
//! about a pixel thin; a loop then does the work again. The loop also serves the settings that the node lacks.

use super::boxes::{Boxes, coordinates};
use super::polygons::Polygons;
use super::ragged::{capped, count, largest, rows_where};
use crate::lower::prelude::*;

/// Boxes are `[groups, boxes, 4]` and scores `[groups, classes, boxes]`. A selection has rows of `group, class, box`,
/// ordered by group, class and falling score.
#[derive(Clone, Copy)]
pub struct Greedy {
    /// A candidate scores more than this.
    pub score_threshold: f64,
    /// The most candidates in a class, or negative.
    pub most_candidates: i64,
    /// The most boxes kept in a class, or negative.
    pub most_kept: i64,
    pub overlap_threshold: f64,
    /// Below 1, it scales an overlap threshold over 0.5 after each kept box.
    pub eta: f64,
    pub is_inclusive: bool,
    /// Whether every candidate is known to have sides longer than 0.
    pub are_proper: bool,
}

pub fn gather_nd<'g>(x: Val<'g>, indices: Val<'g>) -> Val<'g> {
    x.with(GatherND, indices)
}

/// The `group, box` columns of a selection.
pub fn box_indices(selection: Val) -> Val {
    selection.gather(1, selection.graph().ints(&[0, 2]))
}

/// The boxes of `[..., boxes, coordinates]` at `positions`, which is `[..., k]`.
pub fn boxes_at<'g>(boxes: Val<'g>, positions: Val<'g>) -> Result<Val<'g>> {
    let g = boxes.graph();
    let axis = boxes.axis(-2)?;
    let spread = positions.unsqueeze(&[-1]).expand(g.ints(&[coordinates(boxes)]));
    Ok(g.node(GatherElements, [boxes, spread]).axis(axis as i64).emit())
}

pub fn any(mask: Val) -> Val {
    count(mask.flatten()).greater(0)
}

/// `selection`, or what `better` computes where the condition holds.
fn replaced_if<'g>(
    condition: Val<'g>,
    selection: Val<'g>,
    better: impl FnOnce() -> Result<Val<'g>>,
) -> Result<Val<'g>> {
    Ok(selection.graph().branch(condition, || Ok(vec![better()?]), || Ok(vec![selection]))?[0])
}

impl Greedy {
    pub fn of_multiclass_nms(op: &Op) -> Result<Self> {
        Ok(Greedy {
            score_threshold: op.attr("score_threshold")?,
            most_candidates: op.attr("nms_top_k")?,
            most_kept: op.attr("keep_top_k")?,
            overlap_threshold: op.attr("nms_threshold")?,
            eta: op.attr("nms_eta")?,
            is_inclusive: !op.attr::<bool>("normalized")?,
            are_proper: false,
        })
    }

    pub fn of_nms(op: &Op) -> Result<Self> {
        let threshold: f64 = op.attr("threshold")?;
        ensure!(threshold >= 0.0, unsupported, "a negative overlap threshold is not converted");
        Ok(Greedy {
            score_threshold: f64::NEG_INFINITY,
            most_candidates: -1,
            most_kept: -1,
            overlap_threshold: threshold.min(1.0),
            eta: 1.0,
            is_inclusive: false,
            are_proper: false,
        })
    }

    pub fn select<'g>(self, boxes: Val<'g>, scores: Val<'g>) -> Result<Val<'g>> {
        if self.is_adaptive() || boxes.dtype() == DType::F64 || !(0.0..=1.0).contains(&self.overlap_threshold) {
            return self.by_loop(boxes, scores);
        }
        if self.are_proper && !self.is_inclusive {
            return self.by_node(boxes, scores);
        }
        // The node would turn an inverted box round, and might then drop it unseen.
        let Boxes { low, high, .. } = Boxes::new(boxes, false);
        let high = if self.is_inclusive { high.max(low) + 1.0 } else { high.max(low) };
        let upright = Boxes { low, high, is_inclusive: false };
        let selection = self.by_node(upright.joined(), scores)?;
        // Inclusive boxes less than a pixel apart overlap for the node alone, by less than 1 / side.
        let thinnest = if self.is_inclusive { 1.0 / self.overlap_threshold } else { 0.0 };
        let has_thin_box = any(!gather_nd(upright.size(), box_indices(selection)).greater(thinnest));
        replaced_if(has_thin_box, selection, || self.by_loop(boxes, scores))
    }

    pub fn is_adaptive(self) -> bool {
        self.eta < 1.0 && self.overlap_threshold > 0.5
    }

    /// "All" is the number of boxes: a runtime may hold this limit in 32 bits.
    fn kept_limit(self, scores: Val) -> Result<Dim> {
        if self.most_kept < 0 { scores.dim(2) } else { Ok(self.most_kept.into()) }
    }

    /// The most candidates that any class has.
    fn crowd(self, scores: Val) -> Dim {
        let counts = count(scores.greater(self.score_threshold));
        Dim::from(counts.reduce(ReduceMax, &[0, 1], false)).max(0)
    }

    /// At least `crowd`, in a third of the time: a steep ramp that ends before the threshold needs no bools.
    fn crowd_bound(self, scores: Val) -> Val {
        const SLOPE: f64 = 65536.0;
        let ramp = scores.graph().node(HardSigmoid, [scores]).alpha(SLOPE);
        let marks = ramp.beta(1.0 - (self.score_threshold * SLOPE).floor()).emit();
        marks.reduce(ReduceSum, &[2], false).reduce(ReduceMax, &[0, 1], false)
    }

    pub fn by_node<'g>(self, boxes: Val<'g>, scores: Val<'g>) -> Result<Val<'g>> {
        let g = boxes.graph();
        let [overlap, score] = [self.overlap_threshold, self.score_threshold].map(|one| g.vector(DType::F32, &[one]));
        let [boxes, narrow_scores] = [boxes, scores].map(|one| one.cast(DType::F32));
        let selection = g
            .node(NonMaxSuppression, [boxes, narrow_scores, self.kept_limit(scores)?.vector(g), overlap, score])
            .emit();
        if self.most_candidates == 0 {
            return Ok(selection.slice(0, 0, 0));
        }
        if self.most_candidates < 0 || scores.dim(2)?.known().is_some_and(|all| all <= self.most_candidates) {
            return Ok(selection);
        }
        // Ranking every class takes longer than the suppression, and few images need it.
        let is_crowded = !self.crowd_bound(narrow_scores).at_most(self.most_candidates);
        replaced_if(is_crowded, selection, || self.among_candidates(selection, scores))
    }

    /// Drops the boxes that rank behind their class's last candidate. They cannot have suppressed one before it.
    fn among_candidates<'g>(self, selection: Val<'g>, scores: Val<'g>) -> Result<Val<'g>> {
        let class = selection.slice(1, 0, 2);
        let [last_score, last_box] = largest(scores, capped(scores.dim(2)?, self.most_candidates))
            .map(|ranked| gather_nd(ranked.pick(2, self.most_candidates - 1), class));
        let score = gather_nd(scores, selection);
        let wins_tie = score.at_least(last_score).and(selection.pick(1, 2).at_most(last_box));
        Ok(rows_where(selection, score.greater(last_score).or(wins_tie)))
    }

    fn overlap<'g>(self, boxes: Val<'g>, others: Val<'g>) -> Result<Val<'g>> {
        Ok(match coordinates(boxes) {
            4 => Boxes::new(boxes, self.is_inclusive).overlap(Boxes::new(others, self.is_inclusive)).squeeze(&[3]),
            _ => Polygons::new(boxes)?.overlap(Polygons::new(others)?),
        })
    }

    /// Each round keeps the best box left in every class at once.
    pub fn by_loop<'g>(self, boxes: Val<'g>, scores: Val<'g>) -> Result<Val<'g>> {
        let g = boxes.graph();
        let k = capped(self.crowd(scores), self.most_candidates);
        let [ranked_scores, ranked] = largest(scores, k);
        let first_of_group = (g.positions(boxes.dim(0)?) * boxes.dim(1)?.scalar(g)).unsqueeze(&[1, 2]);
        let candidates = boxes.reshape(&[-1, coordinates(boxes)]).gather(0, first_of_group + ranked);
        let is_candidate = ranked_scores.greater(self.score_threshold);
        let everywhere = |value: Val<'g>| g.fill(is_candidate.shape_tensor(), value);
        let mut entries = vec![is_candidate, everywhere(g.scalar(DType::Bool, 0.0))];
        if self.is_adaptive() {
            entries.extend([boxes.like(self.overlap_threshold), everywhere(boxes.like(0.0))]);
        }
        let ranks = g.positions(k);
        let last =
            g.repeat(Some(self.kept_limit(scores)?.scalar(g)), Some(any(is_candidate)), &entries, |_, carried| {
                let is_left = carried[0];
                let is_kept = carried[1];
                let best = g.node(ArgMax, [is_left.cast(DType::F32)]).axis(2).keepdims(true).emit();
                let is_best = ranks.equal(best);
                let overlap = self.overlap(candidates, boxes_at(candidates, best)?)?;
                let mut next = vec![is_left.and(!is_best), is_kept.or(is_left.and(is_best))];
                next[0] = next[0].and(overlap.at_most(self.overlap_threshold));
                if let &[_, _, threshold, worst] = carried {
                    // A lowered threshold also applies to the overlaps with the boxes kept earlier.
                    let threshold = threshold.greater(0.5).select(threshold * self.eta, threshold);
                    let worst = worst.max(overlap);
                    next[0] = next[0].and(worst.at_most(threshold));
                    next.extend([threshold, worst]);
                }
                Ok((Some(any(next[0])), next))
            })?;
        let places = last[1].apply(NonZero).transpose(&[1, 0]);
        Ok(g.concat(&[places.slice(1, 0, 2), gather_nd(ranked, places).unsqueeze(&[1])], 1))
    }
}
