//! Layers that normalise their input.

use super::operands::{Along, all_axes, only, widened};
use crate::lower::prelude::*;

const FIXED_STATISTICS: &str = "in training mode, refused if another op reads the running statistics";

pub const OPS: &[Row] = rows! {
    "batch_norm" => batch_norm, FIXED_STATISTICS;
    "sync_batch_norm" => batch_norm, FIXED_STATISTICS;
    "layer_norm" => layer_norm;
    "group_norm" => group_norm;
    "instance_norm" => instance_norm;
    "rms_norm" => rms_norm;
    "fused_rms_norm_ext" => |op| op.tensors().and_then(|[x, scale]| root_mean_square(op, x, -1, Some(scale)));
    "fused_rms_norm_quant" => fused_rms_norm, "without a quantised result";
    "lrn" => local_response_norm;
    "affine_channel" => affine_channel;
};

/// The mean and the biased variance.
fn moments<'g>(x: Val<'g>, axes: &[i64], keep: bool) -> [Val<'g>; 2] {
    let centred = x - x.reduce(ReduceMean, axes, true);
    [x, centred * centred].map(|terms| terms.reduce(ReduceMean, axes, keep))
}

/// A parameter in the type of `x` and the shape `dims`; `neutral` everywhere if it is absent.
fn parameter<'g>(item: &Item<'g>, x: Val<'g>, dims: &[Dim<'g>], neutral: f64) -> Result<Val<'g>> {
    Ok(match item.optional()? {
        Some(given) if given.rank()? == dims.len() => given.cast(x.dtype()),
        Some(given) => given.cast(x.dtype()).reshape_to(dims),
        None => x.graph().fill(x.graph().sizes(dims), x.like(neutral)),
    })
}

fn with_channels_first<'g>(op: &Op<'g>, x: Val<'g>, layer: impl Fn(Val<'g>) -> Result<Val<'g>>) -> Result<Val<'g>> {
    if op.is_channels_last("data_format")? { layer(x.move_axis(-1, 1)?)?.move_axis(1, -1) } else { layer(x) }
}

fn batch_norm<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    op.ignore(&["momentum"]);
    let [x, mean, variance, scale, bias] = op.operands()?;
    let x = x.tensor()?;
    let mean = mean.tensor()?;
    let variance = variance.tensor()?;
    let epsilon = op.attr::<f64>("epsilon")?;
    let is_test = op.attr::<bool>("is_test")?;
    let is_trainable = op.attr::<bool>("trainable_statistics")?;
    let uses_stored = op.attr::<bool>("use_global_stats")? || (is_test && !is_trainable);
    // A half float has float32 statistics, which may not fit in it.
    let normalized = with_channels_first(op, x.cast(mean.dtype()), |x| {
        let channels = [mean.dim(0)?];
        let scale = parameter(scale, x, &channels, 1.0)?;
        let bias = parameter(bias, x, &channels, 0.0)?;
        if !uses_stored && x.rank()? > 2 && x.dim(0)?.is(1) {
            return by_instance(x, scale, bias, epsilon);
        }
        let others = Along::new(x, 1)?.other_axes()?;
        let [mean, variance] = if uses_stored { [mean, variance] } else { moments(x, &others, false) };
        Ok(op.g.node(BatchNormalization, [x, scale, bias, mean, variance]).epsilon(epsilon).emit())
    })?;
    Ok(normalized.cast(x.dtype()))
}

fn layer_norm<'g>(op: &Op<'g>) -> Result<Vec<Item<'g>>> {
    let [x, scale, bias] = op.operands()?;
    let x = x.tensor()?;
    let first = x.axis(op.attr("begin_norm_axis")?)?;
    let axes = &all_axes(x)?[first..];
    let dims = &x.dims()?[first..];
    let bias = bias.optional()?.map(|_| parameter(bias, x, dims, 0.0)).transpose()?;
    let node = op.g.node(LayerNormalization, [Some(x), Some(parameter(scale, x, dims, 1.0)?), bias]);
    let normalized = node.axis(-(axes.len() as i64)).epsilon(op.attr::<f64>("epsilon")?).emit();
    let statistics = (op.is_used(1) || op.is_used(2)).then(|| moments(widened(x), axes, false));
    Ok([normalized].into_iter().chain(statistics.into_iter().flatten()).map(Item::from).collect())
}

fn instance_norm<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let [x, scale, bias] = op.operands()?;
    let x = x.tensor()?;
    let channels = [x.dim(1)?];
    by_instance(x, parameter(scale, x, &channels, 1.0)?, parameter(bias, x, &channels, 0.0)?, op.attr("epsilon")?)
}

/// A runtime folds the mean into the bias, and so loses the bias's digits where a large element is its own mean.
fn by_instance<'g>(x: Val<'g>, scale: Val<'g>, bias: Val<'g>, epsilon: f64) -> Result<Val<'g>> {
    if x.dims()?.iter().skip(2).all(|size| size.is(1)) && epsilon > 0.0 {
        return (x * 0.0).scale_and_shift(1, Some(scale), Some(bias));
    }
    Ok(x.graph().node(InstanceNormalization, [x, scale, bias]).epsilon(epsilon).emit())
}

fn group_norm<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let [x, scale, bias] = op.operands()?;
    let groups = op.attr::<i64>("groups")?;
    ensure!(groups > 0, attribute, "`groups` is {groups}");
    with_channels_first(op, x.tensor()?, |x| {
        let node = op.g.node(GroupNorm, [Some(x), scale.optional()?, bias.optional()?]).num_groups(groups);
        Ok(node.epsilon(op.attr::<f64>("epsilon")?).emit())
    })
}

/// Unlike ONNX's, Paddle's `alpha` weighs the sum of the squares and not their mean.
fn local_response_norm<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    op.ignore(&["is_test"]);
    let size = op.attr::<i64>("n")?;
    ensure!(size % 2 == 1, attribute, "`n` is {size}; expected a positive odd number");
    let alpha = op.attr::<f64>("alpha")? * size as f64;
    let beta = op.attr::<f64>("beta")?;
    let bias = op.attr::<f64>("k")?;
    with_channels_first(op, only(op)?, |x| Ok(op.g.node(LRN, [x]).size(size).alpha(alpha).beta(beta).bias(bias).emit()))
}

fn affine_channel<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let [x, scale, bias] = op.operands()?;
    x.tensor()?.scale_and_shift(
        if op.is_channels_last("data_layout")? { -1 } else { 1 },
        scale.optional()?,
        bias.optional()?,
    )
}

fn root_mean_square<'g>(op: &Op<'g>, x: Val<'g>, first_axis: i64, scale: Option<Val<'g>>) -> Result<Val<'g>> {
    let first = x.axis(first_axis)?;
    let dtype = op.result_dtype(0)?;
    let scale = scale.map(|scale| parameter(&scale.into(), op.g.scalar(dtype, 1.0), &x.dims()?[first..], 1.0));
    let node = op.g.node(RmsNorm, [Some(x), scale.transpose()?]).axis(first as i64);
    Ok(node.epsilon(op.attr::<f64>("epsilon")?).to(dtype).emit())
}

fn rms_norm<'g>(op: &Op<'g>) -> Result<Vec<Item<'g>>> {
    // Before Paddle 3.3, the fused op had this name.
    let Ok([x, scale]) = op.operands() else { return fused_rms_norm(op) };
    let axes = op.attr::<Vec<i64>>("normalized_shape")?.len().max(1);
    Ok(vec![root_mean_square(op, x.tensor()?, -(axes as i64), scale.optional()?)?.into()])
}

/// Also gives the sum that it normalises.
fn fused_rms_norm<'g>(op: &Op<'g>) -> Result<Vec<Item<'g>>> {
    ensure!(op.attr::<f64>("quant_scale")? <= 0.0, unsupported, "a quantised result is not converted");
    op.ignore(&["quant_round_type", "quant_max_bound", "quant_min_bound"]);
    let [x, bias, residual, scale, shift] = op.operands()?;
    let first_axis = op.attr("begin_norm_axis")?;
    let plus = |x: Val<'g>, term: &Item<'g>| term.optional().map(|term| term.map_or(x, |term| x + term));
    // The kernel adds the bias only together with a residual.
    let sum = if residual.optional()?.is_some() { plus(plus(x.tensor()?, residual)?, bias)? } else { x.tensor()? };
    Ok(vec![plus(root_mean_square(op, sum, first_axis, scale.optional()?)?, shift)?.into(), sum.into()])
}
