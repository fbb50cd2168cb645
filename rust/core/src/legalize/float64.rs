//! `--fp32`: what the runtime does not support in float64 is computed in float32.

use super::element_types::{main_operand, recast};
use super::runtime::Runtime;
use crate::ir::tensor::DType::{F32, F64};
use crate::rewrite::prelude::*;

const NOT_ASKED: &str = "float64 must stay exact";

/// Computes a float64 node in float32, between casts.
pub fn compute_in_float32<'g>(node: NodeRef<'g>, runtime: &Runtime) -> Planned<'g> {
    require(runtime.narrows_float64, NOT_ASKED)?;
    let is_wide = |main: Val| main.dtype() == F64 && !main.ty().is_sequence;
    let row = runtime.kernels.row(node.op).filter(|row| main_operand(&node, row).is_some_and(is_wide));
    let row =
        row.filter(|_| runtime.has_only_in_float32(node.op)).ok_or(Skip("float32 is not needed, or does not help"))?;
    plan(move || Ok(recast(&node, row, F64, F32)))
}

/// Skips float64 between two casts, so that a runtime with no float64 at all finds none between neighbours.
pub fn skip_float64<'g>(second: Cast<'g>, runtime: &Runtime) -> Planned<'g> {
    require(runtime.narrows_float64, NOT_ASKED)?;
    let first = second.x().made_by::<Cast>().filter(|_| second.x().dtype() == F64);
    let source = first.ok_or(Skip("the input is no cast to float64"))?.x();
    let wanted = second.result().dtype();
    require(source.dtype() == F32 || wanted == F32, "neither end is float32")?;
    plan(move || Ok(source.cast(wanted)))
}
