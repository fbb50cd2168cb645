//! Fuses a product of two matrices and the `Add` after it into a `Gemm`.

use super::{Checked, Skip, require};
use crate::graph::{NodeRef, Val};

pub struct Fusion<'g> {
    product: NodeRef<'g>,
    bias: Val<'g>,
}

pub fn check<'g>(add: &NodeRef<'g>) -> Checked<Fusion<'g>> {
    let found =
        (0..2).filter(|_| add.op == "Add").find_map(|at| Some((add.arg(at).made_by("MatMul")?, add.arg(1 - at))));
    let (product, bias) = found.ok_or(Skip("not an Add after a MatMul"))?;
    require(product.result().uses() == 1, "the product has other users")?;
    require((0..2).all(|at| product.arg(at).rank().ok() == Some(2)), "a factor is not a matrix")?;
    require(bias.dtype().is_float(), "runtimes have Gemm only for floats")?;
    require(bias.is_stored(), "the addend is computed at run time")?;
    let shapes = bias.ty().shape.zip(product.result().ty().shape);
    let fits = shapes.is_some_and(|(own, whole)| {
        own.len() <= 2
            && own.iter().rev().zip(whole.iter().rev()).all(|(own, whole)| own == whole || own.known() == Some(1))
    });
    require(fits, "the addend would broadcast the product")?;
    Ok(Fusion { product, bias })
}

pub fn fuse(Fusion { product, bias }: Fusion) -> Val {
    let (a, b) = (product.arg(0), product.arg(1));
    match b.made_by("Transpose") {
        Some(transpose) => product.g.node("Gemm", [a, transpose.arg(0), bias]).attr("transB", true).emit(),
        None => product.g.node("Gemm", [a, b, bias]).emit(),
    }
}
