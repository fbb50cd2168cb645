//! Folds a `Pad` into the convolution or pool after it.

use crate::ir::tensor::normalize_axis;
use crate::rewrite::prelude::*;

/// The amounts before and after each axis.
type Amounts = Vec<(i64, i64)>;

fn amounts(pad: &Pad) -> Checked<Amounts> {
    let pads = pad.pads().as_ints().ok_or(Skip("the pads are computed at run time"))?;
    let (before, after) = pads.split_at(pads.len() / 2);
    Ok(before.iter().copied().zip(after.iter().copied()).collect())
}

fn onnx_order(amounts: &[(i64, i64)]) -> Vec<i64> {
    amounts.iter().map(|pair| pair.0).chain(amounts.iter().map(|pair| pair.1)).collect()
}

/// The sorted axes of a `Squeeze` or `Unsqueeze` whose larger side has `rank`.
fn unit_axes(axes: Val, rank: usize) -> Option<Vec<usize>> {
    let mut axes: Vec<_> =
        axes.as_ints()?.into_iter().map(|axis| normalize_axis(axis, rank).ok()).collect::<Option<_>>()?;
    axes.sort();
    Some(axes)
}

/// Drops the `Unsqueeze` and `Squeeze` between which Paddle pads every tensor as a volume.
pub fn unwrap_pad(squeeze: Squeeze) -> Planned {
    let found = squeeze.x().made_by::<Pad>().and_then(|pad| Some((pad.x().made_by::<Unsqueeze>()?, pad)));
    let (unsqueeze, pad) = found.ok_or(Skip("not a wrapped Pad"))?;
    let mut amounts = amounts(&pad)?;
    let dropped = squeeze.axes().and_then(|axes| unit_axes(axes, amounts.len()));
    let axes = unit_axes(unsqueeze.axes(), amounts.len()).filter(|added| Some(added) == dropped.as_ref());
    for axis in axes.ok_or(Skip("other axes are added than dropped"))?.into_iter().rev() {
        require(amounts.remove(axis) == (0, 0), "an added axis is padded")?;
    }
    plan(move || Ok(pad.rebuild([Some(unsqueeze.x()), Some(pad.g.ints(&onnx_order(&amounts))), pad.fill()]).emit()))
}

/// Folds a `Pad` into a convolution or pool that fills its own border alike.
pub fn fold_pad(window: Window) -> Planned {
    let (pad, between) = find_pad(window.x())?;
    require(pad.mode() == Mode::Constant, "the Pad does not fill with a constant")?;
    let fill = pad.fill().map_or(Some(0.0), Val::as_float).ok_or(Skip("the fill is computed at run time"))?;
    let amounts = between.iter().try_fold(amounts(&pad)?, |amounts, node| carry(node, amounts, fill))?;
    require(amounts.iter().take(2).all(|&pair| pair == (0, 0)), "the batch or the channels are padded")?;
    let added = onnx_order(amounts.get(2..).unwrap_or_default());
    require(added.iter().all(|&pad| pad >= 0), "a negative pad crops")?;
    let existing = window.pads().ok_or(Skip("the node's own padding depends on the input's size"))?;
    let pads: Vec<i64> = existing.iter().zip(&added).map(|(pad, added)| pad.saturating_add(*added)).collect();
    if window.op == MaxPool {
        let never_wins = fill <= pad.x().dtype().lowest() || lower_bound(pad.x()).is_some_and(|low| low >= fill);
        require(never_wins, "the fill may exceed the input")?;
    } else {
        require(fill == 0.0, "the fill is not zero")?;
    }
    if let Some(pool) = window.view::<Pool>() {
        let counts_padding = pool.op == MaxPool || pool.count_include_pad() || existing.iter().all(|&pad| pad == 0);
        require(counts_padding, "the pool leaves its own padding out of the divisor")?;
        let fits = pads.iter().zip(pool.kernel_shape().iter().cycle()).all(|(&pad, &size)| pad <= size / 2);
        require(fits, "a pad would be over half the kernel")?;
    }
    require(window.outputs.len() == 1, "the positions of the maxima count the padding")?;
    plan(move || {
        let node = window.rebuild_on(between.iter().fold(pad.x(), |x, node| node.rebuild_on(x).emit())).pads(pads);
        Ok(if window.op == AveragePool { node.count_include_pad(true) } else { node }.emit())
    })
}

/// The `Pad` above a value, and the nodes after it, in order.
fn find_pad(val: Val) -> Checked<(Pad, Vec<NodeRef>)> {
    let carries =
        |op| matches!(op, Unsqueeze | Transpose | FakeQuant | Quantize | QuantizeLinear | DequantizeLinear | Clip);
    let mut path: Vec<Val> = val.ancestors(carries).take(8).collect();
    let pad = path.pop().and_then(Val::made_by).ok_or(Skip("the input is not padded"))?;
    require(path.iter().all(|val| val.uses() == 1), "a node after the Pad has other users")?;
    Ok((pad, path.into_iter().rev().filter_map(Val::producer).collect()))
}

/// The amounts after `node`, if it keeps the fill as it is.
fn carry(node: &NodeRef, mut amounts: Amounts, fill: f64) -> Checked<Amounts> {
    let number = |val: Val| val.read()?.floats().next();
    if let Some(transpose) = node.view::<Transpose>() {
        amounts = transpose.perm().into_iter().map(|axis| amounts[axis as usize]).collect();
    } else if let Some(unsqueeze) = node.view::<Unsqueeze>() {
        let axes = node.result().rank().ok().and_then(|rank| unit_axes(unsqueeze.axes(), rank));
        axes.ok_or(Skip("the axes are computed at run time"))?
            .into_iter()
            .for_each(|axis| amounts.insert(axis, (0, 0)));
    } else if let Some(clip) = node.view::<Clip>() {
        let bounds =
            clip.low().map_or(Some(f64::NEG_INFINITY), number).zip(clip.high().map_or(Some(f64::INFINITY), number));
        require(bounds.is_some_and(|(low, high)| (low..=high).contains(&fill)), "clipping may change the fill")?;
    } else if FakeQuantizer::covers(node.op) {
        require(fill == 0.0, "quantising may change the fill")?;
    } else if let Some(step) = node.view::<Quantization>() {
        // Zero becomes the zero point, and that becomes zero again, if both nodes have the same one.
        let first = step.x().made_by::<QuantizeLinear>().and_then(|first| number(first.zero_point()));
        let is_paired = step.op == QuantizeLinear || (first.is_some() && first == number(step.zero_point()));
        require(fill == 0.0 && is_paired && step.scale().is_single(), "quantising may change the fill")?;
    }
    Ok(amounts)
}

fn lower_bound(val: Val) -> Option<f64> {
    match val.made_by::<Clip>() {
        Some(clip) => Some(clip.low()?.as_float()?.min(clip.high().map_or(Some(f64::INFINITY), Val::as_float)?)),
        None => matches!(val.producer()?.op, Relu | ThresholdedRelu | Sigmoid | HardSigmoid | Abs).then_some(0.0),
    }
}
