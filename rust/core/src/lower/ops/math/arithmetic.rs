//! Arithmetic on two or more tensors.

use std::f64::consts::PI;

use super::operands::{float_or, number_like, only, promoted, widened};
use crate::lower::prelude::*;

pub const OPS: &[Row] = rows! {
    "add" => |op| promoted(op).map(|[x, y]| if x.dtype() == DType::Bool { x.or(y) } else { x + y });
    "subtract" => |op| promoted(op).map(|[x, y]| x - y);
    "multiply" => |op| promoted(op).map(|[x, y]| if x.dtype() == DType::Bool { x.and(y) } else { x * y });
    "divide" => |op| promoted(op).map(|[x, y]| x / y);
    "floor_divide" => floor_divide;
    "trunc_divide" => |op| promoted(op).map(|[x, y]| truncated(widened(x) / widened(y)).cast(x.dtype()));
    "remainder" => remainder;
    "elementwise_pow" => |op| promoted(op).map(|[x, y]| x.with(Pow, y));
    "pow" => pow,
        "a power of -inf follows Paddle's scalar kernel, and its vector kernel gives inf";
    "maximum" => |op| promoted(op).map(|[x, y]| x.max(y));
    "minimum" => |op| promoted(op).map(|[x, y]| x.min(y));
    "fmax" => |op| skipping_nan(op, Max);
    "fmin" => |op| skipping_nan(op, Min);
    "atan2" => atan2, "float64 needs `--fp32`, and so do integers, which give float64";
    "copysign" => |op| promoted(op).map(|[x, y]| x.apply(Abs) * y.sign_factor()), "a NaN counts as positive: no op of ONNX reads its sign";
    "heaviside" => |op| promoted(op).map(|[x, y]| x.equal(0).select(y, x.greater(0).cast(x.dtype())));
    "lerp" => |op| promoted(op).map(|[x, y, weight]| x + weight * (y - x));
    "add_n" => add_n;
    "scale" => scale;
    "increment" => |op| only(op).and_then(|x| Ok(x + number_like(op, "value", x)?));
    "clip" => clip;
    "cast" => |op| Ok(only(op)?.cast(op.attr("dtype")?));
};

/// Rounded toward zero.
pub fn truncated(x: Val) -> Val {
    if x.dtype().is_float() { x.less(0).select(x.apply(Ceil), x.apply(Floor)) } else { x }
}

/// Of integers. ONNX's `Div` rounds toward zero, and its `Mod` has the divisor's sign.
pub fn floored_quotient<'g>(x: Val<'g>, y: Val<'g>) -> Val<'g> {
    if y.as_int() == Some(1) || x.holds_sizes() && y.holds_sizes() {
        return x / y;
    }
    let [dividend, divisor] =
        [x, y].map(|operand| if operand.dtype().bytes() < 4 { operand.cast(DType::I32) } else { operand });
    let remainder = dividend.with(Mod, divisor);
    let multiple = dividend - remainder;
    // Near the bounds of the type, that multiple of the divisor wraps.
    let quotient = multiple.guard(Hazards::EXTREME, multiple / divisor, || {
        let toward_zero = dividend / divisor;
        toward_zero - (remainder - (dividend - toward_zero * divisor)) / divisor
    });
    quotient.cast(x.dtype())
}

/// Paddle multiplies integers, where runtimes go through float64 for an exponent over 3.
fn pow<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let x = only(op)?;
    let exponent = number_like(op, "y", x)?;
    let Some(count @ 4..) = exponent.as_int() else { return Ok(x.with(Pow, exponent)) };
    let mut power = x;
    for bit in (0..count.ilog2()).rev() {
        power = power * power;
        if (count >> bit) & 1 == 1 {
            power = power * x;
        }
    }
    Ok(power)
}

/// C's `fmod`, and where its sign is not the divisor's.
fn float_remainder<'g>(x: Val<'g>, y: Val<'g>) -> (Val<'g>, Val<'g>) {
    let rest = x.graph().node(Mod, [x, y]).fmod(true).emit();
    (rest, (rest * y.apply(Sign)).less(0))
}

fn floor_divide<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let [x, y] = promoted(op)?;
    if !x.dtype().is_float() {
        return Ok(floored_quotient(x, y));
    }
    // As in Python, 1 // 0.1 is 9, though 1 / 0.1 rounds to 10.
    let (rest, has_other_sign) = float_remainder(x, y);
    let nearly_whole = (x - rest) / y - has_other_sign.cast(x.dtype());
    let below = nearly_whole.apply(Floor);
    Ok(y.equal(0).select(x / y, below + (nearly_whole - below).greater(0.5).cast(x.dtype())))
}

fn remainder<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let [x, y] = promoted(op)?;
    if !x.dtype().is_float() {
        return Ok(x.with(Mod, y));
    }
    let (rest, has_other_sign) = float_remainder(x, y);
    Ok(has_other_sign.select(rest + y, rest))
}

fn skipping_nan<'g>(op: &Op<'g>, extreme: OpType) -> Result<Val<'g>> {
    let [x, y] = promoted(op)?;
    let or_else = |operand: Val<'g>, other| {
        if operand.dtype().is_float() { operand.apply(IsNaN).select(other, operand) } else { operand }
    };
    Ok(or_else(x, y).with(extreme, or_else(y, x)))
}

fn atan2<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let [y, x] = promoted(op)?.map(|operand| float_or(operand, DType::F64));
    let rise = y.apply(Abs);
    let run = x.apply(Abs);
    // Two zeros have the slope 0, and two infinities the slope 1.
    let slope = rise.equal(run).select(rise.apply(Sign), rise / run);
    let angle = slope.apply(Atan);
    Ok(x.is_signed().select(PI - angle, angle) * y.sign_factor())
}

fn add_n<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let [terms] = op.operands()?;
    Ok(op.g.node(Sum, terms.list()?).emit())
}

/// `x + term`, or `x` if the term is a constant zero.
pub fn shifted<'g>(x: Val<'g>, term: Val<'g>) -> Val<'g> {
    if term.as_float() == Some(0.0) { x } else { x + term }
}

/// Paddle casts both numbers to the tensor's type first, so an integer scaled by 0.5 is 0.
fn scale<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let [x, factor] = op.operands()?;
    let x = x.tensor()?;
    let factor = factor.scalar(x.dtype())?;
    let bias = number_like(op, "bias", x)?;
    // A bias of 0 turns -0.0 into 0.0. A later pass drops it where that does not show.
    Ok(if op.attr("bias_after_scale")? { x * factor + bias } else { (x + bias) * factor })
}

fn clip<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let [x, low, high] = op.operands()?;
    let x = x.tensor()?;
    Ok(x.clip(low.scalar(x.dtype())?, high.scalar(x.dtype())?))
}
