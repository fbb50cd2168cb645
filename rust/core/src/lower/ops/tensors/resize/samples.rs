//! A resize as gathers along one axis after the other, at coordinates computed as Paddle computes them.

use super::super::sizes::along;
use super::{Alignment, Axis, Method, Resize};
use crate::graph::{Dim, Val};
use crate::problem::Result;
use crate::tensor::DType;

/// The slope of the cubic kernel at distance 1.
const CUBIC_SLOPE: f64 = -0.75;

impl<'g> Resize<'g> {
    pub(super) fn as_samples(&self) -> Result<Val<'g>> {
        let dtype = self.x.dtype();
        let x = if self.method == Method::Nearest || dtype == DType::F64 { self.x } else { self.x.cast(DType::F32) };
        // Gathering the last axis is the slowest, and an enlarged tensor is smallest at the start.
        Ok(self.axes.iter().rev().try_fold(x, |x, &axis| self.sampled(x, axis))?.cast(dtype))
    }

    /// The distance in the input between two cells of the output.
    fn ratio(&self, axis: Axis<'g>, dtype: DType) -> Val<'g> {
        let real = |size: Dim<'g>| size.vector(self.x.graph()).cast(dtype);
        let ratio = match (self.alignment, axis.scale) {
            (Alignment::Corners, _) => real(axis.from - 1) / real((axis.to - 1).max(1)),
            (_, None) => real(axis.from) / real(axis.to),
            (_, Some(scale)) => {
                // Where no size changes, Paddle copies the input, whatever the scales.
                let change = |sum: Dim<'g>, axis: &Axis<'g>| sum + (axis.to - axis.from) * (axis.to - axis.from);
                let is_copy = self.axes.iter().fold(Dim::Known(0), change).vector(scale.graph()).equal(0);
                is_copy.select(real(1.into()), (1.0 / scale).cast(dtype))
            }
        };
        let is_centred = self.alignment == Alignment::Centres;
        if is_centred && self.stays_at_start_of_one() { ratio * real((axis.to - 1).min(1)) } else { ratio }
    }

    fn sampled(&self, x: Val<'g>, axis: Axis<'g>) -> Result<Val<'g>> {
        let (g, rank) = (x.graph(), x.rank()?);
        let dtype = if self.method == Method::Nearest { DType::F32 } else { x.dtype() };
        let (cells, ratio) = (g.positions(axis.to).cast(dtype), self.ratio(axis, dtype));
        let source = if self.alignment == Alignment::Centres { (cells + 0.5) * ratio - 0.5 } else { cells * ratio };
        let (below, last) = (source.apply("Floor"), (axis.from - 1).vector(g));
        let beyond = source - below;
        let take = |cells: Val<'g>| x.gather(axis.index as i64, cells);
        let tap = |offset: i64, weights: Val<'g>| {
            take((below.cast(DType::I64) + offset).max(0).min(last)) * along(weights, axis.index, rank)
        };
        let near = |d: Val<'g>| (d * (CUBIC_SLOPE + 2.0) - (CUBIC_SLOPE + 3.0)) * d * d + 1.0;
        let far = |d: Val<'g>| (((d - 5.0) * d + 8.0) * d - 4.0) * CUBIC_SLOPE;
        Ok(match (self.method, self.alignment) {
            (Method::Nearest, Alignment::Corners) => take((below + (beyond * 2.0).apply("Floor")).cast(DType::I64)),
            (Method::Nearest, _) => take(source.cast(DType::I64)),
            (Method::Linear, _) => tap(0, 1.0 - beyond) + tap(1, beyond),
            (Method::Cubic, _) => {
                tap(-1, far(beyond + 1.0))
                    + tap(0, near(beyond))
                    + tap(1, near(1.0 - beyond))
                    + tap(2, far(2.0 - beyond))
            }
        })
    }
}
