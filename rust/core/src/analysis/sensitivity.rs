//! Finds the values whose smallest elements matter: those that a logarithm, a division or the like amplifies.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::ir::ops::*;
use crate::ir::tensor::DType;
use crate::ir::{Block, Graph, NodeRef, Val, ValueId};

/// Adding more than this, or comparing with more, hides an error in the last place of 1.
const SMALL: f64 = 5e-4;

/// What is wrong with a small result.
#[derive(Clone, Copy, PartialEq)]
pub enum NearZeroError {
    /// It is off in the last place of 1, which a large factor or any comparison can show.
    Coarse,
    /// It goes below a floor that only a pole, or a search for the least element, can show.
    BelowFloor,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Exposure {
    /// Nothing amplifies it yet, but an output shows it as it is.
    Shown,
    /// As one term of a sum of squares. A product is not followed from there: it would lead to every gate before a norm.
    InNorm,
    Alone,
}

/// The values whose error near 0 a later node amplifies.
pub struct Sensitivity(FxHashSet<ValueId>);

impl Sensitivity {
    pub fn find(g: &Graph, body: &Block, error: NearZeroError) -> Self {
        let shown = body.outputs.iter().filter(|_| error == NearZeroError::Coarse);
        let mut waiting = Vec::from_iter(shown.map(|&id| (id, Exposure::Shown)));
        let mut sources = FxHashMap::<ValueId, Vec<ValueId>>::default();
        for node in g.nodes_in(body).into_iter().map(|id| g.node_ref(id)) {
            waiting.extend(amplified_operands(&node, error).into_iter().map(|val| (val.id(), Exposure::Alone)));
            for flow in node.flows_across_blocks() {
                sources.entry(flow.to).or_default().push(flow.from);
            }
        }
        let mut marks = FxHashSet::default();
        while let Some((id, how)) = waiting.pop() {
            if !g.val(id).dtype().is_float() || !marks.insert((id, how)) {
                continue;
            }
            waiting.extend(sources.get(&id).into_iter().flatten().map(|&source| (source, how)));
            if let Some(node) = g.val(id).producer() {
                waiting.extend(
                    node.operands().filter_map(|operand| Some((operand.id(), keeps_small(&node, operand, how)?))),
                );
            }
        }
        Sensitivity(marks.into_iter().filter(|&(_, how)| how != Exposure::Shown).map(|(id, _)| id).collect())
    }

    pub fn is_sensitive(&self, val: Val) -> bool {
        self.0.contains(&val.id())
    }
}

fn is_small(val: Val) -> bool {
    val.as_float().is_some_and(|number| number.abs() < SMALL)
}

/// The operands whose relative error the node turns into an absolute one.
fn amplified_operands<'g>(node: &NodeRef<'g>, error: NearZeroError) -> Vec<Val<'g>> {
    let is_coarse = error == NearZeroError::Coarse;
    let amplifies_first = match node.op {
        Div => return vec![node.arg(1)],
        Equal | Less | Greater | LessOrEqual | GreaterOrEqual => {
            let may_be_small = |other: Val| is_small(other) || (is_coarse && !other.is_stored());
            return node.each_order().filter(|&[_, other]| may_be_small(other)).map(|[x, _]| x).collect();
        }
        Log | Sqrt | Reciprocal | Sign | Ceil | Floor | Mod | NonZero | Unique | ArgMin => true,
        Pow => node.arg(1).as_float().is_none_or(|exponent| exponent < 1.0),
        Cast => matches!(node.result().dtype(), DType::Bool | DType::F64),
        ArgMax => is_coarse || node.view().is_some_and(|best| compares_across_rows(&best)),
        TopK => node.view().is_some_and(|top| reaches_the_smallest(&top)),
        _ => false,
    };
    Vec::from_iter(amplifies_first.then(|| node.x()))
}

/// Within a row of a softmax, the largest share is never small.
fn compares_across_rows(best: &ArgExtreme) -> bool {
    // A choice may replace each NaN first.
    let x = best.x().made_by::<Where>().map_or(best.x(), |choice| choice.otherwise());
    x.made_by::<Softmax>().is_some_and(|shares| x.axis(shares.axis()).ok() != x.axis(best.axis()).ok())
}

/// A detector takes the best few of many scores, and drops the small ones whatever their order.
fn reaches_the_smallest(top: &TopK) -> bool {
    const FEW_OF: i64 = 4;
    let size = top.x().extent(top.axis()).ok();
    let counts = top.k().as_int().zip(size.and_then(|size| size.known()));
    !top.largest() || counts.map_or(top.result().extent(top.axis()).ok() == size, |(k, size)| k > size / FEW_OF)
}

/// How an operand is exposed, if the node's result is small where it is.
fn keeps_small(node: &NodeRef, operand: Val, how: Exposure) -> Option<Exposure> {
    let stored = node.operands().find(|operand| operand.is_stored());
    let may_be_large = |factor: Val| !factor.is_stored() && !factor.is_made_by(Sigmoid);
    match (node.op, stored.and_then(Val::as_float)) {
        // In `1 - p`, the digits near 1 are the small ones.
        (Add | Sub, Some(number)) => (number.abs() < SMALL || (number.abs() - 1.0).abs() < SMALL).then_some(how),
        _ if how == Exposure::Alone && sums_squares(node) => Some(Exposure::InNorm),
        (CumSum | ReduceSum | ReduceMean | ReduceL1 | ReduceL2 | GlobalAveragePool | AveragePool, _) => Some(how),
        (Mul, _) if how == Exposure::InNorm => stored.map(|_| how),
        (Mul, _) if node.operands().any(|other| other != operand && may_be_large(other)) => Some(Exposure::Alone),
        (Add | Sub | Sum | Mul | Div | Pow | Neg | Abs | Cast | Concat | ReduceProd, _) => Some(how),
        (ScatterND | ScatterElements | LeakyRelu | PRelu | ThresholdedRelu | HardSwish | Softsign, _) => Some(how),
        (SequenceConstruct | SequenceInsert | SequenceErase | SequenceAt | ConcatFromSequence, _) => Some(how),
        (Erf | Sin | Sinh | Tan | Tanh | Asin | Asinh | Atan | Atanh, _) => Some(how),
        (op, _) => op.is(SELECTS).then_some(how),
    }
}

fn sums_squares(node: &NodeRef) -> bool {
    let is_square = |term: NodeRef| term.op == Pow || (term.op == Mul && term.arg(0) == term.arg(1));
    node.op == ReduceL2 || (matches!(node.op, ReduceSum | ReduceMean) && node.x().producer().is_some_and(is_square))
}
