//! Finds the values whose smallest elements matter: those that a logarithm, a division or the like blows up.

use rustc_hash::FxHashMap;

use super::arena::Graph;
use super::node::{Block, ValueId};
use super::node_ref::NodeRef;
use super::ops::*;
use super::val::Val;
use crate::tensor::DType;

/// Adding more than this, or comparing with more, hides an error in the last place of 1.
const SMALL: f64 = 5e-4;

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Magnified {
    /// As one term of a sum. A product is not followed from there: it would lead to every gate before a norm.
    InSum,
    Alone,
}

impl Val<'_> {
    /// As of the last [`Graph::mark_magnified`].
    pub fn is_magnified(self) -> bool {
        self.graph().magnified.borrow().contains(&self.id())
    }
}

impl Graph {
    /// With `by_order`, a sort counts too: it tells the smallest elements apart.
    pub fn mark_magnified(&self, body: &Block, by_order: bool) {
        let (mut waiting, mut passed_on) = (Vec::new(), FxHashMap::<ValueId, Vec<ValueId>>::default());
        self.walk(body, &mut |node| {
            if let Some(node) = node.outputs.first().and_then(|&id| self.val(id).producer()) {
                waiting.extend(blown_up(&node, by_order).map(|val| (val.id(), Magnified::Alone)));
                across_blocks(&node).for_each(|(to, from)| passed_on.entry(to).or_default().push(from));
            }
        });
        let mut marks = FxHashMap::default();
        while let Some((id, how)) = waiting.pop() {
            if !self.val(id).dtype().is_float() || marks.get(&id).is_some_and(|&known| known >= how) {
                continue;
            }
            marks.insert(id, how);
            waiting.extend(passed_on.get(&id).into_iter().flatten().map(|&from| (from, how)));
            if let Some((node, how)) =
                self.val(id).producer().and_then(|node| keeps_small(&node, how).map(|how| (node, how)))
            {
                waiting.extend(node.operands().map(|operand| (operand.id(), how)));
            }
        }
        self.magnified.replace(marks.into_keys().collect());
    }
}

fn is_small(val: Val) -> bool {
    val.as_float().is_some_and(|number| number.abs() < SMALL)
}

/// The operand whose relative error the node turns into an absolute one.
fn blown_up<'g>(node: &NodeRef<'g>, by_order: bool) -> Option<Val<'g>> {
    match node.op {
        Log | Sqrt | Reciprocal | Sign | Ceil | NonZero => Some(node.x()),
        Div => node.optional(1),
        Pow => node.arg(1).as_float().is_none_or(|exponent| exponent < 1.0).then(|| node.x()),
        Cast => (node.result().dtype() == DType::Bool).then(|| node.x()),
        Equal | Less | Greater | LessOrEqual | GreaterOrEqual if is_small(node.x()) => node.optional(1),
        Equal | Less | Greater | LessOrEqual | GreaterOrEqual => is_small(node.arg(1)).then(|| node.x()),
        ArgMax | ArgMin => by_order.then(|| node.x()),
        TopK => node.view().filter(|top| by_order && reaches_the_smallest(top)).map(|top| top.x()),
        _ => None,
    }
}

/// A detector takes the best few of many scores, and drops the small ones whatever their order.
fn reaches_the_smallest(top: &TopK) -> bool {
    const FEW_OF: i64 = 4;
    let size = top.x().extent(top.axis()).ok();
    let counts = top.k().as_int().zip(size.and_then(|size| size.known()));
    !top.largest() || counts.map_or(top.result().extent(top.axis()).ok() == size, |(k, size)| k > size / FEW_OF)
}

/// How the operands are magnified, if the node's result is small where they are.
fn keeps_small(node: &NodeRef, how: Magnified) -> Option<Magnified> {
    let stored = node.operands().find(|operand| operand.is_stored());
    match (node.op, stored.and_then(Val::as_float)) {
        // In `1 - p`, the digits near 1 are the small ones.
        (Add | Sub, Some(number)) => (number.abs() < SMALL || (number.abs() - 1.0).abs() < SMALL).then_some(how),
        (Add | Sub, None) if stored.is_some() => None,
        (Add | Sub | Sum | CumSum | ReduceSum | ReduceMean | ReduceL1 | ReduceL2, _) => Some(Magnified::InSum),
        (GlobalAveragePool | AveragePool, _) => Some(Magnified::InSum),
        (Mul, _) => (stored.is_some() || how == Magnified::Alone).then_some(how),
        (Div | Pow | Neg | Abs | Cast | Concat | ReduceProd | ScatterND | ScatterElements, _) => Some(how),
        (LeakyRelu | PRelu | Erf | Sin | Sinh | Tan | Tanh | Asin | Asinh | Atan | Atanh, _) => Some(how),
        (op, _) => op.is(SELECTS).then_some(how),
    }
}

/// The pairs of a value and one that a branch or loop passes on to it.
fn across_blocks(node: &NodeRef) -> impl Iterator<Item = (ValueId, ValueId)> {
    node.blocks.iter().flat_map(|(_, block)| {
        // The carried values come last in each list.
        let entries = node.inputs.iter().flatten().rev().copied().filter(|_| node.op == Loop);
        let sources = block.outputs.iter().rev().copied().zip(0..).chain(entries.zip(0..));
        sources.filter(|&(_, back)| back < node.outputs.len()).flat_map(|(from, back)| {
            [&node.outputs, &block.inputs].into_iter().filter_map(move |ids| Some((*ids.iter().nth_back(back)?, from)))
        })
    })
}
