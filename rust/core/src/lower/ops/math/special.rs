//! Special functions, which ONNX lacks. Each is computed in float64, so that float32 keeps its digits also beside a
//! root, where the terms cancel.

use std::f64::consts::{PI, TAU};

use super::operands::{float_or, only};
use super::series::*;
use crate::lower::prelude::*;

const DIGITS: &str = "float64 has nine correct digits or more";

pub const OPS: &[Row] = rows! {
    "lgamma" => |op| in_float64(op, log_gamma), DIGITS;
    "gammaln" => |op| in_float64(op, log_gamma), DIGITS;
    "digamma" => |op| in_float64(op, digamma), DIGITS;
    "polygamma" => polygamma, DIGITS;
    "erfinv" => |op| in_float64(op, erfinv), DIGITS;
    "i0" => |op| unscaled(op, scaled_i0), DIGITS;
    "i0e" => |op| in_float64(op, scaled_i0), DIGITS;
    "i1" => |op| unscaled(op, scaled_i1), DIGITS;
    "i1e" => |op| in_float64(op, scaled_i1), DIGITS;
};

pub fn in_float64<'g>(op: &Op<'g>, function: impl Fn(Val<'g>) -> Val<'g>) -> Result<Val<'g>> {
    let x = float_or(only(op)?, DType::F32);
    Ok(function(x.cast(DType::F64)).cast(x.dtype()))
}

/// Horner's scheme. The lowest power comes first.
fn polynomial<'g>(x: Val<'g>, coefficients: &[f64]) -> Val<'g> {
    let falling = coefficients.iter().rev().map(|&coefficient| x.like(coefficient));
    falling.reduce(|sum, coefficient| sum * x + coefficient).unwrap_or(x.like(0))
}

/// The sum of `factor(k) * B(k) / z^(k - 1)` over k = 2, 4 and so on.
fn bernoulli_series(z: Val, factor: impl Fn(f64) -> f64) -> Val {
    let coefficients =
        Vec::from_iter(BERNOULLI.iter().zip(1..).map(|(number, half)| number * factor(f64::from(2 * half))));
    let inverse = z.apply(Reciprocal);
    polynomial(inverse * inverse, &coefficients) * inverse
}

/// `x + 1`, `x + 2` and so on, up to where the asymptotic series take over.
fn steps_after(x: Val) -> impl Iterator<Item = Val> {
    (1..GAMMA_SHIFT as i64).map(move |step| x + step)
}

/// From -0.5 to 0.5, and exact, so that a sine of it keeps its digits beside a pole.
fn past_whole(x: Val) -> Val {
    x - x.apply(Round)
}

/// Stirling's series, and the reflection formula below 0.
fn log_gamma(x: Val) -> Val {
    let is_negative = x.less(0);
    let positive = is_negative.select(1.0 - x, x);
    let is_small = positive.less(GAMMA_SHIFT);
    let product = is_small.select(steps_after(positive).fold(positive, |product, step| product * step), 1);
    let z = is_small.select(positive + GAMMA_SHIFT, positive);
    let stirling = (z - 0.5) * (z.apply(Log) - 1.0) + (libm::log(TAU) - 1.0) / 2.0;
    let direct = stirling + bernoulli_series(z, |k| 1.0 / (k * (k - 1.0))) - product.apply(Log);
    let direct = positive.equal(1).or(positive.equal(2)).select(x.like(0), direct);
    let reflected = libm::log(PI) - (past_whole(x).apply(Abs) * PI).apply(Sin).apply(Log) - direct;
    is_negative.select(x.equal(x.apply(Round)).select(x.like(f64::INFINITY), reflected), direct)
}

/// As in Paddle, it is infinite at 0, and NaN at the other poles.
pub fn digamma(x: Val) -> Val {
    let is_negative = x.less(0);
    let positive = is_negative.select(1.0 - x, x);
    let skipped = steps_after(positive).fold(positive.apply(Reciprocal), |sum, step| sum + step.apply(Reciprocal));
    let z = positive + GAMMA_SHIFT;
    let direct = z.apply(Log) - (bernoulli_series(z, f64::recip) + 0.5) / z - skipped;
    let rest = past_whole(x);
    let cotangent = ((0.5 - rest.apply(Abs)) * PI).apply(Sin) / (rest * PI).apply(Sin);
    direct - is_negative.select(rest.equal(0).select(x.like(f64::NAN), cotangent * PI), 0)
}

/// Hurwitz's zeta function of `order + 1`, for a positive `x`, by Euler and Maclaurin's formula.
fn zeta(x: Val, order: f64) -> Val {
    let power = -(order + 1.0);
    let skipped = steps_after(x).fold(x.with(Pow, power), |sum, step| sum + step.with(Pow, power));
    let z = x + GAMMA_SHIFT;
    let rising_over_factorial =
        |k: f64| (1..k as i32).map(|step| (order + f64::from(step)) / f64::from(step + 1)).product();
    skipped + z.with(Pow, -order) * ((bernoulli_series(z, rising_over_factorial) + 0.5) / z + order.recip())
}

fn polygamma<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    /// The factorial of the next one passes float64.
    const HIGHEST_ORDER: i64 = 170;
    let order = op.attr::<i64>("n")?;
    ensure!(
        (1..=HIGHEST_ORDER).contains(&order),
        unsupported,
        "the order is {order}, and not from 1 to {HIGHEST_ORDER}"
    );
    let sign = if order % 2 == 1 { 1.0 } else { -1.0 };
    let n = order as f64;
    let factorial: f64 = (1..=order).map(|factor| factor as f64).product();
    in_float64(op, |x| {
        let is_positive = x.greater(0);
        let floor = x.apply(Floor);
        let above_zero = zeta(is_positive.select(x, x - floor), n);
        // The terms below 0 are those of one zeta function without those of another.
        let both = above_zero + zeta(x.apply(Ceil) - x, n) * sign - zeta(1.0 - x, n) * sign;
        is_positive.select(above_zero, x.equal(floor).select(x.like(f64::INFINITY), both)) * (sign * factorial)
    })
}

/// As in Paddle, it stays infinite past 1.
fn erfinv(x: Val) -> Val {
    let w = -((1.0 - x) * (1.0 + x)).apply(Log);
    let centre = polynomial(w * (2.0 / ERFINV_SPLIT) - 1.0, ERFINV_CENTRE);
    let tail = polynomial((w.apply(Sqrt) - TAIL_MIDDLE) / TAIL_REACH, ERFINV_TAIL);
    x * w.less(ERFINV_SPLIT).select(centre, x.apply(Abs).at_least(1).select(x.like(f64::INFINITY), tail))
}

/// Divides a Bessel function of `|x|` by `exp(|x|)`. `near` is the function itself up to the split.
fn scaled_bessel<'g>(size: Val<'g>, near: Val<'g>, far: &[f64]) -> Val<'g> {
    let far = polynomial(2.0 * BESSEL_SPLIT / size - 1.0, far) / size.apply(Sqrt);
    size.less(BESSEL_SPLIT).select(near * (-size).apply(Exp), far)
}

fn scaled_i0(x: Val) -> Val {
    scaled_bessel(x.apply(Abs), polynomial(x * x * 0.25, I0_NEAR), I0_FAR)
}

fn scaled_i1(x: Val) -> Val {
    let size = x.apply(Abs);
    scaled_bessel(size, polynomial(x * x * 0.25, I1_NEAR) * size * 0.5, I1_FAR) * x.apply(Sign)
}

/// The exponential is in the operand's own type, so that it overflows where Paddle's does.
fn unscaled<'g>(op: &Op<'g>, scaled: fn(Val<'g>) -> Val<'g>) -> Result<Val<'g>> {
    let x = float_or(only(op)?, DType::F32);
    Ok(in_float64(op, scaled)? * x.apply(Abs).apply(Exp))
}
