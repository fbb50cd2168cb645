//! The slope of each function of one operand. It is written in `x` or in the result `y`, whichever Paddle keeps, and
//! at a kink it is that of Paddle's kernel.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, LN_2, LN_10};

use super::node_slopes::{node_slope, sqrt, tanh};
use super::orders::{at_order, operand_count, order_of};
use super::reverse::{power_slope, zeros_like};
use crate::lower::prelude::*;

pub const OPS: &[Row] = rows! {
    "abs_grad" => |op| by_slope(op, |x| Ok(x.apply(Sign)));
    "abs_double_grad" => |op| op.tensors().map(|[x, seed]| seed * x.apply(Sign));
    "acos_grad" => |op| by_slope(op, |x| Ok(-asin(x)));
    "acosh_grad" => |op| by_slope(op, |x| Ok(1.0 / (x * x - 1.0).apply(Sqrt)));
    "asin_grad" => |op| by_slope(op, |x| Ok(asin(x)));
    "asinh_grad" => |op| by_slope(op, |x| Ok(1.0 / (x * x + 1.0).apply(Sqrt)));
    "atan_grad" => |op| by_slope(op, |x| Ok(1.0 / (1.0 + x * x)));
    "atanh_grad" => |op| by_slope(op, |x| Ok(1.0 / (1.0 - x * x)));
    "ceil_grad" => flat;
    "floor_grad" => flat;
    "rint_grad" => flat;
    "round_grad" => flat;
    "trunc_grad" => flat;
    "cos_grad" => as_node(Cos);
    "cos_double_grad" => as_node(Cos);
    "cos_triple_grad" => as_node(Cos);
    "cosh_grad" => |op| by_slope(op, |x| Ok(x.apply(Sinh)));
    "erf_grad" => |op| by_slope(op, |x| Ok((-(x * x)).apply(Exp) * FRAC_2_SQRT_PI));
    "erfinv_grad" => |op| by_slope(op, |y| Ok((y * y).apply(Exp) / FRAC_2_SQRT_PI));
    "exp_grad" => as_node(Exp);
    "expm1_grad" => |op| by_slope(op, |y| Ok(y + 1.0));
    "log_grad" => as_node(Log);
    "log_double_grad" => as_node(Log);
    "log10_grad" => |op| by_slope(op, |x| Ok(1.0 / (x * LN_10)));
    "log1p_grad" => |op| by_slope(op, |x| Ok(1.0 / (x + 1.0)));
    "log2_grad" => |op| by_slope(op, |x| Ok(1.0 / (x * LN_2)));
    "pow_grad" => power;
    "pow_double_grad" => power;
    "pow_triple_grad" => power;
    "reciprocal_grad" => as_node(Reciprocal);
    "rsqrt_grad" => |op| by_slope(op, |y| Ok(rsqrt(y)));
    "rsqrt_double_grad" => |op| root_second_order(op, rsqrt, 3.0);
    "sin_grad" => as_node(Sin);
    "sin_double_grad" => as_node(Sin);
    "sin_triple_grad" => as_node(Sin);
    "sinh_grad" => |op| by_slope(op, |x| Ok(x.apply(Cosh)));
    "sqrt_grad" => as_node(Sqrt);
    "sqrt_double_grad" => |op| root_second_order(op, sqrt, -1.0);
    "square_grad" => |op| by_slope(op, |x| Ok(x * 2.0));
    "square_double_grad" => |op| by_slope(op, |x| Ok(x * 2.0));
    "tan_grad" => |op| by_slope(op, |x| Ok(1.0 / (x.apply(Cos) * x.apply(Cos))));

    "celu_grad" => celu;
    "celu_double_grad" => celu;
    "clip_grad" => clip;
    "clip_double_grad" => clip;
    "elu_grad" => elu;
    "elu_double_grad" => elu;
    "gelu_grad" => gelu;
    "hardshrink_grad" => |op| by_slope(op, |x| Ok(one_if(x.apply(Abs).at_least(op.attr::<f64>("threshold")?), x)));
    "hardsigmoid_grad" => hardsigmoid;
    "hardswish_grad" => |op| by_slope(op, |x| Ok(hardswish(x)));
    "hardtanh_grad" => |op| by_slope(op, |x| Ok(between(x, op.attr("t_min")?, op.attr("t_max")?)));
    "leaky_relu_grad" => |op| op.tensors().and_then(|[x, gradient]| leaky(op, x.at_least(0.0), gradient));
    "leaky_relu_double_grad" => |op| op.tensors().and_then(|[x, seed]| leaky(op, x.greater(0.0), seed));
    "logit_grad" => logit;
    "logsigmoid_grad" => |op| by_slope(op, |x| Ok((-x).apply(Sigmoid)));
    "mish_grad" => mish;
    "relu_grad" => relu;
    "relu_double_grad" => relu;
    "relu6_grad" => |op| by_slope(op, |y| Ok(between(y, 0.0, 6.0)));
    "selu_grad" => selu;
    "sigmoid_grad" => as_node(Sigmoid);
    "sigmoid_double_grad" => as_node(Sigmoid);
    "sigmoid_triple_grad" => as_node(Sigmoid);
    "silu_grad" => |op| by_slope(op, |x| Ok(silu(x)));
    "swish_grad" => |op| by_slope(op, |x| Ok(silu(x)));
    "softplus_grad" => softplus;
    "softplus_double_grad" => softplus;
    "softshrink_grad" => |op| by_slope(op, |x| Ok(one_if(x.apply(Abs).greater(op.attr::<f64>("threshold")?), x)));
    "softsign_grad" => |op| by_slope(op, |x| Ok(1.0 / ((x.apply(Abs) + 1.0) * (x.apply(Abs) + 1.0))));
    "stanh_grad" => stanh;
    "tanh_grad" => as_node(Tanh);
    "tanh_double_grad" => as_node(Tanh);
    "tanh_triple_grad" => as_node(Tanh);
    "tanh_shrink_grad" => |op| by_slope(op, |x| Ok(x.apply(Tanh) * x.apply(Tanh)));
    "thresholded_relu_grad" => thresholded_relu;
};

fn as_node(node: OpType) -> impl for<'g> Fn(&Op<'g>) -> Result<Vec<Item<'g>>> {
    move |op| by_slope(op, |kept| node_slope(node, kept, kept).ok_or_else(|| Problem::operand("the op has no slope")))
}

fn by_slope<'g>(op: &Op<'g>, slope: impl Fn(Val<'g>) -> Result<Val<'g>>) -> Result<Vec<Item<'g>>> {
    let mut operands = op.operands.clone();
    // A few ops keep both `x` and `y`.
    if operands.len() == operand_count(1, order_of(op)) + 1 {
        operands.remove(1);
    }
    at_order(op, 1, &operands, &|kept, gradient| Ok(vec![Some(gradient * slope(kept[0])?)]))
}

fn flat<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    op.ignore(&["decimals"]);
    op.tensors().map(|[gradient]| zeros_like(gradient))
}

pub fn one_if<'g>(condition: Val<'g>, like: Val<'g>) -> Val<'g> {
    condition.cast(like.dtype())
}

fn between(x: Val, low: f64, high: f64) -> Val {
    one_if(x.greater(low).and(x.less(high)), x)
}

fn asin(x: Val) -> Val {
    1.0 / (1.0 - x * x).apply(Sqrt)
}

fn rsqrt(y: Val) -> Val {
    y * y * y * -0.5
}

fn hardswish(x: Val) -> Val {
    x.less(3.0).select(one_if(x.greater(-3.0), x) * (x / 3.0 + 0.5), 1.0)
}

fn silu(x: Val) -> Val {
    let gate = x.apply(Sigmoid);
    gate * (1.0 + x * (1.0 - gate))
}

/// These two keep the first derivative's result, and not its operand. Their slope is a multiple of `y` to this power.
fn root_second_order<'g>(op: &Op<'g>, slope: fn(Val) -> Val, power: f64) -> Result<[Option<Val<'g>>; 2]> {
    let [y, first, seed] = op.operands()?;
    let y = y.tensor()?;
    let seed = seed.tensor()?;
    Ok([first.optional()?.map(|first| first * seed * power / y), Some(seed * slope(y))])
}

fn power<'g>(op: &Op<'g>) -> Result<Vec<Item<'g>>> {
    by_slope(op, |x| Ok(power_slope(x, x.like(op.attr::<f64>("y")?))))
}

/// The second derivative is 0, so the op of that order only applies the slope again.
fn relu<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    op.tensors().map(|[y, gradient]| gradient * one_if(y.greater(0.0), y))
}

/// As for `relu`.
fn clip<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let [x, gradient, low, high] = op.operands()?;
    let x = x.tensor()?;
    Ok(x.at_least(low.scalar(x.dtype())?).and(x.at_most(high.scalar(x.dtype())?)).select(gradient.tensor()?, 0.0))
}

fn leaky<'g>(op: &Op<'g>, is_positive: Val<'g>, gradient: Val<'g>) -> Result<Val<'g>> {
    Ok(is_positive.select(gradient, gradient * op.attr::<f64>("negative_slope")?))
}

/// 1 for a positive `x`, and else a multiple of an exponential, which no positive `x` may overflow.
fn exponential_unit(x: Val, rate: f64, factor: f64) -> Val {
    let is_positive = x.greater(0.0);
    is_positive.select(x.like(1.0), (is_positive.select(x.like(0.0), x) * rate).apply(Exp) * factor)
}

fn elu<'g>(op: &Op<'g>) -> Result<Vec<Item<'g>>> {
    by_slope(op, |x| Ok(exponential_unit(x, 1.0, op.attr("alpha")?)))
}

fn celu<'g>(op: &Op<'g>) -> Result<Vec<Item<'g>>> {
    by_slope(op, |x| Ok(exponential_unit(x, op.attr::<f64>("alpha")?.recip(), 1.0)))
}

fn selu<'g>(op: &Op<'g>) -> Result<Vec<Item<'g>>> {
    let scale: f64 = op.attr("scale")?;
    by_slope(op, |y| Ok(y.greater(0.0).select(y.like(scale), y + scale * op.attr::<f64>("alpha")?)))
}

fn gelu<'g>(op: &Op<'g>) -> Result<Vec<Item<'g>>> {
    const CUBIC: f64 = 0.044715;
    const ROOT_2_OVER_PI: f64 = FRAC_2_SQRT_PI * FRAC_1_SQRT_2;
    by_slope(op, |x| {
        if !op.attr::<bool>("approximate")? {
            let density = (x * x * -0.5).apply(Exp) * (ROOT_2_OVER_PI / 2.0);
            return Ok(((x * FRAC_1_SQRT_2).apply(Erf) + 1.0) * 0.5 + x * density);
        }
        let gate = (x * (x * x * CUBIC + 1.0) * ROOT_2_OVER_PI).apply(Tanh);
        Ok((1.0 + gate + x * tanh(gate) * (x * x * (3.0 * CUBIC) + 1.0) * ROOT_2_OVER_PI) * 0.5)
    })
}

fn hardsigmoid<'g>(op: &Op<'g>) -> Result<Vec<Item<'g>>> {
    op.ignore(&["offset"]);
    by_slope(op, |y| Ok(between(y, 0.0, 1.0) * op.attr::<f64>("slope")?))
}

fn logit<'g>(op: &Op<'g>) -> Result<Vec<Item<'g>>> {
    let margin: f64 = op.attr("eps")?;
    let outside = if margin == 0.0 { f64::NAN } else { 0.0 };
    by_slope(op, |x| Ok(x.less(margin).or(x.greater(1.0 - margin)).select(x.like(outside), 1.0 / (x * (1.0 - x)))))
}

fn mish<'g>(op: &Op<'g>) -> Result<Vec<Item<'g>>> {
    by_slope(op, |x| {
        let soft = x.greater(op.attr::<f64>("lambda")?).select(x, x.apply(Softplus));
        let gate = soft.apply(Tanh);
        Ok(gate + x * tanh(gate) * (1.0 - (-soft).apply(Exp)))
    })
}

fn softplus<'g>(op: &Op<'g>) -> Result<Vec<Item<'g>>> {
    by_slope(op, |x| {
        let scaled = x * op.attr::<f64>("beta")?;
        Ok(scaled.greater(op.attr::<f64>("threshold")?).select(x.like(1.0), scaled.apply(Sigmoid)))
    })
}

fn stanh<'g>(op: &Op<'g>) -> Result<Vec<Item<'g>>> {
    let inner: f64 = op.attr("scale_a")?;
    by_slope(op, |x| Ok(tanh((x * inner).apply(Tanh)) * (inner * op.attr::<f64>("scale_b")?)))
}

fn thresholded_relu<'g>(op: &Op<'g>) -> Result<Vec<Item<'g>>> {
    op.ignore(&["value"]);
    by_slope(op, |x| Ok(one_if(x.greater(op.attr::<f64>("threshold")?), x)))
}
