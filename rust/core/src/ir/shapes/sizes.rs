//! What the shape rules share.

use crate::ir::arena::Graph;
use crate::ir::symbols::Extent;
use crate::ir::tensor::normalize_axis;
use crate::ir::val::Val;
use crate::problem::{Problem, Result, ensure};

/// `None` where the rank is unknown.
pub type Inferred = Result<Option<Vec<Extent>>>;

/// Unwraps what a rule needs in order to know the rank.
macro_rules! ranked {
    ($needed:expr) => {
        match $needed {
            Some(known) => known,
            None => return Ok(None),
        }
    };
}
pub(super) use ranked;

pub fn shape_of(val: Val) -> Option<Vec<Extent>> {
    val.ty().shape.map(|shape| shape.to_vec())
}

/// The elements of a tensor that holds sizes.
pub fn sizes_in(val: Val) -> Option<Vec<Extent>> {
    val.contents().map(|contents| contents.to_vec())
}

pub fn rank_extent(val: Val) -> Extent {
    val.rank().map_or_else(|_| val.graph().fresh_size(), |rank| Extent::Known(rank as i64))
}

/// Marks the axes in a list, none of which may repeat.
pub fn marked(axes: &[i64], rank: usize) -> Result<Vec<bool>> {
    let mut marks = vec![false; rank];
    for &axis in axes {
        ensure!(
            !std::mem::replace(&mut marks[normalize_axis(axis, rank)?], true),
            shape,
            "an axis repeats in {axes:?}"
        );
    }
    Ok(marks)
}

impl Graph {
    pub(super) fn describe(&self, shape: &[Extent]) -> String {
        self.symbols().describe(shape)
    }

    pub(super) fn fresh(&self, rank: usize) -> Vec<Extent> {
        (0..rank).map(|_| self.fresh_size()).collect()
    }

    /// The size that two sizes which must be equal have; `None` if they cannot be equal.
    pub(super) fn unify(&self, a: Extent, b: Extent) -> Option<Extent> {
        let is_freed_batch = |extent| self.symbols().is_freed_batch(extent);
        match (a, b) {
            _ if a == b => Some(a),
            // A batch that was fixed must now take any size.
            _ if is_freed_batch(a) || is_freed_batch(b) => None,
            (Extent::Known(_), Extent::Known(_)) => None,
            _ => Some(a.min(b)),
        }
    }

    pub(super) fn broadcast(&self, a: &[Extent], b: &[Extent]) -> Result<Vec<Extent>> {
        let rank = a.len().max(b.len());
        let at = |shape: &[Extent], axis: usize| {
            (axis + shape.len()).checked_sub(rank).map_or(Extent::Known(1), |position| shape[position])
        };
        let one = |axis| match (at(a, axis), at(b, axis)) {
            (Extent::Known(1), size) | (size, Extent::Known(1)) => Some(size),
            (a @ Extent::Unknown(_), b @ Extent::Unknown(_)) if a != b => {
                self.unify(a, b).map(|_| self.symbols().broadcast(a, b))
            }
            (a, b) => self.unify(a, b),
        };
        let mismatch =
            || Problem::shape(format!("the shapes {} and {} do not broadcast", self.describe(a), self.describe(b)));
        (0..rank).map(one).collect::<Option<_>>().ok_or_else(mismatch)
    }
}
