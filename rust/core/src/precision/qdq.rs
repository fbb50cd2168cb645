//! Inserts the QDQ pairs, with int8 weights and int32 biases.

use super::propagation::{ActivationParams, IntegerLayer, QdqLayout, QuantScheme, can_be_rebuilt};
use crate::ir::tensor::Tensor;
use crate::problem::Problem;
use crate::rewrite::prelude::*;

/// The largest quantised bias, which leaves the other half of an int32 to the sum.
const LARGEST_BIAS: f64 = (1 << 30) as f64;

/// To keep a sum takes time that grows with the square of this.
const LARGEST_WINDOW: usize = 256;

/// Quantises a node's weights, and passes its result through a QDQ pair.
pub fn insert_qdq<'g>(node: NodeRef<'g>, layout: &QdqLayout) -> Planned<'g> {
    let params = layout.params(node.result());
    let layer = layout.integer_layer(node.result());
    require(can_be_rebuilt(&node) && (params.is_some() || layer.is_some()), "its result and its weights stay floats")?;
    let scheme = layout.scheme;
    plan(move || {
        let mut inputs = node.args();
        if let Some(layer) = layer {
            quantize_weights(&mut inputs, layer, scheme)?;
        }
        let y = if node.op == Identity { node.x() } else { node.rebuild(inputs).typed([node.result().ty()]).emit() };
        Ok(params.map_or(y, |params| through_qdq(y, params, scheme)))
    })
}

fn through_qdq(x: Val, params: ActivationParams, scheme: QuantScheme) -> Val {
    let g = x.graph();
    let dtype = if scheme.is_unsigned { DType::U8 } else { DType::I8 };
    let scale = x.like(params.scale);
    let zero_point = g.constant(Tensor::from_ints(dtype, &[], [params.zero_point]));
    let quantized = g.node(QuantizeLinear, [x, scale, zero_point]).emit();
    g.node(DequantizeLinear, [quantized, scale, zero_point]).emit()
}

/// Each output channel gets a scale of its own, so that a folded batch norm costs no digits.
pub fn quantize_weights(inputs: &mut [Option<Val>], layer: IntegerLayer, scheme: QuantScheme) -> Result<()> {
    let [_, Some(weight), rest @ ..] = inputs else { return Ok(()) };
    let g = weight.graph();
    let magnitudes = magnitudes(*weight, layer.axis)?;
    let bias = rest.first().copied().flatten().and_then(Val::read);
    let bias = bias.filter(|bias| scheme.is_unsigned && bias.shape() == [magnitudes.len()]);
    let scale = |(channel, magnitude): (usize, &f64)| {
        let for_bias =
            bias.as_ref().map_or(0.0, |bias| bias.float_at(channel).abs() / layer.input_scale / LARGEST_BIAS);
        weight_scale(*magnitude, scheme.weight_qmax).max(f64::from(for_bias as f32))
    };
    let scales = Vec::from_iter(magnitudes.iter().enumerate().map(scale));
    *weight = dequantized(rounded(*weight, &scales, layer.axis)?, &scales, layer.axis);
    if let Some(bias) = bias {
        let scales = Vec::from_iter(scales.iter().map(|scale| scale * layer.input_scale));
        let quantized = bias.floats().zip(&scales).map(|(bias, scale)| (bias / scale).round() as i64);
        rest[0] = Some(dequantized(g.constant(Tensor::from_ints(DType::I32, &[scales.len()], quantized)), &scales, 0));
    }
    Ok(())
}

/// The largest in each slice along an axis.
pub fn magnitudes(weight: Val, axis: usize) -> Result<Vec<f64>> {
    weight.largest_magnitudes(Some(axis)).ok_or_else(|| Problem::unsupported("a weight to be quantised cannot be read"))
}

pub fn weight_scale(magnitude: f64, qmax: u8) -> f64 {
    f64::from((magnitude / f64::from(qmax)).max(1e-12) as f32)
}

/// As int8. Each window of a filter keeps its sum.
pub fn rounded<'g>(weight: Val<'g>, scales: &[f64], axis: usize) -> Result<Val<'g>> {
    let per_unit = weight.graph().vector(DType::F32, &Vec::from_iter(scales.iter().map(|scale| scale.recip())));
    let scaled = weight * per_unit.along_axis_of(weight, axis as i64)?;
    let filter = scaled.as_weight().filter(|filter| filter.shape().len() > 2 && axis < 2);
    let window = filter.as_ref().map_or(1, |filter| filter.shape()[2..].iter().product());
    Ok(match filter.filter(|_| (2..=LARGEST_WINDOW).contains(&window)) {
        Some(filter) => weight.graph().weight(filter.rounded(window)),
        None => scaled.apply(Round).cast(DType::I8),
    })
}

pub fn dequantized<'g>(quantized: Val<'g>, scales: &[f64], axis: usize) -> Val<'g> {
    let g = quantized.graph();
    let zero_points = g.generate(quantized.dtype(), &[scales.len() as i64], |_| 0.0);
    g.node(DequantizeLinear, [quantized, g.vector(DType::F32, scales), zero_points]).axis(axis as i64).emit()
}
