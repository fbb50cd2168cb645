//! Sizes and bounds as Paddle 1 and 2 worked them out.

use super::operands::{Moved, counted};
use super::slices::Span;
use crate::lower::prelude::*;

pub const OPS: &[Row] = rows! {
    "legacy_around_axis" => around_axis;
    "legacy_flatten" => flatten;
    "legacy_nearest_cells" => nearest_cells;
    "legacy_scaled_sizes" => scaled_sizes;
    "legacy_slice_bounds" => slice_bounds;
    "pad2d" => pad2d;
};

/// Always gives a matrix.
fn flatten<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let [x] = op.tensors()?;
    let axis = op.attr::<i64>("axis")?;
    let dims = x.dims()?;
    ensure!((0..=dims.len() as i64).contains(&axis), attribute, "`axis` is {axis}, and the rank {}", dims.len());
    if axis == 1 {
        return Ok(op.g.node(Flatten, [x]).axis(1).emit());
    }
    let (rows, columns) = dims.split_at(axis as usize);
    Ok(reshaped(x, &[Dim::product(rows), Dim::product(columns)]))
}

/// The sizes that an interpolation by these scales gives. The product is a float32.
fn scaled_sizes<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let [x, scales] = op.tensors()?;
    let first = if op.is_channels_last("data_format")? { 1 } else { 2 };
    let count = x.rank()?.saturating_sub(2) as i64;
    let sizes = x.shape_tensor().slice(0, first, first + count).cast(DType::F32);
    Ok((sizes * scales.cast(DType::F32).flatten().slice(0, 0, count)).cast(DType::I64))
}

/// A grid that points at the centre of the cell that Paddle takes, or outside, for sampling without `align_corners`.
fn nearest_cells<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let [x, grid] = op.tensors()?;
    let aligns_corners = op.attr::<bool>("align_corners")?;
    let sizes: Vec<_> = x.dims()?.into_iter().skip(2).rev().collect();
    let size = op.g.sizes(&sizes).cast(grid.dtype());
    let (span, margin) = if aligns_corners { (size - 1.0, 0.0) } else { (size, 0.5) };
    let place = (grid + 1.0) * (span * 0.5) - margin;
    let inside = |place: Val<'g>| place.max(0.0).min(size - 1.0);
    let distance = (place + margin).apply(Abs);
    let period = (span * 2.0).max(1.0);
    let turned = distance - (distance / period).apply(Floor) * period;
    let reflected = inside(turned.min(period - turned) - margin);
    // A volume's bounds are checked before rounding.
    let bounded = if sizes.len() == 3 { inside(place).equal(place).select(place, -2.0) } else { place };
    let place =
        op.choice("padding_mode", &[("zeros", bounded), ("border", inside(place)), ("reflection", reflected)])?;
    Ok((place.round_ties_away() * 2.0 + 1.0) / size - 1.0)
}

/// Three axes: those before `axis` as one, itself, and those after it as one.
fn around_axis<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let [x] = op.tensors()?;
    let dims = x.dims()?;
    let axis = x.axis(op.attr("axis")?)?;
    Ok(reshaped(x, &[Dim::product(&dims[..axis]), dims[axis], Dim::product(&dims[axis + 1..])]))
}

fn slice_bounds<'g>(op: &Op<'g>) -> Result<Item<'g>> {
    let [x, starts, ends, steps] = op.operands()?;
    let x = Moved::new(x)?;
    let gives_starts = op.choice("gives", &[("starts", true), ("ends", false)])?;
    let dropped = x.axes(&op.attr::<Vec<i64>>("decrease_axis")?)?;
    let stops_at_first = op.attr("stops_at_first")?;
    let bound = |span: Span<'g>| {
        if gives_starts {
            pythons_start(x.val, span)
        } else {
            pythons_end(x.val, span, dropped.contains(&span.axis), stops_at_first)
        }
    };
    Ok(Span::read(op, x, [starts, ends, steps])?.into_iter().map(bound).collect::<Result<Vec<_>>>()?.into())
}

/// Going backwards from before the front takes the first element.
fn pythons_start<'g>(x: Val<'g>, span: Span<'g>) -> Result<Val<'g>> {
    let is_same = is_size(span.step) || is_size(span.start) || span.start.is(-1);
    Ok(if is_same { span.start } else { span.start.max(Dim::Known(0) - x.dim(span.axis)?) }.vector(x.graph()))
}

/// Going backwards, an end of -1 lies before the front; in `strided_slice`, no other does. An index of -1 ends at 0.
fn pythons_end<'g>(x: Val<'g>, span: Span<'g>, is_index: bool, stops_at_first: bool) -> Result<Val<'g>> {
    let g = x.graph();
    let [start, end, step] = [span.start, span.end, span.step].map(|bound| bound.vector(g));
    let forwards =
        if is_index && !is_size(span.start) { start.equal(-1).select(end.like(i64::from(i32::MAX)), end) } else { end };
    if is_size(span.step) {
        return Ok(forwards);
    }
    let backwards = match span.end {
        Dim::Known(-1) => g.ints(&[-i64::from(i32::MAX)]),
        _ if is_size(span.end) => end,
        _ => {
            let within = if stops_at_first { span.end.max(Dim::Known(0) - x.dim(span.axis)?) } else { span.end };
            end.equal(-1).select(end.like(-i64::from(i32::MAX)), within.vector(g))
        }
    };
    Ok(if span.step.known().is_some() { backwards } else { step.less(0).select(backwards, forwards) })
}

fn pad2d<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let [x, pads] = op.operands()?;
    let fill = op.attr::<f64>("pad_value")?;
    let x = x.tensor()?;
    let pads = counted(pads, 4)?;
    let none = Dim::Known(0);
    ensure!(pads.len() == 4 && x.rank()? == 4, operand, "the op needs four pads and an input of rank 4");
    let is_last = op.is_channels_last("data_format")?;
    let [before, after] = [0, 1]
        .map(|at| if is_last { [none, pads[at], pads[at + 2], none] } else { [none, none, pads[at], pads[at + 2]] });
    let modes = [("constant", None), ("reflect", Some(Mode::Reflect)), ("edge", Some(Mode::Edge))];
    Ok(match op.choice("mode", &modes)? {
        None => x.pad(&before, &after, x.like(fill)),
        Some(mode) => op.g.node(Pad, [x, op.g.sizes(&[before, after].concat())]).mode(mode).emit(),
    })
}
