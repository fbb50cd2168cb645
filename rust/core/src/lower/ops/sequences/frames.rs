//! Cuts a signal into overlapping frames, and adds them up again.

use crate::lower::prelude::*;

pub const OPS: &[Row] = rows! {
    "frame" => frame;
    "overlap_add" => overlap_add;
};

pub fn window_size(op: &Op, name: &str) -> Result<i64> {
    let size = op.attr(name)?;
    ensure!(limits::within(size, limits::WINDOW, name)? > 0, attribute, "`{name}` is 0");
    Ok(size)
}

/// Whether time runs along the first axis; otherwise it is the last.
fn is_leading(op: &Op) -> Result<bool> {
    let axis: i64 = op.attr("axis")?;
    ensure!(axis == 0 || axis == -1, attribute, "`axis` is {axis}; expected 0 or -1");
    Ok(axis == 0)
}

/// Replaces `axis` by `[frames, length]`, or by `[length, frames]`.
pub fn frames(x: Val, axis: i64, length: i64, hop: i64, frames_first: bool) -> Result<Val> {
    let g = x.graph();
    let size = x.dim(axis)?;
    ensure!(size.known().is_none_or(|size| size >= length), shape, "a frame of {length} is longer than the signal");
    let starts = g.positions((size - length) / hop + 1) * hop;
    let within = g.positions(length.into());
    let (outer, inner) = if frames_first { (starts, within) } else { (within, starts) };
    Ok(x.gather(axis, outer.unsqueeze(&[1]) + inner))
}

fn frame<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let [x] = op.tensors()?;
    let is_leading = is_leading(op)?;
    frames(
        x,
        if is_leading { 0 } else { -1 },
        window_size(op, "frame_length")?,
        window_size(op, "hop_length")?,
        is_leading,
    )
}

/// Cuts each frame into pieces of one hop, and sums the pieces that fall on the same place.
fn overlap_add<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let [x] = op.tensors()?;
    let hop = window_size(op, "hop_length")?;
    let is_leading = is_leading(op)?;
    let x = if is_leading { x.move_axis(1, -1)?.move_axis(0, -1)? } else { x };
    let length = x.dim(-2)?;
    let count = x.dim(-1)?;
    let pieces = length.div_ceil(hop);
    let rank = x.rank()?;
    let batch = &x.dims()?[..rank - 2];
    let zeros = vec![Dim::Known(0); rank];
    let padded = x.pad(&zeros, &[&zeros[2..], &[pieces * hop - length, pieces]].concat(), x.like(0));
    let shaped = |x: Val<'g>, last: &[Dim<'g>]| x.reshape_to(&[batch, last].concat());
    let rows = shaped(padded, &[pieces, hop.into(), count + pieces]).swap_axes(-1, -2)?;
    // Read with rows one hop shorter, each piece's row moves one hop further than the row before.
    let width = (count + pieces - 1) * hop;
    let skewed = shaped(shaped(rows, &[pieces * (width + hop)]).slice(-1, 0, pieces * width), &[pieces, width]);
    let signal = skewed.reduce(ReduceSum, &[-2], false).slice(-1, 0, (count - 1) * hop + length);
    if is_leading { signal.move_axis(-1, 0) } else { Ok(signal) }
}
