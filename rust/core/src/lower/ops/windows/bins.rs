//! Pools over any ranges of cells, one axis at a time: uneven adaptive bins, and kernels computed at run time.

use super::sliding::{Divisor, empty_maximum};
use crate::lower::prelude::*;
use crate::lower::window::{Bins, Slide};

/// With more bins, one `Gather` is a smaller graph than a `Slice` and a pool for each.
const MOST_SLICES: usize = 16;

pub struct AxisBins<'g> {
    size: Dim<'g>,
    count: Dim<'g>,
    bins: Bins<'g>,
    /// Adaptive bins cover the axis, and are never empty.
    is_adaptive: bool,
    slide: Option<Slide<'g>>,
}

impl<'g> AxisBins<'g> {
    pub fn adaptive(g: &'g Graph, size: Dim<'g>, count: Dim<'g>) -> Self {
        AxisBins { size, count, bins: Bins::adaptive(g, size, count), is_adaptive: true, slide: None }
    }

    pub fn sliding(g: &'g Graph, slide: &Slide<'g>, count: Dim<'g>) -> Self {
        AxisBins { size: slide.size, count, bins: slide.bins(g, count), is_adaptive: false, slide: Some(*slide) }
    }

    pub fn fractional(g: &'g Graph, size: Dim<'g>, count: i64, kernel: i64, offset: f64) -> Self {
        let bins = Bins::fractional(g, size, count, kernel, offset);
        AxisBins { size, count: count.into(), bins, is_adaptive: false, slide: None }
    }

    fn is_whole(&self) -> bool {
        self.is_adaptive && self.count.is(1)
    }

    fn changes_nothing(&self) -> bool {
        self.is_adaptive && self.count.extent() == self.size.extent()
    }

    /// The plain window that has the same bins, if there is one.
    pub fn as_slide(&self) -> Option<Slide<'g>> {
        let (kernel, stride) = if self.changes_nothing() { (1, 1) } else { self.bins.as_slide()? };
        Some(Slide { size: self.size, kernel: kernel.into(), stride, before: 0.into(), after: 0.into() })
    }

    /// Each bin's cells along a new axis after `axis`. A narrow bin repeats its last cell.
    fn spread(&self, x: Val<'g>, axis: i64) -> Val<'g> {
        x.gather(axis, self.bins.cells().min(self.bins.ends.unsqueeze(&[1]) - 1).max(0))
    }

    /// Gives `y`, the maxima along `axis`, the value that Paddle has for an empty bin.
    fn mark_empty(&self, y: Val<'g>, axis: i64) -> Result<Val<'g>> {
        let is_filled = self.bins.widths().greater(0);
        if self.is_adaptive || is_filled.as_ints().is_some_and(|all| !all.contains(&0)) {
            return Ok(y);
        }
        Ok(is_filled.along_axis_of(y, axis)?.select(y, empty_maximum(y)))
    }
}

fn spatial_axes<'a, 'g>(axes: &'a [AxisBins<'g>]) -> impl Iterator<Item = (i64, &'a AxisBins<'g>)> {
    axes.iter().enumerate().rev().map(|(axis, bins)| (axis as i64 + 2, bins))
}

/// A product with an averaging matrix for each axis. Its zeros would carry a NaN or an infinity into the other bins, so
/// where there may be one, each bin's cells are gathered and summed.
pub fn average<'g>(x: Val<'g>, axes: &[AxisBins<'g>], divisor: Divisor) -> Result<Val<'g>> {
    let g = x.graph();
    let last = x.rank()? as i64 - 1;
    let mut averages = x;
    for (axis, along) in spatial_axes(axes).filter(|(_, along)| !along.changes_nothing()) {
        if along.is_whole() {
            averages = averages.reduce(ReduceMean, &[axis], true);
            continue;
        }
        let cells = g.positions(along.size).unsqueeze(&[1]);
        let covers = (!cells.less(along.bins.starts)).and(cells.less(along.bins.ends));
        let divisors = along.slide.map_or_else(|| along.bins.widths(), |slide| divisor.along(g, &slide, along.count));
        let matrix = covers.cast(x.dtype()) / divisors.cast(x.dtype());
        let by_matrix = averages.swap_axes(axis, last)?.matmul(matrix).swap_axes(axis, last)?;
        let sums = along.bins.gather_or_zero(averages, axis)?.reduce(ReduceSum, &[axis + 1], false);
        let by_sums = sums / divisors.cast(x.dtype()).along_axis_of(sums, axis)?;
        averages = x.guard(Hazards::NOT_FINITE, by_matrix, || by_sums);
    }
    Ok(averages)
}

pub fn max<'g>(mut x: Val<'g>, axes: &[AxisBins<'g>]) -> Result<Val<'g>> {
    for (axis, along) in spatial_axes(axes).filter(|(_, along)| !along.changes_nothing()) {
        let are_few_and_filled =
            |bins: &Vec<(i64, i64)>| bins.len() <= MOST_SLICES && bins.iter().all(|(start, end)| start < end);
        x = match along.bins.known().filter(are_few_and_filled) {
            _ if along.is_whole() => x.reduce(ReduceMax, &[axis], true),
            Some(bins) => {
                let one =
                    |(start, end)| max_of_axis(x.slice(axis, start, end), axis as usize - 2, end - start, axes.len());
                x.graph().concat(&bins.into_iter().map(one).collect::<Vec<_>>(), axis)
            }
            None => along.mark_empty(along.spread(x, axis).reduce(ReduceMax, &[axis + 1], false), axis)?,
        };
    }
    Ok(x)
}

fn max_of_axis(x: Val, axis: usize, size: i64, axes: usize) -> Val {
    let kernel: Vec<i64> = (0..axes).map(|other| if other == axis { size } else { 1 }).collect();
    let node = x.graph().node(MaxPool, [x]).kernel_shape(kernel).strides(vec![1i64; axes]);
    if size == 1 { x } else { node.pads(vec![0i64; 2 * axes]).emit() }
}

/// Going from the last axis to the first, and taking the first maximum on each, finds the first one in row order.
pub fn max_with_positions<'g>(mut x: Val<'g>, axes: &[AxisBins<'g>]) -> Result<[Val<'g>; 2]> {
    let g = x.graph();
    let mut positions = None;
    let mut stride = Dim::Known(1);
    for (axis, along) in spatial_axes(axes) {
        let cells = along.spread(x, axis);
        let best = g.node(ArgMax, [cells]).axis(axis + 1).keepdims(true).emit();
        let on_axis = (along.bins.starts.along_axis_of(x, axis)? + best.squeeze(&[axis + 1])) * stride.scalar(g);
        let with_later_axes = |later| {
            on_axis
                + g.node(GatherElements, [along.spread(later, axis), best]).axis(axis + 1).emit().squeeze(&[axis + 1])
        };
        positions = Some(positions.map_or(on_axis, with_later_axes));
        x = along.mark_empty(cells.reduce(ReduceMax, &[axis + 1], false), axis)?;
        stride = stride * along.size;
    }
    Ok([x, x.greater(empty_maximum(x)).select(positions.unwrap_or(g.int(0)), -1)])
}
