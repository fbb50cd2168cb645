//! Ops that give the same elements another shape.

use super::operands::Moved;
use crate::ir::Ranks;
use crate::ir::sizes::{may_be_empty, rest_beside};
use crate::lower::prelude::*;

const EMPTY_RESULT: &str = "for an empty input, a 0 in the shape copies a size as in Paddle 2 and in the graph's record, \
    where the kernel of 3.3 gives 0; and a -1 that is one number, or one of the input's sizes, for every other input stays that";

pub const OPS: &[Row] = rows! {
    "reshape" => reshape, EMPTY_RESULT;
    "legacy_reshape" => reshape, EMPTY_RESULT;
    "view_shape" => view_shape, EMPTY_RESULT;
    "flatten" => flatten;
    "squeeze" => squeeze, "constant axes";
    "unsqueeze" => unsqueeze, "constant axes";
    "transpose" => transpose;
    "numel" => numel;
    "is_empty" => |op| Ok(numel(op)?.equal(0));
};

fn reshape<'g>(op: &Op<'g>) -> Result<Item<'g>> {
    let [x, shape] = op.operands()?;
    reshape_as_paddle(Moved::new(x)?, shape.dims()?)
}

fn view_shape<'g>(op: &Op<'g>) -> Result<Item<'g>> {
    let [x] = op.operands()?;
    reshape_as_paddle(Moved::new(x)?, op.attr::<Vec<i64>>("dims")?.into_iter().map(Dim::Known).collect())
}

/// A 0 copies the input's size, unless the input is known to be empty.
fn reshape_as_paddle<'g>(x: Moved<'g>, mut dims: Vec<Dim<'g>>) -> Result<Item<'g>> {
    limits::within(dims.len(), limits::RANK, "a tensor's rank")?;
    if dims.iter().any(|dim| dim.is(0)) && !x.val.shape()?.contains(&Extent::Known(0)) {
        dims.iter_mut().zip(x.dims()?).filter(|(dim, _)| dim.is(0)).for_each(|(dim, copied)| *dim = copied);
    }
    let dims = x.and_parts(dims, 2);
    if !dims.iter().any(|&dim| is_from_data(dim)) {
        return Ok(x.result(reshaped(x.val, &dims)));
    }
    if !may_be_empty(x.val) {
        return Ok(x.result(x.val.with(Reshape, x.val.graph().sizes(&dims))));
    }
    Ok(x.result(x.val.reshape_to(&true_sizes(&x.val.dims()?, &dims))))
}

/// Whether an entry of a shape may turn out to be the -1, or a 0 that copies.
fn is_from_data(dim: Dim) -> bool {
    dim.known().is_none() && !is_size(dim)
}

/// The sizes that a shape stands for, if some of its entries come from the data.
fn true_sizes<'g>(input_dims: &[Dim<'g>], dims: &[Dim<'g>]) -> Vec<Dim<'g>> {
    let has_elements = Dim::product(input_dims).min(1);
    let copying = |(axis, &dim): (usize, &Dim<'g>)| match (dim, input_dims.get(axis)) {
        (Dim::Computed(entry), Some(&size)) if is_from_data(dim) => {
            entry.equal(0).select((size * has_elements).vector(entry.graph()), entry).into()
        }
        _ => dim,
    };
    let dims = Vec::from_iter(dims.iter().enumerate().map(copying));
    let magnitude = |&dim: &Dim<'g>| match dim {
        Dim::Computed(entry) if is_from_data(dim) => entry.apply(Abs).into(),
        Dim::Known(-1) => Dim::Known(1),
        _ => dim,
    };
    let rest = rest_beside(input_dims, &Vec::from_iter(dims.iter().map(magnitude)));
    let has_rest = dims.iter().any(|dim| dim.is(-1));
    let resolved = |&dim: &Dim<'g>| match dim {
        Dim::Computed(entry) if is_from_data(dim) && !has_rest => {
            entry.less(0).select(rest.vector(entry.graph()), entry).into()
        }
        Dim::Known(-1) => rest,
        _ => dim,
    };
    dims.iter().map(resolved).collect()
}

fn flatten<'g>(op: &Op<'g>) -> Result<Item<'g>> {
    let [x] = op.operands()?;
    let x = Moved::new(x)?;
    let first = op.attr("start_axis")?;
    let last = op.attr("stop_axis")?;
    if x.rank()? == 0 {
        return Ok(x.result(x.val.unsqueeze(&[0])));
    }
    let dims = x.val.dims()?;
    let first = x.axis(first)? as usize;
    let last = x.axis(last)? as usize;
    ensure!(first <= last, attribute, "`start_axis` comes after `stop_axis`");
    if first == 1 && last == dims.len() - 1 {
        return Ok(x.result(op.g.node(Flatten, [x.val]).axis(1).emit()));
    }
    Ok(x.result(reshaped(x.val, &[&dims[..first], &[Dim::product(&dims[first..=last])], &dims[last + 1..]].concat())))
}

/// A named axis of another size than 1 stays, so an unknown size can decide the result's rank.
fn squeeze<'g>(op: &Op<'g>) -> Result<Item<'g>> {
    let [x, axes] = op.operands()?;
    let x = Moved::new(x)?;
    let axes = axes.ints("the axes to squeeze")?;
    let named = if x.rank()? == 0 { Vec::new() } else { x.axes(&axes)? };
    let is_named = |axis: &i64| named.is_empty() || named.contains(axis);
    let dims = x.dims()?;
    let candidates = Vec::from_iter((0..dims.len() as i64).filter(is_named));
    let ones = Vec::from_iter(candidates.iter().copied().filter(|&axis| dims[axis as usize].is(1)));
    let unknown = Vec::from_iter(candidates.iter().copied().filter(|&axis| dims[axis as usize].known().is_none()));
    if unknown.is_empty() {
        return Ok(x.result(x.val.squeeze(&ones)));
    }
    if named.is_empty() {
        let ranks = Ranks::down_from(x.val.rank()? - ones.len(), unknown.len());
        let ty = Type { ranks, ..Type::unranked(x.val.dtype()) };
        return Ok(x.result(op.g.node(Squeeze, [x.val]).typed([ty]).emit()));
    }
    if op.ranks.must_drop_its_axes(op.raw.index) {
        let dropped = candidates.iter().copied().filter(|axis| ones.contains(axis) || unknown.contains(axis));
        return Ok(x.result(x.val.squeeze(&Vec::from_iter(dropped))));
    }
    let without_ones = |&axis: &i64| axis - ones.iter().filter(|&&one| one < axis).count() as i64;
    let unknown = Vec::from_iter(unknown.iter().map(without_ones));
    Ok(x.result(op.ranks.squeeze(op.raw.index, x.val.squeeze(&ones), unknown)?))
}

/// Paddle inserts one axis after the other, while ONNX counts them all in the result.
fn unsqueeze<'g>(op: &Op<'g>) -> Result<Item<'g>> {
    let [x, axes] = op.operands()?;
    let x = Moved::new(x)?;
    let axes = axes.ints("the axes to insert")?;
    limits::within(axes.len(), limits::RANK, "the number of axes")?;
    let mut is_new = vec![false; x.rank()?];
    for axis in axes {
        is_new.insert(normalize_axis(axis, is_new.len() + 1)?, true);
    }
    let inserted: Vec<_> = (0..).zip(is_new).filter_map(|(axis, is_new)| is_new.then_some(axis)).collect();
    Ok(x.result(x.val.unsqueeze(&inserted)))
}

fn transpose<'g>(op: &Op<'g>) -> Result<Item<'g>> {
    let [x] = op.operands()?;
    let x = Moved::new(x)?;
    let order = x.axes(&op.attr::<Vec<i64>>("perm")?)?;
    Ok(x.result(x.val.transpose(&x.and_parts(order, x.rank()? as i64))))
}

fn numel<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    match op.operands()? {
        [Item::Complex(pairs)] => Ok(pairs.apply(Size) / 2),
        [x] => Ok(x.tensor()?.apply(Size)),
    }
}
