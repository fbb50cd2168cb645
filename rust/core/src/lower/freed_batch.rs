//! Frees a batch size that the model fixed. Paddle bakes fixed sizes into constants, so this is sound only where
//! the batch's axis can be followed through every op.

use rustc_hash::FxHashMap;

use super::ranks::tensors;
use super::{Item, Op};
use crate::ir::ops::*;
use crate::ir::{Dim, Extent, Val};
use crate::problem::{Problem, Result};

pub struct FreedBatch {
    /// The size that the model was saved with.
    pub saved: i64,
    /// The symbol that is followed.
    pub size: Extent,
    /// That symbol, or another fixed size.
    pub wanted: Extent,
    /// By the index of the op.
    pub reshapes: FxHashMap<usize, Change>,
}

pub enum Change {
    Target(Vec<i64>),
    CopyFirst,
}

fn batch_axes(val: Val) -> Vec<usize> {
    let shape = val.ty().shape.unwrap_or_default();
    (0..shape.len()).filter(|&axis| val.graph().symbols().is_freed_batch(shape[axis])).collect()
}

impl FreedBatch {
    pub const ADVICE: &'static str = "the saved batch size is baked into the model here; export it again with None as the batch size in its InputSpec";

    /// Lowers a `reshape` whose target holds the saved batch size, if that is what `op` is.
    pub fn reshape<'g>(&mut self, op: &Op<'g>) -> Result<Option<Val<'g>>> {
        let ("reshape", [Item::Tensor(x), target]) = (op.name(), &op.operands[..]) else { return Ok(None) };
        if !self.is_fixed()
            && let &[axis] = &batch_axes(*x)[..]
        {
            let target = target.dims()?;
            let known = target.iter().map(|size| size.known()).collect::<Option<Vec<_>>>();
            let change = match self.saved_shape(*x).zip(known) {
                Some((saved, target)) => Some(Change::Target(self.free_target(&saved, axis, &target)?)),
                None => {
                    (axis == 0 && target.first().is_some_and(|first| first.is(self.saved))).then_some(Change::CopyFirst)
                }
            };
            self.reshapes.extend(change.map(|change| (op.raw.index, change)));
        }
        Ok(match self.reshapes.get(&op.raw.index) {
            Some(Change::Target(sizes)) => Some(x.reshape(sizes)),
            Some(Change::CopyFirst) => {
                Some(x.with(Reshape, op.g.sizes(&[&[Dim::Known(0)], &target.dims()?[1..]].concat())))
            }
            None => None,
        })
    }

    /// The target with every size stated, except for a -1 on the axis that the batch goes to.
    fn free_target(&self, saved: &[i64], axis: usize, target: &[i64]) -> Result<Vec<i64>> {
        let product =
            |sizes: &[i64]| sizes.iter().filter(|&&size| size > 0).fold(1i64, |all, &size| all.saturating_mul(size));
        let copied = |(at, &size): (usize, &i64)| if size == 0 { saved.get(at).copied().unwrap_or(0) } else { size };
        let mut sizes: Vec<i64> = target.iter().enumerate().map(copied).collect();
        let rest = product(saved) / product(&sizes);
        sizes.iter_mut().filter(|size| **size == -1).for_each(|size| *size = rest);
        // Samples stay apart if the batch begins an axis of the result, as it began one of the input.
        let begins_batch = |&at: &usize| {
            product(&sizes[..at]) == product(&saved[..axis])
                && if axis == 0 { sizes[at] % self.saved == 0 } else { sizes[at] == saved[axis] }
        };
        let candidates: Vec<usize> = (0..sizes.len()).filter(begins_batch).collect();
        let is_stated = |at: &&usize| target[**at] <= 0 && sizes[**at] == saved[axis];
        let chosen = candidates.iter().find(is_stated).or(candidates.first());
        let Some(&batch_axis) = chosen.filter(|_| sizes.iter().all(|&size| size > 0)) else {
            return Err(Problem::shape(format!("a reshape to {target:?} mixes the batch with other axes")));
        };
        sizes[batch_axis] = -1;
        Ok(sizes)
    }

    /// For a second walk at a fixed size, once the first has followed the batch as a symbol.
    pub fn at_fixed_size(self) -> Option<Self> {
        (!self.is_fixed() && self.wanted.known().is_some()).then_some(FreedBatch { size: self.wanted, ..self })
    }

    fn is_fixed(&self) -> bool {
        self.size.known().is_some()
    }

    /// The shape that `x` has at the saved batch size, if nothing else in it is unknown.
    fn saved_shape(&self, x: Val) -> Option<Vec<i64>> {
        let shape = x.ty().shape?;
        let mut symbols = x.graph().symbols();
        let saved_size = |&size: &Extent| {
            size.known().or_else(|| symbols.exact_div(size, self.size)?.known()?.checked_mul(self.saved))
        };
        shape.iter().map(saved_size).collect()
    }

    /// Refuses an op that takes the batch's axis and does not pass it on.
    pub fn check_followed(&self, op: &Op, results: &[Item]) -> Result<()> {
        let reads_batch = tensors(&op.operands).into_iter().any(|val| !batch_axes(val).is_empty());
        let carries_batch = |val: Val| match (&batch_axes(val)[..], val.ty().shape) {
            (&[axis], Some(shape)) => {
                op.g.symbols().exact_div(shape[axis], self.size).is_some_and(|times| times.known().is_some())
            }
            _ => false,
        };
        let is_lost = |(position, item): (usize, &Item)| {
            op.is_used(position) && !tensors(std::slice::from_ref(item)).into_iter().all(carries_batch)
        };
        if reads_batch
            && !matches!(op.name(), "shape" | "shape64" | "builtin.combine")
            && results.iter().enumerate().any(is_lost)
        {
            return Err(Problem::shape("the batch's axis cannot be followed through this op"));
        }
        Ok(())
    }
}
