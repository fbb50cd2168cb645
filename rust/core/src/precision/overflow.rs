//! What outgrew float16 on the user's inputs stays in float32. A runtime that has no float32 gets it scaled down.

use rustc_hash::FxHashSet;

use super::probes::{Observed, Watched};
use crate::ir::{Block, Graph, ValueId};
use crate::rewrite::prelude::*;

/// Half of the largest float16, since other inputs may reach further.
const LARGEST_SAFE: f64 = 32752.0;

/// The largest magnitude of each tensor that a node in float16 might read or write.
pub fn watch_magnitudes<'g>(g: &'g Graph, body: &mut Block) -> Vec<Watched<'g>> {
    let mut seen = FxHashSet::default();
    let mut tensors = Vec::from_iter(half_nodes(g, body).flat_map(|node| tensors_of(&node)));
    tensors.retain(|tensor| seen.insert(tensor.id()));
    let watch = |tensor: Val<'g>| {
        // The zero is for a tensor that is empty.
        let magnitudes = g.concat(&[tensor.apply(Abs).flatten(), g.vector(DType::F32, &[0.0])], 0);
        Watched { tensor, shown: magnitudes.reduce(ReduceMax, &[0], true), axis: None }
    };
    let (nodes, watched) = g.capture(|| tensors.into_iter().map(watch).collect());
    body.nodes.extend(nodes);
    watched
}

fn half_nodes<'g>(g: &'g Graph, body: &Block) -> impl Iterator<Item = NodeRef<'g>> {
    body.nodes.iter().map(|&id| g.node_ref(id)).filter(|node| node.op.is(HALF) && node.op != Shape)
}

fn tensors_of<'g>(node: &NodeRef<'g>) -> Vec<Val<'g>> {
    node.operands().chain(node.results()).filter(|val| val.dtype() == DType::F32 && !val.is_stored()).collect()
}

#[derive(Clone, Default)]
pub struct Overflows {
    tensors: FxHashSet<ValueId>,
    /// A power of two that brings them all into range, and so costs no digits.
    divisor: f64,
}

impl Overflows {
    pub fn find(observed: &Observed) -> Self {
        let large = observed.iter().map(|(&id, seen)| (id, seen.magnitude())).filter(|(_, size)| *size > LARGEST_SAFE);
        let largest = large.clone().map(|(_, size)| size).fold(LARGEST_SAFE, f64::max);
        let divisor = libm::exp2(libm::log2(largest / LARGEST_SAFE).ceil());
        Overflows { tensors: large.map(|(id, _)| id).collect(), divisor }
    }

    /// The names of the layers that read or write such a tensor.
    pub fn layers(&self, g: &Graph, body: &Block) -> Vec<String> {
        let touches = |node: &NodeRef| tensors_of(node).iter().any(|val| self.tensors.contains(&val.id()));
        half_nodes(g, body).filter(touches).map(|node| g.location(node.location).label(0)).collect()
    }

    /// What a tensor is the divisor times, if it is written so.
    fn scaled_down<'g>(&self, val: Val<'g>) -> Option<Val<'g>> {
        let product = val.made_by::<Mul>()?;
        (product.b().as_float() == Some(self.divisor) && self.divisor > 1.0).then(|| product.a())
    }
}

/// Computes a tensor that would overflow at a fraction of its size. The next layer's weights take the factor back.
pub fn scale_down<'g>(node: NodeRef<'g>, overflows: &Overflows) -> Planned<'g> {
    let divisor = overflows.divisor;
    let smaller = Vec::from_iter(node.args().into_iter().map(|arg| overflows.scaled_down(arg?)));
    let is_large = overflows.tensors.contains(&node.outputs[0]);
    require(is_large || smaller.iter().any(Option::is_some), "nothing at it overflows")?;
    let is_linear = matches!(node.op, Conv | ConvTranspose | Gemm | MatMul | Mul);
    let is_sum = matches!(node.op, Add | Sub | Concat | Max | Min);
    let is_pool = matches!(node.op, MaxPool | AveragePool | GlobalAveragePool | GlobalMaxPool);
    let keeps_scale = is_pool || node.op.is(RESHAPES) || matches!(node.op, Relu | LeakyRelu | Transpose | Resize);
    let absorbs_scale = matches!(node.op, HardSwish | LayerNormalization) && smaller[0].is_some();
    let can_scale = is_linear || is_sum || keeps_scale || absorbs_scale;
    require(can_scale && node.outputs.len() == 1, "a factor does not pass through it")?;
    plan(move || {
        let mut inputs = node.args();
        let small = |position: usize| smaller[position].unwrap_or_else(|| node.arg(position) * divisor.recip());
        if is_linear {
            let mut factor = if is_large { divisor.recip() } else { 1.0 };
            for position in 0..2 {
                inputs[position] = smaller[position].or(inputs[position]);
                factor *= smaller[position].map_or(1.0, |_| divisor);
            }
            inputs[1] = inputs[1].map(|weight| weight * factor);
            if let (true, Some(bias)) = (is_large, inputs.get_mut(2)) {
                *bias = bias.map(|bias| bias * divisor.recip());
            }
            let y = node.rebuild(inputs).typed([node.result().ty()]).emit();
            return Ok(if is_large { y * divisor } else { y });
        }
        for (position, input) in inputs.iter_mut().enumerate().take(if is_sum { usize::MAX } else { 1 }) {
            *input = Some(small(position));
        }
        if let Some(norm) = node.view::<LayerNormalization>() {
            return Ok(node.rebuild(inputs).epsilon(norm.epsilon() / (divisor * divisor)).emit());
        }
        if node.op == HardSwish {
            let gate = node.g.node(HardSigmoid, [small(0)]).alpha(divisor / 6.0).beta(0.5).emit();
            return Ok(small(0) * gate * divisor);
        }
        Ok(node.rebuild(inputs).typed([node.result().ty()]).emit() * divisor)
    })
}
