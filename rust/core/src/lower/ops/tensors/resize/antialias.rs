//! A resize whose filter widens as the image shrinks, as a matrix product for each axis.
//!
//! `Resize` would need opset 18 for it, and aligns corners in another way.

use super::{Axis, Method, Resize};
use crate::lower::prelude::*;

pub fn interpolate<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let resize = Resize::read(op)?;
    let dtype = resize.x.dtype();
    ensure!(dtype.is_float(), unsupported, "{dtype} is not interpolated");
    ensure!(resize.method != Method::Nearest, attribute, "`nearest` has no filter to widen");
    let x = if dtype == DType::F64 { resize.x } else { resize.x.cast(DType::F32) };
    let filtered = |x: Val<'g>, &axis: &Axis<'g>| {
        let index = axis.index as i64;
        x.swap_axes(index, -1)?.matmul(weights(&resize, axis, x.dtype())).swap_axes(index, -1)
    };
    Ok(resize.axes.iter().rev().try_fold(x, filtered)?.cast(dtype))
}

/// The share of each input cell (row) in each output cell (column).
fn weights<'g>(resize: &Resize<'g>, axis: Axis<'g>, dtype: DType) -> Val<'g> {
    let centres = |count| resize.x.graph().positions(count).cast(dtype) + 0.5;
    // Paddle passes the ratio as a float32, also to its float64 kernel.
    let ratio = resize.ratio(axis, DType::F32).cast(dtype);
    let d = ((centres(axis.from).unsqueeze(&[1]) - centres(axis.to) * ratio) / ratio.max(1.0)).apply(Abs);
    let filter = match resize.method {
        Method::Cubic => super::cubic(d, -0.5),
        _ => (1.0 - d).max(0.0),
    };
    filter / filter.reduce(ReduceSum, &[0], true)
}
