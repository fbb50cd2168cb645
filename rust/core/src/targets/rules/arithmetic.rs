//! Arithmetic that a runtime gets wrong, or does not load.

use crate::rewrite::prelude::*;

/// Writes `a < b` as `b > a`.
pub fn less_as_greater(less: Less) -> Planned {
    plan(move || Ok(less.g.node(Greater, [less.b(), less.a()]).typed([less.result().ty()]).emit()))
}

/// Replaces a stored integer divisor of 0 by 1.
///
/// Only a node that never runs, or has no elements, can hold such a division, so any divisor will do.
pub fn divide_by_one_for_zero(node: Binary) -> Planned {
    let divisor = node.b();
    require(!divisor.dtype().is_float() && divisor.as_int() == Some(0), "no integer is divided by 0")?;
    plan(move || Ok(node.rebuild([node.a(), divisor + 1]).emit()))
}

/// Computes a `DFT` whose length is no power of two in float64.
pub fn widen_dft(dft: DFT) -> Planned {
    let is_power_of_two = dft.result().known_size(1).is_ok_and(|length| length.count_ones() == 1);
    require(dft.x().dtype() == DType::F32 && !is_power_of_two, "the transform keeps its digits")?;
    let wide = dft.result().ty().with_dtype(DType::F64);
    plan(move || Ok(dft.rebuild([dft.x().cast(DType::F64)]).typed([wide]).emit().cast(DType::F32)))
}

/// Writes an inverse `DFT` in float64 as the conjugate of a forward one.
pub fn invert_dft_by_conjugates(dft: DFT) -> Planned {
    require(dft.inverse() && dft.x().dtype() == DType::F64, "it is no inverse in float64")?;
    plan(move || {
        let x = dft.x();
        let signs = dft.g.vector(DType::F64, &[1.0, -1.0]);
        let conjugate = x * signs.slice(0, 0, x.dim(2)?);
        let forward = dft.rebuild([conjugate]).inverse(false).typed([dft.result().ty()]).emit();
        Ok(forward * (signs / x.dim(1)?.scalar(dft.g).cast(DType::F64)))
    })
}
