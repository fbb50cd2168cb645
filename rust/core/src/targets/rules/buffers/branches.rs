//! Pads the two sides of a branch to the same shapes.

use super::bounds::Bounds;
use super::counts::Rounds;
use super::padded::{Lengths, Padded, resized};
use crate::ir::Block;
use crate::problem::ensure;
use crate::rewrite::prelude::*;
use crate::targets::rules::both_sides::{chosen_from_both, may_guard_a_side};

/// An axis of a result whose length depends on the side or on the round. The length becomes one more result.
struct Uneven<'g> {
    result: usize,
    axis: usize,
    bounds: Bounds,
    size: Dim<'g>,
}

/// `build` makes side 0, for a condition that holds, or side 1.
pub fn branch<'g>(
    rounds: Rounds<'g>,
    node: &If<'g>,
    condition: &Padded<'g>,
    mut build: impl FnMut(usize) -> Result<Vec<Padded<'g>>>,
) -> Result<Vec<Padded<'g>>> {
    let g = rounds.g;
    if let Some(holds) = condition.val.as_int() {
        return build(usize::from(holds == 0));
    }
    let [(then_nodes, then), (other_nodes, otherwise)] = [0, 1].map(|side| g.capture(|| build(side)));
    let then = then?;
    let otherwise = otherwise?;
    let mut uneven = Vec::new();
    for (result, (a, b)) in then.iter().zip(&otherwise).enumerate() {
        ensure!(a.val.rank()? == b.val.rank()?, unsupported, "a branch gives values of two ranks");
        for (axis, (size, other)) in a.val.shape()?.iter().zip(b.val.shape()?.iter()).enumerate() {
            if size != other || a.lengths.contains_key(&axis) || b.lengths.contains_key(&axis) {
                let bounds = a.length_bounds(axis)?.or(b.length_bounds(axis)?);
                uneven.push(Uneven { result, axis, bounds, size: rounds.capacity(bounds.high)? });
            }
        }
    }
    let finished = |nodes: Vec<_>, values: &[Padded<'g>]| -> Result<Block> {
        let (more, outputs) = g.capture(|| evened(values, &uneven));
        let outputs = outputs?.into_iter().map(Val::id).collect();
        Ok(Block { inputs: Vec::new(), nodes: [nodes, more].concat(), outputs })
    };
    let then_block = finished(then_nodes, &then)?;
    let other_block = finished(other_nodes, &otherwise)?;
    // TensorRT's builder crashes on some branches inside a loop, so one is kept only to guard a side.
    let outputs = if may_guard_a_side(node) {
        g.if_node(condition.val, then_block, other_block)?
    } else {
        chosen_from_both(condition.val, &then_block, &other_block)
    };
    let mut lengths = vec![Lengths::new(); then.len()];
    for (axis, &length) in uneven.iter().zip(&outputs[then.len()..]) {
        lengths[axis.result].insert(axis.axis, rounds.varying(length.into(), axis.bounds));
    }
    let result = |(at, lengths): (usize, Lengths<'g>)| {
        let val = outputs[at];
        let varies = condition.varies || then[at].varies || otherwise[at].varies;
        if !lengths.is_empty() {
            Padded::new(val, lengths)
        } else if varies && val.is_single() && val.contents().is_some() {
            Padded::of_counts(val, vec![rounds.varying(val.into(), then[at].bounds().or(otherwise[at].bounds()))])
        } else {
            Padded::plain(val, varies)
        }
    };
    Ok(lengths.into_iter().enumerate().map(result).collect())
}

/// One side's values in the common sizes, followed by their lengths.
fn evened<'g>(values: &[Padded<'g>], uneven: &[Uneven<'g>]) -> Result<Vec<Val<'g>>> {
    let mut outputs = Vec::from_iter(values.iter().map(|value| value.val));
    for &Uneven { result, axis, size, .. } in uneven {
        outputs[result] = resized(outputs[result], axis, size)?;
        outputs.push(values[result].length(axis)?.dim.vector(outputs[result].graph()));
    }
    Ok(outputs)
}
