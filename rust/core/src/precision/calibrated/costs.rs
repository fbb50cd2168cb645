//! Chooses the steps that run in integers, so that the whole takes the least time.
//!
//! The times are nanoseconds, fitted to ONNX Runtime's profile of single kernels on x86 with AVX2 and no VNNI. That is
//! the CPU on which integers gain least. They are estimates and not measurements, so the choice is always the same.

use super::min_cut::{FlowGraph, SINK, SOURCE, UNBREAKABLE};
use super::steps::{Kind, Step, Steps, is_depthwise, result_axis};
use crate::precision::plan::PrecisionPlan;
use crate::precision::probes::Observed;
use crate::precision::propagation::QuantScheme;
use crate::rewrite::prelude::*;

const FLOAT_MULTIPLY_ADD: f64 = 0.022;
const INTEGER_MULTIPLY_ADD: f64 = 0.0102;
/// For each element: from the float kernels' layout to integers in theirs, and back.
const ENTRY: f64 = 0.6;
const EXIT: f64 = 0.45;
/// Where the runtime quantises in the kernel before.
const FUSED_ENTRY: f64 = 0.1;
/// A float convolution computes its activation for nothing. After an integer one, that is a pass of its own.
const LONE_ACTIVATION: f64 = 0.4;
/// What any node takes, however small its tensors. A conversion is two or three nodes.
const NODE: f64 = 2000.0;
const CONVERSION: f64 = 2.0 * NODE;
/// For each weight. With few rows or pixels, the time goes into reading those.
const FLOAT_READ: f64 = 0.1;
const INTEGER_READ: f64 = 0.04;
/// The share of the whole time that a layer must save, to be worth its rounding.
const LEAST_GAIN: f64 = 5e-4;

#[derive(Clone, Copy)]
pub struct Cost {
    pub float: f64,
    pub integer: f64,
}

/// `None` for a step with a tensor that was never seen, or was not finite.
pub fn cost<'g>(steps: &Steps<'g>, step: &Step<'g>, observed: &Observed) -> Option<Cost> {
    let elements = |tensor: Val<'g>| Some(observed.get(&steps.measured(tensor).id())?.elements);
    let read = step.inputs.iter().map(|&input| elements(input)).collect::<Option<Vec<_>>>()?[0];
    let node = &step.node;
    if step.kind == Kind::Product {
        let shape = node.arg(1).fixed_shape()?;
        let weights = (shape[0] * shape[1]) as f64;
        let products = read * shape[result_axis(node)] as f64;
        let written = products / shape[1 - result_axis(node)] as f64;
        let float = products * FLOAT_MULTIPLY_ADD + weights * FLOAT_READ;
        return Some(Cost {
            float,
            integer: products * INTEGER_MULTIPLY_ADD + weights * INTEGER_READ + written * 0.45,
        });
    }
    let written = elements(node.result())?;
    let ([float, integer], count) = match (step.kind, node.op) {
        (Kind::Convolution, _) => (convolution(&node.view()?)?, written),
        (Kind::Clamp(_), _) => ([0.02, 0.0], written),
        (Kind::Affine(_), _) => ([0.3, 0.0], written),
        (Kind::HardSwish, _) => ([0.05, 0.4], written),
        (Kind::MaxPool, _) => ([0.25, 0.1], read),
        (_, GlobalAveragePool) => ([0.15, 0.1], read),
        (_, Add) => ([0.15, 0.3], written),
        (_, Sigmoid) => ([0.55, 0.35], written),
        (_, Resize) => ([1.8, 1.4], written),
        (_, LeakyRelu) => ([0.05, 0.5], written),
        _ => ([0.35, 0.35], written),
    };
    let weights = if step.kind.has_weights() { node.arg(1).as_weight()?.elements() as f64 } else { 0.0 };
    let added_nodes = if step.kind == Kind::HardSwish { 2.0 } else { 0.0 };
    Some(Cost {
        float: float * count + weights * FLOAT_READ,
        integer: integer * count + weights * INTEGER_READ + added_nodes * NODE,
    })
}

/// In floats and in integers, for each element of the result.
fn convolution(conv: &Conv) -> Option<[f64; 2]> {
    let shape = conv.weight().fixed_shape()?;
    let window = shape[2..].iter().product::<usize>() as f64;
    let outputs = shape[0] / conv.group() as usize;
    if is_depthwise(conv) && outputs == 1 {
        let penalty = if shape[0].is_multiple_of(16) { 1.0 } else { 2.0 };
        return Some([0.25 + 0.036 * window, (0.35 + 0.04 * window) * penalty]);
    }
    let terms = shape[1] as f64 * window;
    // The kernels compute whole blocks of channels.
    let padded = |block: usize| terms * outputs.next_multiple_of(block) as f64 / outputs as f64;
    let gathering = if window > 1.0 { (0.02 * terms + 1.5 * window) / outputs as f64 } else { 0.0 };
    Some([0.2 + padded(8) * FLOAT_MULTIPLY_ADD, 0.3 + padded(16) * INTEGER_MULTIPLY_ADD + gathering])
}

/// For each step, whether it runs in integers. One without a cost does not.
///
/// Each step has a price on either side, and each tensor one for crossing, so the best choice is a minimum cut.
pub fn choose(steps: &Steps, costs: &[Option<Cost>], plan: &PrecisionPlan, scheme: QuantScheme) -> Vec<bool> {
    let least_gain = if plan.has_error_bound { 0.0 } else { LEAST_GAIN };
    let toll = least_gain * costs.iter().flatten().map(|cost| cost.float).sum::<f64>();
    let mut graph = FlowGraph::new();
    let mut vertices = vec![SINK; costs.len()];
    for ((step, cost), vertex) in steps.all.iter().zip(costs).zip(&mut vertices) {
        let Some(cost) = cost.filter(|_| scheme.is_unsigned || step.kind.has_weights()) else { continue };
        *vertex = graph.add_vertex();
        graph.add_edge(SOURCE, *vertex, cost.float);
        graph.add_edge(*vertex, SINK, cost.integer + if step.kind.has_weights() { toll } else { 0.0 });
    }
    for tensor in steps.tensors() {
        let Some(seen) = plan.observed.get(&steps.measured(tensor).id()) else { continue };
        let producer = steps.producer(tensor).filter(|&at| scheme.is_unsigned && steps.all[at].kind != Kind::Product);
        let from = producer.map_or(SINK, |at| vertices[at]);
        let activates = |reader: &Step| reader.kind == Kind::HardSwish || matches!(reader.node.op, Relu | Clip);
        let is_activated = steps.only_reader(tensor).is_some_and(activates);
        let entry_cost = if scheme.is_unsigned { ENTRY } else { FUSED_ENTRY };
        let exit_cost = EXIT + if is_activated { LONE_ACTIVATION } else { 0.0 };
        // However many read it, a tensor is converted once.
        let entry = graph.add_vertex();
        let exit = graph.add_vertex();
        graph.add_edge(entry, from, entry_cost * seen.elements + CONVERSION);
        graph.add_edge(from, exit, exit_cost * seen.elements + CONVERSION);
        for &reader in steps.readers(tensor) {
            graph.add_edge(vertices[reader], entry, UNBREAKABLE);
            graph.add_edge(exit, vertices[reader], UNBREAKABLE);
            // Only integers from a convolution have their channels last. On others, a pool takes fifty times as long.
            if matches!(steps.all[reader].kind, Kind::Clamp(_) | Kind::MaxPool) {
                graph.add_edge(vertices[reader], from, UNBREAKABLE);
            }
        }
        if steps.has_other_readers(tensor) {
            graph.add_edge(exit, SINK, UNBREAKABLE);
        }
    }
    let is_integer = graph.source_side();
    vertices.into_iter().map(|vertex| is_integer[vertex]).collect()
}
