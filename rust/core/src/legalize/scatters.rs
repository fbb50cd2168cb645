//! A scatter with a reduction that the runtime does not support, as a reduction over a mask.

use super::runtime::Runtime;
use crate::ir::sizes::along;
use crate::rewrite::prelude::*;

/// The mask pairs each update with each place along the axis.
const LARGEST_MASK: usize = 1 << 26;

/// Writes a scatter with a reduction as a reduction over a mask.
pub fn scatter_by_mask<'g>(node: ScatterElements<'g>, runtime: &Runtime) -> Planned<'g> {
    let reduction =
        node.reduction().filter(|_| runtime.unsupported_use(&node).is_some()).ok_or(Skip("the target has the op"))?;
    let g = node.g;
    let x = node.x();
    let dtype = node.x().dtype();
    let shapes = x.fixed_shape().zip(node.indices().fixed_shape()).zip(x.axis(node.axis().unwrap_or(0)).ok());
    let ((data, given), axis) = shapes.ok_or(Skip("a size is unknown"))?;
    require(
        given.iter().fold(data[axis], |all, &size| all.saturating_mul(size)) <= LARGEST_MASK,
        "the mask would be too large",
    )?;
    plan(move || {
        let [lowest, highest] = if dtype.is_float() {
            [f64::NEG_INFINITY, f64::INFINITY]
        } else {
            [-1.0, 1.0].map(|sign| sign * dtype.highest().min(i32::MAX.into()))
        };
        let (combine, reduce, neutral) = match reduction {
            Reduction::Add => (Add, ReduceSum, 0.0),
            Reduction::Mul => (Mul, ReduceProd, 1.0),
            Reduction::Max => (Max, ReduceMax, lowest),
            Reduction::Min => (Min, ReduceMin, highest),
        };
        let at = axis as i64;
        let size = data[axis] as i64;
        let indices = node.indices().cast(DType::I64).from_front(g.int(size)).unsqueeze(&[at + 1]);
        let is_hit = indices.equal(along(g.positions(size.into()), axis + 1, data.len() + 1));
        let joined = is_hit.select(node.updates().unsqueeze(&[at + 1]), neutral).reduce(reduce, &[at], false);
        let rest = (0..data.len())
            .map(|other| Dim::Known(if other == axis { 0 } else { data[other] as i64 - given[other] as i64 }));
        Ok(x.with(combine, joined.pad(&vec![Dim::Known(0); data.len()], &Vec::from_iter(rest), x.like(neutral))))
    })
}
