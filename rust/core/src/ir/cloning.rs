//! Builds a block's nodes again on other inputs. Their types are inferred anew, and what has become constant folds.

use rustc_hash::FxHashMap;

use super::arena::Graph;
use super::node::{Block, Type, ValueId};
use super::node_ref::{LOOP_INPUTS, LOOP_OUTPUTS, NodeRef};
use super::ops::*;
use super::shapes;
use super::symbols::Extent;
use super::val::Val;
use crate::problem::Result;

/// What stands for each value of the original. Values from outside the block stand for themselves.
#[derive(Clone, Default)]
pub struct Substitution<'g>(FxHashMap<ValueId, Val<'g>>);

impl<'g> Substitution<'g> {
    pub fn of(&self, original: Val<'g>) -> Val<'g> {
        self.0.get(&original.id()).copied().unwrap_or(original)
    }

    pub fn bind(&mut self, originals: &[ValueId], values: &[Val<'g>]) {
        self.0.extend(originals.iter().copied().zip(values.iter().copied()));
    }

    /// Adds the nodes to the open block, and gives the outputs.
    pub fn clone_block(&mut self, g: &'g Graph, block: &Block, inputs: &[Val<'g>]) -> Result<Vec<Val<'g>>> {
        let location = g.current_location();
        self.bind(&block.inputs, inputs);
        for &id in &block.nodes {
            let node = g.node_ref(id);
            g.reenter(node.location);
            let results = self.clone_node(&node)?;
            self.bind(&node.outputs, &results);
        }
        g.reenter(location);
        Ok(block.outputs.iter().map(|&id| self.of(g.val(id))).collect())
    }

    pub fn clone_node(&mut self, node: &NodeRef<'g>) -> Result<Vec<Val<'g>>> {
        let g = node.g;
        let inputs = Vec::from_iter(node.args().into_iter().map(|input| input.map(|input| self.of(input))));
        match &node.blocks[..] {
            [] => Ok(node.clone_on(&inputs)),
            [(_, body)] => {
                let entries = Vec::from_iter(inputs[LOOP_INPUTS..].iter().flatten().copied());
                g.repeat_block(inputs[0], inputs[1], &entries, |inputs| self.clone_block(g, body, inputs))
            }
            [(_, then), .., (_, otherwise)] => {
                let mut other = self.clone();
                g.branch(self.of(node.x()), || self.clone_block(g, then, &[]), || other.clone_block(g, otherwise, &[]))
            }
        }
    }
}

impl Graph {
    /// Like `repeat`, for a body that takes and gives its values as a `Loop`'s block does.
    pub fn repeat_block<'g>(
        &'g self,
        count: Option<Val<'g>>,
        condition: Option<Val<'g>>,
        entries: &[Val<'g>],
        mut body: impl FnMut(&[Val<'g>]) -> Result<Vec<Val<'g>>>,
    ) -> Result<Vec<Val<'g>>> {
        self.repeat(count, condition, entries, |round, carried| {
            // The body runs only while its condition holds.
            let holds = self.scalar(crate::ir::tensor::DType::Bool, 1.0);
            let outputs = body(&[&[round, holds], carried].concat())?;
            Ok((Some(outputs[0]).filter(|&goes_on| goes_on != holds), outputs[LOOP_OUTPUTS..].to_vec()))
        })
    }
}

impl<'g> NodeRef<'g> {
    /// The same node on other inputs. One that has no shape rule keeps the sizes that are certain to be the same.
    pub fn clone_on(&self, inputs: &[Option<Val<'g>>]) -> Vec<Val<'g>> {
        let mut builder = self.rebuild(inputs.iter().copied());
        if let Some(custom) = &self.custom {
            builder = builder.custom_like(custom);
        }
        let states_a_rank = self.op == Identity && inputs[0].is_some_and(|x| x.rank().is_err());
        if shapes::is_stated(self.op) || states_a_rank {
            builder =
                builder.typed(Vec::from_iter(self.results().iter().map(|result| self.moved_type(result.ty(), inputs))));
        }
        builder.emit_all(self.outputs.len())
    }

    /// An unknown size follows the axis of an operand that had it, and is otherwise new.
    fn moved_type(&self, ty: Type, inputs: &[Option<Val<'g>>]) -> Type {
        let pairs = self.args().into_iter().zip(inputs).filter_map(|(old, &new)| old?.ty().shape.zip(new?.ty().shape));
        let mut sizes = FxHashMap::<Extent, Extent>::default();
        for (old, new) in pairs {
            sizes.extend(old.iter().copied().zip(new.iter().copied()));
        }
        let moved = |&size: &Extent| match size {
            Extent::Known(_) => size,
            Extent::Unknown(_) => sizes.get(&size).copied().unwrap_or_else(|| self.g.fresh_size()),
        };
        Type { shape: ty.shape.as_ref().map(|shape| shape.iter().map(moved).collect()), ..ty }
    }
}
