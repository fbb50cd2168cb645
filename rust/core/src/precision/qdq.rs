//! Inserts the QDQ pairs, with int8 weights and int32 biases.

use super::propagation::{ActivationParams, IntegerLayer, QdqLayout, QuantScheme, can_be_rebuilt};
use crate::ir::tensor::Tensor;
use crate::problem::Problem;
use crate::rewrite::prelude::*;

/// The largest quantised bias, which leaves the other half of an int32 to the sum.
const LARGEST_BIAS: f64 = (1 << 30) as f64;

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
fn quantize_weights(inputs: &mut [Option<Val>], layer: IntegerLayer, scheme: QuantScheme) -> Result<()> {
    let [_, Some(weight), rest @ ..] = inputs else { return Ok(()) };
    let g = weight.graph();
    let magnitudes = weight.largest_magnitudes(Some(layer.axis));
    let magnitudes = magnitudes.ok_or_else(|| Problem::unsupported("a weight to be quantised cannot be read"))?;
    let bias = rest.first().copied().flatten().and_then(Val::read);
    let bias = bias.filter(|bias| scheme.is_unsigned && bias.shape() == [magnitudes.len()]);
    let scale = |(channel, magnitude): (usize, &f64)| {
        let for_weight = magnitude / f64::from(scheme.weight_qmax);
        let for_bias =
            bias.as_ref().map_or(0.0, |bias| bias.float_at(channel).abs() / layer.input_scale / LARGEST_BIAS);
        f64::from(for_weight.max(for_bias).max(1e-12) as f32)
    };
    let scales = Vec::from_iter(magnitudes.iter().enumerate().map(scale));
    let per_unit = g.vector(DType::F32, &Vec::from_iter(scales.iter().map(|scale| scale.recip())));
    let quantized = (*weight * per_unit.along_axis_of(*weight, layer.axis as i64)?).apply(Round);
    *weight = dequantized(quantized.cast(DType::I8), &scales, layer.axis);
    if let Some(bias) = bias {
        let scales = Vec::from_iter(scales.iter().map(|scale| scale * layer.input_scale));
        let quantized = bias.floats().zip(&scales).map(|(bias, scale)| (bias / scale).round() as i64);
        rest[0] = Some(dequantized(g.constant(Tensor::from_ints(DType::I32, &[scales.len()], quantized)), &scales, 0));
    }
    Ok(())
}

fn dequantized<'g>(quantized: Val<'g>, scales: &[f64], axis: usize) -> Val<'g> {
    let g = quantized.graph();
    let zero_points = g.generate(quantized.dtype(), &[scales.len() as i64], |_| 0.0);
    g.node(DequantizeLinear, [quantized, g.vector(DType::F32, scales), zero_points]).axis(axis as i64).emit()
}
