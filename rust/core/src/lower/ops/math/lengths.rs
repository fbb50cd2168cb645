//! Lengths of vectors, and the ops that rescale by them.

use super::operands::{Along, all_axes, only, widened};
use super::reductions::{reduce, reduced_axes};
use crate::ir::sizes::may_be_empty;
use crate::lower::prelude::*;

pub const OPS: &[Row] = rows! {
    "p_norm" => p_norm;
    "frobenius_norm" => frobenius_norm;
    "dist" => distance;
    "l1_norm" => |op| whole_length(only(op)?, 1.0);
    "squared_l2_norm" => |op| Ok(only(op)?.flatten().reduce(ReduceSumSquare, &[0], true));
    "norm" => l2_normalize;
    "clip_by_norm" => clip_by_norm;
    "renorm" => renorm;
    "spectral_norm" => spectral_norm;
};

fn length<'g>(x: Val<'g>, order: f64, axes: &[i64], keep: bool) -> Val<'g> {
    let magnitudes = widened(x).apply(Abs);
    let length = match order {
        0.0 => (!x.equal(0)).cast(magnitudes.dtype()).reduce(ReduceSum, axes, keep),
        _ if axes.is_empty() => magnitudes,
        1.0 => x.reduce(ReduceL1, axes, keep),
        2.0 => x.reduce(ReduceL2, axes, keep),
        f64::INFINITY => magnitudes.reduce(ReduceMax, axes, keep),
        f64::NEG_INFINITY => magnitudes.reduce(ReduceMin, axes, keep),
        _ => magnitudes.with(Pow, order).reduce(ReduceSum, axes, keep).with(Pow, order.recip()),
    };
    length.cast(x.dtype())
}

fn whole_length(x: Val, order: f64) -> Result<Val> {
    Ok(length(x, order, &all_axes(x)?, false))
}

fn distance<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let [x, y] = op.tensors()?;
    let difference = x - y;
    Ok(zero_if_empty(whole_length(difference, op.attr("p")?)?, difference))
}

/// Paddle's length of no elements is 0 in every order.
fn zero_if_empty<'g>(length: Val<'g>, x: Val<'g>) -> Val<'g> {
    if may_be_empty(x) { x.apply(Size).equal(0).select(length.like(0), length) } else { length }
}

fn p_norm<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    // Only the gradient uses it.
    op.ignore(&["epsilon"]);
    let x = only(op)?;
    let axis = op.attr("axis")?;
    let order: f64 = op.attr("porder")?;
    let is_whole: bool = op.attr("asvector")?;
    let keep: bool = op.attr("keepdim")?;
    if x.rank()? == 0 && !is_whole {
        // Paddle takes the axis of a scalar to be empty.
        return Ok(x.like(match order {
            f64::INFINITY => f64::NEG_INFINITY,
            ..0.0 => f64::INFINITY,
            _ => 0.0,
        }));
    }
    let axes = if is_whole { all_axes(x)? } else { reduced_axes(op, x, &[axis])? };
    let length = length(x, order, &axes, keep);
    let is_sum = (0.0..f64::INFINITY).contains(&order);
    Ok(if is_sum { length } else { zero_if_empty(length, x) })
}

fn frobenius_norm<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let [x, axes] = op.operands()?;
    reduce(op, ReduceL2, x.tensor()?, axes, op.attr("keep_dim")?)
}

fn l2_normalize<'g>(op: &Op<'g>) -> Result<[Val<'g>; 2]> {
    op.ignore(&["is_test"]);
    let along = Along::of(op)?;
    let length = (along.x.reduce(ReduceSumSquare, &[along.axis], true) + op.attr::<f64>("epsilon")?).apply(Sqrt);
    Ok([along.x / length, length].map(|result| along.restored(result)))
}

fn no_longer_than<'g>(x: Val<'g>, length: Val<'g>, longest: f64) -> Val<'g> {
    x * length.greater(longest).select(longest / length, 1)
}

fn clip_by_norm<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let x = only(op)?;
    let longest: f64 = op.attr("max_norm")?;
    let length = whole_length(x, 2.0)?;
    // A length of NaN spreads to every element.
    Ok(x * length.at_most(longest).select(x.like(1), longest / length))
}

fn renorm<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let along = Along::of(op)?;
    Ok(along.restored(no_longer_than(
        along.x,
        length(along.x, op.attr("p")?, &along.other_axes()?, true),
        op.attr("max_norm")?,
    )))
}

/// Divides by the largest singular value, as power iteration estimates it.
fn spectral_norm<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let [weight, u, v] = op.tensors()?;
    let epsilon = op.attr::<f64>("eps")?;
    let mut u = u.flatten();
    let mut v = v.flatten();
    let matrix = weight.move_axis(op.attr("dim")?, 0)?.reshape_to(&[u.dim(0)?, v.dim(0)?]);
    let unit = |vector: Val<'g>| vector / (length(vector, 2.0, &[0], false) + epsilon);
    for _ in 0..limits::within(op.attr::<i64>("power_iters")?, limits::PIECES, "`power_iters`")? {
        v = unit(u.matmul(matrix));
        u = unit(matrix.matmul(v));
    }
    Ok(weight / u.matmul(matrix.matmul(v)))
}
