//! One walk over a graph that applies changes, and dead code elimination.

use std::rc::Rc;

use super::arena::Graph;
use super::node::{Block, Node, NodeId, Source, ValueId};
use super::node_ref::NodeRef;
use super::val::Val;

/// What a rule makes of a node.
pub enum Change<'g> {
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

impl<'g> From<Vec<Val<'g>>> for Change<'g> {
    fn from(vals: Vec<Val<'g>>) -> Self {
        Change::Replace(vals)
    }
}

impl Val<'_> {
    /// How many nodes and outputs read this value. Known only during a sweep.
    pub fn uses(self) -> u32 {
        self.graph().uses.borrow().get(self.id().index()).copied().unwrap_or(0)
    }

    /// The value that rules have put in this one's place, or else this one.
    pub fn latest(self) -> Self {
        let g = self.graph();
        let successors = std::iter::successors(Some(self.id()), |&id| g.value(id).replaced_by);
        successors.last().map_or(self, |id| g.val(id))
    }

    /// Whether a branch or a loop of the block being swept reads this value from within.
    pub fn is_read_in_a_block(self) -> bool {
        let g = self.graph();
        g.read_depths.borrow().get(self.id().index()).is_some_and(|&depth| usize::from(depth) > g.depth())
    }
}

struct Reads {
    counts: Vec<u32>,
    depths: Vec<u8>,
}

impl Reads {
    fn note(&mut self, id: ValueId, depth: u8) {
        self.counts[id.index()] += 1;
        self.depths[id.index()] = self.depths[id.index()].max(depth);
    }
}

struct Sweep<'g, 'r> {
    g: &'g Graph,
    offer: &'r mut dyn FnMut(NodeId, &NodeRef<'g>) -> Option<Change<'g>>,
    replacements: Vec<Option<ValueId>>,
}

impl Graph {
    /// Offers each node of a block without dead code, in order, nested ones first. `offer` sees its earlier changes, and the nodes
    /// that it builds go before the offered one.
    pub fn sweep<'g>(&'g self, block: &mut Block, mut offer: impl FnMut(NodeId, &NodeRef<'g>) -> Option<Change<'g>>) {
        Sweep { g: self, offer: &mut offer, replacements: vec![None; self.value_count()] }.block(block);
        self.uses.borrow_mut().clear();
    }

    /// How often each value is read, as of the last elimination of dead code.
    pub fn use_counts(&self) -> Vec<u32> {
        self.uses.borrow().clone()
    }

    pub fn node_ref(&self, id: NodeId) -> NodeRef<'_> {
        NodeRef { g: self, node: self.node_at(id) }
    }

    /// Puts a node that is taken out of a nested block into the open one. Paddle has no value there for it to equal.
    pub fn adopt(&self, id: NodeId) {
        self.node_at(id).outputs.iter().for_each(|&output| self.value_mut(output).label = None);
        self.open_nodes.borrow_mut().push(id);
    }

    /// Drops the nodes that no output needs, and counts each value's uses.
    pub fn eliminate_dead_code(&self, block: &mut Block) {
        let mut reads = Reads { counts: vec![0; self.value_count()], depths: vec![0; self.value_count()] };
        self.drop_dead_nodes(block, 0, &mut reads);
        self.uses.replace(reads.counts);
        self.read_depths.replace(reads.depths);
    }

    fn drop_dead_nodes(&self, block: &mut Block, depth: u8, reads: &mut Reads) {
        block.outputs.iter().for_each(|&output| reads.note(output, depth));
        block.nodes.reverse();
        block.nodes.retain(|&id| {
            let mut node = self.node_at(id);
            if node.outputs.iter().all(|output| reads.counts[output.index()] == 0) {
                return false;
            }
            node.inputs.iter().flatten().for_each(|&input| reads.note(input, depth));
            if !node.blocks.is_empty() {
                for (_, inner) in &mut Rc::make_mut(&mut node).blocks {
                    self.drop_dead_nodes(inner, depth + 1, reads);
                }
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
            // A value that died and is used again is undercounted, which only makes a rule less choosy.
            let Some(left) = uses[id.index()].checked_sub(1) else { continue };
            uses[id.index()] = left;
            if let Source::Node(producer) = self.value(id).source {
                let producer = self.node_at(producer);
                if producer.outputs.iter().all(|output| uses[output.index()] == 0) {
                    self.merges.borrow_mut().push([node.location, producer.location]);
                    released.extend(producer.inputs.iter().flatten());
                }
            }
        }
    }
}

impl<'g> Sweep<'g, '_> {
    fn current(&self, id: ValueId) -> ValueId {
        self.replacements.get(id.index()).copied().flatten().unwrap_or(id)
    }

    fn block(&mut self, block: &mut Block) {
        let g = self.g;
        let (nodes, ()) = g.capture(|| {
            for &id in &block.nodes {
                let mut node = g.node_at(id);
                if !node.blocks.is_empty() || node.inputs.iter().flatten().any(|&input| self.current(input) != input) {
                    let rewired = Rc::make_mut(&mut node);
                    rewired.inputs.iter_mut().flatten().for_each(|input| *input = self.current(*input));
                    rewired.blocks.iter_mut().for_each(|(_, inner)| self.block(inner));
                    g.nodes.borrow_mut()[id.0 as usize] = node.clone();
                }
                match (self.offer)(id, &NodeRef { g, node: node.clone() }) {
                    None => {}
                    Some(Change::Edit(edited)) => {
                        g.count_new_uses(&edited);
                        g.release(&node);
                        g.nodes.borrow_mut()[id.0 as usize] = Rc::new(edited);
                    }
                    Some(Change::Replace(results)) => {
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

    fn replace(&mut self, node: &Node, results: &[Val]) {
        let g = self.g;
        g.uses.borrow_mut().resize(g.value_count(), 0);
        for (&old, new) in node.outputs.iter().zip(results) {
            self.replacements[old.index()] = Some(new.id());
            g.value_mut(old).replaced_by = Some(new.id()).filter(|&new| new != old);
            new.take_label_of(g.val(old));
            let mut uses = g.uses.borrow_mut();
            uses[new.id().index()] += std::mem::take(&mut uses[old.index()]);
        }
        g.release(node);
    }
}
