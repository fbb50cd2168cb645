//! Python's `x[start:end:step] = value`.

use super::copies::mesh;
use super::operands::Moved;
use super::slices::{Span, sliced};
use crate::lower::ops::constants::assigned;
use crate::lower::prelude::*;

pub const OPS: &[Row] = rows! {
    "set_value" => set_value;
    "set_value_with_tensor" => set_value_with_tensor;
};

fn set_value<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let [x, starts, ends, steps] = op.operands()?;
    assign(op, x, [starts, ends, steps], assigned(op, x.tensor()?.dtype())?)
}

fn set_value_with_tensor<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let [x, value, starts, ends, steps] = op.operands()?;
    let x = x.tensor()?;
    let value = value.tensor()?;
    // Where the record of `x` is false, the value was cast to that type, and the result has it too.
    let x = if op.result_dtype(0).ok() == Some(value.dtype()) { x.cast(value.dtype()) } else { x };
    assign(op, &x.into(), [starts, ends, steps], value)
}

fn assign<'g>(op: &Op<'g>, x: &Item<'g>, bounds: [&Item<'g>; 3], value: Val<'g>) -> Result<Val<'g>> {
    let moved = Moved::new(x)?;
    let x = x.tensor()?;
    let mut spans = Span::read(op, moved, bounds)?;
    let dropped = moved.axes(&op.attr::<Vec<i64>>("decrease_axes")?)?;
    spans.sort_by_key(|span| span.axis);
    let value = aligned(value.cast(x.dtype()), x.rank()?, &dropped, &op.attr::<Vec<i64>>("none_axes")?)?;
    if let [span] = spans[..]
        && is_one_computed_position(x, span, value)
    {
        return write_at(x, span, value);
    }
    let region = sliced(x, &spans)?;
    if region.shape()?.contains(&Extent::Known(0)) {
        return Ok(x);
    }
    let value = expanded(value, &region.dims()?)?;
    // A constant may equal its own reverse, and the value must still go in backwards.
    let keeps_order = |span: Span| is_size(span.step) || x.known_size(span.axis).is_ok_and(|size| size == 1);
    spans.retain(|&span| !(keeps_order(span) && sliced(x, &[span]).is_ok_and(|part| part == x)));
    // Slices and joins are faster than a scatter, and fold. Over several axes, constant indices take fewer nodes.
    let is_scatter_smaller = spans.len() > 1 && !x.is_stored() && region.fixed_shape().is_some();
    let is_spliced = spans.iter().all(|span| span.step.is(1)) && !is_scatter_smaller;
    if is_spliced { splice(x, &spans, value) } else { scatter(x, &spans, value) }
}

fn is_one_computed_position(x: Val, span: Span, value: Val) -> bool {
    let [start, end] = [span.start, span.end].map(Dim::extent);
    let is_one_long = x.graph().symbols().sub(end, start) == Extent::Known(1);
    let from_back = x.axis(span.axis).ok().zip(x.rank().ok()).map(|(axis, rank)| axis as i64 - rank as i64);
    let fills_one = from_back.is_some_and(|axis| value.axis(axis).is_err() || value.known_size(axis).ok() == Some(1));
    let has_room = x.known_size(span.axis).is_ok_and(|size| size > 0);
    span.start.known().is_none() && span.step.is(1) && has_room && fills_one && is_one_long
}

/// As a decoder writes its step into a buffer. No size depends on the position, so a loop's values keep their shapes.
fn write_at<'g>(x: Val<'g>, span: Span<'g>, value: Val<'g>) -> Result<Val<'g>> {
    let g = x.graph();
    let size = x.known_size(span.axis)?;
    let start = span.start.vector(g);
    let position = start.max(-size).min(size - 1);
    // A slice from -1 to 0 is empty, and so is one that lies outside.
    let is_inside = position.equal(start).and(!start.equal(-1));
    let old = x.gather(span.axis, position);
    let new = is_inside.select(expanded(value, &old.dims()?)?, old);
    Ok(g.node(ScatterElements, [x, position.expand(old.shape_tensor()), new]).axis(span.axis).emit())
}

/// Lines the value up with the axes of `x`. It comes lined up with `x[...]`, which lacks the axes that an integer
/// indexes and has one for each `None`.
fn aligned<'g>(value: Val<'g>, rank: usize, dropped: &[i64], added: &[i64]) -> Result<Val<'g>> {
    let mut added = added.iter().peekable();
    let mut seen: Vec<Option<i64>> = Vec::new();
    for axis in 0..rank as i64 {
        seen.extend(std::iter::from_fn(|| added.next_if(|&&before| before <= axis)).map(|_| None));
        seen.extend((!dropped.contains(&axis)).then_some(Some(axis)));
    }
    seen.extend(added.map(|_| None));
    let target = |axis: i64| seen.iter().rev().nth(axis as usize).copied().flatten();
    let value_rank = value.rank()? as i64;
    let extra: Vec<_> = (0..value_rank).filter(|axis| target(value_rank - 1 - axis).is_none()).collect();
    let kept: Vec<_> = (0..value_rank).filter_map(target).collect();
    let first = kept.last().copied().unwrap_or(rank as i64);
    let missing: Vec<_> = (first..rank as i64).filter(|axis| !kept.contains(axis)).map(|axis| axis - first).collect();
    Ok(value.squeeze(&extra).unsqueeze(&missing))
}

/// Joins what lies before the region, the value, and what lies after it, on one axis after the other.
fn splice<'g>(x: Val<'g>, spans: &[Span<'g>], value: Val<'g>) -> Result<Val<'g>> {
    let Some((&span, inner)) = spans.split_first() else { return Ok(value) };
    let axis = span.axis;
    let region = sliced(x, &[span])?;
    let before = x.slice(axis, 0, span.start);
    let resume = match (span.start, span.end) {
        (_, Dim::Known(end)) if end >= i32::MAX.into() => None,
        (start, end) if is_size(start) && is_size(end) => Some(start.max(end)),
        _ => Some(before.dim(axis)? + region.dim(axis)?),
    };
    let after = resume.map(|resume| x.slice(axis, resume, i64::MAX));
    let parts = [(!span.start.is(0)).then_some(before), Some(splice(region, inner, value)?), after];
    let is_empty = |part: &Val| matches!(part.extent(axis), Ok(Extent::Known(0)));
    let parts: Vec<_> = parts.into_iter().flatten().filter(|part| !is_empty(part)).collect();
    ensure!(!parts.is_empty(), shape, "the value is empty");
    let joined = x.graph().concat(&parts, axis);
    // A size that the value fixes stays known, since ONNX's checker works it out too.
    let known_first = |(&joined, &given): (&Extent, &Extent)| if joined.known().is_some() { joined } else { given };
    Ok(joined.assume_shape(Vec::from_iter(joined.shape()?.iter().zip(x.shape()?.iter()).map(known_first))))
}

/// With the sliced axes in front, the indices need not list the others.
fn scatter<'g>(x: Val<'g>, spans: &[Span<'g>], value: Val<'g>) -> Result<Val<'g>> {
    let g = x.graph();
    let written = |span: &Span<'g>| sliced(g.positions(x.dim(span.axis)?), &[Span { axis: 0, ..*span }]);
    let index = g.stack(&mesh(&spans.iter().map(written).collect::<Result<Vec<_>>>()?)?, spans.len() as i64);
    let [order, back] = to_front(&spans.iter().map(|span| span.axis).collect::<Vec<_>>(), x.rank()?);
    Ok(g.node(ScatterND, [x.transpose(&order), index, value.transpose(&order)]).emit().transpose(&back))
}
