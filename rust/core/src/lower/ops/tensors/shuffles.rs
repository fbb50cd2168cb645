//! Ops that move values between the channels and the other axes of images.

use super::operands::{dims_of, positive};
use crate::lower::prelude::*;

pub const OPS: &[Row] = rows! {
    "pixel_shuffle" => pixel_shuffle;
    "pixel_unshuffle" => pixel_unshuffle;
    "channel_shuffle" => |op| channel_shuffle(op, positive(op, "groups")?, if op.is_channels_last("data_format")? { 3 } else { 1 });
    "shuffle_channel" => |op| channel_shuffle(op, positive(op, "group")?, 1),
        "in float64, Paddle copies only half of each channel; the file copies all";
    "temporal_shift" => temporal_shift;
};

fn rearranged<'g>(x: Val<'g>, split: &[Dim<'g>], order: &[i64], joined: &[Dim<'g>]) -> Val<'g> {
    reshaped(reshaped(x, split).transpose(order), joined)
}

fn pixel_shuffle<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let [x] = op.tensors()?;
    let side = positive(op, "upscale_factor")?;
    if !op.is_channels_last("data_format")? {
        return Ok(op.g.node(DepthToSpace, [x]).blocksize(side).mode(Mode::ChannelsFirst).emit());
    }
    let [n, h, w, c] = dims_of(x)?;
    let side = Dim::Known(side);
    let c = c / (side * side);
    Ok(rearranged(x, &[n, h, w, c, side, side], &[0, 1, 4, 2, 5, 3], &[n, h * side, w * side, c]))
}

/// ONNX's `SpaceToDepth` orders the channels by offset first, and Paddle by input channel first.
fn pixel_unshuffle<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let [x] = op.tensors()?;
    let side = positive(op, "downscale_factor")?;
    let offsets = Dim::Known(side) * side;
    let is_last = op.is_channels_last("data_format")?;
    let x = if is_last { x.transpose(&[0, 3, 1, 2]) } else { x };
    let blocks = op.g.node(SpaceToDepth, [x]).blocksize(side).emit();
    let y = if x.dim(1)?.is(1) { blocks } else { interleaved(blocks, 1, offsets)? };
    Ok(if is_last { y.transpose(&[0, 2, 3, 1]) } else { y })
}

fn channel_shuffle<'g>(op: &Op<'g>, groups: i64, axis: i64) -> Result<Val<'g>> {
    let [x] = op.tensors()?;
    interleaved(x, axis, groups.into())
}

/// Takes the first of each group, then the second of each, and so on.
fn interleaved<'g>(x: Val<'g>, axis: i64, groups: Dim<'g>) -> Result<Val<'g>> {
    let size = x.dim(axis)?;
    Ok(x.gather(axis, rearranged(x.graph().positions(size), &[groups, size / groups], &[1, 0], &[size])))
}

/// The first channels come from the frame before, and as many again from the frame after.
fn temporal_shift<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let [x] = op.tensors()?;
    let frames = positive(op, "seg_num")?;
    let share = op.attr::<f64>("shift_ratio")?;
    let dims = dims_of::<4>(x)?;
    let axis = if op.is_channels_last("data_format")? { 4 } else { 2 };
    let channels = x.dim(axis - 1)?;
    let [first, second] = [1, 2].map(|shares| Dim::from((channels * shares).vector(op.g).cast(DType::F32) * share));
    let clips = reshaped(x, &[&[dims[0] / frames, frames.into()], &dims[1..]].concat());
    let ends = [0, 1, 0, 0, 0].map(Dim::Known);
    let padded = clips.pad(&ends, &ends, x.like(0));
    let shifted = |from: i64, start: Dim<'g>, end: Dim<'g>| {
        let starts = [from.into(), start];
        let ends = [Dim::Known(from) + frames, end];
        padded.slice_axes(&[1, axis], &starts, &ends, &[1.into(); 2])
    };
    let parts = [shifted(0, 0.into(), first), shifted(2, first, second), clips.slice(axis, second, channels)];
    Ok(reshaped(op.g.concat(&parts, axis), &dims))
}
