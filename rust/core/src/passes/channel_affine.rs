//! Folds a bias, a batch norm or a constant scale into the convolution before it. The new weights are recipes, which
//! are computed only while they are written.

use super::{Checked, Skip, require};
use crate::graph::{Extent, NodeRef, Val};
use crate::tensor::DType;

pub struct Fold<'g> {
    conv: NodeRef<'g>,
    step: NodeRef<'g>,
    /// The step's other operand, unless it is a batch norm.
    operand: Val<'g>,
    channels: i64,
}

pub fn check<'g>(step: &NodeRef<'g>) -> Checked<Fold<'g>> {
    let positions: &[usize] = match &*step.op {
        "Add" | "Mul" => &[0, 1],
        "Sub" | "Div" | "BatchNormalization" => &[0],
        _ => return Err(Skip("not an affine step")),
    };
    let is_conv = |node: &NodeRef| matches!(&*node.op, "Conv" | "ConvTranspose");
    let found = positions.iter().find_map(|&at| Some((step.arg(at).producer().filter(is_conv)?, step.arg(1 - at))));
    let (conv, operand) = found.ok_or(Skip("the input is not a convolution"))?;
    require(conv.result().uses() == 1, "the convolution has other users")?;
    let channels = conv.result().known_size(1).map_err(|_| Skip("the number of channels is unknown"))?;
    if step.op == "BatchNormalization" {
        require(
            step.args().iter().flatten().skip(1).all(|own| own.is_stored()),
            "the operand is computed at run time",
        )?;
    } else {
        require(operand.is_stored(), "the operand is computed at run time")?;
        let (shape, rank) = (operand.ty().shape.unwrap_or_default(), conv.result().rank().unwrap_or(0));
        let suits = |(from_back, &size): (usize, &Extent)| {
            size == Extent::Known(1) || (from_back + 2 == rank && size == Extent::Known(channels))
        };
        require(
            shape.len() <= rank && shape.iter().rev().enumerate().all(suits),
            "the operand is not one value for each channel",
        )?;
    }
    require(conv.optional(2).is_none_or(Val::is_stored), "the bias is computed at run time")?;
    if !matches!(&*step.op, "Add" | "Sub") {
        require(conv.arg(1).is_stored(), "the filter is computed at run time")?;
        require(conv.arg(1).uses() == 1, "another node shares the filter")?;
        require(conv.arg(1).dtype() == DType::F32, "a scaled filter may leave the range of its type")?;
        let is_finite = |value: f64| if step.op == "Div" { value.recip().is_finite() } else { value.is_finite() };
        require(operand.as_constant().is_none_or(|known| known.floats().all(is_finite)), "the factor is not finite")?;
    }
    Ok(Fold { conv, step: step.clone(), operand, channels })
}

pub fn fold(Fold { conv, step, operand, channels }: Fold) -> Val {
    let (g, bias) = (conv.g, conv.optional(2));
    let each = || operand.flatten().expand(g.ints(&[channels]));
    let (factors, bias) = match &*step.op {
        "Add" => (None, Some(bias.map_or_else(each, |bias| bias + each()))),
        "Sub" => (None, Some(bias.map_or_else(|| -each(), |bias| bias - each()))),
        "BatchNormalization" => {
            let [scale, shift, mean, variance] = [1, 2, 3, 4].map(|at| step.arg(at).cast(DType::F32));
            let factors = scale / (variance + f64::from(step.attrs.float("epsilon").unwrap_or(1e-5))).apply("Sqrt");
            (Some(factors), Some(bias.map_or_else(|| shift - mean * factors, |bias| (bias - mean) * factors + shift)))
        }
        op => {
            let factors = if op == "Div" { 1.0 / each() } else { each() };
            (Some(factors), bias.map(|bias| bias * factors))
        }
    };
    let filter = factors.map_or(conv.arg(1), |factors| scaled_filter(&conv, factors));
    conv.rebuild([conv.optional(0), Some(filter), bias]).typed([conv.result().ty()]).emit()
}

fn scaled_filter<'g>(conv: &NodeRef<'g>, factors: Val<'g>) -> Val<'g> {
    let (filter, groups) = (conv.arg(1), conv.attrs.int("group").unwrap_or(1));
    let shape: Vec<i64> = filter.fixed_shape().into_iter().flatten().map(|size| size as i64).collect();
    let by_output = match &*conv.op {
        "Conv" => filter.reshape(&[shape[0], -1]) * factors.reshape(&[-1, 1]),
        // Its filter is [inputs, outputs / groups, kernel...].
        _ => filter.reshape(&[groups, shape[0] / groups, shape[1], -1]) * factors.reshape(&[groups, 1, -1, 1]),
    };
    by_output.reshape(&shape)
}
