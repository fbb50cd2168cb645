//! Computes both sides of a branch, and chooses between their results.

use crate::ir::Block;
use crate::rewrite::prelude::*;

/// Computes both sides of a branch of fixed shapes that holds a top k, as sampling a token does.
pub fn lift_top_k_from_branch(branch: If) -> Planned {
    let inner = nodes_in(&branch);
    require(inner.iter().any(|node| node.op == TopK), "no side has a top k")?;
    let results = inner.iter().flat_map(NodeRef::results).chain(branch.results());
    let mut values = results.chain(inner.iter().flat_map(NodeRef::operands));
    let is_fixed = values.all(|val| val.fixed_shape().is_some());
    require(is_fixed && !may_guard_a_side(&branch), "a side may fail where it is not taken")?;
    plan(move || Ok(chosen_from_both(branch.condition(), &branch.blocks[0].1, &branch.blocks[1].1)))
}

/// The results of a branch whose sides give the same shapes.
pub fn chosen_from_both<'g>(condition: Val<'g>, then: &Block, otherwise: &Block) -> Vec<Val<'g>> {
    let g = condition.graph();
    then.nodes.iter().chain(&otherwise.nodes).for_each(|&id| g.adopt(id));
    let pairs = then.outputs.iter().zip(&otherwise.outputs);
    pairs.map(|(&then, &otherwise)| condition.select(g.val(then), g.val(otherwise))).collect()
}

/// Whether a side has a node that fails on some values, from which the condition may keep it.
pub fn may_guard_a_side(branch: &If) -> bool {
    nodes_in(branch).iter().any(|node| {
        let divides_integers = matches!(node.op, Div | Mod) && node.x().dtype().is_integer();
        let divisor = node.operand_named("b").filter(|_| divides_integers);
        let critical = node.operand_named("indices").or(node.operand_named("k")).or(divisor);
        matches!(node.op, Custom | Loop) || critical.is_some_and(|operand| !operand.is_stored())
    })
}

fn nodes_in<'g>(branch: &If<'g>) -> Vec<NodeRef<'g>> {
    let g = branch.g;
    branch.blocks.iter().flat_map(|(_, side)| g.nodes_in(side)).map(|id| g.node_ref(id)).collect()
}
