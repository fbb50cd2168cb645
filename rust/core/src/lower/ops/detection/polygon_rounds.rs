//! Greedy suppression of polygons, for which ONNX has no node.
//!
//! An overlap of two polygons is dear, and a class may have thousands. So each round settles only the best few that are
//! left, and drops what they suppress. Only pairs whose bounding rectangles overlap enough are measured.

use super::greedy::{Greedy, any};
use super::polygons::Polygons;
use super::ragged::{capped, largest, positions_of, rows_where};
use crate::lower::prelude::*;

/// Memory grows with this times the candidates of one class.
const SETTLED_IN_A_ROUND: i64 = 64;

/// For a threshold that stays as it is, and is not negative.
pub fn by_rounds<'g>(greedy: Greedy, polygons: Val<'g>, scores: Val<'g>) -> Result<Val<'g>> {
    let g = scores.graph();
    let classes = scores.dim(1)?;
    let lists = scores.dim(0)? * classes;
    let rows = scores.reshape_to(&[lists, scores.dim(2)?]);
    let nothing = g.constant(Tensor::from_ints(DType::I64, &[0, 3], []));
    let last = g.repeat(Some(lists.scalar(g)), None, &[nothing], |list, carried| {
        let group = list / classes.scalar(g);
        let own_scores = rows.gather(0, list);
        let passing = positions_of(own_scores.greater(greedy.score_threshold));
        let [_, order] = largest(own_scores.gather(0, passing), capped(passing.dim(0)?, greedy.most_candidates));
        let ranked = passing.gather(0, order);
        let candidates = Candidates::new(polygons.gather(0, group).gather(0, ranked), greedy.overlap_threshold)?;
        let kept = ranked.gather(0, candidates.kept()?);
        let [group, class] = [group, list - group * classes.scalar(g)].map(|index| index.expand(kept.shape_tensor()));
        Ok((None, vec![g.concat(&[carried[0], g.stack(&[group, class, kept], 1)], 0)]))
    })?;
    Ok(last[0])
}

/// The polygons of one class, best first. Its methods take and give their ranks.
struct Candidates<'g> {
    polygons: Val<'g>,
    bounds: [Val<'g>; 4],
    /// To pass the threshold, two polygons must share more than the sum of these.
    least_shared: Val<'g>,
    threshold: f64,
}

impl<'g> Candidates<'g> {
    fn new(polygons: Val<'g>, threshold: f64) -> Result<Self> {
        /// Leaves a pair at the threshold to the exact measure.
        const MARGIN: f64 = 0.99;
        let all = Polygons::new(polygons)?;
        let least_shared = all.area() * (MARGIN * threshold / (1.0 + threshold));
        Ok(Candidates { polygons, bounds: all.bounds(), least_shared, threshold })
    }

    fn kept(&self) -> Result<Val<'g>> {
        let g = self.polygons.graph();
        let count = self.polygons.dim(0)?;
        let entries = [g.positions(count), g.ints(&[])];
        let last = g.repeat(None, Some(count.scalar(g).greater(0)), &entries, |_, carried| {
            let kept = self.kept_among(carried[0].slice(0, 0, SETTLED_IN_A_ROUND))?;
            let others = carried[0].slice(0, SETTLED_IN_A_ROUND, i64::MAX);
            let [_, suppressed] = self.overlapping(kept, others, self.are_near(kept, others))?;
            let left = rows_where(others, marked(others, suppressed).equal(0));
            Ok((Some(left.dim(0)?.scalar(g).greater(0)), vec![left, g.concat(&[carried[1], kept], 0)]))
        })?;
        Ok(last[1])
    }

    /// A polygon stays if no better one that stays overlaps it. Applying that to all at once settles them from the best down.
    fn kept_among(&self, ranks: Val<'g>) -> Result<Val<'g>> {
        let g = ranks.graph();
        let count = ranks.dim(0)?;
        let is_pair = self.are_near(ranks, ranks).and(ranks.unsqueeze(&[1]).less(ranks));
        let [better, worse] = self.overlapping(ranks, ranks, is_pair)?;
        let none = g.fill(count.vector(g), g.int(0));
        let last = g.repeat(None, Some(worse.dim(0)?.scalar(g).greater(0)), &[none], |_, carried| {
            let suppressed = marked(carried[0], rows_where(worse, carried[0].gather(0, better).equal(0)));
            Ok((Some(any(!suppressed.equal(carried[0]))), vec![suppressed]))
        })?;
        Ok(rows_where(ranks, last[0].equal(0)))
    }

    /// `[rows, columns]`: whether the rectangles round the two share enough.
    fn are_near(&self, rows: Val<'g>, columns: Val<'g>) -> Val<'g> {
        let both = |all: Val<'g>, op: OpType| all.gather(0, rows).unsqueeze(&[1]).with(op, all.gather(0, columns));
        let [left, top, right, bottom] = self.bounds;
        let width = both(right, Min) - both(left, Max);
        let height = both(bottom, Min) - both(top, Max);
        (width.apply(Relu) * height).greater(both(self.least_shared, Add))
    }

    /// Of the pairs that a mask of `[rows, columns]` holds, those over the threshold: their rows and their columns.
    fn overlapping(&self, rows: Val<'g>, columns: Val<'g>, is_pair: Val<'g>) -> Result<[Val<'g>; 2]> {
        let pairs = is_pair.apply(NonZero);
        let [row, column] = [0, 1].map(|axis| pairs.pick(0, axis));
        let at = |ranks: Val<'g>, positions| Polygons::new(self.polygons.gather(0, ranks.gather(0, positions)));
        let over = positions_of(at(rows, row)?.overlap(at(columns, column)?).greater(self.threshold));
        Ok([row, column].map(|pairs| pairs.gather(0, over)))
    }
}

/// Like a vector of integers, with 1 at these positions and 0 elsewhere. The zeros come from that vector, since a reader
/// may compute a plain fill only once for a whole loop, and then write into it.
fn marked<'g>(like: Val<'g>, positions: Val<'g>) -> Val<'g> {
    let g = positions.graph();
    g.node(ScatterElements, [like * like.like(0), positions, g.fill(positions.shape_tensor(), g.int(1))]).axis(0).emit()
}
