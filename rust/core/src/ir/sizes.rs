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

/// Whether a number is certain to be at least 1.
pub fn is_positive(dim: Dim) -> bool {
    match dim {
        Dim::Known(size) => size > 0,
        Dim::Computed(val) => {
            let extent = dim.extent();
            val.graph().symbols().is_positive(extent)
        }
    }
}

/// Whether a tensor can turn out to have no elements.
pub fn may_be_empty(x: Val) -> bool {
    x.ty().shape.is_none_or(|shape| !shape.iter().all(|&size| x.graph().symbols().is_positive(size)))
}

/// Where one of these axes is empty, it gets one slice of zeros.
pub fn padded_to_one<'g>(x: Val<'g>, axes: impl IntoIterator<Item = usize>) -> Result<Val<'g>> {
    let sizes = x.dims()?;
    let before = vec![Dim::Known(0); sizes.len()];
    let mut after = before.clone();
    for axis in axes.into_iter().filter(|&axis| !is_positive(sizes[axis])) {
        after[axis] = Dim::Known(1) - sizes[axis].min(1);
    }
    Ok(x.pad(&before, &after, x.like(0)))
}

/// Reshapes to exactly `dims`, one of which may be -1, also if the tensor turns out empty. As few sizes as possible
/// are computed.
pub fn reshaped<'g>(x: Val<'g>, dims: &[Dim<'g>]) -> Val<'g> {
    let dims = with_rest_resolved(x, dims);
    let input_shape = x.ty().shape.unwrap_or_default();
    let may_be_zero = |axis: usize| may_be_empty(x) && !dims[axis].is(-1) && !is_positive(dims[axis]);
    let is_copied = |axis: usize| dims[axis].known() < Some(1) && input_shape.get(axis) == Some(&dims[axis].extent());
    let is_stated = |axis: usize| is_copied(axis) || dims[axis].known().is_some_and(|size| size != 0);
    let zeros = Vec::from_iter((0..dims.len()).filter(|&axis| may_be_zero(axis)));
    let computed = Vec::from_iter((0..dims.len()).filter(|&axis| !is_stated(axis)));
    // A -1 stands for a size only if no other size is 0. A computed 0 would be taken for a copy; and beside a copied one,
    // a runtime may put a -1 of its own for a lone computed size.
    let rest = match (&zeros[..], &computed[..]) {
        (_, []) => None,
        _ if dims.iter().any(|dim| dim.is(-1)) => None,
        (_, &[axis]) if zeros.iter().all(|&zero| zero == axis) && !dims[axis].is(0) => Some(axis),
        ([], _) => None,
        (&[axis], _) if !dims[axis].is(0) && has_same_product(x, &dims) => Some(axis),
        _ => return x.reshape_to(&dims),
    };
    let entry = |axis: usize| match axis {
        _ if Some(axis) == rest => Dim::Known(-1),
        _ if is_copied(axis) => Dim::Known(0),
        _ => dims[axis],
    };
    x.with(Reshape, x.graph().sizes(&Vec::from_iter((0..dims.len()).map(entry))))
}

/// Whether the shape rules can tell any one of `dims` from the others.
fn has_same_product(x: Val, dims: &[Dim]) -> bool {
    let extents = Vec::from_iter(dims.iter().map(|dim| dim.extent()));
    let Ok(shape) = x.shape() else { return false };
    let mut symbols = x.graph().symbols();
    symbols.product(&shape) == symbols.product(&extents)
}

/// A -1 becomes a number where that is known, and is computed where it stands beside a size that may be 0.
fn with_rest_resolved<'g>(x: Val<'g>, dims: &[Dim<'g>]) -> Vec<Dim<'g>> {
    let Ok(input_dims) = x.dims() else { return dims.to_vec() };
    let input_shape = x.ty().shape.unwrap_or_default();
    let others = Vec::from_iter(dims.iter().copied().filter(|dim| !dim.is(-1)));
    if others.len() + 1 != dims.len() {
        return dims.to_vec();
    }
    let extents = Vec::from_iter(others.iter().map(|dim| dim.extent()));
    let quotient = {
        let mut symbols = x.graph().symbols();
        let [total, given] = [&input_shape[..], &extents[..]].map(|sizes| symbols.product(sizes));
        symbols.exact_div(total, given)
    };
    let is_safe = !may_be_empty(x) || others.iter().all(|&dim| is_positive(dim));
    let rest = match quotient.and_then(Extent::known) {
        Some(size) => Dim::Known(size),
        None if is_safe => Dim::Known(-1),
        None => match input_shape.iter().position(|&size| Some(size) == quotient) {
            Some(axis) => input_dims[axis],
            None => rest_beside(&input_dims, &others),
        },
    };
    dims.iter().map(|&dim| if dim.is(-1) { rest } else { dim }).collect()
}

/// What a -1 stands for beside the sizes `others`. If one of them is 0, Paddle leaves the zeros out of both products.
pub fn rest_beside<'g>(input_dims: &[Dim<'g>], others: &[Dim<'g>]) -> Dim<'g> {
    let mut factors = input_dims.to_vec();
    let mut divisors = Vec::new();
    for &dim in others {
        match factors.iter().position(|factor| factor.extent() == dim.extent()) {
            Some(at) => _ = factors.remove(at),
            None => divisors.push(dim),
        }
    }
    if divisors.iter().all(|&dim| is_positive(dim)) {
        return exact_quotient(&factors, &divisors);
    }
    // A zero of the input counts as 1 only if a zero of the target cancels it.
    let least = Dim::Known(1) - Dim::product(&divisors).min(1);
    let at_least = |dims: &[Dim<'g>], least: Dim<'g>| {
        Vec::from_iter(dims.iter().map(|&dim| if is_positive(dim) { dim } else { dim.max(least) }))
    };
    exact_quotient(&at_least(&factors, least), &at_least(&divisors, Dim::Known(1)))
}

/// Divides one product by another, with no node for what the known sizes decide.
fn exact_quotient<'g>(factors: &[Dim<'g>], divisors: &[Dim<'g>]) -> Dim<'g> {
    let parts = |dims: &[Dim<'g>]| {
        let known = dims.iter().filter_map(|dim| dim.known()).fold(1, i64::saturating_mul);
        let computed = Vec::from_iter(dims.iter().copied().filter(|dim| dim.known().is_none()));
        (known, Dim::product(&computed))
    };
    let (known_factor, factor) = parts(factors);
    let (known_divisor, divisor) = parts(divisors);
    if known_factor.checked_rem(known_divisor) == Some(0) {
        return factor * (known_factor / known_divisor) / divisor;
    }
    factor * known_factor / (divisor * known_divisor)
}

/// Broadcasts to `dims`. An unknown size that the input is certain to have already is not computed.
pub fn expanded<'g>(x: Val<'g>, dims: &[Dim<'g>]) -> Result<Val<'g>> {
    let input_shape = x.shape()?;
    ensure!(
        input_shape.len() <= dims.len(),
        shape,
        "rank {} cannot be broadcast to rank {}",
        input_shape.len(),
        dims.len()
    );
    let entry = |(axis, &dim): (usize, &Dim<'g>)| match (axis + input_shape.len())
        .checked_sub(dims.len())
        .map(|at| input_shape[at])
    {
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

pub fn broadcast_size<'g>(a: Dim<'g>, b: Dim<'g>) -> Dim<'g> {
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
