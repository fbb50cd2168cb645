//! The fused ops do not broadcast, where the nodes that they stand for did.

use crate::ir::sizes::broadcast_size;
use crate::rewrite::prelude::*;

/// With axes of 1 in front.
pub fn at_rank(x: Val, rank: usize) -> Result<Val> {
    Ok(x.unsqueeze(&Vec::from_iter(0..rank.saturating_sub(x.rank()?) as i64)))
}

/// The size to which one axis of these tensors broadcasts.
pub fn common_size<'g>(tensors: &[Val<'g>], axis: i64) -> Result<Dim<'g>> {
    let extents = tensors.iter().map(|tensor| tensor.extent(axis)).collect::<Result<Vec<_>>>()?;
    let mut common = Dim::Known(1);
    for (at, (tensor, &extent)) in tensors.iter().zip(&extents).enumerate() {
        let covers = |size, other| tensor.graph().symbols().broadcast_covers(size, other);
        let is_covered = extents[..at].iter().any(|&earlier| covers(earlier, extent))
            || extents[at + 1..].iter().any(|&later| covers(later, extent) && !covers(extent, later));
        if !is_covered {
            common = broadcast_size(common, tensor.dim(axis)?);
        }
    }
    Ok(common)
}

/// Broadcasts some axes, unless they are sure to have their sizes already.
pub fn with_sizes<'g>(x: Val<'g>, sizes: &[(usize, Dim<'g>)]) -> Result<Val<'g>> {
    let shape = x.shape()?;
    let mut target = vec![Dim::Known(1); shape.len()];
    for &(axis, size) in sizes.iter().filter(|(axis, size)| shape[*axis] != size.extent()) {
        target[axis] = size;
    }
    Ok(if target.iter().all(|size| size.is(1)) { x } else { x.expand(x.graph().sizes(&target)) })
}

pub fn is_last_axis(x: Val, axis: i64) -> bool {
    x.axis(axis).ok().is_some_and(|axis| x.rank().ok() == Some(axis + 1))
}
