//! ONNX wants each output of a block to be a result of one of the block's own nodes, and each a different one.

use rustc_hash::FxHashSet;

use crate::ir::{Block, Graph, Ranks, ValueId};
use crate::rewrite::prelude::*;

pub fn seal(g: &Graph, block: &mut Block) {
    let outputs: FxHashSet<ValueId> = block.outputs.iter().copied().collect();
    let mut made_here = FxHashSet::default();
    for &node in &block.nodes {
        made_here.extend(g.node_at(node).outputs.iter().copied().filter(|output| outputs.contains(output)));
    }
    let (copies, ()) = g.capture(|| {
        for output in block.outputs.iter_mut().filter(|output| !made_here.remove(output)) {
            *output = copy(g.val(*output)).id();
        }
    });
    block.nodes.extend(copies);
}

/// Gives each output of a branch or a loop's body a node in that block.
pub fn seal_blocks(node: NodeRef) -> Planned {
    plan(move || {
        let mut sealed = (*node).clone();
        sealed.blocks.iter_mut().for_each(|(_, block)| seal(node.g, block));
        Ok(Change::Edit(sealed))
    })
}

fn copy(val: Val) -> Val {
    val.graph().node(Identity, [val]).typed([val.ty()]).emit()
}

/// Drops an `Identity` that only gave its value a better shape, which no later step reads.
pub fn drop_identity(node: Identity) -> Planned {
    let x = node.x();
    let is_carried = x.rank().is_err() && x.producer().is_none_or(|producer| !producer.blocks.is_empty());
    require(!is_carried, "a loop's value may have another rank on entry")?;
    require(x.rank().is_ok() || x.ty().ranks == Ranks::ANY, "the value may have another rank")?;
    let is_nested = node.g.is_nested();
    require(!is_nested || x.rank().is_ok(), "the rank is known only in this block")?;
    plan(move || {
        // What a branch knows of a value from outside may be false where the branch is not taken.
        if !is_nested {
            x.refine(&node.result().ty());
        }
        Ok(x)
    })
}
