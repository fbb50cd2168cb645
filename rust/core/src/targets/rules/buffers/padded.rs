//! A value of the new body, which may be longer than the one that it stands for.

use std::collections::BTreeMap;

use super::bounds::Bounds;
use super::counts::Count;
use crate::ir::sizes::{along, spliced};
use crate::problem::Problem;
use crate::rewrite::prelude::*;

/// The true length of each padded axis.
pub type Lengths<'g> = BTreeMap<usize, Count<'g>>;

#[derive(Clone)]
pub struct Padded<'g> {
    pub val: Val<'g>,
    pub lengths: Lengths<'g>,
    /// Whether its elements may differ between rounds.
    pub varies: bool,
    /// Each element of a short list of integers, where more is known of them than of the whole.
    counts: Option<Vec<Count<'g>>>,
}

impl<'g> Padded<'g> {
    pub fn plain(val: Val<'g>, varies: bool) -> Self {
        Padded { val, lengths: Lengths::new(), varies: varies && !val.is_stored(), counts: None }
    }

    /// A length that does not vary is the size of its axis.
    pub fn new(val: Val<'g>, mut lengths: Lengths<'g>) -> Self {
        lengths.retain(|_, length| length.varies);
        Padded { val, lengths, varies: true, counts: None }
    }

    /// A scalar or vector with these elements. If none varies, it is built anew from nothing that does.
    pub fn of_counts(val: Val<'g>, counts: Vec<Count<'g>>) -> Self {
        if counts.iter().any(|count| count.varies) {
            return Padded { counts: Some(counts), ..Padded::plain(val, true) };
        }
        let vector = val.graph().sizes(&Vec::from_iter(counts.iter().map(|count| count.dim))).cast(val.dtype());
        Padded::plain(if matches!(val.rank(), Ok(0)) { vector.squeeze(&[0]) } else { vector }, false)
    }

    pub fn is_padded(&self) -> bool {
        !self.lengths.is_empty()
    }

    /// The elements of a scalar or vector of integers.
    pub fn counts(&self) -> Result<Vec<Count<'g>>> {
        if let Some(counts) = &self.counts {
            return Ok(counts.clone());
        }
        if self.is_padded() || !self.val.dtype().is_integer() {
            return Err(Problem::unsupported("a size has no known bound"));
        }
        let count = |dim: Dim<'g>| match dim {
            Dim::Computed(_) if self.varies => Count { dim, varies: true, bounds: Bounds::default() },
            _ => Count::invariant(dim),
        };
        Ok(self.val.elements()?.into_iter().map(count).collect())
    }

    /// The bounds of a single integer.
    pub fn bounds(&self) -> Bounds {
        match (self.counts.as_deref(), self.val.as_int()) {
            (Some([count]), _) => count.bounds,
            (_, Some(number)) => Bounds::exactly(number, 0),
            _ => Bounds::default(),
        }
    }

    pub fn length(&self, axis: usize) -> Result<Count<'g>> {
        self.lengths.get(&axis).copied().map_or_else(|| self.val.dim(axis as i64).map(Count::invariant), Ok)
    }

    /// Builds no node.
    pub fn length_bounds(&self, axis: usize) -> Result<Bounds> {
        let known = self.val.extent(axis as i64)?.known().map(|size| Bounds::exactly(size, 0));
        Ok(self.lengths.get(&axis).map(|length| length.bounds).or(known).unwrap_or_default())
    }

    /// Writes one number over the padding of an axis.
    pub fn mask(&mut self, axis: usize, fill: f64) -> Result<()> {
        let Some(length) = self.lengths.get(&axis) else { return Ok(()) };
        let g = self.val.graph();
        let is_inside = g.positions(self.val.dim(axis as i64)?).less(length.dim.vector(g));
        self.val = along(is_inside, axis, self.val.rank()?).select(self.val, fill);
        Ok(())
    }

    pub fn mask_every_axis(&mut self, fill: f64) -> Result<()> {
        self.lengths.clone().into_keys().try_for_each(|axis| self.mask(axis, fill))
    }

    /// Gives a padded axis another size, with its last true element in all the padding.
    pub fn repeat_last(&mut self, axis: usize, size: Dim<'g>) {
        let Some(length) = self.lengths.get(&axis) else { return };
        let g = self.val.graph();
        self.val = self.val.gather(axis as i64, g.positions(size).min((length.dim - 1).max(0).vector(g)));
    }
}

/// By how much one size passes another, if that is known.
pub fn excess<'g>(val: Val<'g>, axis: usize, size: Dim<'g>) -> Result<Option<i64>> {
    let present = val.extent(axis as i64)?;
    let wanted = size.extent();
    Ok(val.graph().symbols().sub(present, wanted).known())
}

/// Cuts or extends the end of an axis.
pub fn resized<'g>(val: Val<'g>, axis: usize, size: Dim<'g>) -> Result<Val<'g>> {
    let g = val.graph();
    let dims = val.dims()?;
    let zeros = |size| g.fill(g.sizes(&spliced(&dims, axis, &[size])), val.like(0));
    Ok(match excess(val, axis, size)? {
        Some(0) => val,
        _ if dims[axis].is(0) => zeros(size),
        Some(excess @ ..0) => g.concat(&[val, zeros(Dim::Known(-excess))], axis as i64),
        Some(_) if size.known().is_some() => val.slice(axis as i64, 0, size),
        _ => val.gather(axis as i64, g.positions(size).min((dims[axis] - 1).vector(g))),
    })
}
