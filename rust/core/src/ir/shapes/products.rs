//! Shape rules of matrix products.

use super::sizes::{Inferred, ranked, shape_of};
use crate::ir::node_ref::NodeRef;
use crate::ir::ops::*;
use crate::ir::symbols::Extent;
use crate::problem::Problem;

fn product(node: &NodeRef, a: &[Extent], b: &[Extent]) -> Inferred {
    let mismatch = || Problem::shape(format!("{} and {} cannot be multiplied", node.g.describe(a), node.g.describe(b)));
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
    node.g.unify(*left_inner, *right_inner).ok_or_else(mismatch)?;
    Ok(Some(node.g.broadcast(left_batch, right_batch)?.into_iter().chain(rows).chain(columns).collect()))
}

/// The operands are `[batch, positions, heads, features]`.
pub fn attention(node: &MaskedAttention) -> Inferred {
    let query = node.query();
    Ok(Some(vec![query.extent(0)?, query.extent(1)?, query.extent(2)?, node.value().extent(3)?]))
}

/// The operands are `[batch, heads, positions, features]`.
pub fn fused_attention(node: &Attention) -> Inferred {
    let query = node.query();
    Ok(Some(vec![query.extent(0)?, query.extent(1)?, query.extent(2)?, node.value().extent(3)?]))
}

pub fn matmul(node: &MatMul) -> Inferred {
    product(node, &ranked!(shape_of(node.a())), &ranked!(shape_of(node.b())))
}

pub fn gemm(node: &Gemm) -> Inferred {
    let [mut a, mut b] = [node.a(), node.b()].map(|matrix| shape_of(matrix).unwrap_or_else(|| node.g.fresh(2)));
    if a.len() != 2 || b.len() != 2 {
        return Err(Problem::shape(format!(
            "{} and {} are not both matrices",
            node.g.describe(&a),
            node.g.describe(&b)
        )));
    }
    for (matrix, is_transposed) in [(&mut a, node.trans_a()), (&mut b, node.trans_b())] {
        if is_transposed {
            matrix.reverse();
        }
    }
    product(node, &a, &b)
}
