//! Writes what is a product of matrices as one.

use crate::analysis::filters::is_pointwise;
use crate::ir::sizes::reshaped;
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

/// Writes a pointwise convolution with a varying number of filters, such as SOLOv2's masks, as a `MatMul`.
pub fn multiply_by_varying_filters(conv: Convolution) -> Planned {
    require(conv.weight().known_size(0).is_err(), "the number of filters is known")?;
    require(is_pointwise(&conv) && conv.bias().is_none(), "it is no plain product")?;
    plan(move || {
        let sizes = conv.x().dims()?;
        let count = conv.weight().dim(0)?;
        let filters = reshaped(conv.weight(), &[count, sizes[1]]);
        let cells = reshaped(conv.x(), &[sizes[0], sizes[1], Dim::product(&sizes[2..])]);
        let maps = reshaped(filters.matmul(cells), &[&[sizes[0], count], &sizes[2..]].concat());
        Ok(maps.assume_shape(conv.result().shape()?))
    })
}
