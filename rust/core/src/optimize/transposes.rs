//! Cancels the transposes between NHWC layers, by moving each one down until it meets its inverse.

use crate::rewrite::prelude::*;

/// Joins two transposes into one.
pub fn join_transposes(outer: Transpose) -> Planned {
    let inner = outer.x().made_by::<Transpose>().ok_or(Skip("the input is not a transpose"))?;
    let first = inner.perm();
    plan(move || Ok(inner.x().transpose(&Vec::from_iter(outer.perm().into_iter().map(|axis| first[axis as usize])))))
}

/// The tensor with its channels first, if `val` is that tensor with them moved last.
fn channels_first(val: Val) -> Option<Val> {
    let transpose = val.made_by::<Transpose>()?;
    let rank = transpose.perm().len();
    (rank >= 4 && transpose.perm() == to_last(rank)).then(|| transpose.x())
}

fn to_last(rank: usize) -> Vec<i64> {
    [0].into_iter().chain(2..rank as i64).chain([1]).collect()
}

/// Moves a transpose to channels last below the node that reads it.
pub fn sink_transpose(node: NodeRef) -> Planned {
    let rank = node
        .operands()
        .find_map(channels_first)
        .and_then(|x| x.rank().ok())
        .ok_or(Skip("no input has its channels moved last"))?;
    let can_follow = |val: Val| match channels_first(val) {
        Some(x) => x.rank().ok() == Some(rank),
        None => val.is_stored() && val.rank().is_ok_and(|operand_rank| operand_rank <= rank),
    };
    // The operand that says what happens on which axis.
    let slice = node.view::<Slice>();
    let reduce = node.view::<Reduce>();
    let by_axis = None
        .or(node.view::<Pad>().map(|pad| pad.pads()))
        .or(slice.map(|slice| slice.axes()))
        .or(reduce.as_ref().map(|reduce| reduce.axes()));
    require(reduce.is_none_or(|reduce| reduce.keepdims()), "the reduction drops axes")?;
    match by_axis {
        Some(setting) => require(setting.as_ints().is_some(), "the axes are computed at run time")?,
        None => require(node.operands().all(can_follow), "another input would need a transpose")?,
    }
    require(node.op != Slice || node.x().uses() == 1, "each slice would get a transpose of its own")?;
    plan(move || Ok(sunk(&node, rank)))
}

fn sunk<'g>(node: &NodeRef<'g>, rank: usize) -> Val<'g> {
    let g = node.g;
    let to_last = to_last(rank);
    let to_first: Vec<i64> = [0, rank as i64 - 1].into_iter().chain(1..rank as i64 - 1).collect();
    let source_axis = |axis: i64| to_last[axis.rem_euclid(rank as i64) as usize];
    let source_axes = |axes: Val| g.ints(&Vec::from_iter(axes.as_ints().into_iter().flatten().map(source_axis)));
    let moved = |val: Val<'g>| match (channels_first(val), val.rank()) {
        (Some(x), _) => x,
        (None, Ok(operand_rank @ 1..)) => {
            val.unsqueeze(&(0..(rank - operand_rank) as i64).collect::<Vec<_>>()).transpose(&to_first)
        }
        _ => val,
    };
    let rebuilt = if let Some(pad) = node.view::<Pad>() {
        let pads = pad.pads().as_ints().unwrap_or_default();
        let pads: Vec<_> =
            pads.chunks(rank).flat_map(|side| to_first.iter().map(|&axis| side[axis as usize])).collect();
        pad.rebuild([Some(moved(pad.x())), Some(g.ints(&pads)), pad.fill()])
    } else if let Some(slice) = node.view::<Slice>() {
        let inputs = [moved(slice.x()), slice.starts(), slice.ends(), source_axes(slice.axes())];
        slice.rebuild(inputs.into_iter().chain(slice.steps()))
    } else if let Some(reduce) = node.view::<Reduce>() {
        reduce.rebuild([moved(reduce.x()), source_axes(reduce.axes())])
    } else if let Some(concat) = node.view::<Concat>() {
        concat.rebuild(node.operands().map(moved)).axis(source_axis(concat.axis()))
    } else {
        node.rebuild(node.args().into_iter().map(|input| input.map(moved)))
    };
    rebuilt.emit().transpose(&to_last)
}
