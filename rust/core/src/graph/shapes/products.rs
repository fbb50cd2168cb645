//! Shape rules of matrix products.

use super::{Inferred, Rule, ranked};
use crate::graph::Extent;
use crate::problem::Problem;

fn product(rule: &Rule, a: &[Extent], b: &[Extent]) -> Inferred {
    let mismatch = || Problem::shape(format!("{} and {} cannot be multiplied", rule.describe(a), rule.describe(b)));
    let (left_batch, rows, left_inner) = match a {
        [] => return Err(mismatch()),
        [inner] => (&[][..], None, inner),
        [batch @ .., rows, inner] => (batch, Some(*rows), inner),
    };
    let (right_batch, right_inner, columns) = match b {
        [] => return Err(mismatch()),
        [inner] => (&[][..], inner, None),
        [batch @ .., inner, columns] => (batch, inner, Some(*columns)),
    };
    rule.unify(*left_inner, *right_inner).ok_or_else(mismatch)?;
    Ok(Some(rule.broadcast(left_batch, right_batch)?.into_iter().chain(rows).chain(columns).collect()))
}

pub fn matmul(rule: &Rule) -> Inferred {
    product(rule, &ranked!(rule.shape(0)?), &ranked!(rule.shape(1)?))
}

pub fn gemm(rule: &Rule) -> Inferred {
    let [mut a, mut b] = [rule.shape(0)?, rule.shape(1)?].map(|shape| shape.unwrap_or_else(|| rule.fresh(2)));
    if a.len() != 2 || b.len() != 2 {
        return Err(Problem::shape(format!("{} and {} are not both matrices", rule.describe(&a), rule.describe(&b))));
    }
    for (matrix, flag) in [(&mut a, "transA"), (&mut b, "transB")] {
        if rule.attrs.flag(flag) {
            matrix.reverse();
        }
    }
    product(rule, &a, &b)
}
