//! For runtimes that are weak on sizes that depend on the data.

use crate::rewrite::prelude::*;

/// Counts the elements along the one axis whose size no input tells.
pub fn count_for_size(shape: Shape) -> Planned {
    let g = shape.g;
    let x = shape.x();
    let extents = x.ty().shape.unwrap_or_default();
    require_found_size(x)?;
    plan(move || {
        let others: i64 = extents.iter().filter_map(|size| size.known()).product();
        let ones = (x.flatten().cast(DType::F32).clip(0.0, 0.0) + 1.0).reduce(ReduceSum, &[0], false);
        let count = Dim::from(ones.cast(DType::I64) / others.max(1));
        Ok(g.sizes(&Vec::from_iter(extents.iter().map(|size| size.known().map_or(count, Dim::Known)))))
    })
}

/// Adds a zero to the terms of a sum.
///
/// An image may have no detections, and then the sum would be of nothing.
pub fn sum_with_a_zero(sum: ReduceSum) -> Planned {
    let x = sum.x();
    require_found_size(x)?;
    let axis = sum.axes().as_int().filter(|&axis| x.known_size(axis).is_err() && !x.is_made_by(Concat));
    let axis = axis.ok_or(Skip("the sum has a term"))?;
    plan(move || {
        let shape = Vec::from_iter(x.shape()?.iter().map(|size| size.known().unwrap_or(1)));
        Ok(sum.rebuild_on(sum.g.concat(&[x, sum.g.generate(x.dtype(), &shape, |_| 0.0)], axis)).emit())
    })
}

fn require_found_size<'g>(x: Val<'g>) -> Checked<()> {
    let finds = |val: Val| {
        val.producer().is_some_and(|maker| matches!(maker.op, NonZero | NonMaxSuppression | TopK | If | Loop))
    };
    let above = |val: &Val<'g>| val.producer()?.operands().find(|operand| operand.fixed_shape().is_none());
    let unknown = x.ty().shape.unwrap_or_default().iter().filter(|size| size.known().is_none()).count();
    let is_found = unknown == 1 && std::iter::successors(Some(x), above).take(REACH).any(finds);
    require(is_found, "the size does not depend on the data")
}

/// Divides two sizes in two steps, so that the quotient is rounded rightly.
///
/// A nearest resize picks its cells by such a ratio, so its last bit matters. The first digits of the quotient leave an
/// exact remainder, and the error in dividing that is too small to show.
pub fn divide_sizes_exactly(node: Binary) -> Planned {
    const FIRST_DIGITS: f64 = 4096.0;
    let is_size = |operand: Val| {
        operand.is_single()
            && (operand.is_stored() || operand.made_by::<Cast>().is_some_and(|cast| cast.x().dtype() == DType::I64))
    };
    let a = node.a();
    let b = node.b();
    require(a.dtype() == DType::F32 && is_size(a) && is_size(b), "it is no ratio of sizes")?;
    plan(move || {
        let first = (a / b * FIRST_DIGITS).apply(Floor) * FIRST_DIGITS.recip();
        // A size of 0 makes an infinity, which has no remainder.
        Ok(b.equal(0).select(a / b, first + (a - first * b) / b))
    })
}
