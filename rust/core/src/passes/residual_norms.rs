//! Writes the `Add` of a residual before a layer norm as a `Sum`.
//!
//! ONNX Runtime fuses `Add` and the norm into a kernel that, in 1.32 on the CPU, takes five times as long as the two.

use super::{Checked, Skip, require};
use crate::graph::{Block, Change, Graph, NodeRef, Val};
use crate::problem::Problems;
use crate::tensor::DType;

pub fn keep_apart(g: &Graph, body: &mut Block) -> Result<bool, Problems> {
    g.rewrite(body, |node| Ok(check(node).map_or(Change::Keep, |add| with_sum(node, &add).into())))
}

/// The `Add` that the runtime would fuse.
pub fn check<'g>(norm: &NodeRef<'g>) -> Checked<NodeRef<'g>> {
    let add = (norm.op == "LayerNormalization").then(|| norm.arg(0).made_by("Add")).flatten();
    let add = add.ok_or(Skip("not a layer norm after an Add"))?;
    require(add.result().uses() == 1, "the sum has other users")?;
    let is_fused = |term: Val| term.dtype() == DType::F32 && term.rank().ok() == Some(3);
    require(is_fused(add.arg(0)) && is_fused(add.arg(1)), "the runtime fuses only float sequences")?;
    Ok(add)
}

fn with_sum<'g>(norm: &NodeRef<'g>, add: &NodeRef<'g>) -> Val<'g> {
    let g = norm.g;
    g.reenter(add.place);
    let sum = g.node("Sum", add.args()).emit();
    sum.take_label_of(add.result());
    g.reenter(norm.place);
    norm.rebuild_on(sum).emit()
}
