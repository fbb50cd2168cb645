//! Elementwise ops as Paddle 1 and 2 computed them.

use super::operands::only;
use super::special;
use crate::lower::prelude::*;

pub const OPS: &[Row] = rows! {
    "legacy_align" => align;
    "legacy_round" => |op| only(op).map(|x| if x.dtype().is_float() { x.round_ties_away() } else { x });
    "legacy_digamma" => digamma;
    "legacy_maximum" => |op| extreme(op, Max, Greater);
    "legacy_minimum" => |op| extreme(op, Min, Less);
    "legacy_hardshrink" => hardshrink;
    "legacy_hardswish" => hardswish;
    "legacy_weighted_cross_entropy" => weighted_cross_entropy;
    "legacy_swish" => |op| only(op).and_then(|x| Ok(x * (x * op.attr::<f64>("beta")?).apply(Sigmoid)));
};

/// The first operand, so that it broadcasts against the second from `axis` on, if it has the lower rank.
fn align<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let [x, other] = op.tensors()?;
    let axis = op.attr::<i64>("axis")?;
    let rank = x.rank()? as i64;
    let full = other.rank()? as i64;
    if rank >= full || rank == 0 {
        return Ok(x);
    }
    let start = if axis < 0 { other.axis((full - rank + 1).saturating_add(axis))? } else { other.axis(axis)? } as i64;
    // Paddle 1 drops the trailing axes of size 1 that do not fit.
    let fitting = full - start;
    Ok(x.squeeze(&(fitting..rank).collect::<Vec<_>>()).unsqueeze(&(rank..fitting).collect::<Vec<_>>()))
}

/// 0 is a pole like the others.
fn digamma<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let x = only(op)?;
    Ok(x.equal(0).select(x.like(f64::NAN), special::in_float64(op, special::digamma)?))
}

/// The left operand only where it wins the comparison, which a NaN never does.
fn extreme<'g>(op: &Op<'g>, plain: OpType, comparison: OpType) -> Result<Val<'g>> {
    let [left, right] = op.tensors()?;
    let is_number = !left.dtype().is_float() || left.as_float().is_some_and(|value| !value.is_nan());
    Ok(if is_number { left.with(plain, right) } else { left.with(comparison, right).select(left, right) })
}

/// The threshold itself becomes 0.
fn hardshrink<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let x = only(op)?;
    Ok(x * x.apply(Abs).greater(op.attr::<f64>("threshold")?).cast(x.dtype()))
}

/// `pos_weight` scales only the part of the loss that is not linear.
fn weighted_cross_entropy<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let [x, label, weight] = op.tensors()?;
    let losses = x.apply(Relu) - x * label + (-x.apply(Abs)).apply(Softplus) * weight;
    Ok(label.cast(DType::I64).equal(op.attr::<i64>("ignore_index")?).select(x.like(0), losses))
}

fn hardswish<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let x = only(op)?;
    let threshold = op.attr::<f64>("threshold")?;
    Ok((x + op.attr::<f64>("offset")?).clip(0.0, threshold) * x / op.attr::<f64>("scale")?)
}
