//! Ops that give the same elements another shape.

use super::operands::Moved;
use crate::ir::Ranks;
use crate::lower::prelude::*;

const EMPTY: &str = "with two or more unknown sizes, an input that turns out empty can fail at run time";
const EMPTY_COPY: &str = "an input that turns out empty can fail at run time if two or more sizes are unknown; a 0 in \
    its shape still copies a size, where Paddle then gives 0, and a -1 beside a product of sizes is what it is for any other \
    input, where Paddle then leaves that product out";

pub const OPS: &[Row] = rows! {
    "reshape" => reshape, EMPTY_COPY;
    "legacy_reshape" => reshape, EMPTY_COPY;
    "view_shape" => view_shape, EMPTY_COPY;
    "flatten" => flatten, EMPTY;
    "squeeze" => squeeze, "constant axes; an unknown size must be 1 if its axis is named; without axes, at most three unknown sizes may turn out to be 1";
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

/// A 0 copies the input's size, unless the input is empty.
fn reshape_as_paddle<'g>(x: Moved<'g>, mut dims: Vec<Dim<'g>>) -> Result<Item<'g>> {
    limits::within(dims.len(), limits::RANK, "a tensor's rank")?;
    if dims.iter().any(|dim| dim.is(0)) && !x.val.shape()?.contains(&Extent::Known(0)) {
        dims.iter_mut().zip(x.dims()?).filter(|(dim, _)| dim.is(0)).for_each(|(dim, own)| *dim = own);
    }
    Ok(x.result(reshaped(x.val, &x.and_parts(dims, 2))))
}

fn flatten<'g>(op: &Op<'g>) -> Result<Item<'g>> {
    let ([x], first, last) = (op.operands()?, op.attr("start_axis")?, op.attr("stop_axis")?);
    let x = Moved::new(x)?;
    if x.rank()? == 0 {
        return Ok(x.result(x.val.unsqueeze(&[0])));
    }
    let (dims, first, last) = (x.val.dims()?, x.axis(first)? as usize, x.axis(last)? as usize);
    ensure!(first <= last, attribute, "`start_axis` comes after `stop_axis`");
    if (first, last) == (1, dims.len() - 1) {
        return Ok(x.result(op.g.node(Flatten, [x.val]).axis(1).emit()));
    }
    Ok(x.result(reshaped(x.val, &[&dims[..first], &[Dim::product(&dims[first..=last])], &dims[last + 1..]].concat())))
}

/// A named axis of another size than 1 stays.
fn squeeze<'g>(op: &Op<'g>) -> Result<Item<'g>> {
    let [x, axes] = op.operands()?;
    let (x, axes) = (Moved::new(x)?, axes.ints("the axes to squeeze")?);
    let named = if x.rank()? == 0 { Vec::new() } else { x.axes(&axes)? };
    let is_dropped = |(axis, dim): &(i64, Dim)| match dim {
        Dim::Known(size) => *size == 1 && (named.is_empty() || named.contains(axis)),
        Dim::Computed(_) => named.contains(axis),
    };
    let dropped: Vec<_> = (0..).zip(x.dims()?).filter(is_dropped).map(|(axis, _)| axis).collect();
    let squeezed = x.val.squeeze(&dropped);
    if axes.is_empty() && squeezed.fixed_shape().is_none() {
        // Paddle also drops an unknown size that turns out to be 1, though its graph states the rank without that.
        let shape = squeezed.shape()?;
        let unknown = shape.iter().filter(|size| size.known().is_none()).count();
        let ty = Type { ranks: Ranks::down_from(shape.len(), unknown), ..Type::unranked(squeezed.dtype()) };
        return Ok(x.result(op.g.node(Squeeze, [x.val]).typed([ty]).emit()));
    }
    Ok(x.result(squeezed))
}

/// Paddle inserts one axis after the other, while ONNX counts them all in the result.
fn unsqueeze<'g>(op: &Op<'g>) -> Result<Item<'g>> {
    let [x, axes] = op.operands()?;
    let (x, axes) = (Moved::new(x)?, axes.ints("the axes to insert")?);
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
