//! Loss functions, which models also use to score their own output.

use super::activations::log_softmax;
use super::masked_rows::with_masked_rows_even;
use super::operands::all_axes;
use super::order::take;
use crate::lower::prelude::*;

pub const OPS: &[Row] = rows! {
    "cross_entropy_with_softmax" => cross_entropy;
    "nll_loss" => nll_loss;
    "bce_loss" => bce_loss;
    "sigmoid_cross_entropy_with_logits" => sigmoid_cross_entropy;
    "log_loss" => log_loss;
    "kldiv_loss" => kldiv_loss;
    "huber_loss" => huber_loss;
    "label_smooth" => label_smooth;
};

fn total(x: Val) -> Result<Val> {
    Ok(x.reduce(ReduceSum, &all_axes(x)?, false))
}

/// Which labels count, and the labels with class 0 in place of the others.
fn classes<'g>(op: &Op<'g>, labels: Val<'g>) -> Result<(Val<'g>, Val<'g>)> {
    let labels = labels.cast(DType::I64);
    let counts = !labels.equal(op.attr::<i64>("ignore_index")?);
    Ok((counts, counts.select(labels, 0)))
}

fn cross_entropy<'g>(op: &Op<'g>) -> Result<[Val<'g>; 2]> {
    /// Paddle's stand-in for the logarithm of 0.
    const LOG_OF_ZERO: f64 = -1e20;
    op.ignore(&["numeric_stable_mode", "ignore_index"]);
    let [x, labels] = op.tensors()?;
    let axis = x.axis(op.attr("axis")?)? as i64;
    let (chances, logs) = if op.attr("use_softmax")? {
        let logits = with_masked_rows_even(x, axis)?;
        (logits.softmax(axis), log_softmax(logits, axis))
    } else {
        (x, x.apply(Log).max(LOG_OF_ZERO))
    };
    if op.attr("soft_label")? {
        return Ok([chances, -(labels.cast(x.dtype()) * logs).reduce(ReduceSum, &[axis], true)]);
    }
    let (counts, classes) = classes(op, labels)?;
    Ok([chances, counts.select(-take(logs, axis, classes), 0)])
}

fn nll_loss<'g>(op: &Op<'g>) -> Result<[Val<'g>; 2]> {
    let [logs, labels, weights] = op.operands()?;
    let logs = logs.tensor()?;
    let (counts, classes) = classes(op, labels.tensor()?)?;
    let weights = counts.select(weights.optional()?.map_or(logs.like(1), |weights| weights.gather(0, classes)), 0);
    let losses = counts.select(-take(logs, 1, classes.unsqueeze(&[1])).squeeze(&[1]) * weights, 0);
    let sum = total(losses)?;
    let weight = total(weights)?;
    let mean = weight.equal(0).select(sum, sum / weight);
    op.choice("reduction", &[("none", [losses, logs.like(0)]), ("sum", [sum, weight]), ("mean", [mean, weight])])
}

fn bce_loss<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let [p, label] = op.tensors()?;
    let bounded_log = |x: Val<'g>| x.apply(Log).max(-100.0);
    Ok((label - 1.0) * bounded_log(1.0 - p) - label * bounded_log(p))
}

fn sigmoid_cross_entropy<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let [x, label, positive_weight] = op.operands()?;
    let x = x.tensor()?;
    let label = label.tensor()?;
    let (counts, _) = classes(op, label)?;
    let losses = match positive_weight.optional()? {
        Some(weight) => (1.0 - label) * x + weight * (-x).apply(Softplus),
        None => x.max(0.0) - x * label + (-x.apply(Abs)).apply(Softplus),
    };
    let losses = counts.select(losses, 0);
    Ok(if op.attr("normalize")? { losses / total(counts.cast(x.dtype()))?.max(1e-5) } else { losses })
}

fn log_loss<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let [p, label] = op.tensors()?;
    let epsilon = op.attr::<f64>("epsilon")?;
    Ok((label - 1.0) * (1.0 - p + epsilon).apply(Log) - label * (p + epsilon).apply(Log))
}

fn kldiv_loss<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let [x, target] = op.tensors()?;
    let losses = if op.attr("log_target")? {
        target.apply(Exp) * (target - x)
    } else {
        target.at_most(0).select(x.like(0), target * (target.apply(Log) - x))
    };
    let sum = total(losses)?;
    let mean = losses.reduce(ReduceMean, &all_axes(losses)?, false);
    let batch = x.dims()?.first().map_or(x.like(1), |size| size.scalar(op.g).cast(x.dtype()));
    op.choice("reduction", &[("none", losses), ("sum", sum), ("mean", mean), ("batchmean", sum / batch)])
}

fn huber_loss<'g>(op: &Op<'g>) -> Result<[Val<'g>; 2]> {
    let [x, label] = op.tensors()?;
    let delta = op.attr::<f64>("delta")?;
    let residual = label - x;
    let distance = (label - x).apply(Abs);
    Ok([distance.greater(delta).select((distance - delta / 2.0) * delta, residual * residual * 0.5), residual])
}

/// Paddle works out the two shares in float32, whatever the labels' type.
fn label_smooth<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let [label, prior] = op.operands()?;
    let label = label.tensor()?;
    let epsilon = op.g.scalar(DType::F32, op.attr("epsilon")?);
    let kept = label * (1.0 - epsilon).cast(label.dtype());
    let spread = match prior.optional()? {
        Some(prior) => prior.flatten() * epsilon.cast(label.dtype()),
        None => (epsilon / label.dim(-1)?.scalar(op.g).cast(DType::F32)).cast(label.dtype()),
    };
    Ok(kept + spread)
}
