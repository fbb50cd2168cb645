//! Keeps ONNX Runtime's optimiser from the rewrites that it gets wrong.

use super::narrower_ops::pad_by_concat;
use super::portable::is_pool;
use crate::graph::{Change, NodeRef, Val};
use crate::problem::Result;

pub fn avoid<'g>(node: &NodeRef<'g>, opset: u32) -> Result<Change<'g>> {
    // It turns `1 / b * c` into `c / b`, also in integers.
    if node.op == "Div" && node.arg(0).as_int() == Some(1) {
        return Ok((-(node.arg(0) * -1 / node.arg(1))).into());
    }
    if node.op == "Resize" && node.attrs.text("mode") == Some("cubic") && may_be_transposed(node.arg(0)) {
        return shield_cubic(node);
    }
    shield_pad(node, opset)
}

/// The optimiser moves a `Transpose` through a `Resize`, even a cubic one, which has no kernel for channels that come
/// last. It moves none through a `Flatten`.
fn shield_cubic<'g>(resize: &NodeRef<'g>) -> Result<Change<'g>> {
    let (x, mut inputs) = (resize.arg(0), resize.args());
    inputs[0] = Some(resize.g.node("Flatten", [x]).attr("axis", 1).emit().reshape_to(&x.dims()?));
    Ok(resize.rebuild(inputs).typed([resize.result().ty()]).emit().into())
}

/// Whether a `Transpose` may get as far as `val`. A long search counts as a find.
fn may_be_transposed(val: Val) -> bool {
    const STOPS: &[&str] = &["Conv", "ConvTranspose", "Flatten", "Gemm", "MatMul", "Shape"];
    const MOST_STEPS: usize = 64;
    let mut waiting = vec![val];
    for _ in 0..MOST_STEPS {
        let Some(val) = waiting.pop() else { return false };
        match val.producer() {
            Some(node) if node.op == "Transpose" => return true,
            Some(node) if !STOPS.contains(&&*node.op) => waiting.extend(node.args().into_iter().flatten()),
            _ => {}
        }
    }
    true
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
