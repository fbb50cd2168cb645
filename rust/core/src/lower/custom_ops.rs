//! What a caller gets and gives in order to lower an op itself.

use crate::ir::tensor::{DType, TensorInfo};
use crate::paddle::attribute::Attribute;
use crate::problem::{Code, Problem, Result};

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

impl CustomAnswer {
    /// Refuses results that are not those of the op, and gives each of the op's results an entry.
    pub(super) fn fitted_to(mut self, call: &CustomCall) -> Result<Self> {
        let fault = |fault: String| Problem::new(Code::BadCustomOp, format!("custom op `{}`: {fault}", call.op));
        if self.results.len() > call.results.len() {
            let given = self.results.len();
            return Err(fault(format!("its function returns {given} results, and the op has {}", call.results.len())));
        }
        if self.results.iter().all(Option::is_none) {
            return Err(fault("its function returns no result".to_owned()).help("return what `op.node` returns"));
        }
        for (position, pair) in self.results.iter().zip(&call.results).enumerate() {
            if let (Some(given), Some(recorded)) = pair
                && given.dtype != recorded.dtype
            {
                let types = format!("{}, and Paddle's is {}", given.dtype.name(), recorded.dtype.name());
                return Err(fault(format!("result {position} is {types}")));
            }
        }
        self.results.resize(call.results.len(), None);
        Ok(self)
    }
}
