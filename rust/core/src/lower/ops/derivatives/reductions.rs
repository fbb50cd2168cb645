//! The derivatives of sums, extremes, norms and softmax.

use super::elementwise::one_if;
use super::moves::Role::{Constant, Gradient, Input};
use super::moves::by_forward;
use super::reverse::{spread, with_axes_kept};
use crate::lower::ops::math::reduced_axes;
use crate::lower::prelude::*;

const CONSTANT_AXES: &str = "constant axes";

pub const OPS: &[Row] = rows! {
    "sum_grad" => |op| sum(op, false), CONSTANT_AXES;
    "mean_grad" => |op| sum(op, true), CONSTANT_AXES;
    "mean_all_grad" => |op| op.tensors().and_then(|[x, gradient]| spread_mean(gradient, x, &reduced_axes(op, x, &[])?));
    "cumsum_grad" => |op| by_forward(op, &[Input, Gradient, Constant]);
    "max_grad" => |op| by_slope(op, extreme), CONSTANT_AXES;
    "min_grad" => |op| by_slope(op, extreme), CONSTANT_AXES;
    "amax_grad" => |op| by_slope(op, extreme);
    "amin_grad" => |op| by_slope(op, extreme);
    "prod_grad" => |op| by_slope(op, |x, y, _| Ok(y / x)), CONSTANT_AXES;
    "logsumexp_grad" => |op| by_slope(op, |x, y, _| Ok((x - y).apply(Exp)));
    "frobenius_norm_grad" => |op| by_slope(op, |x, y, _| Ok(x / (y + 1e-12))), CONSTANT_AXES;
    "p_norm_grad" => p_norm, "a finite order above 0";
    "layer_norm_grad" => layer_norm;
    "softmax_grad" => softmax;
    "log_softmax_grad" => log_softmax;
};

fn spread_mean<'g>(gradient: Val<'g>, x: Val<'g>, axes: &[i64]) -> Result<Val<'g>> {
    let count = Dim::product(&axes.iter().map(|&axis| x.dim(axis)).collect::<Result<Vec<_>>>()?);
    spread(gradient / count.scalar(x.graph()).cast(gradient.dtype()), x, axes)
}

fn sum<'g>(op: &Op<'g>, is_mean: bool) -> Result<Val<'g>> {
    op.ignore(&["keepdim"]);
    let [x, gradient, axes] = op.operands()?;
    let x = x.tensor()?;
    let gradient = gradient.tensor()?.cast(x.dtype());
    let axes = reduced_axes(op, x, &axes.ints("the axes")?)?;
    if is_mean { spread_mean(gradient, x, &axes) } else { spread(gradient, x, &axes) }
}

/// `slope` takes the input, the result with its axes kept, and those axes.
fn by_slope<'g>(op: &Op<'g>, slope: impl Fn(Val<'g>, Val<'g>, &[i64]) -> Result<Val<'g>>) -> Result<Val<'g>> {
    let axes = match op.operands.get(3) {
        Some(axes) => axes.ints("the axes")?,
        None => op.attr("axis")?,
    };
    over_axes(op, &axes, slope)
}

fn over_axes<'g>(
    op: &Op<'g>,
    axes: &[i64],
    slope: impl Fn(Val<'g>, Val<'g>, &[i64]) -> Result<Val<'g>>,
) -> Result<Val<'g>> {
    op.ignore(&["keepdim", "keep_dim"]);
    let [x, y, gradient, ..] = &op.operands[..] else { return Err(Problem::operand("the op lacks an operand")) };
    let x = x.tensor()?;
    let axes = reduced_axes(op, x, axes)?;
    let slope = slope(x, with_axes_kept(y.tensor()?, x, &axes)?, &axes)?;
    Ok(with_axes_kept(gradient.tensor()?, x, &axes)? * slope)
}

/// Equal extremes share the gradient.
fn extreme<'g>(x: Val<'g>, y: Val<'g>, axes: &[i64]) -> Result<Val<'g>> {
    let marks = one_if(x.equal(y), x);
    Ok(marks / marks.reduce(ReduceSum, axes, true))
}

fn p_norm<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let order: f64 = op.attr("porder")?;
    let epsilon: f64 = op.attr("epsilon")?;
    ensure!(
        order > 0.0 && order.is_finite(),
        unsupported,
        "the derivative of a norm of order {order} is not converted"
    );
    let axis = [op.attr("axis")?];
    over_axes(op, if op.attr("asvector")? { &[] } else { &axis }, |x, y, _| {
        Ok(x.apply(Sign) * x.apply(Abs).with(Pow, order - 1.0) * (y + epsilon).with(Pow, 1.0 - order))
    })
}

fn layer_norm<'g>(op: &Op<'g>) -> Result<[Val<'g>; 3]> {
    let [x, scale, _, _, _, gradient] = op.operands()?;
    let [x, gradient] = [x.tensor()?, gradient.tensor()?];
    let first = x.axis(op.attr("begin_norm_axis")?)?;
    let axes: Vec<i64> = (0..x.rank()? as i64).collect();
    let (outer, inner) = axes.split_at(first);
    let mean = |val: Val<'g>| val.reduce(ReduceMean, inner, true);
    let centred = x - mean(x);
    let deviation = (mean(centred * centred) + op.attr::<f64>("epsilon")?).apply(Sqrt);
    let normalised = centred / deviation;
    let sizes = &x.dims()?[first..];
    let scaled = scale.optional()?.map_or(gradient, |scale| gradient * scale.reshape_to(sizes));
    let along_x = (scaled - mean(scaled) - normalised * mean(scaled * normalised)) / deviation;
    let total = |val: Val<'g>| val.reduce(ReduceSum, outer, false).flatten();
    Ok([along_x, total(gradient * normalised), total(gradient)])
}

fn sum_along<'g>(op: &Op<'g>, x: Val<'g>) -> Result<Val<'g>> {
    Ok(x.reduce(ReduceSum, &reduced_axes(op, x, &[op.attr("axis")?])?, true))
}

fn softmax<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let [y, gradient] = op.tensors()?;
    Ok((gradient - sum_along(op, gradient * y)?) * y)
}

fn log_softmax<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let [y, gradient] = op.tensors()?;
    Ok(gradient - y.apply(Exp) * sum_along(op, gradient)?)
}
