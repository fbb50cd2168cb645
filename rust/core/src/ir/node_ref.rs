//! A handle on a node.

use std::ops::Deref;
use std::rc::Rc;

use super::arena::Graph;
use super::node::{Node, Source, ValueId};
use super::op_type::{OpType, traits};
use super::val::Val;
use crate::problem::{Code, Problem};

/// A node, with its inputs and outputs as handles.
#[derive(Clone)]
pub struct NodeRef<'g> {
    pub g: &'g Graph,
    pub(super) node: Rc<Node>,
}

/// A `Loop` and its body both have two inputs before the carried values.
pub const LOOP_INPUTS: usize = 2;
/// The body gives a condition before them.
pub const LOOP_OUTPUTS: usize = 1;

/// One value may become another, unchanged.
pub struct Flow {
    pub from: ValueId,
    pub to: ValueId,
}

/// A node that is known to have one of some ops.
pub trait View<'g>: Sized {
    fn covers(op: OpType) -> bool;
    fn unchecked(node: NodeRef<'g>) -> Self;
}

impl<'g> View<'g> for NodeRef<'g> {
    fn covers(_: OpType) -> bool {
        true
    }

    fn unchecked(node: NodeRef<'g>) -> Self {
        node
    }
}

impl Deref for NodeRef<'_> {
    type Target = Node;

    fn deref(&self) -> &Node {
        &self.node
    }
}

impl<'g> NodeRef<'g> {
    pub fn view<V: View<'g>>(&self) -> Option<V> {
        V::covers(self.op).then(|| V::unchecked(self.clone()))
    }

    pub(super) fn optional(&self, position: usize) -> Option<Val<'g>> {
        self.inputs.get(position).copied().flatten().map(|id| self.g.val(id))
    }

    pub fn arg(&self, position: usize) -> Val<'g> {
        let missing = || Problem::new(Code::Internal, format!("{} has no input {position}", self.op));
        self.optional(position).unwrap_or_else(|| self.g.fail(missing()))
    }

    /// By its name in the table.
    pub fn operand_named(&self, name: &str) -> Option<Val<'g>> {
        let operands = &self.op.facts().operands;
        self.optional(operands.required.iter().chain(operands.optional).position(|known| *known == name)?)
    }

    /// The first operand.
    pub fn x(&self) -> Val<'g> {
        self.arg(0)
    }

    /// Every operand in its place, with `None` for one that is left out.
    pub fn args(&self) -> Vec<Option<Val<'g>>> {
        (0..self.inputs.len()).map(|position| self.optional(position)).collect()
    }

    /// The operands that are given.
    pub fn operands(&self) -> impl Iterator<Item = Val<'g>> {
        self.inputs.iter().flatten().map(|&id| self.g.val(id))
    }

    /// The first two operands, and also swapped if the op commutes.
    pub fn each_order(&self) -> impl Iterator<Item = [Val<'g>; 2]> + use<'g> {
        let first = self.arg(0);
        let second = self.arg(1);
        [[first, second], [second, first]].into_iter().take(1 + usize::from(self.op.is(traits::COMMUTES)))
    }

    /// For a branch or loop, each value with one that its blocks pass on to it: from an entry or a block's output, to a
    /// result or an input of the loop's body.
    pub fn flows_across_blocks(&self) -> Vec<Flow> {
        let mut flows = Vec::new();
        for (_, block) in &self.blocks {
            for (position, &result) in self.outputs.iter().enumerate() {
                if self.op != OpType::Loop {
                    flows.push(Flow { from: block.outputs[position], to: result });
                    continue;
                }
                let entry = self.inputs[LOOP_INPUTS + position];
                let next = block.outputs[LOOP_OUTPUTS + position];
                let carried = block.inputs[LOOP_INPUTS + position];
                for from in entry.into_iter().chain([next]) {
                    flows.extend([result, carried].map(|to| Flow { from, to }));
                }
            }
        }
        flows
    }

    pub fn results(&self) -> Vec<Val<'g>> {
        self.outputs.iter().map(|&id| self.g.val(id)).collect()
    }

    pub fn result(&self) -> Val<'g> {
        self.g.val(self.outputs[0])
    }
}

impl<'g> Val<'g> {
    pub fn producer(self) -> Option<NodeRef<'g>> {
        let Source::Node(id) = self.graph().value(self.id()).source else { return None };
        Some(NodeRef { g: self.graph(), node: self.graph().node_at(id) })
    }

    /// The node that makes this value, if it is a `V`: `x.made_by::<Pad>()`.
    pub fn made_by<V: View<'g>>(self) -> Option<V> {
        self.producer().filter(|node| V::covers(node.op)).map(V::unchecked)
    }

    pub fn is_made_by(self, op: OpType) -> bool {
        self.producer().is_some_and(|node| node.op == op)
    }

    /// This value and the ones above it, for as long as `passes` holds for their makers, by their first operands.
    pub fn ancestors(self, passes: impl Fn(OpType) -> bool) -> impl Iterator<Item = Val<'g>> {
        std::iter::successors(Some(self), move |val| val.producer().filter(|node| passes(node.op))?.optional(0))
    }
}
