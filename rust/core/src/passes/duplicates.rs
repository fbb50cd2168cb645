//! Merges nodes that compute the same: those with equal inputs, and shape arithmetic with equal contents.

use std::cell::RefCell;
use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::graph::prelude::*;
use crate::graph::{Extents, Scope, ValueId};

/// The first result of earlier nodes, by a hash of what they compute. The scopes of earlier sweeps are closed.
#[derive(Default)]
pub struct Seen(RefCell<FxHashMap<u64, (Scope, ValueId)>>);

pub fn merge_duplicates<'g>(node: NodeRef<'g>, seen: &Seen) -> Planned<'g> {
    require(!node.op.is(RANDOM), "each random node draws its own numbers")?;
    require(node.blocks.is_empty(), "blocks are not compared")?;
    let (g, key, mut seen) = (node.g, hash(&node), seen.0.borrow_mut());
    let earlier =
        seen.get(&key).filter(|(scope, _)| g.is_open(*scope)).and_then(|&(_, result)| g.val(result).producer());
    match earlier.filter(|earlier| is_same(&node, earlier)) {
        Some(earlier) => plan(move || Ok(earlier.results())),
        None => {
            seen.insert(key, (g.scope(), node.outputs[0]));
            Err(Skip("no earlier node in reach is the same"))
        }
    }
}

fn contents(node: &NodeRef) -> Option<Extents> {
    node.outputs.first().filter(|_| node.outputs.len() == 1).and_then(|&id| node.g.value(id).contents.clone())
}

fn hash(node: &NodeRef) -> u64 {
    match contents(node) {
        Some(contents) => FxBuildHasher.hash_one((contents, node.result().dtype(), node.result().ty().shape)),
        None => FxBuildHasher.hash_one((node.op, &node.inputs, &node.attrs, node.outputs.len())),
    }
}

fn is_same(a: &NodeRef, b: &NodeRef) -> bool {
    let is_same_type = a.result().ty() == b.result().ty();
    let is_same_call = (a.op, &a.inputs, &a.attrs, a.outputs.len()) == (b.op, &b.inputs, &b.attrs, b.outputs.len());
    // An `Identity` exists for the type that it states.
    (is_same_call && (a.op != Identity || is_same_type))
        || (contents(a).is_some() && contents(a) == contents(b) && is_same_type)
}
