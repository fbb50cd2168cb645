//! Checks that a graph is well formed. A fault here is p2o's own.

use rustc_hash::FxHashSet;

use super::arena::Graph;
use super::node::{Block, Node, Source, ValueId};
use super::node_ref::NodeRef;
use super::op_type::traits;
use super::symbols::Extent;
use super::val::Val;
use crate::problem::{Code, Problem, Result};

fn holds(condition: bool, fault: impl FnOnce() -> String) -> Result<()> {
    if condition { Ok(()) } else { Err(Problem::new(Code::Internal, fault())) }
}

/// Each value is made once, by the node that it names, before it is read, and in a block that its user sees.
pub fn wiring(g: &Graph, body: &Block) -> Result<()> {
    wired_block(g, body, &mut FxHashSet::default())
}

fn wired_block(g: &Graph, block: &Block, visible: &mut FxHashSet<ValueId>) -> Result<()> {
    let is_known = |visible: &FxHashSet<_>, id: &ValueId| visible.contains(id) || g.val(*id).is_stored();
    let mut local = block.inputs.clone();
    visible.extend(&local);
    for &id in &block.nodes {
        let node = g.node_at(id);
        let reads_known = node.inputs.iter().flatten().all(|input| is_known(visible, input));
        holds(reads_known, || format!("{} reads a value that is not made before it", node.op))?;
        node.blocks.iter().try_for_each(|(_, inner)| wired_block(g, inner, visible))?;
        for &output in &node.outputs {
            let is_own = matches!(g.value(output).source, Source::Node(maker) if maker == id);
            holds(is_own && visible.insert(output), || format!("{} gives a value that another node makes", node.op))?;
        }
        local.extend(&node.outputs);
    }
    holds(block.outputs.iter().all(|output| is_known(visible, output)), || {
        "a block gives a value that it cannot see".into()
    })?;
    local.iter().for_each(|id| _ = visible.remove(id));
    Ok(())
}

/// Each node has the operands and attributes that the table gives its op.
pub fn forms(g: &Graph, body: &Block) -> Result<()> {
    let mut checked = Ok(());
    g.walk(body, &mut |node| checked = checked.clone().and_then(|()| form(node)));
    checked
}

fn form(node: &Node) -> Result<()> {
    let op = node.op;
    let facts = node.op.facts();
    let most = facts.operands.required.len() + facts.operands.optional.len();
    holds(node.inputs.len() <= most || op.is(traits::VARIADIC), || format!("{op} has too many operands"))?;
    for (name, _) in node.attrs.iter() {
        holds(facts.attributes.iter().any(|(known, _)| known == name), || format!("{op} has no attribute `{name}`"))?;
    }
    for (name, _) in facts.attributes.iter().filter(|(_, is_required)| *is_required) {
        holds(node.attrs.iter().any(|(set, _)| set == name), || format!("{op} is missing its attribute `{name}`"))?;
    }
    Ok(())
}

/// Nothing that is known of the new values contradicts what was known of the node's results.
pub fn replacement(node: &NodeRef, results: &[Val]) -> Result<()> {
    let may_equal = |(a, b): (&Extent, &Extent)| a.known().zip(b.known()).is_none_or(|(a, b)| a == b);
    let suits = |(old, new): (Val, &Val)| {
        let old = old.ty();
        let new = new.ty();
        (old.dtype, old.is_sequence) == (new.dtype, new.is_sequence)
            && old.shape.zip(new.shape).is_none_or(|(a, b)| a.len() == b.len() && a.iter().zip(b.iter()).all(may_equal))
    };
    let all_suit = results.len() == node.outputs.len() && node.results().into_iter().zip(results).all(suits);
    holds(all_suit, || format!("{} is replaced by values of other types", node.op))
}
