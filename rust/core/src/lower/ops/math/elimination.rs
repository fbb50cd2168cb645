//! Inverses and determinants. ONNX cannot invert, so a loop eliminates one column at a time.

use super::operands::only;
use super::order::take;
use super::reductions::first_extreme;
use crate::lower::prelude::*;

const SINGULAR: &str = "a singular matrix gives numbers without meaning, where Paddle stops";

pub const OPS: &[Row] = rows! {
    "inverse" => |op| inverse(only(op)?), SINGULAR;
    "solve" => solve, SINGULAR;
    "matrix_power" => matrix_power, SINGULAR;
    "det" => |op| eliminate(only(op)?).map(|[_, determinant]| determinant);
    "slogdet" => |op| sign_and_logarithm(op).map(|both| op.g.stack(&both, 0));
    "slogdet_v2" => sign_and_logarithm;
};

fn identity_like(x: Val) -> Result<Val> {
    let positions = x.graph().positions(x.dim(-1)?);
    Ok(positions.unsqueeze(&[1]).equal(positions).cast(x.dtype()).expand(x.shape_tensor()))
}

/// Gauss and Jordan's method, with the largest pivot of each column. Gives the inverse and the determinant.
fn eliminate<'g>(x: Val<'g>) -> Result<[Val<'g>; 2]> {
    let g = x.graph();
    let rows = x.axis(-2)? as i64;
    let columns = x.axis(-1)? as i64;
    let size = x.dim(-1)?;
    let positions = g.positions(size).unsqueeze(&[1]);
    let augmented = g.concat(&[x, identity_like(x)?], columns);
    let ones = g.fill(x.shape_tensor().slice(0, 0, rows), x.like(1));
    let last = g.repeat(Some(size.scalar(g)), None, &[augmented, ones], |step, carried| {
        let at = step.unsqueeze(&[0]);
        let is_current = positions.equal(step);
        let candidates = positions.less(step).select(x.like(-1), carried[0].gather(columns, at).apply(Abs));
        let best = first_extreme(ArgMax, candidates, rows, true);
        let order = is_current.select(best, positions.equal(best).select(step, positions));
        let swapped = take(carried[0], rows, order.expand(augmented.shape_tensor()));
        let row = swapped.gather(rows, at);
        let pivot = row.gather(columns, at);
        let unit_row = row / pivot.equal(0).select(x.like(1), pivot);
        let reduced = is_current.select(unit_row, swapped - swapped.gather(columns, at) * unit_row);
        Ok((None, vec![reduced, carried[1] * best.equal(step).select(pivot, -pivot).squeeze(&[rows, columns])]))
    })?;
    Ok([last[0].slice(columns, size, i64::MAX).assume_shape(x.shape()?), last[1].assume_shape(ones.shape()?)])
}

/// Paddle takes both from the plain determinant, which may overflow.
fn sign_and_logarithm<'g>(op: &Op<'g>) -> Result<[Val<'g>; 2]> {
    let [_, determinant] = eliminate(only(op)?)?;
    Ok([determinant.apply(Sign), determinant.apply(Abs).apply(Log)])
}

fn inverse(x: Val) -> Result<Val> {
    eliminate(x).map(|[inverse, _]| inverse)
}

fn solve<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let [x, y] = op.tensors()?;
    // Paddle takes `y` for a batch of vectors if its shape is that of one column of `x`.
    if y.rank()? > 1 && y.rank()? + 1 == x.rank()? {
        let shapes = x.fixed_shape().zip(y.fixed_shape());
        ensure!(shapes.is_some(), unsupported, "whether `y` holds vectors or matrices depends on unknown sizes");
        if shapes.is_some_and(|(x, y)| x.starts_with(&y)) {
            return Ok(inverse(x)?.matmul(y.unsqueeze(&[-1])).squeeze(&[-1]));
        }
    }
    Ok(inverse(x)?.matmul(y))
}

fn matrix_power<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let x = only(op)?;
    let exponent = op.attr::<i64>("n")?;
    let base = if exponent < 0 { inverse(x)? } else { x };
    let bits = exponent.unsigned_abs();
    let Some(highest_bit) = bits.checked_ilog2() else { return identity_like(x) };
    Ok((0..highest_bit).rev().fold(base, |power, bit| {
        let squared = power.matmul(power);
        if bits >> bit & 1 == 1 { squared.matmul(base) } else { squared }
    }))
}
