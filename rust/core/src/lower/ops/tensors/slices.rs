//! Python's `x[start:end:step]`, and the views that are saved with strides.

use super::joins::at;
use super::operands::{Moved, counted};
use crate::lower::prelude::*;

pub const OPS: &[Row] = rows! {
    "slice" => slice;
    "strided_slice" => strided_slice;
    "crop" => crop;
    "index_select_strided" => index_select_strided;
    "as_strided" => as_strided, "a later write to the view or to its input is refused";
};

/// Python's `start:end:step` on one axis.
#[derive(Clone, Copy)]
pub struct Span<'g> {
    pub axis: i64,
    pub start: Dim<'g>,
    pub end: Dim<'g>,
    pub step: Dim<'g>,
}

impl<'g> Span<'g> {
    /// From an op's `axes` attribute and its operands. Absent steps are 1.
    pub fn read(op: &Op<'g>, x: Moved<'g>, [starts, ends, steps]: [&Item<'g>; 3]) -> Result<Vec<Self>> {
        let axes = x.axes(&op.attr::<Vec<i64>>("axes")?)?;
        let count = axes.len();
        let starts = counted(starts, count)?;
        let ends = counted(ends, count)?;
        let steps = if let Item::Absent = steps { vec![Dim::Known(1); count] } else { counted(steps, count)? };
        ensure!([starts.len(), ends.len(), steps.len()] == [count; 3], operand, "the bounds do not suit {count} axes");
        Ok((0..count).map(|at| Span { axis: axes[at], start: starts[at], end: ends[at], step: steps[at] }).collect())
    }

    /// An end with which ONNX's `Slice` takes what Python does.
    fn onnx_end(self, x: Val<'g>) -> Result<Dim<'g>> {
        if is_size(self.step) || is_size(self.start) || self.start.is(-1) {
            return Ok(self.end);
        }
        // Going backwards from before the front gives nothing, where ONNX would start at the first element.
        let takes_any = (self.start + x.dim(self.axis)? + 1).max(self.step).max(0).min(1);
        Ok(self.end * takes_any)
    }
}

pub fn sliced<'g>(x: Val<'g>, spans: &[Span<'g>]) -> Result<Val<'g>> {
    if spans.is_empty() {
        return Ok(x);
    }
    let (axes, (starts, steps)): (Vec<_>, (Vec<_>, Vec<_>)) =
        spans.iter().map(|span| (span.axis, (span.start, span.step))).unzip();
    let ends = spans.iter().map(|span| span.onnx_end(x)).collect::<Result<Vec<_>>>()?;
    Ok(x.slice_axes(&axes, &starts, &ends, &steps))
}

fn slice<'g>(op: &Op<'g>) -> Result<Item<'g>> {
    op.ignore(&["infer_flags"]);
    let [x, starts, ends] = op.operands()?;
    let x = Moved::new(x)?;
    let mut spans = Span::read(op, x, [starts, ends, &Item::Absent])?;
    let mut dropped = x.axes(&op.attr::<Vec<i64>>("decrease_axis")?)?;
    dropped.sort_unstable();
    // A single index is saved as `i:i + 1`, also where it is -1.
    let is_index = |span: &Span| dropped.contains(&span.axis);
    spans.iter_mut().filter(|span| is_index(span) && span.start.is(-1)).for_each(|span| span.end = i64::MAX.into());
    let (indices, ranges): (Vec<Span>, Vec<Span>) = spans.iter().partition(|span| is_index(span));
    if spans.len() > 1 && indices.iter().all(|span| span.start.known().is_some()) || indices.len() != dropped.len() {
        return Ok(x.result(sliced(x.val, &spans)?.squeeze(&dropped)));
    }
    let from_back = dropped.iter().rev().filter_map(|&axis| indices.iter().find(|span| span.axis == axis));
    Ok(x.result(from_back.fold(sliced(x.val, &ranges)?, |rest, span| at(rest, span.axis, span.start))))
}

fn strided_slice<'g>(op: &Op<'g>) -> Result<Item<'g>> {
    let [x, starts, ends, steps] = op.operands()?;
    let x = Moved::new(x)?;
    Ok(x.result(sliced(x.val, &Span::read(op, x, [starts, ends, steps])?)?))
}

fn crop<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let [x, sizes, offsets] = op.operands()?;
    let x = x.tensor()?;
    let sizes = counted(sizes, x.rank()?)?;
    let mut offsets = counted(offsets, x.rank()?)?;
    offsets.resize(sizes.len(), Dim::Known(0));
    let span = |(axis, (size, start)): (i64, (Dim<'g>, Dim<'g>))| {
        // A size of -1 takes the rest.
        let rest = if is_size(size) { Dim::Known(0) } else { size.min(0) * -i64::from(i32::MAX) };
        Span { axis, start, end: if size.is(-1) { i64::MAX.into() } else { start + size + rest }, step: 1.into() }
    };
    sliced(x, &(0..).zip(sizes.into_iter().zip(offsets)).map(span).collect::<Vec<_>>())
}

fn index_select_strided<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let [x] = op.tensors()?;
    Ok(at(x, x.axis(op.attr("axis")?)? as i64, Dim::Known(op.attr("index")?)))
}

fn as_strided<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let [x] = op.tensors()?;
    let sizes = op.attr::<Vec<i64>>("dims")?;
    let strides = op.attr::<Vec<i64>>("stride")?;
    let rank = limits::within(sizes.len(), limits::RANK, "a tensor's rank")?;
    ensure!(strides.len() == rank, attribute, "{} strides do not suit rank {rank}", strides.len());
    // The offset is in bytes.
    let first = op.g.int(op.attr::<i64>("offset")? / x.dtype().bytes() as i64);
    let steps = (0..rank).map(|axis| along(op.g.positions(sizes[axis].into()) * strides[axis], axis, rank));
    Ok(x.flatten().gather(0, steps.fold(first, |cells, steps| cells + steps)))
}
