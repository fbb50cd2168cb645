//! Sums, means and extremes over axes.

use super::operands::{all_axes, float_or, only, widened};
use crate::ir::sizes::padded_to_one;
use crate::lower::prelude::*;

const OF_NUMBERS: &str =
    "gives bools, also where Paddle 3.3 records the type of its input and an empty slice takes that";

pub const OPS: &[Row] = rows! {
    "sum" => sum;
    "mean" => mean;
    "nansum" => nansum;
    "var" => variance;
    "std" => |op| Ok(variance(op)?.apply(Sqrt));
    "mean_all" => |op| only(op).and_then(|x| mean_over(x, &all_axes(x)?, false));
    "prod" => |op| by_operand(op, ReduceProd);
    "max" => |op| extreme(op, ReduceMax);
    "min" => |op| extreme(op, ReduceMin);
    "amax" => |op| by_attribute(op, |x, axes, keep| extreme_over(ReduceMax, x, axes, keep));
    "amin" => |op| by_attribute(op, |x, axes, keep| extreme_over(ReduceMin, x, axes, keep));
    "all" => |op| by_attribute(op, all_over), OF_NUMBERS;
    "any" => |op| by_attribute(op, any_over), OF_NUMBERS;
    "logsumexp" => logsumexp;
    "argmax" => |op| position_of(op, ArgMax);
    "argmin" => |op| position_of(op, ArgMin);
};

/// Each axis once, counted from the front. None means all.
pub fn reduced_axes(op: &Op, x: Val, axes: &[i64]) -> Result<Vec<i64>> {
    if op.optional_attr("reduce_all")? == Some(true) || axes.is_empty() || x.rank()? == 0 {
        return all_axes(x);
    }
    let mut axes = axes.iter().map(|&axis| Ok(x.axis(axis)? as i64)).collect::<Result<Vec<_>>>()?;
    axes.sort_unstable();
    axes.dedup();
    Ok(axes)
}

/// For axes that may be computed at run time.
pub fn reduce<'g>(op: &Op<'g>, node: OpType, x: Val<'g>, axes: &Item<'g>, keep: bool) -> Result<Val<'g>> {
    if let Ok(axes) = axes.ints("the axes") {
        return Ok(x.reduce(node, &reduced_axes(op, x, &axes)?, keep));
    }
    let axes = axes.dims()?;
    // Python sets this from the length of the list, which the axes then cover anyway.
    op.ignore(&["reduce_all"]);
    let rank = x.rank()?.checked_sub(if keep { 0 } else { axes.len() });
    let rank = rank.ok_or_else(|| Problem::shape("there are more axes to reduce than the tensor has"))?;
    let reduced = op.g.node(node, [x, op.g.sizes(&axes)]).keepdims(keep).emit();
    Ok(reduced.assume_shape((0..rank).map(|_| op.g.fresh_size()).collect::<Vec<_>>()))
}

fn by_operand<'g>(op: &Op<'g>, node: OpType) -> Result<Val<'g>> {
    let [x, axes] = op.operands()?;
    reduce(op, node, x.tensor()?, axes, op.attr("keepdim")?)
}

fn by_attribute<'g>(op: &Op<'g>, over: fn(Val<'g>, &[i64], bool) -> Val<'g>) -> Result<Val<'g>> {
    let x = only(op)?;
    Ok(over(x, &reduced_axes(op, x, &op.attr::<Vec<i64>>("axis")?)?, op.attr("keepdim")?))
}

fn extreme<'g>(op: &Op<'g>, node: OpType) -> Result<Val<'g>> {
    let [x, axes] = op.operands()?;
    let x = x.tensor()?;
    let plain = by_operand(op, node)?;
    if !x.dtype().is_float() {
        return Ok(plain);
    }
    let zeros_or_nan = reduce(op, ReduceSum, x.clip(0.0, 0.0), axes, op.attr("keepdim")?)?;
    Ok(x.guard(Hazards::NAN, plain, || plain + zeros_or_nan))
}

/// A NaN among the elements is Paddle's result. Runtimes pass over it, but not in a sum.
fn extreme_over<'g>(node: OpType, x: Val<'g>, axes: &[i64], keep: bool) -> Val<'g> {
    let plain = x.reduce(node, axes, keep);
    x.guard(Hazards::NAN, plain, || plain + x.clip(0.0, 0.0).reduce(ReduceSum, axes, keep))
}

fn sum<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let [x, axes] = op.operands()?;
    sum_over(op, x.tensor()?, axes)
}

fn nansum<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let x = only(op)?;
    let axes = op.g.ints(&op.attr::<Vec<i64>>("axis")?);
    sum_over(op, if x.dtype().is_float() { x.apply(IsNaN).select(x.like(0), x) } else { x }, &axes.into())
}

fn sum_over<'g>(op: &Op<'g>, x: Val<'g>, axes: &Item<'g>) -> Result<Val<'g>> {
    // Paddle sums small integers in a wider type. After `unique_consecutive`, it records integers as floats.
    let usual = match op.result_dtype(0)? {
        _ if x.dtype().is_float() => x.dtype(),
        recorded if recorded.is_float() => DType::I64,
        recorded => recorded,
    };
    let dtype = op.attr::<Option<DType>>("dtype")?.unwrap_or(usual);
    let terms = x.cast(dtype);
    let terms = if dtype == DType::Bool { terms.cast(DType::I32) } else { terms };
    // Also a lone term is added onto +0.0.
    let terms = if terms.rank().ok() == Some(0) { terms + 0 } else { terms };
    Ok(reduce(op, ReduceSum, terms, axes, op.attr("keepdim")?)?.cast(dtype))
}

fn mean<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let [x, axes] = op.operands()?;
    let x = x.tensor()?;
    match axes.ints("the axes") {
        Ok(axes) => mean_over(x, &reduced_axes(op, x, &axes)?, op.attr("keepdim")?),
        Err(_) => by_operand(op, ReduceMean),
    }
}

fn mean_over<'g>(x: Val<'g>, axes: &[i64], keep: bool) -> Result<Val<'g>> {
    Ok(match x.dtype() {
        DType::Bool => any_over(x, axes, keep),
        dtype if dtype.is_float() && count(x, axes)?.is(0) => x.reduce(ReduceSum, axes, keep) + f64::NAN,
        dtype if dtype.is_float() => x.reduce(ReduceMean, axes, keep),
        // Paddle averages integers in float32.
        dtype => x.guard(Hazards::ALWAYS, x.reduce(ReduceMean, axes, keep), || {
            x.cast(DType::F32).reduce(ReduceMean, axes, keep).cast(dtype)
        }),
    })
}

/// Paddle's own formula, which makes NaN of an infinite maximum. Runtimes' `ReduceLogSumExp` differ around infinities.
fn logsumexp<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let operand = float_or(only(op)?, DType::F32);
    let x = widened(operand);
    let axes = reduced_axes(op, operand, &op.attr::<Vec<i64>>("axis")?)?;
    let largest = if count(x, &axes)?.is(0) { x.like(0.0) } else { x.reduce(ReduceMax, &axes, true) };
    let total = largest + (x - largest).apply(Exp).reduce(ReduceSum, &axes, true).apply(Log);
    Ok(if op.attr("keepdim")? { total } else { total.squeeze(&axes) }.cast(operand.dtype()))
}

fn count<'g>(x: Val<'g>, axes: &[i64]) -> Result<Dim<'g>> {
    Ok(Dim::product(&axes.iter().map(|&axis| x.dim(axis)).collect::<Result<Vec<_>>>()?))
}

fn variance<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    // `correction` says the same.
    op.ignore(&["unbiased"]);
    let x = widened(only(op)?);
    let axes = reduced_axes(op, x, &op.attr::<Vec<i64>>("axis")?)?;
    let centred = x - x.reduce(ReduceMean, &axes, true);
    let freedom = (count(x, &axes)?.scalar(op.g).cast(x.dtype()) - op.attr::<f64>("correction")?).max(0);
    Ok(((centred * centred).reduce(ReduceSum, &axes, op.attr("keepdim")?) / freedom).cast(only(op)?.dtype()))
}

/// A count, since a maximum of no elements is not false.
pub fn any_over<'g>(x: Val<'g>, axes: &[i64], keep: bool) -> Val<'g> {
    x.cast(DType::Bool).cast(DType::I32).reduce(ReduceSum, axes, keep).cast(DType::Bool)
}

pub fn all_over<'g>(x: Val<'g>, axes: &[i64], keep: bool) -> Val<'g> {
    !any_over(!x.cast(DType::Bool), axes, keep)
}

/// `ArgMax` or `ArgMin`: the first of equal elements.
pub fn first_extreme<'g>(node: OpType, x: Val<'g>, axis: i64, keep: bool) -> Val<'g> {
    x.graph().node(node, [x]).axis(axis).keepdims(keep).emit()
}

/// Paddle passes over a NaN. For an empty axis it writes no result, but goes on; the file gives 0.
fn position_of<'g>(op: &Op<'g>, node: OpType) -> Result<Val<'g>> {
    op.ignore(&["dtype"]);
    let [x, axis] = op.operands()?;
    let keep = op.attr::<bool>("keepdims")?;
    let x = x.tensor()?.without_nan(if node == ArgMax { f64::NEG_INFINITY } else { f64::INFINITY });
    let position = if op.attr("flatten")? {
        let position = first_extreme(node, padded_to_one(x.flatten(), [0])?, 0, false);
        if keep { position.reshape(&vec![1; x.rank()?]) } else { position }
    } else if x.rank()? == 0 {
        first_extreme(node, x.flatten(), 0, keep)
    } else {
        let axis = x.axis(axis.int("the axis")?)?;
        first_extreme(node, padded_to_one(x, [axis])?, axis as i64, keep)
    };
    Ok(position.cast(op.result_dtype(0)?))
}
