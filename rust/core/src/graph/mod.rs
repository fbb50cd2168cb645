//! The graph that lowering builds and the later stages rewrite.
//!
//! All blocks share one arena of values and nodes. Each new node gets its types from ONNX's shape rules, and is
//! folded away where its result is already known. A node that breaks a rule leaves its problem in the graph, so that
//! formulas need no `?` at each step; whoever drives the building collects it with [`Graph::take_problem`].

mod builder;
mod contents;
mod dim;
mod evaluate;
mod fold;
mod layout;
mod node;
mod rewrite;
mod shapes;
mod symbols;
mod val;
mod weight;

use std::cell::{Cell, Ref, RefCell, RefMut};
use std::rc::Rc;
use std::sync::Arc;

use rustc_hash::FxHashMap;

pub use builder::NodeBuilder;
pub use dim::Dim;
pub use node::{Attr, Attrs, Block, Custom, Node, NodeId, PlaceId, Shape, Source, Type, Value, ValueId};
pub use rewrite::{Change, NodeRef};
pub use shapes::normalize_axis;
pub use symbols::{Extent, Symbols};
pub use val::Val;
pub use weight::Weight;

use crate::limits;
use crate::pir::WeightsFile;
use crate::problem::{Place, Problem};
use crate::tensor::{DType, Tensor};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Scope(u64);

#[derive(Default)]
pub struct Graph {
    values: RefCell<Vec<Value>>,
    nodes: RefCell<Vec<Rc<Node>>>,
    symbols: RefCell<Symbols>,
    constants: RefCell<FxHashMap<Arc<Tensor>, ValueId>>,
    constant_elements: Cell<u64>,
    places: RefCell<Vec<Place>>,
    current_place: Cell<PlaceId>,
    /// The nodes of the block being built.
    open_nodes: RefCell<Vec<NodeId>>,
    open_scopes: RefCell<Vec<Scope>>,
    scope_count: Cell<u64>,
    /// The weights that nodes were folded into, so that the same node never stores a second copy.
    derived_weights: RefCell<FxHashMap<fold::Derivation, ValueId>>,
    /// How often each value is read. Kept only during a rewrite.
    uses: RefCell<Vec<u32>>,
    problem: RefCell<Option<Problem>>,
    weights: Option<Arc<WeightsFile>>,
    paddle_ops: usize,
}

impl Graph {
    /// Without the file, weights have types but cannot be read.
    pub fn new(weights: Option<Arc<WeightsFile>>, paddle_ops: usize) -> Self {
        Graph { weights, paddle_ops, places: RefCell::new(vec![Place::default()]), ..Graph::default() }
    }

    pub fn work_limit(&self) -> u64 {
        limits::work(self.paddle_ops)
    }

    pub fn weights(&self) -> Option<&Arc<WeightsFile>> {
        self.weights.as_ref()
    }

    pub fn val(&self, id: ValueId) -> Val<'_> {
        Val::new(self, id)
    }

    pub fn value(&self, id: ValueId) -> Ref<'_, Value> {
        Ref::map(self.values.borrow(), |values| &values[id.index()])
    }

    fn value_mut(&self, id: ValueId) -> RefMut<'_, Value> {
        RefMut::map(self.values.borrow_mut(), |values| &mut values[id.index()])
    }

    pub fn value_count(&self) -> usize {
        self.values.borrow().len()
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
    pub fn enter(&self, place: Place) -> PlaceId {
        let mut places = self.places.borrow_mut();
        self.current_place.set(PlaceId(places.len() as u32));
        places.push(place);
        self.current_place.get()
    }

    pub fn current_place(&self) -> PlaceId {
        self.current_place.get()
    }

    pub fn reenter(&self, place: PlaceId) {
        self.current_place.set(place);
    }

    pub fn place(&self, id: PlaceId) -> Ref<'_, Place> {
        Ref::map(self.places.borrow(), |places| &places[id.0 as usize])
    }

    /// Keeps the first problem, since later ones follow from it, and gives a value that stands in for the result.
    pub fn fail(&self, problem: Problem) -> Val<'_> {
        self.problem.borrow_mut().get_or_insert(problem);
        self.input(Type::unranked(DType::F32))
    }

    pub fn take_problem(&self) -> Option<Problem> {
        self.problem.take()
    }

    fn add_value(&self, ty: Type, source: Source) -> Val<'_> {
        let mut values = self.values.borrow_mut();
        values.push(Value { ty, source, contents: None, label: None });
        self.val(ValueId(values.len() as u32 - 1))
    }

    /// An input of the graph or of a loop's body.
    pub fn input(&self, ty: Type) -> Val<'_> {
        self.add_value(ty, Source::Input)
    }

    pub fn weight(&self, weight: Weight) -> Val<'_> {
        self.add_value(Type::fixed(weight.dtype(), weight.shape()), Source::Weight(Arc::new(weight)))
    }

    /// Equal constants are one value.
    pub fn constant(&self, tensor: Tensor) -> Val<'_> {
        // Tiny constants are bounded by the number of values.
        let elements = self.constant_elements.get() + (tensor.len() as u64).saturating_sub(fold::TINY as u64);
        let checked = limits::within(elements, limits::CONSTANT_ELEMENTS, "the number of elements in constants")
            .and_then(|_| shapes::check_elements(&tensor));
        if let Err(problem) = checked {
            return self.fail(problem);
        }
        self.constant_elements.set(elements);
        if let Some(&id) = self.constants.borrow().get(&tensor) {
            return self.val(id);
        }
        let tensor = Arc::new(tensor);
        let val = self.add_value(Type::fixed(tensor.dtype(), tensor.shape()), Source::Constant(tensor.clone()));
        self.constants.borrow_mut().insert(tensor, val.id());
        val
    }

    /// A constant int64 vector.
    pub fn ints(&self, values: &[i64]) -> Val<'_> {
        self.constant(Tensor::from_ints(DType::I64, &[values.len()], values.iter().copied()))
    }

    /// A constant int64 of rank 0.
    pub fn int(&self, value: i64) -> Val<'_> {
        self.constant(Tensor::from_ints(DType::I64, &[], [value]))
    }

    /// A constant of rank 0.
    pub fn scalar(&self, dtype: DType, value: f64) -> Val<'_> {
        self.constant(Tensor::from_floats(dtype, &[], [value]))
    }

    /// A constant of rank 1.
    pub fn vector(&self, dtype: DType, values: &[f64]) -> Val<'_> {
        self.constant(Tensor::from_floats(dtype, &[values.len()], values.iter().copied()))
    }

    /// A constant whose element at each flat position is computed, if its size is within the limit.
    pub fn generate(&self, dtype: DType, shape: &[i64], element: impl FnMut(usize) -> f64) -> Val<'_> {
        let what = "the number of elements in a generated constant";
        let count = shape.iter().fold(1i64, |count, &size| count.saturating_mul(size.max(1)));
        let sizes = shape.iter().map(|&size| limits::within(size, limits::GENERATED_ELEMENTS, what));
        match limits::within(count, limits::GENERATED_ELEMENTS, what).and_then(|_| sizes.collect::<Result<Vec<_>, _>>())
        {
            Ok(shape) => self.constant(Tensor::from_floats(dtype, &shape, (0..shape.iter().product()).map(element))),
            Err(problem) => self.fail(problem),
        }
    }

    /// Runs `build` and returns the nodes that it made, instead of adding them to the open block.
    pub fn capture<T>(&self, build: impl FnOnce() -> T) -> (Vec<NodeId>, T) {
        let outer = self.open_nodes.take();
        self.open_scopes.borrow_mut().push(Scope(self.scope_count.replace(self.scope_count.get() + 1)));
        let built = build();
        self.open_scopes.borrow_mut().pop();
        (self.open_nodes.replace(outer), built)
    }

    /// Names the block being built.
    pub fn scope(&self) -> Scope {
        self.open_scopes.borrow().last().copied().unwrap_or_default()
    }

    /// Whether a block's values can be read from the block being built.
    pub fn is_open(&self, scope: Scope) -> bool {
        self.open_scopes.borrow().contains(&scope)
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
