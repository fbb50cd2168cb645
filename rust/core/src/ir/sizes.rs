//! Reshaping and broadcasting to computed sizes, with as few of them left to run time as possible.

use super::dim::Dim;
use super::op_type::OpType::Reshape;
use super::symbols::Extent;
use super::val::Val;
use crate::problem::{Result, ensure};

/// Whether a number is certain not to be negative.
pub fn is_size(dim: Dim) -> bool {
    match dim {
        Dim::Known(size) => size >= 0,
        Dim::Computed(val) => {
            let extent = dim.extent();
            val.graph().symbols().is_size(extent)
        }
    }
}

/// Reshapes to exactly `dims`, one of which may be -1. The target is a constant wherever that is as good.
pub fn reshaped<'g>(x: Val<'g>, dims: &[Dim<'g>]) -> Val<'g> {
    let dims = with_rest_resolved(x, dims);
    match constant_target(x, &dims) {
        // Beside a copied size that turns out to be 0, a -1 has no value.
        Some(target) if !(target.contains(&0) && target.contains(&-1)) || dims.contains(&Dim::Known(-1)) => {
            x.reshape(&target)
        }
        // A number from the data may be a 0 that copies a size, or a -1.
        _ if dims.iter().any(|&dim| !is_size(dim)) => x.with(Reshape, x.graph().sizes(&dims)),
        _ => x.reshape_to(&dims),
    }
}

/// There is one if at most one unknown size is not the input's own on that axis.
fn constant_target<'g>(x: Val<'g>, dims: &[Dim<'g>]) -> Option<Vec<i64>> {
    let own = x.ty().shape.unwrap_or_default();
    let entry = |(axis, &dim): (usize, &Dim)| match (dim, own.get(axis) == Some(&dim.extent())) {
        (Dim::Known(0), false) => None,
        (Dim::Known(size), _) => Some(size),
        (_, true) => Some(0),
        _ => is_size(dim).then_some(-1),
    };
    let target: Vec<_> = dims.iter().enumerate().map(entry).collect::<Option<_>>()?;
    (target.iter().filter(|&&size| size == -1).count() < 2).then_some(target)
}

/// Runtimes cannot work out a -1 for an empty tensor, so it becomes a number wherever that is known.
fn with_rest_resolved<'g>(x: Val<'g>, dims: &[Dim<'g>]) -> Vec<Dim<'g>> {
    let Ok(own) = x.shape() else { return dims.to_vec() };
    if own.contains(&Extent::Known(0)) {
        return sizes_of_nothing(&x.dims().unwrap_or_default(), dims);
    }
    let others = Vec::from_iter(dims.iter().filter(|dim| !dim.is(-1)).map(|dim| dim.extent()));
    let mut symbols = x.graph().symbols();
    let [total, given] = [&own[..], &others[..]].map(|sizes| symbols.product(sizes));
    let rest = symbols.exact_div(total, given);
    drop(symbols);
    // A computed target may hold a 0, beside which a -1 has no value.
    let axis = own.iter().position(|&size| Some(size) == rest).filter(|_| constant_target(x, dims).is_none());
    let rest =
        axis.and_then(|axis| x.dim(axis as i64).ok()).unwrap_or(rest.and_then(Extent::known).unwrap_or(-1).into());
    dims.iter().map(|&dim| if dim.is(-1) { rest } else { dim }).collect()
}

/// An empty tensor's target as true sizes. Any entry that comes from the data may be the -1.
fn sizes_of_nothing<'g>(own: &[Dim<'g>], dims: &[Dim<'g>]) -> Vec<Dim<'g>> {
    if dims.iter().all(|&dim| is_size(dim)) {
        return dims.to_vec();
    }
    let is_rest = |dim: Dim<'g>| (Dim::Known(0) - dim).max(0).min(1);
    let rest = rest_of_nothing(own, &Vec::from_iter(dims.iter().map(|&dim| dim.max(0) + is_rest(dim))));
    dims.iter().map(|&dim| if is_size(dim) { dim } else { (dim.max(0) + is_rest(dim) * rest).max(0) }).collect()
}

/// Paddle cancels the zeros on the two sides against each other. If the input has more, the rest is one of them.
fn rest_of_nothing<'g>(own: &[Dim<'g>], others: &[Dim<'g>]) -> Dim<'g> {
    let zeros = |dims: &[Dim<'g>]| dims.iter().fold(Dim::Known(0), |count, dim| count + 1 - dim.min(1));
    let product = |dims: &[Dim<'g>]| Dim::product(&Vec::from_iter(dims.iter().map(|dim| dim.max(1))));
    (zeros(others) - zeros(own) + 1).min(1).max(0) * (product(own) / product(others))
}

/// Broadcasts to `dims`. An unknown size that the input is certain to have already is not computed.
pub fn expanded<'g>(x: Val<'g>, dims: &[Dim<'g>]) -> Result<Val<'g>> {
    let own = x.shape()?;
    ensure!(own.len() <= dims.len(), shape, "rank {} cannot be broadcast to rank {}", own.len(), dims.len());
    let entry = |(axis, &dim): (usize, &Dim<'g>)| match (axis + own.len()).checked_sub(dims.len()).map(|at| own[at]) {
        Some(size) if dim.known().is_none() && (size == dim.extent() || size.known() > Some(1)) => Dim::Known(1),
        _ => dim,
    };
    Ok(x.expand(x.graph().sizes(&dims.iter().enumerate().map(entry).collect::<Vec<_>>())))
}

/// Each tensor in the shape that they all broadcast to.
pub fn broadcast_together<'g>(tensors: &[Val<'g>]) -> Result<Vec<Val<'g>>> {
    let mut common: Vec<Dim> = Vec::new();
    for tensor in tensors {
        for (from_back, dim) in tensor.dims()?.into_iter().rev().enumerate() {
            match common.get_mut(from_back) {
                Some(size) => *size = broadcast_size(*size, dim),
                None => common.push(dim),
            }
        }
    }
    common.reverse();
    tensors.iter().map(|&tensor| expanded(tensor, &common)).collect()
}

fn broadcast_size<'g>(a: Dim<'g>, b: Dim<'g>) -> Dim<'g> {
    match (a, b) {
        (Dim::Known(1), size) | (size, Dim::Known(1)) => size,
        (size @ Dim::Known(_), _) | (_, size @ Dim::Known(_)) => size,
        _ if a.extent() == b.extent() => a,
        // A 1 and a 0 give 0.
        _ => a.max(b) * a.min(b).min(1),
    }
}

/// A vector laid along one axis of `rank`, so that it broadcasts over the others.
pub fn along(vector: Val, axis: usize, rank: usize) -> Val {
    vector.unsqueeze(&(0..rank as i64).filter(|&other| other != axis as i64).collect::<Vec<_>>())
}

/// `dims` with the entry of one axis replaced by any number of others.
pub fn spliced<'g>(dims: &[Dim<'g>], axis: usize, entries: &[Dim<'g>]) -> Vec<Dim<'g>> {
    [&dims[..axis], entries, &dims[axis + 1..]].concat()
}

/// The permutation that brings these axes to the front, and its inverse.
pub fn to_front(axes: &[i64], rank: usize) -> [Vec<i64>; 2] {
    let order: Vec<_> = axes.iter().copied().chain((0..rank as i64).filter(|axis| !axes.contains(axis))).collect();
    let mut back: Vec<_> = (0..order.len() as i64).collect();
    back.sort_by_key(|&position| order[position as usize]);
    [order, back]
}
