//! Nodes, values and blocks: ONNX's structure, in the forms of its newest opset.

use std::rc::Rc;
use std::sync::Arc;

use super::attrs::Attrs;
use super::op_type::OpType;
use super::ranks::Ranks;
use super::symbols::Extent;
use super::weight::Weight;
use crate::ir::tensor::{DType, Tensor};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ValueId(pub(super) u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct NodeId(pub(super) u32);

/// Names the Paddle op that a node was made for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct LocationId(pub(super) u32);

impl NodeId {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

impl ValueId {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

pub type Extents = Rc<[Extent]>;

#[derive(Clone, Debug, PartialEq)]
pub struct Type {
    pub dtype: DType,
    /// `None` for an unknown rank, and for a sequence.
    pub shape: Option<Extents>,
    pub is_sequence: bool,
    /// Of the tensor, or of the sequence's elements.
    pub ranks: Ranks,
}

impl Type {
    pub fn tensor(dtype: DType, shape: impl Into<Extents>) -> Self {
        let shape = shape.into();
        Type { dtype, ranks: Ranks::only(shape.len()), shape: Some(shape), is_sequence: false }
    }

    pub fn fixed(dtype: DType, shape: &[usize]) -> Self {
        Type::tensor(dtype, shape.iter().map(|&size| Extent::Known(size as i64)).collect::<Extents>())
    }

    pub fn unranked(dtype: DType) -> Self {
        Type { dtype, shape: None, is_sequence: false, ranks: Ranks::ANY }
    }

    pub fn sequence(dtype: DType) -> Self {
        Type { dtype, shape: None, is_sequence: true, ranks: Ranks::ANY }
    }

    pub fn with_dtype(&self, dtype: DType) -> Self {
        Type { dtype, ..self.clone() }
    }

    /// The shape, if every size in it is known.
    pub fn fixed_shape(&self) -> Option<Vec<usize>> {
        self.shape.as_ref()?.iter().map(|extent| extent.known()?.try_into().ok()).collect()
    }
}

#[derive(Clone, Debug)]
pub enum Source {
    /// An input of the graph or of a loop's body.
    Input,
    Node(NodeId),
    Constant(Arc<Tensor>),
    Weight(Arc<Weight>),
}

#[derive(Clone, Debug)]
pub struct Value {
    pub ty: Type,
    pub source: Source,
    /// What is known of the elements of a small integer tensor, such as a shape.
    pub contents: Option<Extents>,
    /// The Paddle result that this value equals: an op and the result's position.
    pub label: Option<(LocationId, u32)>,
    pub replaced_by: Option<ValueId>,
}

#[derive(Clone, Debug, Default)]
pub struct Block {
    pub inputs: Vec<ValueId>,
    pub nodes: Vec<NodeId>,
    pub outputs: Vec<ValueId>,
}

#[derive(Clone, Debug)]
pub struct Node {
    pub op: OpType,
    pub inputs: Vec<Option<ValueId>>,
    pub outputs: Vec<ValueId>,
    pub attrs: Attrs,
    pub blocks: Vec<(&'static str, Block)>,
    pub location: LocationId,
    /// Set on a user's node, which every later pass leaves alone.
    pub custom: Option<Rc<UsersOp>>,
}

#[derive(Debug)]
pub struct UsersOp {
    pub op: String,
    pub domain: String,
    /// Serialised `AttributeProto`s.
    pub attributes: Vec<Vec<u8>>,
}
