//! Works out which tensors get a QDQ pair, and which layers then run in integers.

use rustc_hash::{FxHashMap, FxHashSet};
use serde::Deserialize;

use super::plan::{Precision, PrecisionPlan};
use super::ranges::Ranges;
use crate::ir::{Block, Graph, ValueId};
use crate::rewrite::prelude::*;

/// What a runtime's integer kernels take.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct QuantScheme {
    /// Whether a kernel takes uint8 and an int32 bias, and must quantise its result too. If not, all is symmetric int8.
    pub is_unsigned: bool,
    /// Whether a calibrated activation may be uint8 with any zero point.
    #[serde(default)]
    pub has_zero_points: bool,
    /// On x86 without VNNI, two products are summed in 16 bits. With weights up to 64, 2 * 255 * 64 just fits.
    pub weight_qmax: u8,
}

/// The scale and the zero point of one activation.
#[derive(Clone, Copy)]
pub struct ActivationParams {
    pub scale: f64,
    pub zero_point: i64,
}

#[derive(Clone, Copy)]
pub struct IntegerLayer {
    /// The axis of its weight along which the results lie.
    pub axis: usize,
    pub input_scale: f64,
}

#[derive(Clone, Default)]
pub struct QdqLayout {
    pub scheme: QuantScheme,
    ranges: Ranges,
    never_negative: FxHashSet<ValueId>,
    /// Inputs of a `Relu` or `Clip`, which is computed in one kernel with the node before it.
    fused: FxHashSet<ValueId>,
    /// By their results.
    integer_layers: FxHashMap<ValueId, IntegerLayer>,
    /// The number of layers with weights, whether in integers or not.
    pub layer_count: usize,
}

/// Every range in the result is one of those given, or follows from them.
pub fn propagate_ranges(g: &Graph, body: &mut Block, plan: &PrecisionPlan, scheme: QuantScheme) -> QdqLayout {
    let mut layout = QdqLayout { scheme, ranges: plan.ranges.on_latest_values(g), ..QdqLayout::default() };
    g.eliminate_dead_code(body);
    let mut nodes = Vec::from_iter(g.nodes_in(body).into_iter().map(|id| g.node_ref(id)));
    nodes.retain(|node| can_be_rebuilt(node) && node.inputs.first().is_some_and(Option::is_some));
    nodes.iter().for_each(|node| layout.propagate_forward(node));
    nodes.iter().rev().for_each(|node| layout.propagate_backward(node));
    if scheme.is_unsigned {
        nodes.iter().filter(|node| node.op == Conv).for_each(|conv| layout.quantize_result(conv));
    }
    let has_weights = |node: &NodeRef| node.operands().nth(1).is_some_and(Val::is_stored);
    nodes.retain(|node| matches!(node.op, Conv | ConvTranspose | Gemm | MatMul) && has_weights(node));
    layout.layer_count = nodes.len();
    nodes.retain(|node| plan.of(node) != Precision::Float32);
    layout.integer_layers =
        nodes.iter().filter_map(|layer| Some((layer.outputs[0], layout.in_integers(layer)?))).collect();
    layout
}

impl QdqLayout {
    pub fn params(&self, val: Val) -> Option<ActivationParams> {
        let range = self.ranges.clipped_at(val).filter(|_| !self.fused.contains(&val.id()))?;
        let (qmax, zero_point) = if !self.scheme.is_unsigned {
            (127.0, 0)
        } else if self.never_negative.contains(&val.id()) {
            (255.0, 0)
        } else {
            (127.0, 128)
        };
        // Rounded down, since a `Clip` is fused only with a range that ends within its bounds.
        let scale = ((range / qmax) as f32).next_down().into();
        Some(ActivationParams { scale, zero_point })
    }

    pub fn integer_layer(&self, result: Val) -> Option<IntegerLayer> {
        self.integer_layers.get(&result.id()).copied()
    }

    pub fn integer_layer_count(&self) -> usize {
        self.integer_layers.len()
    }

    fn in_integers(&self, layer: &NodeRef) -> Option<IntegerLayer> {
        let needs_result_range = layer.op == Conv && self.scheme.is_unsigned;
        if needs_result_range && self.ranges.clipped_at(layer.result()).is_none() {
            return None;
        }
        Some(IntegerLayer { axis: self.quantized_axis(layer)?, input_scale: self.params(layer.x())?.scale })
    }

    /// A kernel that must quantise its result takes a bound for its range, where the model has none.
    fn quantize_result(&mut self, conv: &NodeRef) {
        let is_ready = self.params(conv.x()).is_some() && self.quantized_axis(conv).is_some();
        if let Some(range) = self.ranges.largest(conv.result()).filter(|_| is_ready) {
            self.ranges.clip(conv.result(), range);
        }
    }

    fn quantized_axis(&self, layer: &NodeRef) -> Option<usize> {
        let weight = layer.operands().nth(1)?.as_weight()?;
        if weight.dtype() != DType::F32 || weight.elements() == 0 || !self.ranges.has_parameter(weight.name()) {
            return None;
        }
        match layer.op {
            Conv => Some(0),
            ConvTranspose => (!self.scheme.is_unsigned && layer.view::<Convolution>()?.group() == 1).then_some(1),
            Gemm => Some(usize::from(!layer.view::<Gemm>()?.trans_b())),
            MatMul => (weight.shape().len() == 2).then_some(1),
            _ => None,
        }
    }

    fn propagate_forward(&mut self, node: &NodeRef) {
        let x = node.x();
        let y = node.result();
        let limits = limits(node);
        let keeps_sign = limits.is_some() || matches!(node.op, AveragePool | GlobalAveragePool | Identity);
        let starts_at_zero = limits.is_some_and(|[low, _]| low == 0.0) || matches!(node.op, Sigmoid | HardSigmoid);
        if starts_at_zero || keeps_sign && self.never_negative.contains(&x.id()) {
            self.never_negative.insert(y.id());
        }
        let narrowest = [x, y].into_iter().filter_map(|val| self.ranges.clipped_at(val)).reduce(f64::min);
        if let Some(([low, high], range)) = limits.zip(narrowest) {
            self.ranges.clip(y, range.min(high.max(-low)));
        }
    }

    fn propagate_backward(&mut self, node: &NodeRef) {
        let Some(range) = self.ranges.clipped_at(node.result()) else { return };
        let x = node.x();
        let is_private = |val: Val| val.uses() == 1 && val.producer().is_some_and(|producer| can_be_rebuilt(&producer));
        match node.op {
            _ if limits(node).is_some() && is_private(x) => {
                self.ranges.clip(x, range);
                self.fused.extend(matches!(node.op, Relu | Clip).then_some(x.id()));
            }
            // It is 0 below -3, and its input above 3.
            HardSwish if is_private(x) => self.ranges.bound(x, range.max(3.0)),
            Add => {
                let private_terms = node.each_order().filter(|&[term, _]| is_private(term));
                let bounds = Vec::from_iter(
                    private_terms.filter_map(|[term, other]| Some((term, range + self.ranges.largest(other)?))),
                );
                for (term, bound) in bounds {
                    self.ranges.bound(term, bound);
                }
            }
            _ => {}
        }
    }
}

pub fn can_be_rebuilt(node: &NodeRef) -> bool {
    node.op != Custom && node.blocks.is_empty() && node.outputs.len() == 1
}

/// For a node that may be quantised before or after with the same result: the bounds that it sets.
pub fn limits(node: &NodeRef) -> Option<[f64; 2]> {
    const FAR: f64 = f64::INFINITY;
    match node.op {
        Relu => Some([0.0, FAR]),
        MaxPool | Reshape | Flatten | Squeeze | Unsqueeze | Transpose => Some([-FAR, FAR]),
        _ => {
            let clip = node.view::<Clip>()?;
            let low = clip.low().map_or(Some(-FAR), Val::as_float)?;
            let high = clip.high().map_or(Some(FAR), Val::as_float)?;
            (low <= 0.0 && high > 0.0).then_some([low, high])
        }
    }
}
