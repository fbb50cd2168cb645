//! Keeps a runtime's optimiser from changing the answer of a quantised model, or from breaking it.

use crate::graph::{Change, NodeRef, Val};
use crate::problem::Result;
use crate::tensor::DType;

pub fn protect<'g>(node: &NodeRef<'g>, _opset: u32) -> Result<Change<'g>> {
    Ok(match &*node.op {
        "DequantizeLinear" => with_unsigned_levels(node),
        "QuantizeLinear" if would_fuse_inexactly(node.arg(0)) => shield(node),
        // OpenVINO runs these on the levels themselves: it rounds the bounds, and pads with the lowest level.
        "Clip" if is_dequantized(node.arg(0)) => shield(node),
        "AveragePool" if counts_pads(node) && is_dequantized(node.arg(0)) => shield(node),
        _ => Change::Keep,
    })
}

/// No optimiser looks past a `Max`, and one with the lowest float changes nothing.
fn shield<'g>(node: &NodeRef<'g>) -> Change<'g> {
    node.rebuild_on(node.arg(0).max(f64::from(f32::MIN))).emit().into()
}

/// ONNX Runtime moves computed int8 levels to uint8, and botches that after a reshape from opset 21 on. Its products
/// of those with an int8 weight saturate on x86 without VNNI. With all levels in uint8, neither happens.
fn with_unsigned_levels<'g>(dequantize: &NodeRef<'g>) -> Change<'g> {
    const MIDDLE: f64 = 128.0;
    let (g, levels, scale) = (dequantize.g, dequantize.arg(0), dequantize.arg(1));
    if levels.dtype() != DType::I8 {
        return Change::Keep;
    }
    let zero_point = |scale: Val<'g>| g.fill(scale.shape_tensor(), g.scalar(DType::U8, MIDDLE));
    let unsigned = match levels.made_by("QuantizeLinear") {
        Some(quantize) => quantize.rebuild([quantize.arg(0), quantize.arg(1), zero_point(quantize.arg(1))]).emit(),
        None => (levels.cast(DType::F32) + MIDDLE).cast(DType::U8),
    };
    dequantize.rebuild([unsigned, scale, zero_point(scale)]).emit().into()
}

/// Whether ONNX Runtime would spoil `x` by fusing it with a quantise that follows.
fn would_fuse_inexactly(x: Val) -> bool {
    let Some(node) = source(x) else { return false };
    match &*node.op {
        // It merges two grids into one.
        "DequantizeLinear" => true,
        // Their integer kernels only approximate; for a resize, in 1.20.
        "Softmax" | "Resize" => is_dequantized(node.arg(0)),
        // It quantises a float weight, and rounds a bias.
        "Conv" | "ConvTranspose" | "Gemm" | "MatMul" => is_dequantized(node.arg(0)) && !is_integer_product(x),
        _ => false,
    }
}

fn counts_pads(pool: &NodeRef) -> bool {
    pool.attrs.int("count_include_pad") == Some(1)
        && pool.attrs.ints("pads").is_none_or(|pads| pads.iter().any(|&pad| pad != 0))
}

fn is_dequantized(x: Val) -> bool {
    x.dtype() == DType::F32 && source(x).is_some_and(|node| node.op == "DequantizeLinear")
}

/// Both factors are levels and nothing is added, so an integer kernel loses nothing.
fn is_integer_product(x: Val) -> bool {
    let product = x.made_by("Relu").map_or(x, |relu| relu.arg(0)).producer();
    let is_levels = |factor: Val| factor.made_by("DequantizeLinear").is_some();
    product.is_some_and(|node| node.args().into_iter().flatten().map(is_levels).eq([true, true]))
}

/// The nearest node above `x` that the optimiser can neither step over, drop nor fold into a weight.
fn source(x: Val) -> Option<NodeRef> {
    const MOST_STEPS: usize = 32;
    std::iter::successors(x.producer(), |node| passed_through(node)?.producer()).take(MOST_STEPS).last()
}

fn passed_through<'g>(node: &NodeRef<'g>) -> Option<Val<'g>> {
    match &*node.op {
        "Add" | "Mul" if node.arg(0).is_stored() => Some(node.arg(1)),
        "Add" | "Sub" | "Mul" | "Div" => node.arg(1).is_stored().then(|| node.arg(0)),
        "BatchNormalization" | "Cast" | "Clip" | "Expand" | "Identity" | "MaxPool" | "Pad" | "ReduceMax"
        | "ReduceMin" | "Relu" | "Reshape" | "Slice" | "Squeeze" | "Transpose" | "Unsqueeze" => Some(node.arg(0)),
        _ => None,
    }
}
