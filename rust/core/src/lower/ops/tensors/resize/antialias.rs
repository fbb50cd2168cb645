//! A resize whose filter widens as the image shrinks, one axis after the other.
//!
//! `Resize` would need opset 18 for it, and aligns corners in another way.

use super::{Axis, Method, Resize};
use crate::lower::prelude::*;
use crate::lower::window::Bins;

pub fn interpolate<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let resize = Resize::read(op)?;
    let dtype = resize.x.dtype();
    ensure!(dtype.is_float(), unsupported, "{dtype} is not interpolated");
    ensure!(resize.method != Method::Nearest, attribute, "`nearest` has no filter to widen");
    let mut x = if dtype == DType::F64 { resize.x } else { resize.x.cast(DType::F32) };
    for &axis in resize.axes.iter().rev() {
        let filter = Filter::new(&resize, axis, x.dtype());
        let by_taps = filter.by_taps(x)?;
        // The zeros of a matrix would carry a NaN or an infinity over the whole axis.
        x = resize.x.guard(Hazards::NOT_FINITE, filter.by_matrix(x)?, || by_taps);
    }
    Ok(x.cast(dtype))
}

struct Filter<'g> {
    axis: Axis<'g>,
    method: Method,
    /// Where each cell of the output lies in the input.
    centres: Val<'g>,
    /// How many times wider than usual the filter is.
    stretch: Val<'g>,
}

impl<'g> Filter<'g> {
    fn new(resize: &Resize<'g>, axis: Axis<'g>, dtype: DType) -> Self {
        // Paddle passes the ratio as a float32, also to its float64 kernel.
        let ratio = resize.ratio(axis, DType::F32).cast(dtype);
        let centres = (resize.x.graph().positions(axis.to).cast(dtype) + 0.5) * ratio;
        Filter { axis, method: resize.method, centres, stretch: ratio.max(1.0) }
    }

    /// The weights of input cells, where the last axis is that of the output's cells.
    fn weights(&self, cells: Val<'g>) -> Val<'g> {
        let distance = ((cells.cast(self.centres.dtype()) + 0.5 - self.centres) / self.stretch).apply(Abs);
        match self.method {
            Method::Cubic => super::cubic(distance, -0.5),
            _ => (1.0 - distance).max(0.0),
        }
    }

    fn by_matrix(&self, x: Val<'g>) -> Result<Val<'g>> {
        let index = self.axis.index as i64;
        let weights = self.weights(x.graph().positions(self.axis.from).unsqueeze(&[1]));
        let shares = weights / weights.reduce(ReduceSum, &[0], true);
        x.swap_axes(index, -1)?.matmul(shares).swap_axes(index, -1)
    }

    fn by_taps(&self, x: Val<'g>) -> Result<Val<'g>> {
        let index = self.axis.index as i64;
        let reach = self.stretch * if self.method == Method::Cubic { 2.0 } else { 1.0 };
        let [starts, ends] = [self.centres - reach, self.centres + reach].map(|edge| (edge + 0.5).cast(DType::I64));
        let taps = Bins { starts: starts.max(0), ends: ends.min(self.axis.from.vector(x.graph())) };
        let weights = self.weights(taps.cells().transpose(&[1, 0])).transpose(&[1, 0]);
        let weights = weights * taps.holds_cells().cast(x.dtype());
        let shares = weights / weights.reduce(ReduceSum, &[1], true);
        let later_axes = Vec::from_iter(2..x.rank()? as i64 - index + 1);
        Ok((taps.gather_or_zero(x, index)? * shares.unsqueeze(&later_axes)).reduce(ReduceSum, &[index + 1], false))
    }
}
