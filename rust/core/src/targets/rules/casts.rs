//! Casts that a runtime does otherwise than C does.

use crate::rewrite::prelude::*;

/// Writes a cast to bool as a comparison with 0.
pub fn compare_for_bool(cast: Cast) -> Planned {
    require(cast.to() == Some(DType::Bool), "the cast is not to bool")?;
    plan(move || Ok(!cast.x().equal(0)))
}

/// Wraps an integer into the range of a narrower type before the cast, which may saturate.
pub fn wrap_before_cast(cast: Cast) -> Planned {
    let x = cast.x();
    let to = cast.result().dtype();
    let is_narrowed = matches!(x.dtype(), DType::I32 | DType::I64) && to.is_integer() && to.bits() < 32;
    require(is_narrowed, "the cast does not narrow an integer")?;
    plan(move || Ok(((x - to.lowest()).with(Mod, to.highest() - to.lowest() + 1.0) + to.lowest()).cast(to)))
}

/// Writes a cast to int64 as a `CastLike`.
///
/// A runtime that takes a `Cast` to int64 for a size takes a `CastLike` for what it is.
pub fn cast_like_int64(cast: Cast) -> Planned {
    require(cast.to() == Some(DType::I64), "the cast is not to int64")?;
    plan(move || Ok(cast.x().with(CastLike, cast.g.int(0))))
}
