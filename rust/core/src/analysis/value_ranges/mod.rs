//! Finds the bounds of each value, and whether it may hold NaN, an infinity or another of the [`Hazards`].
//!
//! An input may hold anything. The large weights of layers are taken to be finite. A layer that reads an infinity is
//! said to give NaN, and no infinity: followed further, one would call for the exact form of every ReLU and softmax.

mod range;
mod transfer;

use rustc_hash::FxHashMap;

use crate::ir::ops::*;
use crate::ir::{Block, Graph, NodeRef, Val, ValueId};
pub use range::ValueRange;
pub use transfer::{most_terms, searched_size, unquantized};

pub struct ValueRanges {
    found: FxHashMap<ValueId, ValueRange>,
    /// Reading them takes time, so only the choice of the exact forms does.
    searches_weights: bool,
}

impl ValueRanges {
    pub fn find(g: &Graph, body: &Block) -> Self {
        ValueRanges::follow(g, body, ValueRange::ANY, false)
    }

    /// With what the model's inputs may hold, and with any NaN in its layers' small weights.
    pub fn assuming(g: &Graph, body: &Block, inputs: ValueRange) -> Self {
        ValueRanges::follow(g, body, inputs, true)
    }

    fn follow(g: &Graph, body: &Block, inputs: ValueRange, searches_weights: bool) -> Self {
        let mut ranges = ValueRanges { found: FxHashMap::default(), searches_weights };
        for &input in &body.inputs {
            ranges.found.insert(input, inputs.in_type(g.val(input).dtype()));
        }
        for id in g.nodes_in(body) {
            ranges.visit(&g.node_ref(id));
        }
        ranges
    }

    /// A value that a loop carries, or that was made after the analysis, may hold anything.
    pub fn of(&self, val: Val) -> ValueRange {
        match self.found.get(&val.id()) {
            Some(&range) => range,
            None if val.is_stored() => stored_range(val),
            None => ValueRange::ANY.in_type(val.dtype()),
        }
    }

    pub fn may_hold(&self, val: Val, hazards: Hazards) -> bool {
        self.of(val).may_hold(hazards)
    }

    fn visit(&mut self, node: &NodeRef) {
        if !transfer::is_layer(node.op) {
            for stored in node.operands().filter(|operand| operand.is_stored()) {
                self.found.entry(stored.id()).or_insert_with(|| stored_range(stored));
            }
        }
        let flows = node.flows_across_blocks();
        for (position, result) in node.results().into_iter().enumerate() {
            let range = if matches!(node.op, If | Loop) {
                let sources = flows.iter().filter(|flow| flow.to == result.id());
                sources.map(|flow| self.of(node.g.val(flow.from))).reduce(ValueRange::union).unwrap_or(ValueRange::ANY)
            } else {
                transfer::result_range(node, position, self)
            };
            self.found.insert(result.id(), range.in_type(result.dtype()));
        }
    }
}

/// A weight that is too large to read may be a mask.
fn stored_range(stored: Val) -> ValueRange {
    let unread = ValueRange::FINITE.with(Hazards::NEG_INF | Hazards::EXTREME);
    stored.read().map_or(unread, |tensor| ValueRange::of_tensor(&tensor)).in_type(stored.dtype())
}
