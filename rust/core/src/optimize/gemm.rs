//! Fuses a product of two matrices and the `Add` after it into a `Gemm`.

use crate::rewrite::prelude::*;

/// Fuses a product of matrices and a stored addend into a `Gemm`.
pub fn fuse_gemm(add: Add) -> Planned {
    let found = add.each_order().find_map(|[product, bias]| Some((product.made_by::<MatMul>()?, bias)));
    let (product, bias) = found.ok_or(Skip("neither term is a matrix product"))?;
    require(product.result().uses() == 1, "the product has other users")?;
    require(product.operands().all(|factor| factor.rank().ok() == Some(2)), "a factor is not a matrix")?;
    require(bias.dtype().is_float(), "Gemm is only for floats")?;
    require(bias.is_stored(), "the addend is computed at run time")?;
    let shapes = bias.ty().shape.zip(product.result().ty().shape);
    let fits = shapes.is_some_and(|(addend, whole)| {
        addend.len() <= 2
            && addend.iter().rev().zip(whole.iter().rev()).all(|(size, full)| size == full || size.known() == Some(1))
    });
    require(fits, "the addend would broadcast the product")?;
    plan(move || {
        let gemm = match product.b().made_by::<Transpose>() {
            Some(transpose) => add.g.node(Gemm, [product.a(), transpose.x(), bias]).trans_b(true),
            None => add.g.node(Gemm, [product.a(), product.b(), bias]),
        };
        Ok(gemm.in_place_of(&product).emit())
    })
}
