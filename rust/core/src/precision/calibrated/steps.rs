//! The nodes that can run in integers, and how they are joined.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::analysis::Affine;
use crate::ir::{Block, Graph, ValueId, Weight};
use crate::precision::probes::Watched;
use crate::precision::propagation::limits;
use crate::rewrite::prelude::*;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Convolution,
    /// With a stored matrix. Its kernel gives floats.
    Product,
    /// A `Relu` or `Clip`, with its bounds.
    Clamp([f64; 2]),
    /// One positive scale and one shift for all channels, which only changes what the integers stand for.
    Affine([f64; 2]),
    HardSwish,
    MaxPool,
    /// Any other op whose kernel reads integers and writes them with a scale of their own.
    Requantizing,
}

impl Kind {
    pub fn has_weights(self) -> bool {
        matches!(self, Kind::Convolution | Kind::Product)
    }

    /// Whether the scale of its result follows from that of its input.
    pub fn inherits_scale(self) -> bool {
        matches!(self, Kind::Clamp(_) | Kind::Affine(_) | Kind::MaxPool)
    }
}

pub struct Step<'g> {
    pub node: NodeRef<'g>,
    pub kind: Kind,
    /// The computed ones.
    pub inputs: Vec<Val<'g>>,
}

/// The steps outside branches and loops, in the order in which they run.
pub struct Steps<'g> {
    pub all: Vec<Step<'g>>,
    producers: FxHashMap<ValueId, usize>,
    readers: FxHashMap<ValueId, Vec<usize>>,
}

impl<'g> Steps<'g> {
    pub fn find(g: &'g Graph, body: &mut Block) -> Self {
        g.eliminate_dead_code(body);
        let mut all = Vec::new();
        let mut convolution_reads = FxHashMap::<ValueId, u32>::default();
        for node in body.nodes.iter().rev().map(|&id| g.node_ref(id)) {
            if node.outputs.len() != 1 || node.result().dtype() != DType::F32 {
                continue;
            }
            // A convolution's bias can make up for a shift that is no whole number of steps.
            let feeds_convolutions = convolution_reads.get(&node.outputs[0]) == Some(&node.result().uses());
            let Some(step) = feeds_convolutions.then(|| affine_step(&node)).flatten().or_else(|| step(&node)) else {
                continue;
            };
            if step.kind == Kind::Convolution {
                *convolution_reads.entry(step.inputs[0].id()).or_default() += 1;
            }
            all.push(step);
        }
        all.reverse();
        let mut readers = FxHashMap::<_, Vec<_>>::default();
        for (position, step) in all.iter().enumerate() {
            step.inputs.iter().for_each(|input| readers.entry(input.id()).or_default().push(position));
        }
        let producers = all.iter().enumerate().map(|(position, step)| (step.node.outputs[0], position)).collect();
        Steps { all, producers, readers }
    }

    pub fn producer(&self, tensor: Val) -> Option<usize> {
        self.producers.get(&tensor.id()).copied()
    }

    pub fn readers(&self, tensor: Val) -> &[usize] {
        self.readers.get(&tensor.id()).map_or(&[], Vec::as_slice)
    }

    /// Whether it is an output, or is read by a node that is no step.
    pub fn has_other_readers(&self, tensor: Val) -> bool {
        tensor.uses() as usize > self.readers(tensor).len()
    }

    pub fn only_reader(&self, tensor: Val) -> Option<&Step<'g>> {
        self.readers(tensor).first().filter(|_| tensor.uses() == 1).map(|&position| &self.all[position])
    }

    /// The tensor whose statistics serve for this one: what a clamp cuts off needs no integers.
    pub fn measured(&self, tensor: Val<'g>) -> Val<'g> {
        let clamp = self.only_reader(tensor).filter(|reader| matches!(reader.kind, Kind::Clamp(_)));
        clamp.map_or(tensor, |clamp| clamp.node.result())
    }

    /// Each that a step may read or write as integers, once, in the order in which they are computed.
    pub fn tensors(&self) -> Vec<Val<'g>> {
        let mut seen = FxHashSet::default();
        let mut tensors = Vec::new();
        for step in &self.all {
            tensors.extend(&step.inputs);
            tensors.extend((step.kind != Kind::Product).then(|| step.node.result()));
        }
        tensors.retain(|tensor: &Val| seen.insert(tensor.id()));
        tensors
    }

    pub fn channel_axis(&self, tensor: Val) -> usize {
        let readers = self.readers(tensor);
        let is_multiplied = !readers.is_empty() && readers.iter().all(|&at| self.all[at].kind == Kind::Product);
        if is_multiplied { tensor.rank().map_or(0, |rank| rank - 1) } else { 1 }
    }
}

pub fn watch_activations<'g>(g: &'g Graph, body: &mut Block) -> Vec<Watched<'g>> {
    let steps = Steps::find(g, body);
    let watch = |tensor: Val<'g>| {
        let tensor = steps.measured(tensor);
        let axis = steps.channel_axis(tensor);
        Watched { tensor, shown: tensor, axis: tensor.known_size(axis as i64).ok().map(|_| axis) }
    };
    steps.tensors().into_iter().map(watch).collect()
}

/// The axis of a layer's weight along which its results lie.
pub fn result_axis(layer: &NodeRef) -> usize {
    match layer.view::<Gemm>() {
        Some(gemm) => usize::from(!gemm.trans_b()),
        None => usize::from(layer.op != Conv),
    }
}

pub fn is_depthwise(layer: &NodeRef) -> bool {
    layer.view::<Conv>().is_some_and(|conv| conv.group() > 1 && conv.weight().known_size(1).ok() == Some(1))
}

fn step<'g>(node: &NodeRef<'g>) -> Option<Step<'g>> {
    let is_map = |val: Val| !val.is_stored() && val.rank().ok() == Some(4) && val.known_size(1).is_ok();
    let kind = match node.op {
        Conv if is_map(node.x()) && has_own_weights(node) => Kind::Convolution,
        Gemm | MatMul if is_plain_product(node) && has_own_weights(node) => Kind::Product,
        Relu | Clip if is_map(node.x()) => Kind::Clamp(bounds(node)?),
        HardSwish if is_map(node.x()) && can_choose_scale(node.x()) => Kind::HardSwish,
        MaxPool if is_map(node.x()) => Kind::MaxPool,
        Add | Mul | Concat | Sigmoid | LeakyRelu | GlobalAveragePool if node.operands().all(is_map) => {
            Kind::Requantizing
        }
        Resize if is_map(node.x()) && is_wide_linear_resize(node) => Kind::Requantizing,
        _ => return None,
    };
    let count = if kind == Kind::Requantizing && node.op != Resize { usize::MAX } else { 1 };
    Some(Step { node: node.clone(), kind, inputs: node.operands().take(count).collect() })
}

/// It computes in floats even between integers, but then with the channels last, which is faster if they are many.
fn is_wide_linear_resize(node: &NodeRef) -> bool {
    let channels = node.x().known_size(1).unwrap_or(0);
    let keeps_channels = node.result().known_size(1).ok() == Some(channels);
    channels >= 16 && keeps_channels && node.view::<Resize>().is_some_and(|resize| resize.mode() == Mode::Linear)
}

fn bounds(clamp: &NodeRef) -> Option<[f64; 2]> {
    let from_above_zero = || {
        let clip = clamp.view::<Clip>()?;
        let low = clip.low()?.as_float()?;
        let high = clip.high().map_or(Some(f64::INFINITY), Val::as_float)?;
        (0.0 < low && low < high).then_some([low, high])
    };
    limits(clamp).or_else(from_above_zero)
}

fn affine_step<'g>(last: &NodeRef<'g>) -> Option<Step<'g>> {
    let affine = Affine::ending_in(last).filter(|affine| can_choose_scale(affine.x))?;
    let numbers = affine.uniform().filter(|[scale, _]| *scale > 0.0)?;
    Some(Step { node: last.clone(), kind: Kind::Affine(numbers), inputs: vec![affine.x] })
}

/// Whether the one node that reads a tensor may say what its integers stand for.
fn can_choose_scale(tensor: Val) -> bool {
    tensor.uses() == 1 && tensor.producer().is_none_or(|node| !matches!(node.op, Relu | Clip | MaxPool))
}

fn is_plain_product(node: &NodeRef) -> bool {
    let is_plain = |gemm: Gemm| !gemm.trans_a() && gemm.alpha() == 1.0 && gemm.beta() == 1.0;
    let has_rows = !node.x().is_stored() && node.x().rank().is_ok_and(|rank| rank >= 2);
    has_rows && node.arg(1).rank().ok() == Some(2) && node.view().is_none_or(is_plain)
}

/// A stored weight that can be computed on, and no bias but a stored one for each result.
fn has_own_weights(layer: &NodeRef) -> bool {
    let Some(weight) = layer.arg(1).as_weight() else { return false };
    let channels = weight.shape()[result_axis(layer)];
    let is_readable = |bias: Val| bias.read().is_some_and(|bias| bias.shape() == [channels]);
    weight.elements() > 0 && layer.operands().skip(2).all(is_readable) && Weight::leave_room(&[weight])
}
