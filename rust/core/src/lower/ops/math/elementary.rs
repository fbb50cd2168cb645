//! Functions of one number: roots, logarithms, trigonometry, rounding.

use std::f64::consts::{LOG2_E, LOG10_E};

use super::arithmetic::truncated;
use super::operands::{only, promoted};
use crate::graph::Val;
use crate::lower::Op;
use crate::lower::table::{Row, rows};
use crate::problem::Result;

pub const OPS: &[Row] = rows! {
    "abs" => |op| unary(op, "Abs");
    "sign" => |op| unary(op, "Sign");
    "ceil" => |op| whole(op, "Ceil");
    "floor" => |op| whole(op, "Floor");
    "rint" => |op| whole(op, "Round");
    "round" => round;
    "trunc" => |op| only(op).map(truncated);
    "sqrt" => |op| unary(op, "Sqrt");
    "rsqrt" => |op| Ok(unary(op, "Sqrt")?.apply("Reciprocal"));
    "square" => |op| only(op).map(|x| x * x);
    "reciprocal" => |op| unary(op, "Reciprocal");
    "exp" => |op| unary(op, "Exp");
    "expm1" => expm1;
    "log" => |op| unary(op, "Log");
    "log2" => |op| Ok(unary(op, "Log")? * LOG2_E), "may be one unit in the last place off at a power of 2";
    "log10" => |op| Ok(unary(op, "Log")? * LOG10_E), "may be one unit in the last place off at a power of 10";
    "log1p" => |op| promoted(op).map(|[x]| log1p(x));
    "erf" => |op| unary(op, "Erf");
    "sin" => |op| unary(op, "Sin");
    "cos" => |op| unary(op, "Cos");
    "tan" => |op| unary(op, "Tan");
    "asin" => |op| unary(op, "Asin");
    "acos" => |op| unary(op, "Acos");
    "atan" => |op| unary(op, "Atan");
    "sinh" => |op| unary(op, "Sinh");
    "cosh" => |op| unary(op, "Cosh");
    "asinh" => |op| unary(op, "Asinh");
    "acosh" => |op| unary(op, "Acosh");
    "atanh" => |op| unary(op, "Atanh");
};

/// One node, in the result's type: the exponential of an integer is a float.
pub fn unary<'g>(op: &Op<'g>, node: &'static str) -> Result<Val<'g>> {
    promoted(op).map(|[x]| x.apply(node))
}

fn whole<'g>(op: &Op<'g>, rounding: &'static str) -> Result<Val<'g>> {
    promoted(op).map(|[x]| if x.dtype().is_float() { x.apply(rounding) } else { x })
}

fn round<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let (x, decimals) = (only(op)?, op.optional_attr::<f64>("decimals")?.unwrap_or(0.0));
    let unit = 10f64.powf(decimals.abs());
    Ok(match x.dtype().is_float() {
        // Paddle leaves integers alone, also for negative decimals.
        false => x,
        true if decimals < 0.0 => (x / unit).apply("Round") * unit,
        true => (x * unit).apply("Round") / unit,
    })
}

/// Unlike `exp(x) - 1`, this keeps its digits near 0.
fn expm1<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let [x] = promoted(op)?;
    Ok((x * 0.5).apply("Tanh") * (x.apply("Exp") + 1.0))
}

/// Near 0, adds back what rounding `1 + x` lost.
fn log1p(x: Val) -> Val {
    let sum = x + 1.0;
    sum.apply("Log") + x.apply("Abs").less(0.5).select((x - (sum - 1.0)) / sum, 0.0)
}
