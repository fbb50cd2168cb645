//! Padding that copies the tensor's own cells.

use crate::ir::ops::*;
use crate::ir::{Dim, Val};
use crate::problem::Result;

#[derive(Clone, Copy, PartialEq)]
pub enum Border {
    Reflect,
    Edge,
    Circular,
}

impl Border {
    /// Pads one axis with a `Gather`. A negative amount crops, and the other end still mirrors the whole input.
    pub fn extend<'g>(self, x: Val<'g>, axis: i64, before: Dim<'g>, after: Dim<'g>) -> Result<Val<'g>> {
        if before.is(0) && after.is(0) {
            return Ok(x);
        }
        let g = x.graph();
        let size = x.dim(axis)?;
        let cells = g.positions(size + before + after) - before.scalar(g);
        let last = (size - 1).scalar(g);
        let sources = match self {
            Border::Circular => cells.with(Mod, size.scalar(g)),
            Border::Reflect => last - (last - cells.apply(Abs)).apply(Abs),
            Border::Edge => cells.max(0).min(last),
        };
        Ok(x.gather(axis, sources))
    }
}
