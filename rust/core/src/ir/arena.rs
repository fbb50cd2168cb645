//! The arena that holds the values and nodes of all blocks.

use std::cell::{Cell, Ref, RefCell, RefMut};
use std::rc::Rc;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::attrs::Attrs;
use super::node::{Block, LocationId, Node, NodeId, Value, ValueId};
use super::op_type::OpType;
use super::symbols::{Extent, Symbols};
use crate::ir::limits;
use crate::ir::tensor::{Tensor, WeightStore};
use crate::problem::{Location, Problem};

type Derivation = (OpType, Vec<Option<ValueId>>, Attrs);

#[derive(Default)]
pub struct Graph {
    pub(super) values: RefCell<Vec<Value>>,
    pub(super) nodes: RefCell<Vec<Rc<Node>>>,
    symbols: RefCell<Symbols>,
    pub(super) constants: RefCell<FxHashMap<Arc<Tensor>, ValueId>>,
    pub(super) constant_elements: Cell<u64>,
    locations: RefCell<Vec<Location>>,
    current_location: Cell<LocationId>,
    /// Each op whose node a rule replaced, with an op whose node went with it.
    pub(super) merges: RefCell<Vec<[LocationId; 2]>>,
    /// The nodes of the block being built.
    pub(super) open_nodes: RefCell<Vec<NodeId>>,
    open_blocks: Cell<usize>,
    /// The weights that nodes were folded into, so that the same node never stores a second copy.
    pub(super) derived_weights: RefCell<FxHashMap<Derivation, ValueId>>,
    /// How often each value is read. Kept only during a sweep.
    pub(super) uses: RefCell<Vec<u32>>,
    /// How many branches and loops lie round each value's innermost user, as of the last elimination of dead code.
    pub(super) read_depths: RefCell<Vec<u8>>,
    pub(super) problem: RefCell<Option<Problem>>,
    weights: Option<Arc<dyn WeightStore>>,
    paddle_ops: usize,
}

impl Graph {
    /// Without the file, weights have types but cannot be read.
    pub fn new(weights: Option<Arc<dyn WeightStore>>, paddle_ops: usize) -> Self {
        Graph { weights, paddle_ops, locations: RefCell::new(vec![Location::default()]), ..Graph::default() }
    }

    pub fn work_limit(&self) -> u64 {
        limits::work(self.paddle_ops)
    }

    pub fn weights(&self) -> Option<&Arc<dyn WeightStore>> {
        self.weights.as_ref()
    }

    pub fn value(&self, id: ValueId) -> Ref<'_, Value> {
        Ref::map(self.values.borrow(), |values| &values[id.index()])
    }

    pub(super) fn value_mut(&self, id: ValueId) -> RefMut<'_, Value> {
        RefMut::map(self.values.borrow_mut(), |values| &mut values[id.index()])
    }

    pub fn value_count(&self) -> usize {
        self.values.borrow().len()
    }

    #[cfg(test)]
    pub fn value_ids(&self) -> impl Iterator<Item = ValueId> {
        (0..self.value_count() as u32).map(ValueId)
    }

    pub fn node_count(&self) -> usize {
        self.nodes.borrow().len()
    }

    pub fn node_at(&self, id: NodeId) -> Rc<Node> {
        self.nodes.borrow()[id.0 as usize].clone()
    }

    /// Release it before building: every new node needs the symbols too.
    pub fn symbols(&self) -> RefMut<'_, Symbols> {
        self.symbols.borrow_mut()
    }

    pub fn fresh_size(&self) -> Extent {
        self.symbols().fresh_size()
    }

    /// Attributes the nodes built from now on to a Paddle op.
    pub fn enter(&self, location: Location) -> LocationId {
        let mut locations = self.locations.borrow_mut();
        self.current_location.set(LocationId(locations.len() as u32));
        locations.push(location);
        self.current_location.get()
    }

    pub fn current_location(&self) -> LocationId {
        self.current_location.get()
    }

    pub fn reenter(&self, location: LocationId) {
        self.current_location.set(location);
    }

    pub fn location(&self, id: LocationId) -> Ref<'_, Location> {
        Ref::map(self.locations.borrow(), |locations| &locations[id.0 as usize])
    }

    /// For a Paddle op, the ones before it that rules have merged into it.
    pub fn merged_locations(&self) -> FxHashMap<LocationId, Vec<LocationId>> {
        let mut merged = FxHashMap::<_, Vec<_>>::default();
        self.merges.borrow().iter().for_each(|&[into, from]| merged.entry(into).or_default().push(from));
        merged
    }

    pub fn take_problem(&self) -> Option<Problem> {
        self.problem.take()
    }

    /// Runs `build` and returns the nodes that it made, instead of adding them to the open block.
    pub fn capture<T>(&self, build: impl FnOnce() -> T) -> (Vec<NodeId>, T) {
        let outer = self.open_nodes.take();
        self.open_blocks.update(|count| count + 1);
        let built = build();
        self.open_blocks.update(|count| count - 1);
        (self.open_nodes.replace(outer), built)
    }

    /// Whether the block being built may lie in a branch or a loop, and so may never run.
    pub fn is_nested(&self) -> bool {
        self.depth() > 0
    }

    /// How many blocks lie round the one being built.
    pub fn depth(&self) -> usize {
        self.open_blocks.get().saturating_sub(1)
    }

    /// The computed values that a block reads from outside, each once.
    pub fn captures(&self, block: &Block) -> Vec<ValueId> {
        let mut local: FxHashSet<ValueId> = block.inputs.iter().copied().collect();
        let mut read = Vec::new();
        self.walk(block, &mut |node| {
            local.extend(node.outputs.iter().chain(node.blocks.iter().flat_map(|(_, inner)| &inner.inputs)));
            read.extend(node.inputs.iter().flatten().chain(node.blocks.iter().flat_map(|(_, inner)| &inner.outputs)));
        });
        read.extend(&block.outputs);
        read.retain(|&id| !self.val(id).is_stored() && local.insert(id));
        read
    }

    /// Every node of a block, the nested ones before their parent.
    pub fn nodes_in(&self, block: &Block) -> Vec<NodeId> {
        let mut ids = Vec::new();
        for &id in &block.nodes {
            ids.extend(self.node_at(id).blocks.iter().flat_map(|(_, inner)| self.nodes_in(inner)));
            ids.push(id);
        }
        ids
    }

    /// Visits every node of a block, the nested ones before their parent.
    pub fn walk(&self, block: &Block, visit: &mut impl FnMut(&Node)) {
        for &id in &block.nodes {
            let node = self.node_at(id);
            node.blocks.iter().for_each(|(_, inner)| self.walk(inner, visit));
            visit(&node);
        }
    }
}
