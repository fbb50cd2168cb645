//! Activation functions.

use super::elementary::unary;
use super::masked_rows::with_masked_rows_even;
use super::operands::{Along, only};
use super::random::uniform_like;
use crate::lower::exact_near_zero::floored_logits;
use crate::lower::ops::windows::from_lowest_float32;
use crate::lower::prelude::*;

const STEPS: &str = "under 1e-6, Paddle's result falls to 0 in steps; the file follows them only where a logarithm, a \
    division or the like reads it";

pub const OPS: &[Row] = rows! {
    "relu" => |op| only(op).map(relu);
    "relu6" => |op| Ok(only(op)?.clip(0.0, 6.0));
    "leaky_relu" => leaky_relu;
    "prelu" => prelu;
    "rrelu" => rrelu;
    "thresholded_relu" => thresholded_relu;
    "elu" => |op| with_alpha(op, Elu, op.attr("alpha")?);
    "celu" => celu;
    "selu" => selu;
    "gelu" => gelu;
    "sigmoid" => |op| unary(op, Sigmoid);
    "logsigmoid" => |op| only(op).map(logsigmoid);
    "hardsigmoid" => hardsigmoid;
    "logit" => logit;
    "silu" => |op| only(op).map(silu);
    "swish" => |op| only(op).map(silu);
    "swiglu" => swiglu;
    "hardswish" => |op| unary(op, HardSwish);
    "mish" => mish, STEPS;
    "tanh" => |op| unary(op, Tanh);
    "stanh" => |op| Ok((only(op)? * op.attr::<f64>("scale_a")?).apply(Tanh) * op.attr::<f64>("scale_b")?);
    "hardtanh" => |op| Ok(only(op)?.clip(op.attr::<f64>("t_min")?, op.attr::<f64>("t_max")?));
    "tanh_shrink" => |op| only(op).map(|x| x - x.apply(Tanh));
    "softshrink" => softshrink;
    "hardshrink" => hardshrink;
    "softplus" => softplus, STEPS;
    "soft_relu" => soft_relu;
    "softsign" => |op| unary(op, Softsign);
    "softmax" => |op| shares(op, 1.0, |x, axis| Ok(with_masked_rows_even(x, axis)?.softmax(axis))),
        "goes down to 0, where Paddle stops at about 1e-28, unless a logarithm, a division or the like reads it; a row with inf or NaN in it gives NaN, as in Paddle's scalar kernel";
    "log_softmax" => |op| shares(op, 0.0, |x, axis| Ok(log_softmax(x, axis)));
    "maxout" => maxout;
};

/// From here on, softplus differs from its argument by less than float32 resolves.
const SOFTPLUS_IS_LINEAR: f64 = 15.0;

fn with_alpha<'g>(op: &Op<'g>, node: OpType, alpha: f64) -> Result<Val<'g>> {
    Ok(op.g.node(node, [only(op)?]).alpha(alpha).emit())
}

/// Paddle keeps what is greater than 0, so a NaN gives 0. Runtimes fuse only `Relu` into the layer before it.
pub fn relu(x: Val) -> Val {
    x.guard(Hazards::NAN, x.apply(Relu), || x.graph().node(ThresholdedRelu, [x]).alpha(0.0).emit())
}

/// Paddle takes the larger of `x` and `x * slope`, so a slope of 0 leaves minus infinity as it is.
fn leaky_relu<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let x = only(op)?;
    let slope = op.attr("negative_slope")?;
    let plain = with_alpha(op, LeakyRelu, slope)?;
    if slope != 0.0 {
        return Ok(plain);
    }
    Ok(x.guard(Hazards::NEG_INF, plain, || x.less(x.dtype().lowest()).select(x, plain)))
}

fn prelu<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let [x, slope] = op.tensors()?;
    let is_last = op.is_channels_last("data_format")?;
    let slope = match op.choice("mode", &[("all", None), ("channel", Some(false)), ("element", Some(true))])? {
        None => slope.reshape(&[1][..x.rank()?.min(1)]),
        Some(false) => slope.along_axis_of(x, if is_last { -1 } else { 1 })?,
        Some(true) => slope.reshape_to(x.dims()?.get(1..).unwrap_or_default()),
    };
    Ok(op.g.node(PRelu, [x, slope.cast(x.dtype())]).emit())
}

fn rrelu<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let x = only(op)?;
    let lower = op.attr::<f64>("lower")?;
    let upper = op.attr::<f64>("upper")?;
    if op.attr("is_test")? {
        return with_alpha(op, LeakyRelu, (lower + upper) / 2.0);
    }
    Ok(x.less(0).select(x * (uniform_like(x) * (upper - lower) + lower), x))
}

fn thresholded_relu<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let x = only(op)?;
    let threshold = op.attr::<f64>("threshold")?;
    // Paddle multiplies by masks, so NaN stays, and minus infinity becomes one.
    Ok(x.at_most(threshold).select(x * 0.0 + op.attr::<f64>("value")?, x))
}

fn celu<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let x = only(op)?;
    let alpha = op.attr::<f64>("alpha")?;
    if alpha > 0.0 {
        return with_alpha(op, Celu, alpha);
    }
    Ok(x.less(0).select(((x / alpha).apply(Exp) - 1.0) * alpha, x))
}

fn selu<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let alpha = op.attr::<f64>("alpha")?;
    let scale = op.attr::<f64>("scale")?;
    Ok(op.g.node(Selu, [only(op)?]).alpha(alpha).gamma(scale).emit())
}

fn gelu<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let form = if op.attr("approximate")? { Approximation::Tanh } else { Approximation::None };
    Ok(op.g.node(Gelu, [only(op)?]).approximate(form).emit())
}

fn hardsigmoid<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let slope = op.attr::<f64>("slope")?;
    let offset = op.attr::<f64>("offset")?;
    Ok(op.g.node(HardSigmoid, [only(op)?]).alpha(slope).beta(offset).emit())
}

fn logit<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let x = only(op)?;
    let margin = op.attr::<f64>("eps")?;
    let p = if margin == 0.0 { x } else { x.min(1.0 - margin).max(margin) };
    Ok((p / (1.0 - p)).apply(Log))
}

fn silu(x: Val) -> Val {
    x * x.apply(Sigmoid)
}

fn swiglu<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let [x, y] = op.operands()?;
    let x = x.tensor()?;
    if let Some(y) = y.optional()? {
        return Ok(gated(x, y));
    }
    let halves = x.split(-1, &[x.dim(-1)? / 2; 2]);
    Ok(gated(halves[0], halves[1]))
}

/// Paddle multiplies first, so a product that overflows stays infinite, or becomes NaN.
fn gated<'g>(x: Val<'g>, y: Val<'g>) -> Val<'g> {
    let product = x * y;
    product.guard(Hazards::INFINITE, silu(x) * y, || product / ((-x).apply(Exp) + 1.0))
}

fn softplus_up_to(x: Val, threshold: f64) -> Val {
    if threshold >= SOFTPLUS_IS_LINEAR { x.apply(Softplus) } else { x.greater(threshold).select(x, x.apply(Softplus)) }
}

fn softplus<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let beta = op.attr::<f64>("beta")?;
    Ok(softplus_up_to(only(op)? * beta, op.attr("threshold")?) / beta)
}

fn soft_relu<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let bound = op.attr::<f64>("threshold")?;
    Ok(only(op)?.clip(-bound, bound).apply(Softplus))
}

fn mish<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let x = only(op)?;
    let threshold = op.attr::<f64>("lambda")?;
    Ok(if threshold >= SOFTPLUS_IS_LINEAR { x.apply(Mish) } else { x * softplus_up_to(x, threshold).apply(Tanh) })
}

/// Paddle multiplies by masks, so NaN stays, and an infinity becomes one.
fn softshrink<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let x = only(op)?;
    let threshold = op.attr::<f64>("threshold")?;
    ensure!(threshold >= 0.0, attribute, "`threshold` is negative");
    Ok(x - x.clip(-threshold, threshold) + x * 0.0)
}

/// Unlike ONNX's `Shrink`, Paddle keeps the threshold itself. It multiplies by a mask, so a zero keeps the sign.
fn hardshrink<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let x = only(op)?;
    Ok(x * x.apply(Abs).at_least(op.attr::<f64>("threshold")?).cast(x.dtype()))
}

pub fn log_softmax(x: Val, axis: i64) -> Val {
    x.graph().node(LogSoftmax, [floored_logits(x, axis)]).axis(axis).emit()
}

/// Paddle's own formula, for its roundings near 0 and its NaN at minus infinity.
fn logsigmoid(x: Val) -> Val {
    let shift = (-x).max(0.0);
    -shift - ((-shift).apply(Exp) + (-x - shift).apply(Exp)).apply(Log)
}

fn maxout<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let Along { x, axis, .. } = Along::of(op)?;
    let groups = op.attr::<i64>("groups")?;
    ensure!(groups > 0, attribute, "`groups` is {groups}");
    let mut dims = x.dims()?;
    dims.splice(axis as usize..=axis as usize, [x.dim(axis)? / groups, Dim::Known(groups)]);
    Ok(from_lowest_float32(x, x.reshape_to(&dims).reduce(ReduceMax, &[axis + 1], false)))
}

/// Paddle does not read a tensor without axes, so an infinity there gives no NaN.
fn shares<'g>(op: &Op<'g>, of_scalar: f64, along: fn(Val<'g>, i64) -> Result<Val<'g>>) -> Result<Val<'g>> {
    let x = only(op)?;
    let rows = Along::of(op)?;
    Ok(if x.rank()? == 0 { x.like(of_scalar) } else { along(rows.x, rows.axis)? })
}
