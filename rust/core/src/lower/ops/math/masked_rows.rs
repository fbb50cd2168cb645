//! A softmax over a row that is masked whole, with -inf, as the padding of a batch is.
//!
//! Paddle's vector kernel gives equal shares there, and its scalar one NaN. The first serves float32 rows that lie along
//! the last axis and fill whole vectors.

use crate::lower::prelude::*;

const VECTOR_LENGTH: i64 = 8;

/// Logits whose plain softmax is Paddle's softmax of `x`.
pub fn with_masked_rows_even<'g>(x: Val<'g>, axis: i64) -> Result<Val<'g>> {
    let dims = x.dims()?;
    let size = x.dim(axis)?;
    let later = &dims[x.axis(axis)? + 1..];
    let is_never_last = later.iter().any(|size| size.known().is_some_and(|size| size != 1));
    let is_never_whole = size.known().is_some_and(|size| size == 0 || size % VECTOR_LENGTH != 0);
    if x.dtype() != DType::F32 || is_never_last || is_never_whole {
        return Ok(x);
    }
    let lowest = x.dtype().lowest();
    let misfit = size - size / VECTOR_LENGTH * VECTOR_LENGTH + (Dim::product(later) - 1);
    let floor = misfit.scalar(x.graph()).equal(0).select(x.like(lowest), f64::NEG_INFINITY);
    // Masks of the lowest float leave rows in which that number must still beat -inf.
    let floor_of_masked_rows = || x.reduce(ReduceMax, &[axis], true).less(lowest).select(floor, f64::NEG_INFINITY);
    Ok(x.guard(Hazards::NEG_INF, x, || x.guard(Hazards::EXTREME, x.max(floor), || x.max(floor_of_masked_rows()))))
}
