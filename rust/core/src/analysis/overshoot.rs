//! Finds the values that must not pass their bounds by even a last bit, because a later node has a pole, a step or the
//! end of its domain there: `sqrt(1 - tanh(x))` is NaN if the `tanh` is 1.0000001.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::ir::ops::*;
use crate::ir::{Block, Graph, NodeRef, Val, ValueId};

pub struct Overshoot(FxHashSet<ValueId>);

impl Overshoot {
    pub fn find(g: &Graph, body: &Block) -> Self {
        let mut waiting = Vec::new();
        let mut sources = FxHashMap::<ValueId, Vec<ValueId>>::default();
        for node in g.nodes_in(body).into_iter().map(|id| g.node_ref(id)) {
            waiting.extend(operands_with_an_edge(&node).into_iter().map(Val::id));
            for flow in node.flows_across_blocks() {
                sources.entry(flow.to).or_default().push(flow.from);
            }
        }
        let mut marked = FxHashSet::default();
        while let Some(id) = waiting.pop() {
            if !g.val(id).dtype().is_float() || !marked.insert(id) {
                continue;
            }
            waiting.extend(sources.get(&id).into_iter().flatten());
            if let Some(node) = g.val(id).producer().filter(keeps_bounds) {
                waiting.extend(node.operands().map(Val::id));
            }
        }
        Overshoot(marked)
    }

    pub fn matters_in(&self, val: Val) -> bool {
        self.0.contains(&val.id())
    }
}

fn operands_with_an_edge<'g>(node: &NodeRef<'g>) -> Vec<Val<'g>> {
    let is_fraction = |val: Val| val.as_float().is_some_and(|number| number.fract().abs() > 1e-6);
    let is_count = |val: Val| val.as_float().is_some_and(|number| number.fract() == 0.0 && number >= 0.0);
    match node.op {
        Log | Sqrt | Reciprocal | Asin | Acos | Acosh | Atanh | Sign | Floor | Ceil | Mod => vec![node.x()],
        Pow if !is_count(node.arg(1)) => vec![node.x()],
        Cast if !node.result().dtype().is_float() => vec![node.x()],
        Div => vec![node.arg(1)],
        // A threshold such as 0.3 lies well inside the bounds.
        Equal | Less | Greater | LessOrEqual | GreaterOrEqual if !node.operands().any(is_fraction) => {
            node.operands().collect()
        }
        _ => Vec::new(),
    }
}

/// Whether a result can lie at an edge because the operands lie at their bounds.
fn keeps_bounds(node: &NodeRef) -> bool {
    let is_square = |term: NodeRef| term.op == Pow || (term.op == Mul && term.arg(0) == term.arg(1));
    match node.op {
        // A sum of squares is not negative, whatever its terms are.
        ReduceSum | ReduceMean => !node.x().producer().is_some_and(is_square),
        Add | Sub | Mul | Div | Sum | Pow | Neg | Abs | Sqrt | Log | Cast | Concat | ReduceProd => true,
        AveragePool | GlobalAveragePool | ScatterElements | ScatterND | LeakyRelu | PRelu | ThresholdedRelu => true,
        op => op.is(SELECTS),
    }
}
