//! The walk that passes and legalize share, and the removal of dead nodes.

use std::ops::Deref;
use std::rc::Rc;

use super::{Block, Graph, Node, NodeBuilder, Source, Val, ValueId};
use crate::problem::{Code, Problem, Problems, Result};

/// A node, with its inputs and outputs as handles.
#[derive(Clone)]
pub struct NodeRef<'g> {
    pub g: &'g Graph,
    node: Rc<Node>,
}

impl Deref for NodeRef<'_> {
    type Target = Node;

    fn deref(&self) -> &Node {
        &self.node
    }
}

impl<'g> NodeRef<'g> {
    pub(super) fn new(g: &'g Graph, node: Rc<Node>) -> Self {
        NodeRef { g, node }
    }

    pub fn optional(&self, position: usize) -> Option<Val<'g>> {
        self.input(position).map(|id| self.g.val(id))
    }

    /// An input that the op must have.
    pub fn arg(&self, position: usize) -> Val<'g> {
        let lacking = || Problem::new(Code::Internal, format!("{} lacks input {position}", self.op));
        self.optional(position).unwrap_or_else(|| self.g.fail(lacking()))
    }

    pub fn args(&self) -> Vec<Option<Val<'g>>> {
        (0..self.inputs.len()).map(|position| self.optional(position)).collect()
    }

    /// The two operands of a commutative node, in either order.
    pub fn both_orders(&self) -> impl Iterator<Item = [Val<'g>; 2]> {
        let (first, second) = (self.arg(0), self.arg(1));
        [[first, second], [second, first]].into_iter()
    }

    pub fn results(&self) -> Vec<Val<'g>> {
        self.outputs.iter().map(|&id| self.g.val(id)).collect()
    }

    pub fn result(&self) -> Val<'g> {
        self.g.val(self.outputs[0])
    }

    /// Starts a node of the same op and attributes on other inputs.
    pub fn rebuild(&self, inputs: impl IntoIterator<Item = impl Into<Option<Val<'g>>>>) -> NodeBuilder<'g> {
        self.g.node(self.op.clone(), inputs).attrs(&self.attrs)
    }

    /// Starts the same node on another first input.
    pub fn rebuild_on(&self, first: Val<'g>) -> NodeBuilder<'g> {
        self.rebuild(std::iter::once(Some(first)).chain(self.args().into_iter().skip(1)))
    }
}

/// What a rule makes of a node.
pub enum Change<'g> {
    Keep,
    /// Other values stand for its results.
    Replace(Vec<Val<'g>>),
    /// The node itself changes, and its results stay.
    Edit(Node),
}

impl<'g> From<Val<'g>> for Change<'g> {
    fn from(val: Val<'g>) -> Self {
        Change::Replace(vec![val])
    }
}

impl Val<'_> {
    /// How many nodes and outputs read this value. Known only during a rewrite.
    pub fn uses(self) -> u32 {
        self.graph().uses.borrow().get(self.id().index()).copied().unwrap_or(0)
    }
}

struct Rewriter<'g, 'r> {
    g: &'g Graph,
    rule: &'r mut dyn FnMut(&NodeRef<'g>) -> Result<Change<'g>>,
    replacements: Vec<Option<ValueId>>,
    problems: Problems,
    has_changed: bool,
}

impl Graph {
    /// Offers each live node to `rule`, in order, nested ones first. The rule sees its earlier changes, and the
    /// nodes that it builds go before the offered one. Tells whether anything changed.
    pub fn rewrite<'g>(
        &'g self,
        block: &mut Block,
        mut rule: impl FnMut(&NodeRef<'g>) -> Result<Change<'g>>,
    ) -> Result<bool, Problems> {
        self.prune(block);
        let replacements = vec![None; self.value_count()];
        let mut rewriter =
            Rewriter { g: self, rule: &mut rule, replacements, problems: Problems::default(), has_changed: false };
        rewriter.block(block);
        self.uses.borrow_mut().clear();
        rewriter.problems.into_result().map(|()| rewriter.has_changed)
    }

    /// Drops the nodes that no output needs.
    pub fn prune(&self, block: &mut Block) {
        let mut uses = vec![0; self.value_count()];
        self.prune_counting(block, &mut uses);
        self.uses.replace(uses);
    }

    fn prune_counting(&self, block: &mut Block, uses: &mut [u32]) {
        block.outputs.iter().for_each(|output| uses[output.index()] += 1);
        block.nodes.reverse();
        block.nodes.retain(|&id| {
            let mut node = self.node_at(id);
            if node.outputs.iter().all(|output| uses[output.index()] == 0) {
                return false;
            }
            node.inputs.iter().flatten().for_each(|input| uses[input.index()] += 1);
            if !node.blocks.is_empty() {
                Rc::make_mut(&mut node).blocks.iter_mut().for_each(|(_, inner)| self.prune_counting(inner, uses));
                self.nodes.borrow_mut()[id.0 as usize] = node;
            }
            true
        });
        block.nodes.reverse();
    }

    pub(super) fn count_new_uses(&self, node: &Node) {
        let mut uses = self.uses.borrow_mut();
        if !uses.is_empty() {
            uses.resize(self.value_count(), 0);
            let yielded = node.blocks.iter().flat_map(|(_, block)| &block.outputs);
            node.inputs.iter().flatten().chain(yielded).for_each(|input| uses[input.index()] += 1);
        }
    }

    /// Forgets a node's reads, and those of the nodes that die with it.
    fn release(&self, node: &Node) {
        let mut uses = self.uses.borrow_mut();
        let mut released: Vec<ValueId> = node.inputs.iter().flatten().copied().collect();
        while let Some(id) = released.pop() {
            // A value that died and is used again is undercounted, which only makes a pass less choosy.
            let Some(left) = uses[id.index()].checked_sub(1) else { continue };
            uses[id.index()] = left;
            if let Source::Node(producer) = self.value(id).source {
                let producer = self.node_at(producer);
                if producer.outputs.iter().all(|output| uses[output.index()] == 0) {
                    released.extend(producer.inputs.iter().flatten());
                }
            }
        }
    }
}

impl<'g> Rewriter<'g, '_> {
    fn current(&self, id: ValueId) -> ValueId {
        self.replacements.get(id.index()).copied().flatten().unwrap_or(id)
    }

    fn block(&mut self, block: &mut Block) {
        let g = self.g;
        let (nodes, ()) = g.capture(|| {
            for &id in &block.nodes {
                let mut node = g.node_at(id);
                if !node.blocks.is_empty() || node.inputs.iter().flatten().any(|&input| self.current(input) != input) {
                    let own = Rc::make_mut(&mut node);
                    own.inputs.iter_mut().flatten().for_each(|input| *input = self.current(*input));
                    own.blocks.iter_mut().for_each(|(_, inner)| self.block(inner));
                    g.nodes.borrow_mut()[id.0 as usize] = node.clone();
                }
                match self.offer(&NodeRef::new(g, node.clone())) {
                    Change::Keep => {}
                    Change::Edit(edited) => {
                        g.count_new_uses(&edited);
                        g.release(&node);
                        g.nodes.borrow_mut()[id.0 as usize] = Rc::new(edited);
                        self.has_changed = true;
                    }
                    Change::Replace(results) => {
                        self.replace(&node, &results);
                        continue;
                    }
                }
                g.open_nodes.borrow_mut().push(id);
            }
        });
        block.nodes = nodes;
        block.outputs.iter_mut().for_each(|output| *output = self.current(*output));
    }

    fn offer(&mut self, node: &NodeRef<'g>) -> Change<'g> {
        if node.custom.is_some() {
            return Change::Keep;
        }
        self.g.reenter(node.place);
        let change = (self.rule)(node);
        self.g.take_problem().map_or(change, Err).unwrap_or_else(|problem| {
            self.problems.add(problem.at(&self.g.place(node.place)));
            Change::Keep
        })
    }

    fn replace(&mut self, node: &Node, results: &[Val]) {
        let g = self.g;
        g.uses.borrow_mut().resize(g.value_count(), 0);
        for (&old, new) in node.outputs.iter().zip(results) {
            self.replacements[old.index()] = Some(new.id());
            new.take_label_of(g.val(old));
            let mut uses = g.uses.borrow_mut();
            uses[new.id().index()] += std::mem::take(&mut uses[old.index()]);
        }
        g.release(node);
        self.has_changed = true;
    }
}
