//! RMS norm: `x / sqrt(mean(x * x) + epsilon) * scale`, over the last axis.

use super::broadcasting::is_last_axis;
use crate::legalize::Runtime;
use crate::rewrite::pattern::{Pattern, any, stored};
use crate::rewrite::prelude::*;

fn formula() -> Pattern {
    let squares = any("x").with(Pow, 2.0).or(any("x") * any("x"));
    let shifted = squares.apply(ReduceMean).named("mean") + stored("epsilon");
    let root = shifted.clone().apply(Sqrt).or(shifted.clone().with(Pow, 0.5));
    let inverse = root.clone().apply(Reciprocal).or(Pattern::from(1.0) / root.clone()).or(shifted.with(Pow, -0.5));
    (any("x") / root).or(any("x") * inverse)
}

/// Fuses the arithmetic of an RMS norm.
pub fn fuse_rms_norm<'g>(node: NodeRef<'g>, runtime: &Runtime) -> Planned<'g> {
    let found = formula().find(&node).ok_or(Skip("it is no RMS norm"))?;
    let x = found["x"];
    let is_over_rows =
        |mean: ReduceMean| mean.keepdims() && mean.axes().as_int().is_some_and(|axis| is_last_axis(x, axis));
    let epsilon = found["epsilon"].as_float().filter(|_| node.result().ty() == x.ty());
    let width = x.known_size(-1).ok().filter(|&width| width > 0 && found.node("mean").is_some_and(is_over_rows));
    let (epsilon, width) = epsilon.zip(width).ok_or(Skip("it is not over the last axis alone"))?;
    require(x.dtype() == DType::F32, "it is in another type")?;
    // A runtime fuses those by itself, and the rules against its faults have seen them already.
    require(!x.ancestors(|op| op == Cast).any(|val| val.is_made_by(Sub)), "it is part of a layer norm")?;
    require(runtime.has_transformer_ops() || node.op == Mul, "it is in the form that runtimes fuse")?;
    plan(move || {
        let ones = node.g.fill(node.g.ints(&[width]), x.like(1.0));
        Ok(node.g.node(RMSNormalization, [x, ones]).axis(-1).epsilon(epsilon).emit())
    })
}

fn is_unscaled(norm: &RMSNormalization) -> bool {
    norm.scale().as_constant().is_some_and(|scale| scale.floats().all(|factor| factor == 1.0))
}

/// Makes the factor after an RMS norm its scale.
pub fn fold_scale_into_rms_norm(product: Mul) -> Planned {
    let found = product.each_order().find_map(|[norm, scale]| Some((norm.made_by::<RMSNormalization>()?, scale)));
    let (norm, scale) = found.filter(|(norm, _)| is_unscaled(norm)).ok_or(Skip("no factor is an unscaled RMS norm"))?;
    require(scale.is_stored() && scale.ty() == norm.scale().ty(), "the factor is not one number for each feature")?;
    plan(move || Ok(product.g.node(RMSNormalization, [norm.x(), scale]).attrs(&norm.attrs).emit()))
}

/// Writes `RMSNormalization` in the order that ONNX Runtime fuses.
pub fn decompose_rms_normalization<'g>(norm: RMSNormalization<'g>, runtime: &Runtime) -> Planned<'g> {
    require(!runtime.has_transformer_ops(), "the opset has the newest form")?;
    plan(move || {
        let x = norm.x();
        let mean_square = x.with(Pow, 2.0).reduce(ReduceMean, &[-1], true);
        let normalized = x / (mean_square + norm.epsilon()).apply(Sqrt);
        Ok(if is_unscaled(&norm) { normalized } else { normalized * norm.scale() })
    })
}
