//! Brings padded operands to common sizes, to broadcast them or to join them.

use super::counts::{Count, Rounds};
use super::nodes::named_axes;
use super::padded::{Lengths, Padded, excess, resized};
use crate::ir::sizes::along;
use crate::problem::ensure;
use crate::rewrite::prelude::*;

/// An operand's position, and one of its axes.
type Place = (usize, usize);

/// Gives one size to axes whose lengths are equal in every run that does not fail, and tells that length.
pub fn equalize<'g>(operands: &mut [Padded<'g>], places: &[Place]) -> Result<Count<'g>> {
    let (first, first_axis) = places[0];
    let mut length = operands[first].length(first_axis)?;
    let mut size = operands[first].val.dim(first_axis as i64)?;
    for &(at, axis) in &places[1..] {
        let other = operands[at].length(axis)?;
        let is_smaller = excess(operands[at].val, axis, size)?.is_some_and(|excess| excess < 0);
        if length.varies && (!other.varies || is_smaller) {
            size = operands[at].val.dim(axis as i64)?;
        }
        if length.varies && (!other.varies || other.bounds.exact().is_some()) {
            length = other;
        }
    }
    for &(at, axis) in places {
        let operand = &mut operands[at];
        if operand.lengths.remove(&axis).is_some() {
            operand.val = resized(operand.val, axis, size)?;
            operand.lengths.extend(length.varies.then_some((axis, length)));
        }
    }
    Ok(length)
}

/// Makes the operands broadcast as they would without padding, but for some axes at the end. Tells the result's lengths.
pub fn broadcast<'g>(rounds: Rounds<'g>, operands: &mut [Padded<'g>], spared: usize) -> Result<Lengths<'g>> {
    let shapes = operands.iter().map(|operand| operand.val.shape()).collect::<Result<Vec<_>>>()?;
    let rank = shapes.iter().map(|shape| shape.len()).max().unwrap_or(0);
    let mut lengths = Lengths::new();
    for axis in 0..rank - spared {
        let place = |at: usize| Some((at, (axis + shapes[at].len()).checked_sub(rank)?));
        let is_padded = |&(at, axis): &Place| operands[at].lengths.contains_key(&axis);
        let mut places = Vec::from_iter((0..operands.len()).filter_map(place));
        places.retain(|place| is_padded(place) || shapes[place.0][place.1] != Extent::Known(1));
        if places.iter().any(is_padded) {
            lengths.insert(axis, broadcast_axis(rounds, operands, &places)?);
        }
    }
    Ok(lengths)
}

fn broadcast_axis<'g>(rounds: Rounds<'g>, operands: &mut [Padded<'g>], places: &[Place]) -> Result<Count<'g>> {
    let lengths = places.iter().map(|&(at, axis)| operands[at].length(axis)).collect::<Result<Vec<_>>>()?;
    let is_never_one = |length: &Count| length.dim.known().is_some() || rounds.is_at_least(*length, 2);
    if lengths.iter().all(is_never_one) || lengths.iter().all(|length| length.equals(lengths[0])) {
        return equalize(operands, places);
    }
    let is_told = lengths.iter().all(|length| length.varies || length.dim.known().is_some());
    ensure!(is_told, unsupported, "a size that changes is broadcast against an unknown one");
    let wider = |a: Count<'g>, &b: &Count<'g>| rounds.either(a.dim.vector(rounds.g).equal(1), b, a);
    let known = lengths.iter().copied().find(|length| !length.varies);
    let length = known.unwrap_or_else(|| lengths[1..].iter().fold(lengths[0], wider));
    let size = rounds.room_for(length)?;
    // An operand whose length is 1 in this round is thereby repeated.
    places.iter().for_each(|&(at, axis)| operands[at].repeat_last(axis, size));
    Ok(length)
}

pub fn expand<'g>(rounds: Rounds<'g>, x: &Padded<'g>, sizes: &Padded<'g>) -> Result<Padded<'g>> {
    let g = rounds.g;
    let counts = sizes.counts()?;
    let mut dims = counts.iter().map(|&count| rounds.room_for(count)).collect::<Result<Vec<_>>>()?;
    let pattern = Padded::new(g.fill(g.sizes(&dims), g.scalar(DType::Bool, 0.0)), (0..).zip(counts).collect());
    let padded_axes = Vec::from_iter(pattern.lengths.keys().copied());
    let mut operands = [x.clone(), pattern];
    let lengths = broadcast(rounds, &mut operands, 0)?;
    for axis in padded_axes {
        dims[axis] = operands[1].val.dim(axis as i64)?;
    }
    Ok(Padded::new(operands[0].val.expand(g.sizes(&dims)), lengths))
}

pub fn concat<'g>(rounds: Rounds<'g>, node: &NodeRef<'g>, mut parts: Vec<Padded<'g>>) -> Result<Padded<'g>> {
    let rank = parts[0].val.rank()?;
    let axis = named_axes(node, rank)?[0];
    let mut lengths = Lengths::new();
    for other in (0..rank).filter(|&other| other != axis) {
        if parts.iter().any(|part| part.lengths.contains_key(&other)) {
            let places = Vec::from_iter((0..parts.len()).map(|at| (at, other)));
            lengths.insert(other, equalize(&mut parts, &places)?);
        }
    }
    let mut joined = parts[0].val;
    let mut length = parts[0].length(axis)?;
    for part in &parts[1..] {
        let total = rounds.add(length, part.length(axis)?);
        if !length.varies {
            joined = rounds.g.concat(&[joined, part.val], axis as i64);
        } else if !part.val.dim(axis as i64)?.is(0) {
            let size = rounds.room_for(total)?;
            if !total.varies || excess(joined, axis, size)?.is_none_or(|spare| spare < 0) {
                joined = resized(joined, axis, size)?;
            }
            joined = written_at(joined, axis, length.dim, part.val)?;
        }
        length = total;
    }
    lengths.insert(axis, length);
    Ok(Padded::new(joined, lengths))
}

/// The buffer with `part` from a position on, and anything after that.
fn written_at<'g>(buffer: Val<'g>, axis: usize, position: Dim<'g>, part: Val<'g>) -> Result<Val<'g>> {
    let g = buffer.graph();
    let positions = g.positions(buffer.dim(axis as i64)?);
    let position = position.vector(g);
    let size = part.dim(axis as i64)?;
    let shifted = || part.gather(axis as i64, (positions - position).min((size - 1).vector(g)).max(0));
    let part = if size.is(1) { part } else { shifted() };
    Ok(along(positions.less(position), axis, buffer.rank()?).select(buffer, part))
}
