//! A resize as gathers along one axis after the other, at coordinates computed as Paddle computes them.

use super::{Alignment, Axis, CUBIC_SLOPE, LONGEST_LINE, Method, Resize, cubic};
use crate::lower::prelude::*;

impl<'g> Resize<'g> {
    pub(super) fn as_samples(&self) -> Result<Val<'g>> {
        let dtype = self.x.dtype();
        let x = if self.method == Method::Nearest || dtype == DType::F64 { self.x } else { self.x.cast(DType::F32) };
        // The last axis costs the most, and an enlarged tensor is smallest at the start.
        Ok(self.axes.iter().rev().try_fold(x, |x, &axis| self.sampled(x, axis))?.cast(dtype))
    }

    /// Where each cell of the output lies in the input.
    fn sources(&self, axis: Axis<'g>, dtype: DType) -> Val<'g> {
        let g = self.x.graph();
        let ratio = self.ratio(axis, DType::F32);
        let cells = g.positions(axis.to);
        if self.alignment != Alignment::Centres {
            return (cells.cast(DType::F32) * ratio).cast(dtype);
        }
        let is_several = (axis.to - 1).min(1).vector(g).cast(DType::F32);
        let ratio = if self.stays_at_start_of_one() { ratio * is_several } else { ratio };
        let centres = |dtype: DType| cells.cast(dtype) + 0.5;
        let in_float64 = || match dtype {
            DType::F64 => centres(dtype) * ratio.cast(dtype) - 0.5,
            _ if axis.from.known().is_some_and(|size| size <= LONGEST_LINE) => centres(dtype) * ratio - 0.5,
            _ => centres(dtype) * ratio - 0.5 + rounding_error(centres(dtype), ratio),
        };
        let in_float32 = || (centres(DType::F32) * ratio - 0.5).cast(dtype);
        // Each of Paddle's kernels takes some of these steps in float64 and some in float32, whatever the data's type.
        match (self.method, &self.axes[..]) {
            (Method::Linear, _) if self.is_of_older_format => in_float32(),
            (Method::Cubic, _) | (_, [_]) => in_float64(),
            (_, [rows, _]) if rows.index == axis.index => in_float64().cast(DType::F32).cast(dtype),
            _ => in_float32(),
        }
    }

    fn sampled(&self, x: Val<'g>, axis: Axis<'g>) -> Result<Val<'g>> {
        // Whole rows lie together in memory, and are copied many times faster than single elements.
        let rank = x.rank()?;
        let index = axis.index.min(x.rank()? - 2);
        let rows = x.swap_axes(index as i64, axis.index as i64)?;
        let source = self.sources(axis, if self.method == Method::Nearest { DType::F32 } else { x.dtype() });
        let below = source.apply(Floor);
        let last = (axis.from - 1).vector(x.graph());
        let beyond = source - below;
        let take = |cells: Val<'g>| rows.gather(index as i64, cells);
        let tap = |offset: i64, weights: Val<'g>| {
            take((below.cast(DType::I64) + offset).max(0).min(last)) * along(weights, index, rank)
        };
        let cubic_tap = |offset: i64| tap(offset, cubic((beyond - offset).apply(Abs), CUBIC_SLOPE));
        let sampled = match (self.method, self.alignment) {
            (Method::Nearest, Alignment::Corners) => take((below + (beyond * 2.0).apply(Floor)).cast(DType::I64)),
            (Method::Nearest, _) => take(source.cast(DType::I64)),
            (Method::Linear, _) => tap(0, 1.0 - beyond) + tap(1, beyond),
            (Method::Cubic, _) => cubic_tap(-1) + cubic_tap(0) + cubic_tap(1) + cubic_tap(2),
        };
        sampled.swap_axes(index as i64, axis.index as i64)
    }
}

/// What the float32 product of two numbers loses, by Dekker's method: many runtimes have no float64.
fn rounding_error<'g>(a: Val<'g>, b: Val<'g>) -> Val<'g> {
    let halves = |number: Val<'g>| {
        let shifted = number * 4097.0;
        let high = shifted - (shifted - number);
        [high, number - high]
    };
    let [a_high, a_low] = halves(a);
    let [b_high, b_low] = halves(b);
    a_high * b_high - a * b + a_high * b_low + a_low * b_high + a_low * b_low
}
