//! The cells that each window covers, as int64 vectors with one element for each window.

use super::Slide;
use crate::ir::ops::ReduceMax;
use crate::ir::tensor::DType;
use crate::ir::{Dim, Graph, Val};
use crate::problem::Result;

impl<'g> Slide<'g> {
    /// Each window's first cell, which is negative in the padding.
    pub fn starts(&self, g: &'g Graph, count: Dim<'g>) -> Val<'g> {
        g.positions(count) * self.stride - self.before.scalar(g)
    }

    /// The cells of each window that lie in the input: `[start, end)`. Past the input, the end is not after the start.
    pub fn bins(&self, g: &'g Graph, count: Dim<'g>) -> Bins<'g> {
        let starts = self.starts(g, count);
        Bins { starts: starts.max(0), ends: (starts + self.kernel.scalar(g)).min(self.size.scalar(g)) }
    }

    /// An exclusive average's divisor. It is 0 or negative for a window past the input, as in Paddle.
    pub fn cells_inside(&self, g: &'g Graph, count: Dim<'g>) -> Val<'g> {
        self.bins(g, count).widths()
    }

    /// The other average's divisor. Paddle ends it at `size + before`, not at `size + after`.
    pub fn cells_with_padding(&self, g: &'g Graph, count: Dim<'g>) -> Val<'g> {
        let starts = self.starts(g, count);
        (starts + self.kernel.scalar(g)).min((self.size + self.before).scalar(g)) - starts
    }
}

/// Ranges of cells: `[start, end)`.
#[derive(Clone, Copy)]
pub struct Bins<'g> {
    pub starts: Val<'g>,
    pub ends: Val<'g>,
}

impl<'g> Bins<'g> {
    /// Adaptive pooling: bin `i` covers `[floor(i * size / count), ceil((i + 1) * size / count))`.
    pub fn adaptive(g: &'g Graph, size: Dim<'g>, count: Dim<'g>) -> Self {
        let scaled = g.positions(count) * size.scalar(g);
        let divisor = count.scalar(g);
        Bins { starts: scaled / divisor, ends: (scaled + (size + count - 1).scalar(g)) / divisor }
    }

    /// Graham's fractional pooling, in Paddle's float32 steps. With a `kernel` of 0, each bin ends where the next starts.
    pub fn fractional(g: &'g Graph, size: Dim<'g>, count: i64, kernel: i64, offset: f64) -> Self {
        let float = |dim: Dim<'g>| dim.scalar(g).cast(DType::F32);
        let ratio = float(size - kernel) / (count - kernel.min(1)).max(1);
        let mut offset = ratio.like(offset);
        if kernel == 0 {
            let whole = size / count;
            offset = offset * (float(whole + 2) / ratio - 1).min(float(size + 1 - whole) / ratio - (count - 1));
        }
        let edge = |bin: Val<'g>| {
            ((bin.cast(DType::F32) + offset) * ratio).cast(DType::I64) - (offset * ratio).cast(DType::I64)
        };
        let bins = g.positions(count.into());
        let ends = if kernel == 0 { edge(bins + 1) } else { edge(bins) + kernel };
        Bins { starts: edge(bins).max(0), ends: ends.min(size.scalar(g)) }
    }

    pub fn widths(&self) -> Val<'g> {
        self.ends - self.starts
    }

    /// `[bins, cells of the widest]`: the cells from each start on, which pass the end of a narrow bin.
    pub fn cells(&self) -> Val<'g> {
        let widest = Dim::from(self.widths().reduce(ReduceMax, &[0], true)).max(1);
        self.starts.unsqueeze(&[1]) + self.starts.graph().positions(widest)
    }

    /// Which of [`Bins::cells`] lie in their bin.
    pub fn holds_cells(&self) -> Val<'g> {
        self.cells().less(self.ends.unsqueeze(&[1]))
    }

    /// Each bin's cells along a new axis after `axis`, with zeros after those of a narrow bin.
    pub fn gather_or_zero(&self, x: Val<'g>, axis: i64) -> Result<Val<'g>> {
        let rank = x.rank()?;
        let mut before = vec![Dim::Known(0); rank];
        before[x.axis(axis)?] = Dim::Known(1);
        let after_a_zero = x.pad(&before, &vec![Dim::Known(0); rank], x.like(0));
        Ok(after_a_zero.gather(axis, (self.cells() + 1) * self.holds_cells().cast(DType::I64)))
    }

    /// The ranges as numbers, if they are known.
    pub fn known(&self) -> Option<Vec<(i64, i64)>> {
        Some(self.starts.as_ints()?.into_iter().zip(self.ends.as_ints()?).collect())
    }

    /// The kernel and stride of a plain pool that has these bins, if there is one.
    pub fn as_slide(&self) -> Option<(i64, i64)> {
        let bins = self.known()?;
        let &(0, kernel) = bins.first()? else { return None };
        let stride = bins.get(1).map_or(kernel, |second| second.0);
        (stride > 0 && (0..).zip(&bins).all(|(at, &bin)| bin == (at * stride, at * stride + kernel)))
            .then_some((kernel, stride))
    }
}

/// Steps on a tensor of `[batch, channels, spatial axes...]`.
pub trait Spatial<'g> {
    fn pad_spatial(self, before: &[Dim<'g>], after: &[Dim<'g>], fill: Val<'g>) -> Val<'g>;

    /// Multiplies each cell by one factor for each spatial axis.
    fn scale_cells(self, factors: impl DoubleEndedIterator<Item = Val<'g>>) -> Val<'g>;
}

impl<'g> Spatial<'g> for Val<'g> {
    fn pad_spatial(self, before: &[Dim<'g>], after: &[Dim<'g>], fill: Val<'g>) -> Val<'g> {
        let all_axes = |spatial: &[Dim<'g>]| [&[Dim::Known(0); 2], spatial].concat();
        self.pad(&all_axes(before), &all_axes(after), fill)
    }

    fn scale_cells(self, factors: impl DoubleEndedIterator<Item = Val<'g>>) -> Val<'g> {
        let is_one = |factor: &Val| factor.as_constant().is_some_and(|known| known.floats().all(|one| one == 1.0));
        let placed = factors.rev().zip(0..).filter(|(factor, _)| !is_one(factor));
        let placed = placed.map(|(factor, later_axes)| factor.unsqueeze(&(1..=later_axes).collect::<Vec<_>>()));
        placed.reduce(|a, b| a * b).map_or(self, |all| self * all)
    }
}
