//! What a caller gets and gives in order to lower an op itself.

use crate::ir::tensor::{DType, TensorInfo};
use crate::paddle::attribute::Attribute;
use crate::problem::Result;

pub trait CustomOps {
    fn handles(&self, op: &str) -> bool;
    fn lower(&self, call: &CustomCall) -> Result<CustomAnswer>;
}

pub enum CustomInput {
    Tensor(TensorInfo),
    List(Vec<TensorInfo>),
    Absent,
}

pub struct CustomCall<'a> {
    pub op: &'a str,
    pub layer: Option<&'a str>,
    pub opset: u32,
    pub inputs: Vec<CustomInput>,
    pub attributes: Vec<(&'a str, &'a Attribute<'a>)>,
    /// As Paddle recorded them.
    pub results: Vec<Option<TensorInfo>>,
}

pub struct CustomNode {
    pub op: String,
    pub domain: String,
    pub inputs: Vec<String>,
    pub outputs: Vec<String>,
    /// Serialised `AttributeProto`s.
    pub attributes: Vec<Vec<u8>>,
}

pub struct CustomConstant {
    pub name: String,
    pub dtype: DType,
    pub shape: Vec<usize>,
    pub bytes: Vec<u8>,
}

/// Its names are local to one call.
pub struct CustomAnswer {
    pub nodes: Vec<CustomNode>,
    pub constants: Vec<CustomConstant>,
    pub results: Vec<Option<TensorInfo>>,
    pub domains: Vec<(String, i64)>,
}
