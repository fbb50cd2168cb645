//! Nodes, values and blocks: ONNX's structure, in the forms of its newest opset.

use std::borrow::Cow;
use std::hash::{Hash, Hasher};
use std::rc::Rc;
use std::sync::Arc;

use super::{Extent, Weight};
use crate::problem::{Code, Problem, Result};
use crate::tensor::{DType, Tensor};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ValueId(pub(super) u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct NodeId(pub(super) u32);

/// Names the Paddle op that a node was made for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PlaceId(pub(super) u32);

impl ValueId {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

pub type Shape = Rc<[Extent]>;

#[derive(Clone, Debug, PartialEq)]
pub struct Type {
    pub dtype: DType,
    /// `None` for an unknown rank, and for a sequence.
    pub shape: Option<Shape>,
    pub is_sequence: bool,
}

impl Type {
    pub fn tensor(dtype: DType, shape: impl Into<Shape>) -> Self {
        Type { dtype, shape: Some(shape.into()), is_sequence: false }
    }

    pub fn fixed(dtype: DType, shape: &[usize]) -> Self {
        Type::tensor(dtype, shape.iter().map(|&size| Extent::Known(size as i64)).collect::<Shape>())
    }

    pub fn unranked(dtype: DType) -> Self {
        Type { dtype, shape: None, is_sequence: false }
    }

    pub fn sequence(dtype: DType) -> Self {
        Type { dtype, shape: None, is_sequence: true }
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
    pub contents: Option<Shape>,
    /// The Paddle result that this value equals: an op and the result's position.
    pub label: Option<(PlaceId, u32)>,
}

#[derive(Clone, Debug, Default)]
pub struct Block {
    pub inputs: Vec<ValueId>,
    pub nodes: Vec<NodeId>,
    pub outputs: Vec<ValueId>,
}

#[derive(Clone, Debug)]
pub struct Node {
    pub op: Cow<'static, str>,
    pub inputs: Vec<Option<ValueId>>,
    pub outputs: Vec<ValueId>,
    pub attrs: Attrs,
    pub blocks: Vec<(&'static str, Block)>,
    pub place: PlaceId,
    /// Set on a user's node, which every later stage leaves alone.
    pub custom: Option<Rc<Custom>>,
}

#[derive(Debug)]
pub struct Custom {
    pub op: String,
    pub domain: String,
    /// Serialised `AttributeProto`s.
    pub attributes: Vec<Vec<u8>>,
}

impl Node {
    /// The `op` of every custom node, so that no rule matches one.
    pub const CUSTOM: &'static str = "Custom";

    pub fn is_random(&self) -> bool {
        self.op.starts_with("Random") || matches!(&*self.op, "Multinomial" | "Bernoulli")
    }

    pub fn input(&self, position: usize) -> Option<ValueId> {
        self.inputs.get(position).copied().flatten()
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Attr {
    Int(i64),
    Ints(Vec<i64>),
    Float(f32),
    Floats(Vec<f32>),
    Text(Cow<'static, str>),
    Texts(Vec<&'static str>),
    Tensor(Arc<Tensor>),
}

macro_rules! attr_from {
    ($($source:ty => |$value:ident| $attr:expr;)+) => {
        $(impl From<$source> for Attr {
            fn from($value: $source) -> Attr {
                $attr
            }
        })+
    };
}

attr_from! {
    i64 => |value| Attr::Int(value);
    i32 => |value| Attr::Int(value.into());
    usize => |value| Attr::Int(value as i64);
    bool => |value| Attr::Int(value.into());
    DType => |value| Attr::Int(value.onnx_code().into());
    f32 => |value| Attr::Float(value);
    f64 => |value| Attr::Float(value as f32);
    Vec<i64> => |values| Attr::Ints(values);
    &[i64] => |values| Attr::Ints(values.to_vec());
    Vec<f32> => |values| Attr::Floats(values);
    &'static str => |text| Attr::Text(text.into());
    String => |text| Attr::Text(text.into());
    Vec<&'static str> => |texts| Attr::Texts(texts);
    Tensor => |tensor| Attr::Tensor(Arc::new(tensor));
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Attrs(Vec<(&'static str, Attr)>);

impl Attrs {
    pub fn set(&mut self, name: &'static str, value: impl Into<Attr>) {
        match self.0.iter_mut().find(|(key, _)| *key == name) {
            Some(entry) => entry.1 = value.into(),
            None => self.0.push((name, value.into())),
        }
    }

    pub fn remove(&mut self, name: &str) -> Option<Attr> {
        self.0.iter().position(|(key, _)| *key == name).map(|at| self.0.remove(at).1)
    }

    pub fn get(&self, name: &str) -> Option<&Attr> {
        self.0.iter().find(|(key, _)| *key == name).map(|(_, value)| value)
    }

    pub fn iter(&self) -> impl Iterator<Item = &(&'static str, Attr)> {
        self.0.iter()
    }

    pub fn int(&self, name: &str) -> Option<i64> {
        if let Some(Attr::Int(value)) = self.get(name) { Some(*value) } else { None }
    }

    pub fn ints(&self, name: &str) -> Option<&[i64]> {
        if let Some(Attr::Ints(values)) = self.get(name) { Some(values) } else { None }
    }

    pub fn float(&self, name: &str) -> Option<f32> {
        if let Some(Attr::Float(value)) = self.get(name) { Some(*value) } else { None }
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        if let Some(Attr::Text(text)) = self.get(name) { Some(text) } else { None }
    }

    pub fn tensor(&self, name: &str) -> Option<&Arc<Tensor>> {
        if let Some(Attr::Tensor(tensor)) = self.get(name) { Some(tensor) } else { None }
    }

    pub fn dtype(&self, name: &str) -> Option<DType> {
        self.int(name).and_then(DType::from_onnx_code)
    }

    /// Whether an attribute that is off by default is on.
    pub fn flag(&self, name: &str) -> bool {
        self.int(name).is_some_and(|value| value != 0)
    }

    /// For an attribute that the node's maker must have set.
    pub fn needed<'a, T>(&'a self, name: &str, read: impl Fn(&'a Self, &str) -> Option<T>) -> Result<T> {
        read(self, name).ok_or_else(|| Problem::new(Code::Internal, format!("a node lacks its attribute `{name}`")))
    }
}

/// Attributes that hold a NaN equal nothing, which only keeps their node from being merged.
impl Eq for Attrs {}

impl Hash for Attrs {
    fn hash<H: Hasher>(&self, state: &mut H) {
        for (_, attr) in &self.0 {
            match attr {
                Attr::Int(value) => value.hash(state),
                Attr::Ints(values) => values.hash(state),
                Attr::Float(value) => value.to_bits().hash(state),
                Attr::Tensor(tensor) => tensor.hash(state),
                _ => {}
            }
        }
    }
}
