//! Rewrites the steps as their layout says, and stores the other layers' weights in 8 bits.

use rustc_hash::FxHashSet;

use super::clipping::KNEE;
use super::layout::{IntegerLayout, StepPlan, WeightPlan};
use super::steps::{Kind, is_depthwise, result_axis};
use crate::analysis::filters::by_input_channel;
use crate::ir::{Block, Graph, LocationId, Weight};
use crate::precision::plan::{Precision, PrecisionPlan};
use crate::precision::propagation::{ActivationParams, IntegerLayer, QuantScheme};
use crate::precision::qdq::{dequantized, magnitudes, quantize_weights, rounded, weight_scale};
use crate::rewrite::prelude::*;

/// A weight that no integer kernel reads can use all of int8.
const STORED_QMAX: u8 = 127;
/// A smaller weight would save little, and each of its digits counts for more.
const FEWEST_ELEMENTS: usize = 4096;

/// Puts a node between QDQ pairs, so that a runtime gives it an integer kernel.
///
/// A layer in floats is rewritten too, where its weights must make up for the rounding round it.
pub fn run_in_integers<'g>(node: NodeRef<'g>, layout: &IntegerLayout) -> Planned<'g> {
    if let Some([product, bias]) = product_and_bias(&node).filter(|_| layout.scheme.is_unsigned) {
        // With a vector, the optimiser would fuse the two into a `Gemm` in floats.
        return plan(move || Ok(product + bias.unsqueeze(&[0, 1])));
    }
    let step = layout.steps.get(&node.outputs[0]).cloned().ok_or(Skip("it is no faster in integers"))?;
    let scheme = layout.scheme;
    plan(move || {
        let g = node.g;
        let dtype = if scheme.has_zero_points { DType::U8 } else { DType::I8 };
        let integers =
            |position: usize| quantize(g.val(step.inputs[position].0).latest(), step.inputs[position].1, dtype);
        let mut inputs = node.args();
        for (position, &(id, params)) in step.inputs.iter().enumerate() {
            let floats = dequantize(integers(position), params);
            inputs.iter_mut().flatten().filter(|input| **input == g.val(id).latest()).for_each(|input| *input = floats);
        }
        let y = match (step.kind, step.result) {
            (Kind::Affine(_), Some(params)) => return Ok(dequantize(integers(0), params)),
            (Kind::Clamp(bounds), Some(params)) => return Ok(dequantize(clamp(integers(0), params, bounds), params)),
            (Kind::HardSwish, _) => hard_swish(integers(0), step.inputs[0].1),
            _ => {
                if step.kind.has_weights() {
                    prepare_weights(&node, &mut inputs, &step, scheme)?;
                }
                node.rebuild(inputs).typed([node.result().ty()]).emit()
            }
        };
        Ok(step.result.map_or(y, |params| dequantize(quantize(y, params, dtype), params)))
    })
}

/// The terms of a sum that adds a stored vector to a product of integers with more than two axes.
fn product_and_bias<'g>(node: &NodeRef<'g>) -> Option<[Val<'g>; 2]> {
    let is_in_integers = |product: MatMul| product.operands().all(|factor| factor.is_made_by(DequantizeLinear));
    node.view::<Add>()?.each_order().find(|[product, bias]| {
        let has_ranks = product.rank().is_ok_and(|rank| rank > 2) && bias.rank().ok() == Some(1);
        has_ranks && bias.is_stored() && product.made_by().is_some_and(is_in_integers)
    })
}

/// Takes the integers that `x` was made from, if they are these.
fn quantize(x: Val, params: ActivationParams, dtype: DType) -> Val {
    let g = x.graph();
    let scale = x.like(params.scale);
    let zero_point = g.scalar(dtype, params.zero_point as f64);
    match x.made_by::<DequantizeLinear>().filter(|node| node.scale() == scale && node.zero_point() == zero_point) {
        Some(node) => node.x(),
        None => g.node(QuantizeLinear, [x, scale, zero_point]).emit(),
    }
}

fn dequantize(integers: Val, params: ActivationParams) -> Val {
    let g = integers.graph();
    g.node(DequantizeLinear, [integers, g.scalar(DType::F32, params.scale), integers.like(params.zero_point)]).emit()
}

/// Quantising saturates, so most clamps need no node.
fn clamp(integers: Val, params: ActivationParams, bounds: [f64; 2]) -> Val {
    let [low, high] = bounds.map(|bound| ((bound / params.scale).round() + params.zero_point as f64).clamp(0.0, 255.0));
    if [low, high] == [0.0, 255.0] { integers } else { integers.clip(low, high) }
}

/// The integers count from minus the knee. Cut off at the knee, they are the gate, with another scale.
fn hard_swish(integers: Val, params: ActivationParams) -> Val {
    let gate = clamp(integers, params, [-KNEE, KNEE]);
    dequantize(integers, params)
        * dequantize(gate, ActivationParams { scale: params.scale / (2.0 * KNEE), zero_point: 0 })
}

fn prepare_weights<'g>(
    layer: &NodeRef<'g>,
    inputs: &mut Vec<Option<Val<'g>>>,
    step: &StepPlan,
    scheme: QuantScheme,
) -> Result<()> {
    let g = layer.g;
    let axis = result_axis(layer);
    let mut weight = layer.arg(1);
    let channels = weight.known_size(axis as i64)? as usize;
    let stored_bias = layer.operands().nth(2).and_then(Val::read);
    let mut bias = stored_bias.map_or_else(|| vec![0.0; channels], |bias| bias.floats().collect());
    if let (Some(factors), Some(conv)) = (&step.weights.input_factors, layer.view()) {
        let inverses = Vec::from_iter(factors.iter().map(|factor| factor.recip()));
        weight = by_input_channel(&conv, g.vector(DType::F32, &inverses), |filter, each| filter * each)?;
    }
    if let Some(factors) = &step.weights.result_factors {
        weight = weight * g.vector(DType::F32, factors).along_axis_of(weight, 0)?;
        bias.iter_mut().zip(factors).for_each(|(bias, factor)| *bias *= factor);
    }
    let input = step.inputs.first().map(|(_, params)| params);
    let is_shrunk = step.weights.may_shrink && shrinkable_weight(layer).is_some();
    let qmax = input.map(|_| scheme.weight_qmax).or(is_shrunk.then_some(STORED_QMAX));
    if layer.op != MatMul && (qmax.is_some() || step.weights.input_offset != 0.0) {
        correct_bias(layer, weight, &mut bias, &step.weights, qmax)?;
    }
    inputs.truncate(1);
    inputs.push(Some(weight));
    // Without a bias, a convolution may still take a gate into its filter.
    let needs_bias = layer.operands().count() > 2 || input.is_some() || step.weights.input_offset != 0.0;
    if layer.op != MatMul && needs_bias {
        inputs.push(Some(g.vector(DType::F32, &bias)));
    }
    input.map_or(Ok(()), |params| quantize_weights(inputs, IntegerLayer { axis, input_scale: params.scale }, scheme))
}

/// Rounded weights err the same way at every position, by the input's mean. The bias takes that error out.
fn correct_bias(layer: &NodeRef, weight: Val, bias: &mut [f64], plan: &WeightPlan, qmax: Option<u8>) -> Result<()> {
    let axis = result_axis(layer);
    let shape = weight.fixed_shape().unwrap_or_default();
    let window: usize = shape[2..].iter().product();
    let results_in_group = bias.len() / layer.view::<Conv>().map_or(1, |conv| conv.group() as usize);
    // For each result, the sum of its weights, each times a number for the input's channel.
    let sums = |weight: Val, by_channel: &dyn Fn(usize) -> f64| {
        let mut sums = vec![0.0; shape[axis]];
        weight.read_each(|position, element| {
            let cell = [position / window / shape[1], position / window % shape[1]];
            sums[cell[axis]] += element * by_channel(cell[axis] / results_in_group * shape[1 - axis] + cell[1 - axis]);
            Some(())
        });
        sums
    };
    let mean = |channel: usize| plan.input_means.get(channel).copied().unwrap_or(0.0);
    let (stored, scales) = match qmax {
        Some(qmax) => {
            let scales = weight_scales(weight, axis, qmax)?;
            (rounded(weight, &scales, axis)?, scales)
        }
        None => (weight, vec![1.0; bias.len()]),
    };
    let wanted = sums(weight, &mean);
    let given = sums(stored, &|channel| mean(channel) - plan.input_offset);
    for (result, bias) in bias.iter_mut().enumerate() {
        *bias += wanted[result] - given[result] * scales[result];
    }
    Ok(())
}

fn weight_scales(weight: Val, axis: usize, qmax: u8) -> Result<Vec<f64>> {
    Ok(magnitudes(weight, axis)?.into_iter().map(|magnitude| weight_scale(magnitude, qmax)).collect())
}

/// The position of a layer's weight among its inputs, and the axis along which each slice gets a scale.
fn shrinkable_weight(layer: &NodeRef) -> Option<(usize, usize)> {
    let position = usize::from(layer.op != Gather);
    let weight = layer.arg(position).as_weight()?;
    let is_large = weight.elements() >= FEWEST_ELEMENTS && weight.shape().len() >= 2;
    // What Paddle did not store is no trained weight, and needs its digits.
    let is_trained = weight.dtype() == DType::F32 && weight.name().is_some();
    let axis = match layer.op {
        Gather => 0,
        MatMul => weight.shape().len().saturating_sub(1),
        _ => result_axis(layer),
    };
    (is_large && is_trained && !is_depthwise(layer) && Weight::leave_room(&[weight])).then_some((position, axis))
}

pub struct Shrinking {
    scheme: QuantScheme,
    /// The layers that the plan keeps in float32.
    kept: FxHashSet<LocationId>,
}

impl Shrinking {
    pub fn new(g: &Graph, body: &Block, plan: &PrecisionPlan, scheme: QuantScheme) -> Self {
        let nodes = g.nodes_in(body).into_iter().map(|id| g.node_ref(id));
        let kept = nodes.filter(|node| plan.of(node) == Precision::Float32).map(|node| node.location).collect();
        Shrinking { scheme, kept }
    }
}

/// Stores the weight of a layer in floats in 8 bits, behind nodes that a runtime folds when it loads the file.
pub fn shrink_weight<'g>(layer: NodeRef<'g>, shrinking: &Shrinking) -> Planned<'g> {
    require(!shrinking.kept.contains(&layer.location), "the layer is kept in float32")?;
    let (position, axis) = shrinkable_weight(&layer).ok_or(Skip("it has no large weight"))?;
    let scheme = shrinking.scheme;
    plan(move || {
        let g = layer.g;
        let weight = layer.arg(position);
        let scales = weight_scales(weight, axis, STORED_QMAX)?;
        let integers = rounded(weight, &scales, axis)?;
        let mut inputs = layer.args();
        // The runtimes for CPUs would dequantise at every run. The others take int8 only through that op.
        inputs[position] = Some(if scheme.has_zero_points {
            let floats = g.node(Cast, [integers]).to(DType::F32).typed([weight.ty()]).emit();
            floats * g.vector(DType::F32, &scales).along_axis_of(weight, axis as i64)?
        } else {
            dequantized(integers, &scales, axis)
        });
        Ok(layer.rebuild(inputs).typed([layer.result().ty()]).emit())
    })
}
