//! Ops that repeat a tensor's elements, or change their order along an axis.

use super::operands::{Moved, counted, positive};
use crate::lower::prelude::*;

pub const OPS: &[Row] = rows! {
    "expand" => expand;
    "expand_as" => expand_as;
    "broadcast_tensors" => |op| op.operands().and_then(|[all]| Ok(Item::from(broadcast_together(&all.list()?)?)));
    "meshgrid" => |op| op.operands().and_then(|[vectors]| Ok(Item::from(mesh(&vectors.list()?)?)));
    "tile" => tile;
    "repeat_interleave" => repeat_interleave;
    "repeat_interleave_with_tensor_index" => repeat_by_tensor;
    "kron" => kron;
    "flip" => |op| op.operands().and_then(|[x]| flip(Moved::new(x)?, op.attr("axis")?));
    "reverse" => |op| op.operands().and_then(|[x, axes]| flip(Moved::new(x)?, axes.ints("the axes")?)), "constant axes";
    "roll" => roll;
};

fn expand<'g>(op: &Op<'g>) -> Result<Item<'g>> {
    let [x, shape] = op.operands()?;
    expand_as_paddle(Moved::new(x)?, shape.dims()?)
}

fn expand_as<'g>(op: &Op<'g>) -> Result<Item<'g>> {
    let [x, like] = op.operands()?;
    let recorded = op.attr::<Vec<i64>>("target_shape")?;
    let real = if matches!(like, Item::Absent) { None } else { Some(Moved::new(like)?.dims()?) };
    // Paddle reads the tensor only for a -1, so a rank that a loop has changed since goes unseen.
    let real = real.filter(|dims| dims.len() == recorded.len() || recorded.contains(&-1));
    let dims = real.unwrap_or_else(|| recorded.into_iter().map(Dim::Known).collect());
    expand_as_paddle(Moved::new(x)?, dims)
}

/// Paddle keeps a size with a -1, and ONNX with a 1.
fn expand_as_paddle<'g>(x: Moved<'g>, dims: Vec<Dim<'g>>) -> Result<Item<'g>> {
    let entry = |dim: Dim<'g>| match dim {
        Dim::Known(-1) => Dim::Known(1),
        Dim::Computed(size) if !is_size(dim) => size.apply(Abs).into(),
        _ => dim,
    };
    Ok(x.result(expanded(x.val, &x.and_parts(dims.into_iter().map(entry), 1))?))
}

/// Each vector along an axis of its own, repeated over the axes of the others.
pub fn mesh<'g>(vectors: &[Val<'g>]) -> Result<Vec<Val<'g>>> {
    let rank = limits::within(vectors.len(), limits::RANK, "a grid's rank")?;
    let laid: Vec<_> = vectors.iter().enumerate().map(|(axis, vector)| along(vector.flatten(), axis, rank)).collect();
    broadcast_together(&laid)
}

fn with_rank(x: Val<'_>, rank: usize) -> Result<Val<'_>> {
    Ok(x.unsqueeze(&(0..rank.saturating_sub(x.rank()?) as i64).collect::<Vec<_>>()))
}

fn tile<'g>(op: &Op<'g>) -> Result<Item<'g>> {
    let [x, times] = op.operands()?;
    let x = Moved::new(x)?;
    let times = x.and_parts(times.dims()?, 1);
    let ones = vec![Dim::Known(1); x.val.rank()?.saturating_sub(times.len())];
    Ok(x.result(with_rank(x.val, times.len())?.with(Tile, op.g.sizes(&[ones, times].concat()))))
}

fn repeat_interleave<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    /// Up to here, a table of positions is a small price for one node in place of three.
    const LONGEST_TABLE: i64 = 1 << 12;
    op.ignore(&["output_size"]);
    let [x] = op.tensors()?;
    let times = positive(op, "repeats")?;
    let axis = x.axis(op.attr("axis")?)?;
    let dims = x.dims()?;
    let length = dims[axis] * times;
    if let Dim::Known(..=LONGEST_TABLE) = length {
        return Ok(x.gather(axis as i64, op.g.positions(length) / times));
    }
    let copies = spliced(&vec![Dim::Known(1); dims.len()], axis, &[1.into(), times.into()]);
    Ok(reshaped(expanded(x.unsqueeze(&[axis as i64 + 1]), &copies)?, &spliced(&dims, axis, &[length])))
}

fn repeat_by_tensor<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    op.ignore(&["output_size"]);
    let [x, times] = op.tensors()?;
    let times = times.cast(DType::I64).flatten();
    // The 0 gives an empty input a maximum.
    let most = op.g.concat(&[times, op.g.ints(&[0])], 0).reduce(ReduceMax, &[0], true);
    // Row i holds `times[i]` marks, so the rows of the marks are the positions to take.
    let marks = op.g.positions(most.into()).less(times.unsqueeze(&[1]));
    Ok(x.gather(x.axis(op.attr("axis")?)? as i64, marks.apply(NonZero).pick(0, 0)))
}

fn kron<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let [x, y] = op.tensors()?;
    let x = with_rank(x, y.rank()?)?;
    let y = with_rank(y, x.rank()?)?;
    let dims: Vec<_> = x.dims()?.into_iter().zip(y.dims()?).map(|(outer, inner)| outer * inner).collect();
    let every_other = |first: i64| (first..).step_by(2).take(dims.len()).collect::<Vec<_>>();
    Ok(reshaped(x.unsqueeze(&every_other(1)) * y.unsqueeze(&every_other(0)), &dims))
}

fn flip<'g>(x: Moved<'g>, axes: Vec<i64>) -> Result<Item<'g>> {
    if x.rank()? == 0 || axes.is_empty() {
        return Ok(x.result(x.val));
    }
    Ok(x.result(x.val.flip(&x.axes(&axes)?)))
}

fn roll<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let [x, shifts] = op.operands()?;
    let axes = op.attr::<Vec<i64>>("axis")?;
    let x = x.tensor()?;
    let shifts = counted(shifts, axes.len().max(1))?;
    ensure!(shifts.len() == axes.len().max(1), operand, "{} shifts do not suit {} axes", shifts.len(), axes.len());
    if axes.is_empty() {
        return Ok(reshaped(rolled(x.flatten(), 0, shifts[0])?, &x.dims()?));
    }
    axes.iter().zip(shifts).try_fold(x, |x, (&axis, shift)| rolled(x, x.axis(axis)? as i64, shift))
}

fn rolled<'g>(x: Val<'g>, axis: i64, shift: Dim<'g>) -> Result<Val<'g>> {
    let g = x.graph();
    let cut = Dim::from((Dim::Known(0) - shift).vector(g).with(Mod, x.dim(axis)?.max(1).vector(g)));
    if cut.is(0) {
        return Ok(x);
    }
    Ok(g.concat(&[x.slice(axis, cut, i64::MAX), x.slice(axis, 0, cut)], axis).assume_shape(x.shape()?))
}
