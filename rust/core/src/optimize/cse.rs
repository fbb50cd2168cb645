//! Common subexpression elimination.

use crate::analysis::Duplicates;
use crate::rewrite::prelude::*;

/// Replaces a node by an earlier one that computes the same.
pub fn eliminate_common_subexpression<'g>(node: NodeRef<'g>, duplicates: &Duplicates) -> Planned<'g> {
    require(!node.op.is(RANDOM), "each random node draws its own numbers")?;
    require(node.blocks.is_empty(), "blocks are not compared")?;
    let original = duplicates.original(&node).ok_or(Skip("no earlier node in reach is the same"))?;
    plan(move || Ok(original.results()))
}
