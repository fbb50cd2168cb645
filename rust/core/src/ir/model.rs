//! A whole model between the passes.

use crate::ir::ops::{OpType, RANDOM};
use crate::ir::tensor::TensorInfo;
use crate::ir::{Block, Graph, LocationId, ValueId};

/// The main block of a [`Graph`], with the names of its inputs and outputs.
#[derive(Clone, Debug, Default)]
pub struct Model {
    pub body: Block,
    pub input_names: Vec<String>,
    pub output_names: Vec<String>,
    pub inner_values: Vec<InnerValue>,
    /// The version of each custom domain.
    pub domains: Vec<(String, i64)>,
    /// Whether the file states the shapes that p2o inferred.
    pub declares_shapes: bool,
    /// Whether each branch and loop holds the constants that it reads.
    pub has_local_constants: bool,
    /// What the file records of itself.
    pub metadata: Vec<(String, String)>,
    /// What the user should know, such as a renamed output.
    pub notes: Vec<String>,
    /// Where the file is sure to differ from Paddle.
    pub warnings: Vec<String>,
}

/// A result of a Paddle op outside any branch or loop, as it was lowered.
#[derive(Clone, Debug)]
pub struct InnerValue {
    pub location: LocationId,
    pub result: usize,
    /// Paddle's own id.
    pub id: i64,
    pub value: ValueId,
}

impl Model {
    pub fn inputs(&self, g: &Graph) -> Vec<TensorInfo> {
        describe(g, &self.input_names, &self.body.inputs)
    }

    pub fn outputs(&self, g: &Graph) -> Vec<TensorInfo> {
        describe(g, &self.output_names, &self.body.outputs)
    }

    pub fn has_op(&self, g: &Graph, op: OpType) -> bool {
        g.nodes_in(&self.body).into_iter().any(|id| g.node_at(id).op == op)
    }

    pub fn is_random(&self, g: &Graph) -> bool {
        let mut is_random = false;
        g.walk(&self.body, &mut |node| is_random |= node.op.is(RANDOM));
        is_random
    }
}

fn describe(g: &Graph, names: &[String], values: &[ValueId]) -> Vec<TensorInfo> {
    names.iter().zip(values).map(|(name, &id)| g.val(id).info(name)).collect()
}
