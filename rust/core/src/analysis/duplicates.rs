//! Value numbering: finds the nodes that compute what an earlier node does, because their inputs are equal, or because
//! they are shape arithmetic with equal contents.

use rustc_hash::FxHashMap;

use crate::ir::ops::*;
use crate::ir::tensor::DType;
use crate::ir::{Block, Extents, Graph, NodeRef, ValueId};

/// What a node computes.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Expression {
    Contents { elements: Extents, dtype: DType, shape: Option<Extents> },
    Call { op: OpType, inputs: Vec<Option<ValueId>>, attrs: Attrs, results: usize },
}

/// For each result of a duplicate, that of the earlier node.
pub struct Duplicates(FxHashMap<ValueId, ValueId>);

impl Duplicates {
    pub fn find(g: &Graph, body: &Block) -> Self {
        let mut duplicates = Duplicates(FxHashMap::default());
        duplicates.search(g, body, &mut FxHashMap::default());
        duplicates
    }

    /// The earlier node that computes the same, and whose results this one can see.
    pub fn original<'g>(&self, node: &NodeRef<'g>) -> Option<NodeRef<'g>> {
        node.g.val(*self.0.get(node.outputs.first()?)?).producer()
    }

    fn search<'g>(&mut self, g: &'g Graph, block: &Block, visible: &mut FxHashMap<Expression, NodeRef<'g>>) {
        let mut local = Vec::new();
        for node in block.nodes.iter().map(|&id| g.node_ref(id)) {
            node.blocks.iter().for_each(|(_, inner)| self.search(g, inner, visible));
            if node.op.is(RANDOM) || node.op == Custom || !node.blocks.is_empty() {
                continue;
            }
            let expressions = Vec::from_iter(contents(&node).into_iter().chain([self.call(&node)]));
            // An `Identity` exists for the type that it states.
            let is_same = |earlier: &&NodeRef| node.op != Identity || earlier.result().ty() == node.result().ty();
            if let Some(earlier) = expressions.iter().find_map(|expression| visible.get(expression).filter(is_same)) {
                self.0.extend(node.outputs.iter().copied().zip(earlier.outputs.iter().copied()));
                continue;
            }
            for expression in expressions {
                local.push(expression.clone());
                visible.insert(expression, node.clone());
            }
        }
        for expression in local {
            visible.remove(&expression);
        }
    }

    fn call(&self, node: &NodeRef) -> Expression {
        let original = |id: ValueId| self.0.get(&id).copied().unwrap_or(id);
        let inputs = node.inputs.iter().map(|input| input.map(original)).collect();
        Expression::Call { op: node.op, inputs, attrs: node.attrs.clone(), results: node.outputs.len() }
    }
}

/// Different nodes may compute the same sizes.
fn contents(node: &NodeRef) -> Option<Expression> {
    let result = node.g.value(node.outputs[0]);
    let elements = result.contents.clone().filter(|_| node.outputs.len() == 1)?;
    Some(Expression::Contents { elements, dtype: result.ty.dtype, shape: result.ty.shape.clone() })
}
