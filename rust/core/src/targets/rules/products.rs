//! Matrix products for a runtime that has only those of float matrices.

use crate::rewrite::prelude::*;

/// Writes a product of integer matrices as a `Mul` and a sum, which are exact in the integers' type.
pub fn multiply_integers_by_sums(product: MatMul) -> Planned {
    require(product.a().dtype().is_integer(), "the factors are not integers")?;
    plan(move || {
        as_matrices(&product, |a, b| (a.unsqueeze(&[-1]) * b.unsqueeze(&[-3])).reduce(ReduceSum, &[-2], false))
    })
}

/// Makes a matrix of each vector in a product.
pub fn multiply_as_matrices(product: MatMul) -> Planned {
    let is_vector = |factor: Val| factor.rank().ok() == Some(1);
    require(product.operands().any(is_vector), "no factor is a vector")?;
    plan(move || as_matrices(&product, Val::matmul))
}

/// Gives `multiply` a vector as a row or a column, and drops that axis from what it gives.
fn as_matrices<'g>(product: &MatMul<'g>, multiply: impl Fn(Val<'g>, Val<'g>) -> Val<'g>) -> Result<Val<'g>> {
    let [has_row, has_column] = [product.a().rank()? == 1, product.b().rank()? == 1];
    let a = if has_row { product.a().unsqueeze(&[0]) } else { product.a() };
    let b = if has_column { product.b().unsqueeze(&[1]) } else { product.b() };
    let added = [(-2, has_row), (-1, has_column)].into_iter().filter_map(|(axis, is_added)| is_added.then_some(axis));
    Ok(multiply(a, b).squeeze(&Vec::from_iter(added)))
}
