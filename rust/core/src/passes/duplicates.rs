//! Merges nodes that compute the same: those with equal inputs, and shape arithmetic with equal contents.

use std::hash::{BuildHasher, Hash};

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::{Checked, Skip, require};
use crate::graph::{Block, Change, Graph, NodeRef, Scope, Shape};
use crate::problem::{Problems, Result};

/// Earlier nodes, by a hash of what they compute.
#[derive(Default)]
pub(super) struct Seen<'g>(FxHashMap<u64, (Scope, NodeRef<'g>)>);

pub fn merge(g: &Graph, body: &mut Block) -> Result<bool, Problems> {
    let mut seen = Seen::default();
    g.rewrite(body, |node| {
        let earlier = seen.check(node);
        if earlier.is_err() {
            seen.0.insert(key(node), (g.scope(), node.clone()));
        }
        Ok(earlier.map_or(Change::Keep, |earlier| Change::Replace(earlier.results())))
    })
}

fn contents(node: &NodeRef) -> Option<Shape> {
    node.outputs.first().filter(|_| node.outputs.len() == 1).and_then(|&id| node.g.value(id).contents.clone())
}

fn key(node: &NodeRef) -> u64 {
    fn hash(value: impl Hash) -> u64 {
        FxBuildHasher.hash_one(value)
    }
    match contents(node) {
        Some(contents) => hash((contents, node.result().dtype(), node.result().ty().shape)),
        None => hash((&node.op, &node.inputs, &node.attrs, node.outputs.len())),
    }
}

impl<'g> Seen<'g> {
    pub(super) fn check(&self, node: &NodeRef<'g>) -> Checked<NodeRef<'g>> {
        require(!node.is_random(), "each random node draws its own numbers")?;
        require(node.blocks.is_empty(), "blocks are not compared")?;
        let (scope, earlier) = self.0.get(&key(node)).ok_or(Skip("no earlier node is the same"))?;
        require(node.g.is_open(*scope), "the earlier node is inside another block")?;
        let is_same_call = (&node.op, &node.inputs, &node.attrs) == (&earlier.op, &earlier.inputs, &earlier.attrs);
        let is_same_size = contents(node).is_some()
            && contents(node) == contents(earlier)
            && node.result().ty() == earlier.result().ty();
        // An `Identity` exists for the type that it states.
        let is_same_call = is_same_call && (node.op != "Identity" || node.result().ty() == earlier.result().ty());
        require(
            (is_same_call && node.outputs.len() == earlier.outputs.len()) || is_same_size,
            "no earlier node is the same",
        )?;
        Ok(earlier.clone())
    }
}
