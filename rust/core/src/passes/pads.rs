//! Folds a `Pad` into the convolution or pool after it.

use super::{Checked, Skip, require};
use crate::graph::{NodeRef, Val, normalize_axis};

/// The amounts before and after each axis.
type Amounts = Vec<(i64, i64)>;

fn amounts(pad: &NodeRef) -> Checked<Amounts> {
    let pads = pad.arg(1).as_ints().ok_or(Skip("the pads are computed at run time"))?;
    let (before, after) = pads.split_at(pads.len() / 2);
    Ok(before.iter().copied().zip(after.iter().copied()).collect())
}

fn onnx_order(amounts: &[(i64, i64)]) -> Vec<i64> {
    amounts.iter().map(|pair| pair.0).chain(amounts.iter().map(|pair| pair.1)).collect()
}

/// The sorted axes of a `Squeeze` or `Unsqueeze` whose larger side has `rank`.
fn unit_axes(node: &NodeRef, rank: usize) -> Option<Vec<usize>> {
    let mut axes = node
        .optional(1)?
        .as_ints()?
        .into_iter()
        .map(|axis| normalize_axis(axis, rank).ok())
        .collect::<Option<Vec<_>>>()?;
    axes.sort();
    Some(axes)
}

pub struct Wrapped<'g> {
    x: Val<'g>,
    pad: NodeRef<'g>,
    amounts: Amounts,
}

/// Paddle pads every tensor as a volume, between an `Unsqueeze` and a `Squeeze`.
pub fn check_wrapped<'g>(squeeze: &NodeRef<'g>) -> Checked<Wrapped<'g>> {
    let pad = (squeeze.op == "Squeeze").then(|| squeeze.arg(0).made_by("Pad")).flatten();
    let (unsqueeze, pad) =
        pad.and_then(|pad| Some((pad.arg(0).made_by("Unsqueeze")?, pad))).ok_or(Skip("not a wrapped Pad"))?;
    let mut amounts = amounts(&pad)?;
    let axes =
        unit_axes(squeeze, amounts.len()).filter(|axes| Some(axes) == unit_axes(&unsqueeze, amounts.len()).as_ref());
    for axis in axes.ok_or(Skip("other axes are added than dropped"))?.into_iter().rev() {
        require(amounts.remove(axis) == (0, 0), "an added axis is padded")?;
    }
    Ok(Wrapped { x: unsqueeze.arg(0), pad, amounts })
}

pub fn unwrap(Wrapped { x, pad, amounts }: Wrapped) -> Val {
    pad.rebuild([Some(x), Some(pad.g.ints(&onnx_order(&amounts))), pad.optional(2)]).emit()
}

pub struct Fold<'g> {
    x: Val<'g>,
    /// The nodes between the `Pad` and the window node, in order.
    between: Vec<NodeRef<'g>>,
    window: NodeRef<'g>,
    pads: Vec<i64>,
}

pub fn check_fold<'g>(window: &NodeRef<'g>) -> Checked<Fold<'g>> {
    require(matches!(&*window.op, "Conv" | "AveragePool" | "MaxPool"), "not a window node")?;
    let (pad, between) = find_pad(window.arg(0))?;
    require(pad.attrs.text("mode") == Some("constant"), "the Pad does not fill with a constant")?;
    let fill = pad.optional(2).map_or(Some(0.0), Val::as_float).ok_or(Skip("the fill is computed at run time"))?;
    let mut amounts = amounts(&pad)?;
    for node in &between {
        amounts = carry(node, amounts, fill)?;
    }
    require(amounts.iter().take(2).all(|&pair| pair == (0, 0)), "the batch or the channels are padded")?;
    let added = onnx_order(amounts.get(2..).unwrap_or_default());
    require(added.iter().all(|&pad| pad >= 0), "a negative pad crops")?;
    let own = window.attrs.ints("pads").ok_or(Skip("the node's own padding depends on the input's size"))?;
    let pads: Vec<i64> = own.iter().zip(&added).map(|(own, added)| own.saturating_add(*added)).collect();
    if window.op == "MaxPool" {
        require(
            fill <= pad.arg(0).dtype().lowest() || lower_bound(pad.arg(0)).is_some_and(|low| low >= fill),
            "the fill may exceed the input",
        )?;
    } else {
        require(fill == 0.0, "the fill is not zero")?;
    }
    if window.op != "Conv" {
        let counts_own =
            window.op == "MaxPool" || window.attrs.flag("count_include_pad") || own.iter().all(|&pad| pad == 0);
        require(counts_own, "the pool leaves its own padding out of the divisor")?;
        let kernel = window.attrs.ints("kernel_shape").unwrap_or_default();
        require(
            pads.iter().zip(kernel.iter().cycle()).all(|(&pad, &size)| pad <= size / 2),
            "a pad would be over half the kernel",
        )?;
    }
    Ok(Fold { x: pad.arg(0), between, window: window.clone(), pads })
}

fn find_pad(mut val: Val) -> Checked<(NodeRef, Vec<NodeRef>)> {
    let mut between = Vec::new();
    while let Some(node) = val.producer().filter(|_| between.len() < 8) {
        match &*node.op {
            "Pad" => {
                require(
                    between.iter().all(|node: &NodeRef| node.result().uses() == 1),
                    "a node after the Pad has other users",
                )?;
                return Ok((node, between));
            }
            "Unsqueeze" | "Transpose" | "QuantizeLinear" | "DequantizeLinear" | "Clip" => val = node.arg(0),
            _ => break,
        }
        between.insert(0, node);
    }
    Err(Skip("the input is not padded"))
}

/// The amounts after `node`, if it keeps the fill as it is.
fn carry(node: &NodeRef, mut amounts: Amounts, fill: f64) -> Checked<Amounts> {
    match &*node.op {
        "Transpose" => {
            return Ok(node.attrs.ints("perm").into_iter().flatten().map(|&axis| amounts[axis as usize]).collect());
        }
        "Unsqueeze" => {
            let axes = node.result().rank().ok().and_then(|rank| unit_axes(node, rank));
            axes.ok_or(Skip("the axes are computed at run time"))?
                .into_iter()
                .for_each(|axis| amounts.insert(axis, (0, 0)));
        }
        "Clip" => {
            let bound = |at, usual| node.optional(at).map_or(Some(usual), |bound| bound.read()?.floats().next());
            let bounds = bound(1, f64::NEG_INFINITY).zip(bound(2, f64::INFINITY));
            require(bounds.is_some_and(|(low, high)| (low..=high).contains(&fill)), "clipping may change the fill")?;
        }
        // Zero becomes the zero point, and that becomes zero again, if both nodes have the same one.
        _ => {
            let zero_point = |node: &NodeRef| node.optional(2).map_or(Some(0.0), |own| own.read()?.floats().next());
            let is_paired = node.op == "QuantizeLinear"
                || node
                    .arg(0)
                    .made_by("QuantizeLinear")
                    .is_some_and(|own| zero_point(&own).is_some() && zero_point(&own) == zero_point(node));
            let is_per_tensor = node.arg(1).fixed_shape().is_some_and(|shape| shape.iter().all(|&size| size == 1));
            require(fill == 0.0 && is_paired && is_per_tensor, "quantising may change the fill")?;
        }
    }
    Ok(amounts)
}

fn lower_bound(val: Val) -> Option<f64> {
    let node = val.producer()?;
    match &*node.op {
        "Relu" | "Sigmoid" | "HardSigmoid" | "Abs" => Some(0.0),
        "Clip" => Some(node.optional(1)?.as_float()?.min(node.optional(2).map_or(Some(f64::INFINITY), Val::as_float)?)),
        _ => None,
    }
}

pub fn fold(Fold { x, between, window, pads }: Fold) -> Val {
    let x = between.iter().fold(x, |x, node| node.rebuild_on(x).emit());
    let node = window.rebuild_on(x).attr("pads", pads);
    if window.op == "AveragePool" { node.attr("count_include_pad", true) } else { node }.emit()
}
