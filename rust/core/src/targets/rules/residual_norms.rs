//! Keeps a residual and the layer norm after it from being fused.

use super::common_ops::unfusable_sum;
use crate::analysis::filters::are_private;
use crate::legalize::Runtime;
use crate::precision::Precision;
use crate::rewrite::pattern::{any, stored};
use crate::rewrite::prelude::*;

/// Writes the residual addition before a layer norm as a subtraction.
pub fn block_skip_layer_norm_fusion<'g>(norm: LayerNormalization<'g>, runtime: &Runtime) -> Planned<'g> {
    require(
        runtime.precision != Precision::Float16,
        "half precision is for GPUs, which have a fused kernel of their own",
    )?;
    let add = norm.x().made_by::<Add>().ok_or(Skip("the input is not a sum"))?;
    require(add.result().uses() == 1, "the sum has other users")?;
    let is_fused = add.operands().all(|term| term.dtype() == DType::F32 && term.rank().ok() == Some(3));
    require(is_fused, "only float sequences are fused")?;
    plan(move || {
        norm.g.reenter(add.location);
        let negated = add.each_order().find_map(|[other, term]| Some(other - negated_linear_layer(term)?));
        let sum = negated.unwrap_or_else(|| unfusable_sum(&add));
        sum.take_label_of(add.result());
        norm.g.reenter(norm.location);
        Ok(norm.rebuild_on(sum).emit())
    })
}

/// `-term` at no cost, where it is a linear layer whose weights nothing else reads.
fn negated_linear_layer(term: Val) -> Option<Val> {
    let layer = any("x").with(MatMul, stored("weight")).named("product") + stored("bias");
    let found = layer.find(&term.producer()?)?;
    let is_private = term.uses() == 1
        && found["product"].uses() == 1
        && are_private(&[Some(found["weight"])], &[Some(found["bias"])]);
    let product: MatMul = found.node("product").filter(|_| is_private)?;
    Some(product.rebuild([found["x"], found["weight"] * -1.0]).emit() + found["bias"] * -1.0)
}
