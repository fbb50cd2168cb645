//! Takes work out of loops and branches.

use rustc_hash::FxHashSet;

use crate::ir::{Node, ValueId};
use crate::rewrite::prelude::*;

/// Moves the nodes that give the same in every round before the loop.
pub fn hoist_invariants(repeat: Loop) -> Planned {
    let g = repeat.g;
    let body = &repeat.blocks[0].1;
    let is_positive = |given: Option<Val>| given.is_none_or(|given| given.as_int().is_some_and(|given| given > 0));
    let always_runs = is_positive(repeat.count()) && is_positive(repeat.condition());
    let mut varying: FxHashSet<ValueId> = body.inputs.iter().copied().collect();
    let (hoisted, kept): (Vec<_>, Vec<_>) = body.nodes.iter().partition(|&&id| {
        let node = g.node_ref(id);
        let is_invariant = node.inputs.iter().flatten().all(|input| !varying.contains(input))
            && !(node.op.is(RANDOM) || node.op == Custom || !node.blocks.is_empty())
            && (always_runs || cannot_fail(&node));
        if !is_invariant {
            varying.extend(&node.outputs);
        }
        is_invariant
    });
    require(!hoisted.is_empty(), "no node can leave the loop")?;
    plan(move || {
        hoisted.into_iter().for_each(|id| g.adopt(id));
        let mut node = Node::clone(&repeat);
        node.blocks[0].1.nodes = kept;
        Ok(Change::Edit(node))
    })
}

/// A loop of no rounds may be all that keeps a node from operands that it cannot take.
fn cannot_fail(node: &NodeRef) -> bool {
    let is_matrix_for = |x: Val, matrix: Val| match (x.known_size(-1), matrix.fixed_shape().as_deref()) {
        (Ok(inner), Some(&[rows, _])) => inner == rows as i64,
        _ => false,
    };
    match (node.view::<MatMul>(), node.view::<Gemm>()) {
        (Some(product), _) => is_matrix_for(product.a(), product.b()),
        (_, Some(layer)) => !layer.trans_a() && !layer.trans_b() && is_matrix_for(layer.a(), layer.b()),
        _ if node.op.is(ELEMENTWISE) => {
            let last = node.result().ty().shape.and_then(|shape| shape.last()?.known());
            let is_row = |val: Val| last.is_some_and(|last| val.fixed_shape() == Some(vec![last as usize]));
            let is_like_first = |val: Val| val.ty().shape.is_some() && val.ty().shape == node.x().ty().shape;
            let broadcasts =
                |val: Val| val.is_single() || is_like_first(val) || is_row(val) && node.x().known_size(-1).is_ok();
            node.result().dtype().is_float() && node.operands().skip(1).all(broadcasts)
        }
        _ => matches!(node.op, Transpose | Shape),
    }
}

/// Replaces a branch that only chooses a flag, as Python's `break` leaves one, by logic, which costs less.
pub fn flag_without_branch(branch: If) -> Planned {
    let [(_, then), (_, otherwise)] = &branch.blocks[..] else { return Err(Skip("a branch computes something")) };
    require(then.nodes.is_empty() && otherwise.nodes.is_empty(), "a branch computes something")?;
    let pairs = then.outputs.iter().zip(&otherwise.outputs).map(|(&a, &b)| [a, b].map(|id| branch.g.val(id)));
    let pairs = Vec::from_iter(pairs);
    let condition = branch.condition();
    let is_flag = |val: &Val| val.dtype() == DType::Bool && val.fixed_shape().is_some_and(|shape| shape.is_empty());
    require(pairs.iter().flatten().all(is_flag), "a result is not a single flag")?;
    plan(move || {
        let chosen = pairs.into_iter().map(|[then, otherwise]| match (then.as_int(), otherwise.as_int()) {
            (Some(1), _) => condition.or(otherwise),
            (_, Some(0)) => condition.and(then),
            _ => condition.and(then).or((!condition).and(otherwise)),
        });
        Ok(Vec::from_iter(chosen))
    })
}
