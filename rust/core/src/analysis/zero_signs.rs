//! Finds the values that may hold -0.0 where that sign shows: in the infinity of a quotient, or in the quadrant of an angle.

use rustc_hash::{FxHashMap, FxHashSet};

use super::ValueRanges;
use crate::ir::ops::*;
use crate::ir::{Block, Graph, NodeRef, Val, ValueId};

pub struct ZeroSigns(FxHashSet<ValueId>);

impl ZeroSigns {
    /// `counts` tells which divisions are the model's own, and no steps of another op's formula.
    pub fn find(g: &Graph, body: &Block, counts: fn(&NodeRef) -> bool) -> Self {
        let nodes = Vec::from_iter(g.nodes_in(body).into_iter().map(|id| g.node_ref(id)));
        let mut waiting = Vec::from_iter(nodes.iter().filter(|node| counts(node)).filter_map(divisor).map(Val::id));
        if waiting.is_empty() {
            return ZeroSigns(FxHashSet::default());
        }
        let ranges = ValueRanges::find(g, body);
        let signed = signed_values(&nodes, &ranges);
        let mut sources = FxHashMap::<ValueId, Vec<ValueId>>::default();
        for flow in nodes.iter().flat_map(NodeRef::flows_across_blocks) {
            sources.entry(flow.to).or_default().push(flow.from);
        }
        let mut shown = FxHashSet::default();
        while let Some(id) = waiting.pop() {
            let val = g.val(id);
            let may_be_signed = signed.contains(&id) || ranges.of(val).low < 0.0;
            if !val.dtype().is_float() || !may_be_signed || !ranges.of(val).may_be_zero() || !shown.insert(id) {
                continue;
            }
            waiting.extend(sources.get(&id).into_iter().flatten());
            if let Some(node) = val.producer().filter(hands_on_sign) {
                waiting.extend(node.operands().map(Val::id));
            }
        }
        ZeroSigns(shown)
    }

    pub fn shows_in(&self, val: Val) -> bool {
        self.0.contains(&val.id())
    }
}

/// The operand whose zero gives an infinity of its own sign.
fn divisor<'g>(node: &NodeRef<'g>) -> Option<Val<'g>> {
    match node.op {
        Div => Some(node.arg(1)),
        Reciprocal => Some(node.x()),
        Pow if node.arg(1).as_float().is_none_or(|exponent| exponent < 0.0) => Some(node.x()),
        _ => None,
    }
}

/// What is computed from negative numbers. It may hold -0.0 even if nothing in it is below 0.
fn signed_values(nodes: &[NodeRef], ranges: &ValueRanges) -> FxHashSet<ValueId> {
    let mut signed = FxHashSet::default();
    for node in nodes.iter().filter(|node| hands_on_sign(node) || is_total(node)) {
        let is_signed = |operand: Val| signed.contains(&operand.id()) || ranges.of(operand).low < 0.0;
        if node.operands().filter(|operand| operand.dtype().is_float()).any(is_signed) {
            signed.extend(&node.outputs);
        }
    }
    signed
}

/// Whether Paddle adds the elements onto +0.0, so that no result is -0.0.
pub fn is_total(node: &NodeRef) -> bool {
    match node.op {
        ReduceSum | ReduceMean | AveragePool | GlobalAveragePool | CumSum | Sum | Sign => true,
        Add => node.operands().any(is_positive_zeros),
        _ => false,
    }
}

pub fn is_positive_zeros(val: Val) -> bool {
    let stored = val.as_constant().or_else(|| val.made_by::<ConstantOfShape>()?.value());
    stored.is_some_and(|known| known.floats().all(|element| element.to_bits() == 0))
}

/// Whether a zero in the result can owe its sign to an operand.
fn hands_on_sign(node: &NodeRef) -> bool {
    match node.op {
        _ if is_total(node) => false,
        Relu | ThresholdedRelu | Abs | Exp | Sigmoid | Softplus => false,
        Add | Sub => !node.operands().any(|term| term.as_float().is_some_and(|number| number != 0.0)),
        Mul => node.arg(0) != node.arg(1),
        Pow => node.arg(1).as_float().is_none_or(|exponent| exponent % 2.0 != 0.0),
        ReduceProd | Concat | SequenceConstruct | SequenceInsert | SequenceAt | ConcatFromSequence => true,
        op => op.is(ELEMENTWISE) || op.is(SELECTS),
    }
}
