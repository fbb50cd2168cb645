//! Paddle's fake quantisers. In floats they are decomposed and keep Paddle's rounding. For integers they give up their
//! ranges, and are stripped.

use super::propagation::can_be_rebuilt;
use super::ranges::Ranges;
use crate::analysis::Affine;
use crate::ir::{Block, Graph, QuantParams};
use crate::rewrite::pattern::{result_of, stored};
use crate::rewrite::prelude::*;

const QMAX: i64 = 127;

pub fn is_quantized(g: &Graph, body: &Block) -> bool {
    g.nodes_in(body).into_iter().any(|id| matches!(g.node_at(id).op, FakeQuant | Quantize | QuantizeLinear))
}

/// Writes a fake quantiser in ONNX's ops, with Paddle's rounding.
pub fn decompose_fake_quant(node: FakeQuantizer) -> Planned {
    plan(move || {
        let params = QuantParams::of(&node);
        let quantized = params.quantize_in_onnx_ops(node.x(), node.rounding())?;
        if node.op == Quantize { Ok(quantized) } else { params.dequantize_in_onnx_ops(quantized) }
    })
}

pub fn collect_ranges(g: &Graph, body: &Block) -> Ranges {
    let mut ranges = Ranges::default();
    for node in g.nodes_in(body).into_iter().map(|id| g.node_ref(id)) {
        if let Some(range) = node.view().filter(|_| node.op == FakeQuant).as_ref().and_then(range_in_eight_bits) {
            ranges.clip(node.result(), range);
        } else if node.op == DequantizeLinear && node.x().is_stored() {
            ranges.add_parameter(node.x());
        } else if let Some(bound) = bound_after_affine(&node, &ranges) {
            ranges.bound(node.result(), bound);
        }
    }
    ranges
}

fn range_in_eight_bits(node: &FakeQuantizer) -> Option<f64> {
    let range = node.range().read()?.float_at(0);
    (node.qmax() == QMAX && node.x().dtype() == DType::F32 && range > 1e-28).then_some(range)
}

/// Paddle's range for a convolution's result also bounds what a batch norm makes of it.
fn bound_after_affine(last: &NodeRef, ranges: &Ranges) -> Option<f64> {
    let affine = Affine::ending_in(last)?;
    let range = ranges.largest(affine.x)?;
    let bounds = affine.scale.iter().zip(&affine.shift).map(|(scale, shift)| scale.abs() * range + shift.abs());
    bounds.reduce(f64::max).filter(|&bound| bound >= 1e-30)
}

/// Takes a fake quantiser's rounding out of the graph.
pub fn strip_fake_quant(node: FakeQuantizer) -> Planned {
    require(node.op == FakeQuant, "its result is read as integers")?;
    range_in_eight_bits(&node).ok_or(Skip("it has no known range of eight bits"))?;
    plan(move || Ok(with_producer(node.x())))
}

/// A QDQ pair is inserted by rebuilding the node that makes its tensor, so a tensor that has no such node gets one.
fn with_producer(x: Val) -> Val {
    if x.producer().is_some_and(|node| can_be_rebuilt(&node)) {
        return x;
    }
    x.graph().node(Identity, [x]).typed([x.ty()]).emit()
}

/// Stores a quantised weight as floats, so that a batch norm can be folded into it before it is quantised again.
pub fn dequantize_weight(node: DequantizeLinear) -> Planned {
    require(node.x().is_stored(), "the input is computed at run time")?;
    plan(move || {
        let quantized = node.x().cast(DType::F32);
        let scale = node.axis().map_or(Ok(node.scale()), |axis| node.scale().along_axis_of(quantized, axis))?;
        Ok(quantized * scale)
    })
}

/// Paddle 1 and 2 froze a layer so that it multiplies the quantised values themselves, and scaled the result afterwards.
/// This gives it a fake-quantised input and a dequantised weight, as any other layer has.
pub fn unfreeze_layer(layer: NodeRef) -> Planned {
    let product = result_of(Quantize).named("quantized").apply(Cast).with(layer.op, stored("weight"));
    let found = product.find(&layer).and_then(|found| {
        let quantize: FakeQuantizer = found.node("quantized")?;
        Some((range_in_eight_bits(&quantize)?, quantize, found["weight"]))
    });
    let (range, quantize, weight) = found.ok_or(Skip("not a product of quantised values and a weight"))?;
    plan(move || {
        let g = layer.g;
        let per_unit = QMAX as f64 / range;
        let params = QuantParams::new(weight, weight.like(per_unit * QMAX as f64), None, QMAX as f64)?;
        let mut inputs = layer.args();
        inputs[0] = Some(g.node(FakeQuant, quantize.args()).attrs(&quantize.attrs).emit());
        inputs[1] = Some(params.dequantize(weight)?);
        Ok(layer.rebuild(inputs).emit())
    })
}
