//! Finds the values whose smallest elements matter: those that a logarithm, a division or the like blows up.

use rustc_hash::{FxHashMap, FxHashSet};

use super::arena::Graph;
use super::node::{Block, ValueId};
use super::node_ref::NodeRef;
use super::ops::*;
use super::val::Val;
use crate::tensor::DType;

/// Adding more than this, or comparing with more, hides an error in the last place of 1.
const SMALL: f64 = 5e-4;

/// What is wrong with a small result.
#[derive(Clone, Copy, PartialEq)]
pub enum TailError {
    /// It is off in the last place of 1, which a large factor or any comparison can show.
    Coarse,
    /// It goes below a floor that only a pole, or a search for the least element, can show.
    BelowFloor,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Magnified {
    /// Not yet, but an output shows it as it is.
    Shown,
    /// As one term of a sum of squares. A product is not followed from there: it would lead to every gate before a norm.
    InNorm,
    Alone,
}

impl Val<'_> {
    /// As of the last [`Graph::mark_magnified`].
    pub fn is_magnified(self) -> bool {
        self.graph().magnified.borrow().contains(&self.id())
    }
}

impl Graph {
    pub fn mark_magnified(&self, body: &Block, error: TailError) {
        let shown = body.outputs.iter().filter(|_| error == TailError::Coarse);
        let mut waiting = Vec::from_iter(shown.map(|&id| (id, Magnified::Shown)));
        let mut passed_on = FxHashMap::<ValueId, Vec<ValueId>>::default();
        self.walk(body, &mut |node| {
            if let Some(node) = node.outputs.first().and_then(|&id| self.val(id).producer()) {
                waiting.extend(blown_up(&node, error).into_iter().map(|val| (val.id(), Magnified::Alone)));
                across_blocks(&node).for_each(|(to, from)| passed_on.entry(to).or_default().push(from));
            }
        });
        let mut marks = FxHashSet::default();
        while let Some((id, how)) = waiting.pop() {
            if !self.val(id).dtype().is_float() || !marks.insert((id, how)) {
                continue;
            }
            waiting.extend(passed_on.get(&id).into_iter().flatten().map(|&from| (from, how)));
            if let Some(node) = self.val(id).producer() {
                waiting.extend(node.operands().filter_map(|own| Some((own.id(), keeps_small(&node, own, how)?))));
            }
        }
        self.magnified
            .replace(marks.into_iter().filter(|&(_, how)| how != Magnified::Shown).map(|(id, _)| id).collect());
    }
}

fn is_small(val: Val) -> bool {
    val.as_float().is_some_and(|number| number.abs() < SMALL)
}

/// The operands whose relative error the node turns into an absolute one.
fn blown_up<'g>(node: &NodeRef<'g>, error: TailError) -> Vec<Val<'g>> {
    let is_coarse = error == TailError::Coarse;
    let blows_up_first = match node.op {
        Div => return vec![node.arg(1)],
        Equal | Less | Greater | LessOrEqual | GreaterOrEqual => {
            let may_be_small = |other: Val| is_small(other) || (is_coarse && !other.is_stored());
            return node.each_order().filter(|&[_, other]| may_be_small(other)).map(|[x, _]| x).collect();
        }
        Log | Sqrt | Reciprocal | Sign | Ceil | Floor | Mod | NonZero | Unique | ArgMin => true,
        Pow => node.arg(1).as_float().is_none_or(|exponent| exponent < 1.0),
        Cast => node.result().dtype() == DType::Bool,
        ArgMax => is_coarse,
        TopK => node.view().is_some_and(|top| reaches_the_smallest(&top)),
        _ => false,
    };
    Vec::from_iter(blows_up_first.then(|| node.x()))
}

/// A detector takes the best few of many scores, and drops the small ones whatever their order.
fn reaches_the_smallest(top: &TopK) -> bool {
    const FEW_OF: i64 = 4;
    let size = top.x().extent(top.axis()).ok();
    let counts = top.k().as_int().zip(size.and_then(|size| size.known()));
    !top.largest() || counts.map_or(top.result().extent(top.axis()).ok() == size, |(k, size)| k > size / FEW_OF)
}

/// How an operand is magnified, if the node's result is small where it is.
fn keeps_small(node: &NodeRef, operand: Val, how: Magnified) -> Option<Magnified> {
    let stored = node.operands().find(|own| own.is_stored());
    let may_be_large = |factor: Val| !factor.is_stored() && !factor.is_made_by(Sigmoid);
    match (node.op, stored.and_then(Val::as_float)) {
        // In `1 - p`, the digits near 1 are the small ones.
        (Add | Sub, Some(number)) => (number.abs() < SMALL || (number.abs() - 1.0).abs() < SMALL).then_some(how),
        _ if how == Magnified::Alone && sums_squares(node) => Some(Magnified::InNorm),
        (CumSum | ReduceSum | ReduceMean | ReduceL1 | ReduceL2 | GlobalAveragePool | AveragePool, _) => Some(how),
        (Mul, _) if how == Magnified::InNorm => stored.map(|_| how),
        (Mul, _) if node.operands().any(|own| own != operand && may_be_large(own)) => Some(Magnified::Alone),
        (Add | Sub | Sum | Mul | Div | Pow | Neg | Abs | Cast | Concat | ReduceProd, _) => Some(how),
        (ScatterND | ScatterElements | LeakyRelu | PRelu | HardSwish | Softsign, _) => Some(how),
        (Erf | Sin | Sinh | Tan | Tanh | Asin | Asinh | Atan | Atanh, _) => Some(how),
        (op, _) => op.is(SELECTS).then_some(how),
    }
}

fn sums_squares(node: &NodeRef) -> bool {
    let is_square = |own: NodeRef| own.op == Pow || (own.op == Mul && own.arg(0) == own.arg(1));
    node.op == ReduceL2 || (matches!(node.op, ReduceSum | ReduceMean) && node.x().producer().is_some_and(is_square))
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
