//! The ops that read sizes, are given sizes, or move the axes of padded values.

use super::counts::{Count, Rounds};
use super::nodes::{named_axes, no_padded_form, rebuilt_with, without_axes};
use super::padded::{Lengths, Padded, resized};
use crate::problem::{Problem, ensure};
use crate::rewrite::prelude::*;

/// An end from here on means "to the end".
const PAST_ANY_END: i64 = i32::MAX as i64;

pub fn shape<'g>(x: &Padded<'g>) -> Result<Padded<'g>> {
    let counts = (0..x.val.rank()?).map(|axis| x.length(axis)).collect::<Result<Vec<_>>>()?;
    Ok(Padded::of_counts(x.val.graph().sizes(&Vec::from_iter(counts.iter().map(|count| count.dim))), counts))
}

pub fn filled<'g>(rounds: Rounds<'g>, node: &NodeRef<'g>, sizes: &Padded<'g>) -> Result<Padded<'g>> {
    let counts = sizes.counts()?;
    let dims = counts.iter().map(|&count| rounds.room_for(count)).collect::<Result<Vec<_>>>()?;
    Ok(Padded::new(node.rebuild([node.g.sizes(&dims)]).emit(), (0..).zip(counts).collect()))
}

pub fn range<'g>(rounds: Rounds<'g>, node: &NodeRef<'g>, operands: &[Padded<'g>]) -> Result<Padded<'g>> {
    if operands[2].val.as_int() != Some(1) {
        return Err(no_padded_form(node));
    }
    let span = rounds.sub(operands[1].counts()?[0], operands[0].counts()?[0]);
    let length = rounds.max(span, Count::invariant(0));
    let start = operands[0].val;
    Ok(Padded::new(node.g.positions(rounds.room_for(length)?).cast(start.dtype()) + start, [(0, length)].into()))
}

/// A padded axis must come out as one axis, with as many elements before it and after it.
pub fn reshape<'g>(node: &NodeRef<'g>, x: &Padded<'g>, target: &Padded<'g>) -> Result<Padded<'g>> {
    let g = node.g;
    let mixes = || Problem::unsupported("a reshape mixes an axis that grows with another");
    let mut counts = target.counts()?;
    for (axis, count) in counts.iter_mut().enumerate() {
        if count.dim.is(0) && node.attrs.get(key::allowzero) != Some(true) {
            *count = x.length(axis)?;
        }
    }
    // Where each padded axis goes. A -1 is such a place only if one is missing without it.
    let mut places = Vec::from_iter((0..counts.len()).filter(|&axis| counts[axis].varies));
    let mut rest = counts.iter().position(|count| count.dim.is(-1));
    if places.len() < x.lengths.len() {
        places.extend(rest.take());
        places.sort_unstable();
    }
    let moves = Vec::from_iter(x.lengths.iter().zip(&places).map(|((&from, &length), &to)| (from, to, length)));
    // The number of elements vouches for one size of the target, and no more.
    let unproved = moves.iter().filter(|&&(_, to, length)| !counts[to].equals(length)).count();
    if places.len() != x.lengths.len() || unproved + usize::from(rest.is_some()) > 1 {
        return Err(mixes());
    }
    let mut dims = Vec::from_iter(counts.iter().map(|count| count.dim));
    let before = x.val.shape()?;
    let after = Vec::from_iter(dims.iter().map(|dim| dim.extent()));
    let runs_before = runs_between(before.len(), moves.iter().map(|&(from, ..)| from));
    for (old, new) in runs_before.into_iter().zip(runs_between(after.len(), places)) {
        let has_rest = rest.is_some_and(|rest| new.contains(&rest));
        let mut symbols = g.symbols();
        if !has_rest && symbols.product(&before[old]) != symbols.product(&after[new]) {
            return Err(mixes());
        }
    }
    for &(from, to, _) in &moves {
        dims[to] = x.val.dim(from as i64)?;
    }
    let lengths = moves.into_iter().map(|(_, to, length)| (to, length)).collect();
    Ok(Padded::new(crate::ir::sizes::reshaped(x.val, &dims), lengths))
}

fn runs_between(rank: usize, axes: impl IntoIterator<Item = usize>) -> Vec<std::ops::Range<usize>> {
    let mut start = 0;
    axes.into_iter().chain([rank]).map(|axis| std::mem::replace(&mut start, axis + 1)..axis).collect()
}

/// `Squeeze`, `Unsqueeze` and `Transpose`.
pub fn move_axes<'g>(node: &NodeRef<'g>, mut operands: Vec<Padded<'g>>) -> Result<Padded<'g>> {
    let x = &mut operands[0];
    let rank = x.val.rank()?;
    let length_at = |(to, from): (usize, usize)| Some((to, *x.lengths.get(&from)?));
    let lengths = if let Some(transpose) = node.view::<Transpose>() {
        transpose.perm().iter().map(|&from| from as usize).enumerate().filter_map(length_at).collect()
    } else if node.op == Unsqueeze {
        let new_rank = node.result().rank()?;
        let added = named_axes(node, new_rank)?;
        (0..new_rank).filter(|axis| !added.contains(axis)).zip(0..).filter_map(length_at).collect()
    } else {
        let dropped = named_axes(node, rank)?;
        for &axis in dropped.iter().filter(|axis| x.lengths.contains_key(axis)) {
            x.val = resized(x.val, axis, Dim::Known(1))?;
        }
        without_axes(&x.lengths, &dropped)
    };
    Ok(rebuilt_with(node, &operands, lengths))
}

pub fn gather<'g>(node: &NodeRef<'g>, mut operands: Vec<Padded<'g>>) -> Result<Padded<'g>> {
    let x = operands[0].clone();
    let indices = &mut operands[1];
    let axis = named_axes(node, x.val.rank()?)?[0];
    if let Some(length) = x.lengths.get(&axis) {
        indices.val = indices.val.from_front(length.dim.scalar(node.g).cast(indices.val.dtype()));
    }
    indices.mask_every_axis(0.0)?;
    let added = indices.val.rank()?;
    let mut lengths = Lengths::from_iter(indices.lengths.iter().map(|(&at, &length)| (axis + at, length)));
    lengths.extend(x.lengths.range(..axis));
    lengths.extend(x.lengths.range(axis + 1..).map(|(&at, &length)| (at + added - 1, length)));
    Ok(rebuilt_with(node, &operands, lengths))
}

pub fn slice<'g>(rounds: Rounds<'g>, node: &NodeRef<'g>, operands: &[Padded<'g>]) -> Result<Padded<'g>> {
    let g = node.g;
    let mut x = operands[0].clone();
    let axes = named_axes(node, x.val.rank()?)?;
    let starts = operands[1].counts()?;
    let ends = operands[2].counts()?;
    let steps = operands.get(4).map_or_else(|| Ok(vec![Count::invariant(1); axes.len()]), Padded::counts)?;
    for (((axis, start), end), step) in axes.into_iter().zip(starts).zip(ends).zip(steps) {
        let whole = x.length(axis)?;
        if ![whole, start, end, step].iter().any(|count| count.varies) {
            x.val = x.val.slice_axes(&[axis as i64], &[start.dim], &[end.dim], &[step.dim]);
            continue;
        }
        ensure!(step.dim.is(1), unsupported, "an axis that grows is cut with a step");
        let first = position_within(rounds, start, whole);
        let span = rounds.sub(position_within(rounds, end, whole), first);
        let length = tightened(rounds, rounds.max(span, Count::invariant(0)), [start, end], whole);
        let size = rounds.room_for(length)?;
        x.val = if first.dim.is(0) {
            resized(x.val, axis, size)?
        } else {
            let last = x.val.dim(axis as i64)? - 1;
            x.val.gather(axis as i64, (g.positions(size) + first.dim.vector(g)).min(last.vector(g)))
        };
        x.lengths.insert(axis, length);
    }
    Ok(Padded::new(x.val, x.lengths))
}

/// A slice's start or end, counted from the front and clamped to the axis.
fn position_within<'g>(rounds: Rounds<'g>, given: Count<'g>, whole: Count<'g>) -> Count<'g> {
    let zero = Count::invariant(0);
    let from_back = || rounds.max(rounds.add(whole, rounds.min(given, zero)), zero);
    match given.dim.known() {
        Some(PAST_ANY_END..) => whole,
        Some(0) => zero,
        Some(..0) => from_back(),
        _ if rounds.is_at_least(given, 0) => rounds.min(given, whole),
        _ => rounds.either(given.dim.vector(rounds.g).less(0), from_back(), rounds.min(rounds.max(given, zero), whole)),
    }
}

/// The same length, with what the limits of its slice say of it. Bounds alone forget that the two ends move together.
fn tightened<'g>(rounds: Rounds<'g>, length: Count<'g>, [start, end]: [Count<'g>; 2], whole: Count<'g>) -> Count<'g> {
    let zero = Count::invariant(0);
    let most = match start.dim.known() {
        Some(0) => return length,
        Some(..0) => rounds.sub(zero, start),
        _ if rounds.is_at_least(start, 0) && rounds.is_at_least(end, 0) => rounds.max(rounds.sub(end, start), zero),
        _ => whole,
    };
    rounds.min(length, most)
}
