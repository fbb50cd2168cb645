//! Keeps ONNX Runtime's optimiser from the rewrites that it gets wrong.

use std::collections::VecDeque;

use super::padding::pad_by_concat;
use super::portable::is_pool;
use crate::graph::{Attrs, Change, NodeRef, Val};
use crate::problem::Result;

pub fn avoid<'g>(node: &NodeRef<'g>, opset: u32) -> Result<Change<'g>> {
    match &*node.op {
        // It turns `1 / b * c` into `c / b`, also in integers.
        "Div" if node.arg(0).as_int() == Some(1) => Ok((-(node.arg(0) * -1 / node.arg(1))).into()),
        "Add" | "Mul" => {
            Ok(shield_cast(node).or_else(|| with_scalar_parameter(node)).map_or(Change::Keep, Change::from))
        }
        "BatchNormalization" if follows_a_batched_product(node) => scaled_and_shifted(node).map(Change::from),
        "Resize" if would_lose_its_kernel(node) => shield_resize(node),
        _ => shield_pad(node, opset),
    }
}

/// The optimiser fuses a spelled-out layer norm with the `Cast` before it, whatever the type of the scale. It does not
/// recognise one that adds the negated mean.
fn shield_cast<'g>(scaling: &NodeRef<'g>) -> Option<Val<'g>> {
    scaling.both_orders().filter(|_| scaling.op == "Mul").find_map(|[normalized, scale]| {
        let division = normalized.made_by("Div")?;
        let centring = division.arg(0).made_by("Sub")?;
        let (x, mean) = (centring.arg(0), centring.arg(1));
        let is_fused = x.made_by("Cast").is_some() && mean.made_by("ReduceMean")?.arg(0) == x;
        is_fused.then(|| (x + -mean) / division.arg(1) * scale)
    })
}

/// ONNX Runtime 1.20 takes any vector after a spelled-out norm for its scale or bias, and then cannot broadcast it.
fn with_scalar_parameter<'g>(node: &NodeRef<'g>) -> Option<Val<'g>> {
    let is_normalized = |val: Val| val.made_by("Div").is_some_and(|div| div.arg(1).made_by("Sqrt").is_some());
    let is_scaled = |val: Val| val.made_by("Mul").is_some_and(|mul| (0..2).any(|at| is_normalized(mul.arg(at))));
    node.both_orders().find_map(|[x, parameter]| {
        let is_single = parameter.is_stored() && parameter.fixed_shape().is_some_and(|shape| shape == [1]);
        let is_taken = is_single && (is_normalized(x) || is_scaled(x)) && x.rank().is_ok_and(|rank| rank > 0);
        is_taken.then(|| node.rebuild([x, parameter.squeeze(&[0])]).emit())
    })
}

/// ONNX Runtime 1.20 fuses a `MatMul` of any rank and a batch norm into a `Gemm`, even across a change of layout.
fn follows_a_batched_product(norm: &NodeRef) -> bool {
    let x = norm.arg(0);
    if x.made_by("MatMul").is_some() && x.rank().ok() == Some(2) {
        return false;
    }
    let moves = |node: &NodeRef| matches!(&*node.op, "Reshape" | "Transpose");
    let earlier = std::iter::successors(x.producer(), |node| moves(node).then(|| node.arg(0).producer()).flatten());
    earlier.take(3).any(|node| node.op == "MatMul" && node.arg(1).is_stored())
}

fn scaled_and_shifted<'g>(norm: &NodeRef<'g>) -> Result<Val<'g>> {
    let [x, scale, shift, mean, variance] = [0, 1, 2, 3, 4].map(|at| norm.arg(at));
    let factors = scale / (variance + f64::from(norm.attrs.needed("epsilon", Attrs::float)?)).apply("Sqrt");
    Ok(x * factors.along_axis_of(x, 1)? + (shift - mean * factors).along_axis_of(x, 1)?)
}

/// The optimiser moves a `Transpose` through a `Resize`, whatever axes are then resized. A cubic one has a kernel only
/// for the last two axes, and a linear one also for the middle two.
fn would_lose_its_kernel(resize: &NodeRef) -> bool {
    let (x, mode) = (resize.arg(0), resize.attrs.text("mode"));
    let changes = |axis| x.extent(axis).ok() != resize.result().extent(axis).ok();
    let is_harmful = |permutation: &[i64]| match (mode, permutation) {
        (Some("linear"), [0, 2, 3, 1]) => changes(3),
        (Some("linear"), [0, 3, 1, 2]) => changes(1),
        _ => mode == Some("cubic"),
    };
    transposes_above(x).any(|transpose| transpose.attrs.ints("perm").is_some_and(is_harmful))
}

/// The nearest `Transpose` nodes that the optimiser may move down as far as `val`.
fn transposes_above(val: Val) -> impl Iterator<Item = NodeRef> {
    const STOPS: &[&str] = &["Conv", "ConvTranspose", "Flatten", "Gemm", "MatMul", "Shape", "Transpose"];
    const MOST_STEPS: usize = 256;
    let mut waiting = VecDeque::from_iter(val.producer());
    let above = std::iter::from_fn(move || {
        let node = waiting.pop_front()?;
        if !STOPS.contains(&&*node.op) {
            waiting.extend(node.args().into_iter().flatten().take(MOST_STEPS).filter_map(Val::producer));
        }
        Some(node)
    });
    above.take(MOST_STEPS).filter(|node| node.op == "Transpose")
}

/// No `Transpose` is moved through a `Flatten`.
fn shield_resize<'g>(resize: &NodeRef<'g>) -> Result<Change<'g>> {
    let x = resize.arg(0);
    let shielded = resize.g.node("Flatten", [x]).attr("axis", 1).emit().reshape_to(&x.dims()?);
    Ok(resize.rebuild_on(shielded).typed([resize.result().ty()]).emit().into())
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
