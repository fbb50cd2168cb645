//! Saves a pass over a whole feature map in squeeze-and-excite blocks.

use crate::rewrite::prelude::*;

/// Whether it has one number for each channel of each image.
fn is_gate(val: Val) -> bool {
    let shape = val.ty().shape.unwrap_or_default();
    val.dtype() == DType::F32 && shape.len() > 2 && shape[2..].iter().all(|&size| size == Extent::Known(1))
}

/// Rewrites `x + x * gate` as `x * (gate + 1)`.
pub fn fold_residual_into_gate(sum: Add) -> Planned {
    let found = sum.each_order().find_map(|[x, gated]| {
        let [_, gate] = gated.made_by::<Mul>()?.each_order().find(|&[factor, gate]| factor == x && is_gate(gate))?;
        (!is_gate(x)).then_some((x, gated, gate))
    });
    let (x, gated, gate) = found.ok_or(Skip("not a map plus the same map times a gate"))?;
    require(gated.uses() == 1, "the gated map has other users")?;
    // Under a negative gate, the two terms of an infinity give NaN.
    let is_squashed = gate.producer().is_some_and(|maker| matches!(maker.op, Sigmoid | HardSigmoid));
    require(is_squashed, "the gate may be negative")?;
    // So do they under a gate of 0. No infinity is followed through a layer: see `ValueRanges`.
    let source = x.ancestors(|op| op.is(ELEMENTWISE) || op == BatchNormalization).take(8).last();
    require(source.and_then(Val::producer).is_some_and(|layer| layer.op.is(WEIGHTED)), "the map may be infinite")?;
    plan(move || Ok(x * (gate + 1.0)))
}
