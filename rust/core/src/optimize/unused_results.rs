//! Drops the results of a branch that nothing reads, and the values that a loop carries for nothing.

use rustc_hash::FxHashMap;

use crate::ir::{Block, Graph, LOOP_INPUTS, LOOP_OUTPUTS, Node, NodeId, ValueId};
use crate::rewrite::prelude::*;

/// Drops the results of a branch or loop that nothing needs.
pub fn drop_unused_results(node: NodeRef) -> Planned {
    let mut needed: Vec<bool> = node.results().iter().map(|result| result.uses() > 0).collect();
    if let (Loop, [(_, body)]) = (node.op, &node.blocks[..]) {
        mark_read_by_later_rounds(node.g, body, &mut needed);
    }
    require(needed.contains(&false), "every result is needed")?;
    plan(move || Ok(Change::Edit(keep_only(&node, &needed))))
}

fn mark_read_by_later_rounds(g: &Graph, body: &Block, needed: &mut [bool]) {
    let mut positions: FxHashMap<ValueId, usize> = body.inputs[LOOP_INPUTS..].iter().copied().zip(0..).collect();
    let mut unvisited: FxHashMap<ValueId, NodeId> = FxHashMap::default();
    for &id in &body.nodes {
        unvisited.extend(g.node_at(id).outputs.iter().map(|&output| (output, id)));
    }
    let mut waiting = body.outputs.clone();
    retain(&mut waiting, LOOP_OUTPUTS, needed);
    while let Some(value) = waiting.pop() {
        if let Some(position) = positions.remove(&value) {
            needed[position] = true;
            waiting.push(body.outputs[LOOP_OUTPUTS + position]);
        } else if let Some(id) = unvisited.remove(&value) {
            g.node_at(id).outputs.iter().for_each(|output| _ = unvisited.remove(output));
            g.walk(&Block { nodes: vec![id], ..Block::default() }, &mut |node| {
                waiting.extend(node.inputs.iter().flatten());
                waiting.extend(node.blocks.iter().flat_map(|(_, block)| &block.outputs));
            });
        }
    }
}

fn keep_only(node: &Node, needed: &[bool]) -> Node {
    let mut node = node.clone();
    retain(&mut node.outputs, 0, needed);
    if node.op == Loop {
        retain(&mut node.inputs, LOOP_INPUTS, needed);
        retain(&mut node.blocks[0].1.inputs, LOOP_INPUTS, needed);
        retain(&mut node.blocks[0].1.outputs, LOOP_OUTPUTS, needed);
    } else {
        node.blocks.iter_mut().for_each(|(_, block)| retain(&mut block.outputs, 0, needed));
    }
    node
}

/// Keeps the `leading` items, and the needed ones of the rest.
fn retain<T>(items: &mut Vec<T>, leading: usize, needed: &[bool]) {
    let mut keeps = std::iter::repeat_n(&true, leading).chain(needed);
    items.retain(|_| keeps.next() == Some(&true));
}
