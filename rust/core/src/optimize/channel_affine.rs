//! Folds a bias, a batch norm or a constant scale into the convolution before it. The new weights are recipes, which
//! are computed only while they are written.

use crate::rewrite::prelude::*;

/// Folds a bias, a batch norm or a factor for each channel into the convolution before it.
pub fn fold_into_convolution(step: NodeRef) -> Planned {
    let found = step.each_order().find_map(|[x, operand]| Some((x.made_by::<Convolution>()?, operand)));
    let (conv, operand) = found.ok_or(Skip("the input is not a convolution"))?;
    require(conv.result().uses() == 1, "the convolution has other users")?;
    let channels = conv.result().known_size(1).map_err(|_| Skip("the number of channels is unknown"))?;
    require(
        step.operands().filter(|operand| !operand.is_stored()).count() == 1,
        "the operand is computed at run time",
    )?;
    if step.op != BatchNormalization {
        let shape = operand.ty().shape.unwrap_or_default();
        let rank = conv.result().rank().unwrap_or(0);
        let suits = |(from_back, &size): (usize, &Extent)| {
            size == Extent::Known(1) || (from_back + 2 == rank && size == Extent::Known(channels))
        };
        let is_per_channel = shape.len() <= rank && shape.iter().rev().enumerate().all(suits);
        require(is_per_channel, "the operand is not one value for each channel")?;
    }
    require(conv.bias().is_none_or(Val::is_stored), "the bias is computed at run time")?;
    if !matches!(step.op, Add | Sub) {
        require(conv.weight().is_stored(), "the filter is computed at run time")?;
        require(conv.weight().uses() == 1, "another node shares the filter")?;
        require(conv.weight().dtype() == DType::F32, "a scaled filter may leave the range of its type")?;
        let is_finite = |value: f64| if step.op == Div { value.recip().is_finite() } else { value.is_finite() };
        require(operand.as_constant().is_none_or(|known| known.floats().all(is_finite)), "the factor is not finite")?;
    }
    plan(move || Ok(folded(&conv, &step, operand, channels)))
}

fn folded<'g>(conv: &Convolution<'g>, step: &NodeRef<'g>, operand: Val<'g>, channels: i64) -> Val<'g> {
    let g = conv.g;
    let bias = conv.bias();
    let each = || operand.flatten().expand(g.ints(&[channels]));
    let (factors, bias) = match (step.op, step.view::<BatchNormalization>()) {
        (Add, _) => (None, Some(bias.map_or_else(each, |bias| bias + each()))),
        (Sub, _) => (None, Some(bias.map_or_else(|| -each(), |bias| bias - each()))),
        (_, Some(norm)) => {
            let [scale, shift, mean, variance] =
                [norm.scale(), norm.bias(), norm.mean(), norm.variance()].map(|statistic| statistic.cast(DType::F32));
            let factors = scale / (variance + norm.epsilon()).apply(Sqrt);
            (Some(factors), Some(bias.map_or_else(|| shift - mean * factors, |bias| (bias - mean) * factors + shift)))
        }
        (op, None) => {
            let factors = if op == Div { 1.0 / each() } else { each() };
            (Some(factors), bias.map(|bias| bias * factors))
        }
    };
    let filter = factors.map_or(conv.weight(), |factors| scaled_filter(conv, factors));
    conv.rebuild([Some(conv.x()), Some(filter), bias]).typed([conv.result().ty()]).emit()
}

fn scaled_filter<'g>(conv: &Convolution<'g>, factors: Val<'g>) -> Val<'g> {
    let filter = conv.weight();
    let groups = conv.group();
    let shape: Vec<i64> = filter.fixed_shape().into_iter().flatten().map(|size| size as i64).collect();
    let by_output = match conv.op {
        Conv => filter.reshape(&[shape[0], -1]) * factors.reshape(&[-1, 1]),
        // Its filter is [inputs, outputs / groups, kernel...].
        _ => filter.reshape(&[groups, shape[0] / groups, shape[1], -1]) * factors.reshape(&[groups, 1, -1, 1]),
    };
    by_output.reshape(&shape)
}
