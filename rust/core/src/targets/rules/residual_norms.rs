//! Writes the `Add` of a residual before a layer norm as a `Sum`, which is not fused.

use crate::legalize::Runtime;
use crate::precision::Precision;
use crate::rewrite::prelude::*;

/// Writes the residual addition before a layer norm as a `Sum`.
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
        let sum = norm.g.node(Sum, add.operands()).emit();
        sum.take_label_of(add.result());
        norm.g.reenter(norm.location);
        Ok(norm.rebuild_on(sum).emit())
    })
}
