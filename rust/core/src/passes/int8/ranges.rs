//! Works out which tensors get a grid, and how far each reaches. Every range is Paddle's, or follows from Paddle's.

use rustc_hash::{FxHashMap, FxHashSet};
use serde::Deserialize;

use crate::graph::prelude::*;
use crate::graph::{Block, Graph, ValueId};

/// The levels that a reader's integer kernels take.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Levels {
    /// Whether a kernel takes uint8 and an int32 bias, and must give levels too. If not, all levels are int8 round 0.
    pub is_unsigned: bool,
    /// On x86 without VNNI, two products are summed in 16 bits. With weights up to 64, 2 * 255 * 64 just fits.
    pub largest_weight: u8,
}

#[derive(Default)]
pub struct Ranges {
    pub levels: Levels,
    /// The magnitude at which Paddle clips a tensor.
    clipped: FxHashMap<ValueId, f64>,
    /// For a tensor that Paddle does not round, a magnitude at which clipping would change no result.
    bounds: FxHashMap<ValueId, f64>,
    never_negative: FxHashSet<ValueId>,
    /// Inputs of a `Relu` or `Clip`, which is computed in one kernel with the node before it.
    fused: FxHashSet<ValueId>,
    /// The names of the parameters that Paddle quantised.
    parameters: FxHashSet<Option<String>>,
    layers: FxHashMap<ValueId, (usize, f64)>,
}

fn narrow(known: &mut FxHashMap<ValueId, f64>, val: Val, range: f64) {
    known.entry(val.id()).and_modify(|own| *own = own.min(range)).or_insert(range);
}

impl Ranges {
    pub fn new(levels: Levels) -> Self {
        Ranges { levels, ..Ranges::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.clipped.is_empty()
    }

    pub fn clip(&mut self, val: Val, range: f64) {
        narrow(&mut self.clipped, val, range);
    }

    pub fn bound(&mut self, val: Val, range: f64) {
        narrow(&mut self.bounds, val, range);
    }

    pub fn note_quantized(&mut self, weight: Val) {
        self.parameters.extend(weight.as_weight().map(|weight| weight.name().map(str::to_owned)));
    }

    pub fn largest(&self, val: Val) -> Option<f64> {
        self.clipped.get(&val.id()).or(self.bounds.get(&val.id())).copied()
    }

    /// The step between two levels, and the zero point.
    pub fn grid(&self, val: Val) -> Option<(f64, i64)> {
        let range = self.clipped.get(&val.id()).filter(|_| !self.fused.contains(&val.id()))?;
        let (top, zero) = match self.levels.is_unsigned {
            false => (127.0, 0),
            true if self.never_negative.contains(&val.id()) => (255.0, 0),
            true => (127.0, 128),
        };
        // Rounded down, since a `Clip` is fused only with a grid that ends within its bounds.
        Some((((range / top) as f32).next_down().into(), zero))
    }

    /// For the result of a layer that runs in integers: its weight's axis of results, and its input's step.
    pub fn layer(&self, result: Val) -> Option<(usize, f64)> {
        self.layers.get(&result.id()).copied()
    }

    fn in_integers(&self, layer: &NodeRef) -> Option<(usize, f64)> {
        let has_grid = layer.op != Conv || !self.levels.is_unsigned || self.clipped.contains_key(&layer.outputs[0]);
        has_grid.then_some((self.quantized_axis(layer)?, self.grid(layer.x())?.0))
    }

    fn quantized_axis(&self, layer: &NodeRef) -> Option<usize> {
        let weight =
            layer.operands().nth(1)?.as_weight().filter(|own| own.dtype() == DType::F32 && own.elements() > 0)?;
        self.parameters.contains(&weight.name().map(str::to_owned)).then_some(())?;
        match layer.op {
            Conv => Some(0),
            ConvTranspose => (!self.levels.is_unsigned && layer.view::<Convolution>()?.group() == 1).then_some(1),
            Gemm => Some(usize::from(!layer.view::<Gemm>()?.trans_b())),
            MatMul => (weight.shape().len() == 2).then_some(1),
            _ => None,
        }
    }

    /// Tells how many layers have weights, and how many of them can run in integers.
    pub fn spread(&mut self, g: &Graph, body: &mut Block) -> [usize; 2] {
        g.prune(body);
        let mut nodes = Vec::new();
        g.walk(body, &mut |node| nodes.extend(g.val(node.outputs[0]).producer()));
        nodes.retain(|node| can_be_rebuilt(node) && node.inputs.first().is_some_and(Option::is_some));
        nodes.iter().for_each(|node| self.spread_down(node));
        nodes.iter().rev().for_each(|node| self.spread_up(node));
        let needs_grids = self.levels.is_unsigned;
        for conv in nodes.iter().filter(|node| node.op == Conv && needs_grids) {
            let is_ready = self.grid(conv.x()).and(self.quantized_axis(conv)).is_some();
            if let Some(range) = self.largest(conv.result()).filter(|_| is_ready) {
                self.clip(conv.result(), range);
            }
        }
        let has_weights = |node: &NodeRef| node.operands().nth(1).is_some_and(Val::is_stored);
        nodes.retain(|node| matches!(node.op, Conv | ConvTranspose | Gemm | MatMul) && has_weights(node));
        self.layers = nodes.iter().filter_map(|layer| Some((layer.outputs[0], self.in_integers(layer)?))).collect();
        [nodes.len(), self.layers.len()]
    }

    fn spread_down(&mut self, node: &NodeRef) {
        let (x, y, limits) = (node.x(), node.result(), limits(node));
        let keeps_sign = limits.is_some() || matches!(node.op, AveragePool | GlobalAveragePool | Identity);
        let starts_at_zero = limits.is_some_and(|[low, _]| low == 0.0) || matches!(node.op, Sigmoid | HardSigmoid);
        if starts_at_zero || keeps_sign && self.never_negative.contains(&x.id()) {
            self.never_negative.insert(y.id());
        }
        let ranges = [x, y].into_iter().filter_map(|val| self.clipped.get(&val.id()).copied());
        if let Some(([low, high], range)) = limits.zip(ranges.reduce(f64::min)) {
            self.clip(y, range.min(high.max(-low)));
        }
    }

    fn spread_up(&mut self, node: &NodeRef) {
        let (x, Some(&range)) = (node.x(), self.clipped.get(&node.outputs[0])) else { return };
        let is_own = |val: Val| val.uses() == 1 && val.producer().is_some_and(|own| can_be_rebuilt(&own));
        match node.op {
            _ if limits(node).is_some() && is_own(x) => {
                self.clip(x, range);
                self.fused.extend(matches!(node.op, Relu | Clip).then_some(x.id()));
            }
            // It is 0 below -3, and its input above 3.
            HardSwish if is_own(x) => self.bound(x, range.max(3.0)),
            Add => {
                let terms =
                    Vec::from_iter(node.each_order().filter_map(|[own, other]| Some((own, self.largest(other)?))));
                terms
                    .into_iter()
                    .filter(|&(own, _)| is_own(own))
                    .for_each(|(own, other)| self.bound(own, range + other));
            }
            _ => {}
        }
    }
}

pub fn can_be_rebuilt(node: &NodeRef) -> bool {
    node.op != Custom && node.blocks.is_empty() && node.outputs.len() == 1
}

/// For a node whose result stays on its input's grid, and so may be rounded before or after: the bounds that it sets.
fn limits(node: &NodeRef) -> Option<[f64; 2]> {
    const FAR: f64 = f64::INFINITY;
    match node.op {
        Relu => Some([0.0, FAR]),
        MaxPool | Reshape | Flatten | Squeeze | Unsqueeze | Transpose => Some([-FAR, FAR]),
        _ => {
            let clip = node.view::<Clip>()?;
            let [low, high] =
                [clip.low().map_or(Some(-FAR), Val::as_float)?, clip.high().map_or(Some(FAR), Val::as_float)?];
            (low <= 0.0 && high > 0.0).then_some([low, high])
        }
    }
}
