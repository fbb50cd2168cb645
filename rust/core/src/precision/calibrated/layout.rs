//! Works out what becomes of each step: its precision, the scales of its tensors, and what its weights make up for.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::steps::{Kind, Step, Steps, is_depthwise};
use super::{clipping, costs};
use crate::ir::{Block, Graph, ValueId};
use crate::precision::plan::{Precision, PrecisionPlan};
use crate::precision::probes::Observed;
use crate::precision::propagation::{ActivationParams, QuantScheme};
use crate::rewrite::prelude::*;

/// A channel that was nearly silent in calibration may not always be, so none is raised by more.
const LARGEST_SPREAD: f64 = 16.0;

/// What becomes of one step.
#[derive(Clone)]
pub struct StepPlan {
    pub kind: Kind,
    /// The inputs that it reads as integers.
    pub inputs: Vec<(ValueId, ActivationParams)>,
    /// `None` if it writes floats.
    pub result: Option<ActivationParams>,
    pub weights: WeightPlan,
}

#[derive(Clone, Default)]
pub struct WeightPlan {
    /// By which each channel of the input arrives multiplied.
    pub input_factors: Option<Vec<f64>>,
    /// By which to multiply each channel of the result.
    pub result_factors: Option<Vec<f64>>,
    /// Of each channel of the input, with its factor.
    pub input_means: Vec<f64>,
    /// By how much the integers of the input fall short of it.
    pub input_offset: f64,
    /// Whether the layer computes in floats, with a weight that may be stored in 8 bits.
    pub may_shrink: bool,
}

#[derive(Clone, Default)]
pub struct IntegerLayout {
    pub scheme: QuantScheme,
    /// By their results.
    pub steps: FxHashMap<ValueId, StepPlan>,
    /// The nanoseconds that each layer in integers is estimated to save, by its name.
    pub savings: BTreeMap<String, f64>,
}

impl IntegerLayout {
    pub fn new(g: &Graph, body: &mut Block, plan: &PrecisionPlan, scheme: QuantScheme) -> Self {
        let steps = Steps::find(g, body);
        let layers = layer_names(&steps);
        let mut costs = Vec::from_iter(steps.all.iter().map(|step| costs::cost(&steps, step, &plan.observed)));
        for ((cost, step), layer) in costs.iter_mut().zip(&steps.all).zip(&layers) {
            cost.take_if(|_| plan.of(&step.node) != Precision::Int8 || plan.overrides.contains_key(layer));
        }
        let mut is_integer = costs::choose(&steps, &costs, plan, scheme);
        if let Some(tried) = &plan.trial_layers {
            is_integer.iter_mut().zip(&layers).for_each(|(is_integer, layer)| *is_integer &= tried.contains(layer));
        }
        let mut layout = IntegerLayout { scheme, ..IntegerLayout::default() };
        let mut scales =
            Scales { steps: &steps, observed: &plan.observed, is_integer, scheme, tensors: <_>::default() };
        steps.tensors().into_iter().for_each(|tensor| scales.assign(tensor));
        for (position, step) in steps.all.iter().enumerate() {
            let may_shrink = plan.trial_layers.is_none() && plan.of(&step.node) != Precision::Float32;
            layout.steps.extend(scales.plan(position, may_shrink).map(|planned| (step.node.outputs[0], planned)));
            if let Some(cost) = costs[position].filter(|_| scales.is_integer[position] && step.kind.has_weights()) {
                *layout.savings.entry(layers[position].clone()).or_default() += (cost.float - cost.integer).max(1.0);
            }
        }
        layout
    }
}

/// For each step, the layer with weights whose precision it shares: the nearest before it, or else after it.
fn layer_names(steps: &Steps) -> Vec<String> {
    let mut names: Vec<String> = Vec::new();
    for step in &steps.all {
        let name = if step.kind.has_weights() {
            step.node.g.location(step.node.location).label(0)
        } else {
            let mut before = step.inputs.iter().filter_map(|&input| Some(&names[steps.producer(input)?]));
            before.find(|name| !name.is_empty()).cloned().unwrap_or_default()
        };
        names.push(name);
    }
    for (position, step) in steps.all.iter().enumerate().rev() {
        if let (true, Some(&reader)) = (names[position].is_empty(), steps.readers(step.node.result()).first()) {
            names[position] = names[reader].clone();
        }
    }
    names
}

#[derive(Clone)]
struct TensorScale {
    params: ActivationParams,
    factors: Option<Vec<f64>>,
    offset: f64,
}

struct Scales<'a, 'g> {
    steps: &'a Steps<'g>,
    observed: &'a Observed,
    is_integer: Vec<bool>,
    scheme: QuantScheme,
    /// Of the tensors that are held in integers.
    tensors: FxHashMap<ValueId, TensorScale>,
}

impl<'g> Scales<'_, 'g> {
    fn writes_integers(&self, position: usize) -> bool {
        self.is_integer[position] && self.scheme.is_unsigned && self.steps.all[position].kind != Kind::Product
    }

    fn assign(&mut self, tensor: Val<'g>) {
        let steps = self.steps;
        let producer = steps.producer(tensor).filter(|&at| self.writes_integers(at)).map(|at| &steps.all[at]);
        if producer.is_none() && !steps.readers(tensor).iter().any(|&reader| self.is_integer[reader]) {
            return;
        }
        let scale = match producer.filter(|step| step.kind.inherits_scale()) {
            Some(step) => inherited(step.kind, &self.tensors[&step.inputs[0].id()]),
            None => {
                let measured = steps.measured(tensor);
                let factors = self.equalizing_factors(measured);
                let seen = &self.observed[&measured.id()];
                let params = clipping::params(seen, factors.as_deref(), steps.only_reader(tensor), self.scheme);
                TensorScale { params, factors, offset: 0.0 }
            }
        };
        self.tensors.insert(tensor.id(), scale);
    }

    /// Between two convolutions, with at most a `Relu`, the first can raise the weak channels and the second lower them.
    fn equalizing_factors(&self, tensor: Val<'g>) -> Option<Vec<f64>> {
        let steps = self.steps;
        let is_private = |at: usize| steps.all[at].kind == Kind::Convolution && steps.all[at].node.arg(1).uses() == 1;
        let source = tensor.made_by::<Relu>().map(|relu| relu.x()).filter(|x| x.uses() == 1).unwrap_or(tensor);
        let readers = steps.readers(tensor);
        if steps.has_other_readers(tensor) || !readers.iter().copied().chain([steps.producer(source)?]).all(is_private)
        {
            return None;
        }
        // A depthwise filter has a scale for each of these channels. In any other, they share one, and so the burden.
        let strength = if readers.iter().all(|&at| is_depthwise(&steps.all[at].node)) { 0.8 } else { 0.5 };
        let seen = &self.observed[&tensor.id()];
        let largest = Some(seen.magnitude()).filter(|&largest| largest > 0.0)?;
        Some(
            seen.magnitudes().map(|magnitude| libm::pow((largest / magnitude).min(LARGEST_SPREAD), strength)).collect(),
        )
    }

    /// A tensor and what a `Relu` makes of it have the same factors, whichever of the two is held in integers.
    fn factors(&self, tensor: Val<'g>) -> Option<Vec<f64>> {
        let before = tensor.made_by::<Relu>().map(|relu| relu.x());
        let twins = [Some(tensor), Some(self.steps.measured(tensor)), before];
        twins.into_iter().flatten().find_map(|twin| self.tensors.get(&twin.id())?.factors.clone())
    }

    fn plan(&self, position: usize, may_shrink: bool) -> Option<StepPlan> {
        let step = &self.steps.all[position];
        let held = |tensor: &Val| Some((tensor.id(), self.tensors.get(&tensor.id())?.params));
        let reads_integers = self.is_integer[position] || self.is_residual(step);
        let inputs = Vec::from_iter(step.inputs.iter().filter(|_| reads_integers).filter_map(held));
        let result = held(&step.node.result()).filter(|_| self.writes_integers(position)).map(|(_, params)| params);
        if !step.kind.has_weights() {
            return (!inputs.is_empty()).then(|| StepPlan { kind: step.kind, inputs, result, weights: <_>::default() });
        }
        let x = step.inputs[0];
        let input_factors = self.factors(x);
        let is_along_weight = step.kind == Kind::Convolution || self.steps.channel_axis(x) + 1 == x.rank().ok()?;
        let seen = self.observed.get(&x.id()).filter(|_| is_along_weight);
        let mut input_means = seen.map_or_else(Vec::new, |seen| seen.mean.clone());
        input_means.iter_mut().zip(input_factors.iter().flatten()).for_each(|(mean, factor)| *mean *= factor);
        let weights = WeightPlan {
            input_factors,
            result_factors: self.factors(step.node.result()),
            input_means,
            input_offset: self.tensors.get(&x.id()).map_or(0.0, |scale| scale.offset),
            may_shrink,
        };
        Some(StepPlan { kind: step.kind, inputs, result, weights })
    }

    /// A runtime that places the conversions itself fuses a residual sum with its convolution, if the other term is in integers.
    fn is_residual(&self, step: &Step) -> bool {
        let is_from_integers = |&term: &Val| self.steps.producer(term).is_some_and(|at| self.is_integer[at]);
        !self.scheme.is_unsigned
            && step.node.op == Add
            && step.kind == Kind::Requantizing
            && step.inputs.iter().any(is_from_integers)
    }
}

fn inherited(kind: Kind, input: &TensorScale) -> TensorScale {
    let Kind::Affine([factor, shift]) = kind else { return input.clone() };
    let scale = f64::from((input.params.scale * factor) as f32);
    let zero_point = (input.params.zero_point - (shift / scale).round() as i64).clamp(0, 255);
    let offset = shift - (input.params.zero_point - zero_point) as f64 * scale;
    TensorScale { params: ActivationParams { scale, zero_point }, factors: None, offset }
}
