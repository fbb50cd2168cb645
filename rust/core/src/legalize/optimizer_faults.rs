//! Keeps ONNX Runtime's optimiser from the rewrites that it gets wrong.

use super::narrower_ops::pad_by_concat;
use super::portable::is_pool;
use crate::graph::{Change, NodeRef};
use crate::problem::Result;

pub fn avoid<'g>(node: &NodeRef<'g>, opset: u32) -> Result<Change<'g>> {
    // It turns `1 / b * c` into `c / b`, also in integers.
    if node.op == "Div" && node.arg(0).as_int() == Some(1) {
        return Ok((-(node.arg(0) * -1 / node.arg(1))).into());
    }
    shield_pad(node, opset)
}

/// ONNX Runtime 1.20 folds a `Pad` of 0.0 into the pool after it, which changes the answer or fails to load.
/// It leaves a `Pad` of -0.0 alone, and a `Concat`.
fn shield_pad<'g>(pool: &NodeRef<'g>, opset: u32) -> Result<Change<'g>> {
    let Some(pad) = is_pool(pool).then(|| pool.arg(0).made_by("Pad")).flatten() else { return Ok(Change::Keep) };
    let is_zero = pad.optional(2).is_none_or(|fill| fill.as_float().is_some_and(|fill| fill.to_bits() == 0));
    if !is_zero || pad.attrs.text("mode") != Some("constant") {
        return Ok(Change::Keep);
    }
    let x = pad.arg(0);
    let padded = match opset {
        11.. => pad.rebuild([x, pad.arg(1), x.like(-0.0)]).emit(),
        _ => match pad_by_concat(&pad, x.like(0.0))? {
            Change::Replace(padded) => padded[0],
            _ => return Ok(Change::Keep),
        },
    };
    Ok(Change::Replace(pool.rebuild([padded]).emit_all(pool.outputs.len())))
}
