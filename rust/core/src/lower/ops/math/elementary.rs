//! Functions of one number: roots, logarithms, trigonometry, rounding.

use std::f64::consts::{LOG2_E, LOG10_E};

use super::arithmetic::truncated;
use super::operands::{float_or, only, widened};
use crate::lower::prelude::*;

pub const OPS: &[Row] = rows! {
    "abs" => |op| unary(op, Abs);
    "sign" => |op| unary(op, Sign);
    "ceil" => |op| whole(op, Ceil);
    "floor" => |op| whole(op, Floor);
    "rint" => |op| whole(op, Round);
    "round" => round;
    "trunc" => trunc;
    "sqrt" => |op| unary(op, Sqrt), "infinity stays, as in Paddle's scalar kernel, and its vector kernel gives NaN";
    "rsqrt" => |op| Ok(unary(op, Sqrt)?.apply(Reciprocal));
    "square" => |op| only(op).map(|x| x * x);
    "reciprocal" => |op| unary(op, Reciprocal);
    "exp" => |op| Ok(real(op)?.apply(Exp));
    "expm1" => expm1;
    "log" => |op| Ok(real(op)?.apply(Log));
    "log2" => |op| logarithm(op, 2.0, LOG2_E);
    "log10" => |op| logarithm(op, 10.0, LOG10_E);
    "log1p" => |op| real(op).map(|x| log1p(widened(x)).cast(x.dtype()));
    "erf" => |op| unary(op, Erf);
    "sin" => |op| unary(op, Sin);
    "cos" => |op| unary(op, Cos);
    "tan" => |op| unary(op, Tan);
    "asin" => |op| unary(op, Asin);
    "acos" => |op| unary(op, Acos);
    "atan" => |op| unary(op, Atan);
    "sinh" => |op| unary(op, Sinh);
    "cosh" => |op| unary(op, Cosh);
    "asinh" => |op| unary(op, Asinh);
    "acosh" => |op| unary(op, Acosh);
    "atanh" => |op| unary(op, Atanh);
};

pub fn unary<'g>(op: &Op<'g>, node: OpType) -> Result<Val<'g>> {
    only(op).map(|x| x.apply(node))
}

/// The exponential and the logarithm of an integer are float32, whatever type Paddle records.
fn real<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    only(op).map(|x| float_or(x, DType::F32))
}

/// Paddle takes an int64 through float64.
fn trunc<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    only(op).map(|x| if x.dtype() == DType::I64 { x.cast(DType::F64).cast(DType::I64) } else { truncated(x) })
}

fn whole<'g>(op: &Op<'g>, rounding: OpType) -> Result<Val<'g>> {
    only(op).map(|x| if x.dtype().is_float() { x.apply(rounding) } else { x })
}

fn round<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let x = only(op)?;
    let decimals = op.optional_attr::<f64>("decimals")?.unwrap_or(0.0);
    let unit = libm::pow(10.0, decimals.abs());
    // Paddle leaves integers alone, also for negative decimals.
    if !x.dtype().is_float() {
        return Ok(x);
    }
    Ok(if decimals < 0.0 { (x / unit).apply(Round) * unit } else { (x * unit).apply(Round) / unit })
}

/// A power of the base must give a whole number: models take the floor of it. For float32, float64 has the digits.
fn logarithm<'g>(op: &Op<'g>, base: f64, per_natural: f64) -> Result<Val<'g>> {
    let x = real(op)?;
    let logarithm = (x.cast(DType::F64).apply(Log) * per_natural).cast(x.dtype());
    if x.dtype() != DType::F64 {
        return Ok(logarithm);
    }
    Ok(x.guard(Hazards::ALWAYS, logarithm, || {
        let nearest = (logarithm + 0.5).apply(Floor);
        x.like(base).with(Pow, nearest).equal(x).select(nearest, logarithm)
    }))
}

/// Unlike `exp(x) - 1`, this keeps its digits near 0.
fn expm1<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let x = real(op)?;
    let wide = widened(x);
    Ok(((wide * 0.5).apply(Tanh) * (wide.apply(Exp) + 1.0)).cast(x.dtype()))
}

/// Near 0, adds back what rounding `1 + x` lost.
pub fn log1p(x: Val) -> Val {
    let sum = x + 1.0;
    sum.apply(Log) + x.apply(Abs).less(0.5).select((x - (sum - 1.0)) / sum, 0.0)
}
