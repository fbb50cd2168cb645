//! A whole model between the stages, and how reports describe its tensors.

use crate::graph::{Block, Extent, Graph, Type, ValueId};
use crate::options::Size;
use crate::tensor::DType;

/// The main block of a [`Graph`], with the names of its inputs and outputs.
#[derive(Clone, Debug, Default)]
pub struct Model {
    pub body: Block,
    pub input_names: Vec<String>,
    pub output_names: Vec<String>,
    /// The version of each custom domain.
    pub domains: Vec<(String, i64)>,
    /// What the user should know, such as a renamed output.
    pub notes: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct TensorInfo {
    pub name: String,
    pub dtype: DType,
    pub shape: Option<Vec<Size>>,
}

impl TensorInfo {
    pub(crate) fn new(g: &Graph, name: &str, ty: &Type) -> Self {
        let size = |&extent: &Extent| match extent {
            Extent::Known(size) => Size::Fixed(size),
            Extent::Unknown(symbol) => {
                Size::Named(g.symbols().name(symbol).map_or_else(|| symbol.to_string(), str::to_owned))
            }
        };
        let shape = ty.shape.as_ref().map(|shape| shape.iter().map(size).collect());
        TensorInfo { name: name.to_owned(), dtype: ty.dtype, shape }
    }
}

impl Model {
    pub fn inputs(&self, g: &Graph) -> Vec<TensorInfo> {
        describe(g, &self.input_names, &self.body.inputs)
    }

    pub fn outputs(&self, g: &Graph) -> Vec<TensorInfo> {
        describe(g, &self.output_names, &self.body.outputs)
    }

    pub fn is_random(&self, g: &Graph) -> bool {
        let mut is_random = false;
        g.walk(&self.body, &mut |node| is_random |= node.is_random());
        is_random
    }
}

fn describe(g: &Graph, names: &[String], values: &[ValueId]) -> Vec<TensorInfo> {
    names.iter().zip(values).map(|(name, &id)| TensorInfo::new(g, name, &g.val(id).ty())).collect()
}
