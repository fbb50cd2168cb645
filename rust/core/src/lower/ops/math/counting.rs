//! Ops that find, count or group elements by their values.

use super::operands::{Along, only};
use super::reductions::any_over;
use super::search::count_passed;
use crate::lower::prelude::*;

pub const OPS: &[Row] = rows! {
    "nonzero" => |op| Ok(only(op)?.apply(NonZero).transpose(&[1, 0]));
    "unique" => unique, "NaN has no one answer: Paddle orders two of them by their addresses";
    "unique_consecutive" => unique_consecutive;
    "searchsorted" => searchsorted;
    "bincount" => bincount;
    "histogram" => histogram;
};

/// The operand and the axis whose slices are compared. Without an axis, elements are.
fn slices<'g>(op: &Op<'g>) -> Result<(Val<'g>, Option<i64>)> {
    let x = only(op)?;
    Ok(match op.attr::<Vec<i64>>("axis")?.first() {
        Some(&axis) => (x, Some(x.axis(axis)? as i64)),
        None => (x.flatten(), None),
    })
}

fn unique<'g>(op: &Op<'g>) -> Result<[Val<'g>; 4]> {
    op.ignore(&["return_index", "return_inverse", "return_counts"]);
    ensure!(op.attr("is_sorted")?, unsupported, "Paddle 1's unsorted form is not converted");
    let (x, axis) = slices(op)?;
    let groups = op.g.fresh_size();
    let dtype = op.attr("dtype")?;
    let mut shape = x.shape()?.to_vec();
    let members = std::mem::replace(&mut shape[axis.unwrap_or(0) as usize], groups);
    let vector = |length| Type::tensor(DType::I64, [length]);
    let types = [Type::tensor(x.dtype(), shape), vector(groups), vector(members), vector(groups)];
    let node = op.g.node(Unique, [x]).typed(types);
    let [values, firsts, inverse, counts] = if let Some(axis) = axis { node.axis(axis) } else { node }.emit_n();
    Ok([values, firsts.cast(dtype), inverse.cast(dtype), counts.cast(dtype)])
}

fn unique_consecutive<'g>(op: &Op<'g>) -> Result<[Val<'g>; 3]> {
    op.ignore(&["return_inverse", "return_counts"]);
    let g = op.g;
    let (x, axis) = slices(op)?;
    let dtype = op.attr("dtype")?;
    let axis = axis.unwrap_or(0);
    let size = x.dim(axis)?;
    let others = Along::new(x, axis)?.other_axes()?;
    let positions = g.positions(size);
    let is_start = any_over(!x.equal(x.gather(axis, (positions - 1).max(0))), &others, false).or(positions.equal(0));
    let starts = is_start.apply(NonZero).squeeze(&[0]);
    let ends = g.concat(&[starts, size.vector(g)], 0).slice(0, 1, i64::MAX);
    let inverse = is_start.cast(DType::I64).with(CumSum, g.int(0)) - 1;
    Ok([x.gather(axis, starts), inverse.cast(dtype), (ends - starts).cast(dtype)])
}

fn searchsorted<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let [sequence, values] = op.tensors()?;
    // As in C, a float beats an integer, and otherwise the wider type wins.
    let rank_of = |dtype: &DType| (dtype.is_float(), dtype.bytes());
    let common = std::cmp::max_by_key(sequence.dtype(), values.dtype(), rank_of);
    let is_right = op.attr("right")?;
    let passes = |bounds: Val<'g>, sought: Val<'g>| {
        let is_passed = if is_right { !sought.less(bounds) } else { bounds.less(sought) };
        // Paddle puts NaN and both infinities at the end.
        if values.dtype().is_float() { is_passed.or(!sought.apply(Abs).less(f64::INFINITY)) } else { is_passed }
    };
    let places = count_passed(sequence.cast(common), values.cast(common), passes)?;
    Ok(places.cast(if op.attr("out_int32")? { DType::I32 } else { DType::I64 }))
}

/// The sum of the weights that fall in each of `count` bins.
fn binned<'g>(bins: Val<'g>, weights: Val<'g>, count: Dim<'g>) -> Val<'g> {
    let g = bins.graph();
    let zeros = g.fill(count.vector(g), weights.like(0));
    g.node(ScatterElements, [zeros, bins, weights]).axis(0).reduction(Reduction::Add).emit()
}

fn bincount<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let [x, weights, fewest] = op.operands()?;
    let g = op.g;
    let bins = x.tensor()?.cast(DType::I64);
    let weights = match weights.optional()? {
        Some(weights) if weights.dtype() == DType::F32 => weights,
        Some(weights) => weights.cast(DType::F64),
        None => g.fill(bins.shape_tensor(), g.int(1)),
    };
    let count = g.concat(&[bins + 1, Dim::from(fewest.tensor()?).vector(g)], 0).reduce(ReduceMax, &[0], true);
    Ok(binned(bins, weights, count.into()))
}

fn histogram<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let [x, weights] = op.operands()?;
    let count = op.attr::<i64>("bins")?;
    ensure!(count > 0, attribute, "`bins` is {count}");
    let x = x.tensor()?.flatten();
    let mut low = x.like(op.attr::<f64>("min")?);
    let mut high = x.like(op.attr::<f64>("max")?);
    if low == high {
        low = x.reduce(ReduceMin, &[0], false);
        high = x.reduce(ReduceMax, &[0], false);
        let margin = low.equal(high).cast(x.dtype());
        low = low - margin;
        high = high + margin;
    }
    let is_inside = x.at_least(low).and(x.at_most(high));
    let bins = is_inside.select((x - low) * count / (high - low), 0).cast(DType::I64).min(count - 1);
    let weights = match weights.optional()? {
        Some(weights) => is_inside.select(weights.flatten().cast(DType::F32), 0),
        None => is_inside.cast(DType::I64),
    };
    let totals = binned(bins, weights, count.into());
    if !op.attr::<bool>("density")? {
        return Ok(totals);
    }
    let totals = totals.cast(DType::F32);
    let width = (high - low).cast(DType::F32) / count;
    Ok(totals / (totals.reduce(ReduceSum, &[0], false) * width))
}
