//! Describes a model without its weights.

use std::collections::BTreeMap;

use crate::config::Config;
use crate::ir::model::{InnerValue, Model};
use crate::ir::ops::*;
use crate::ir::tensor::TensorInfo;
use crate::ir::{Graph, ValueId};
use crate::paddle::{self, Program};
use crate::problem::{Code, Location, Problems, Result};

/// A result of an op outside any branch or loop, named by its label.
#[derive(Debug)]
pub struct InspectedValue {
    pub info: TensorInfo,
    pub id: paddle::Id,
    pub location: Location,
    pub fetched_as: Option<String>,
}

#[derive(Debug, Default)]
pub struct Inspection {
    pub inputs: Vec<TensorInfo>,
    pub outputs: Vec<TensorInfo>,
    pub values: Vec<InspectedValue>,
    pub op_counts: BTreeMap<String, usize>,
    pub weight_count: usize,
    pub weight_bytes: u64,
    /// For an input that indexes a table, such as token ids: the table's rows.
    pub index_limits: BTreeMap<String, i64>,
    /// For an input that comes back longer as an output, such as the keys of earlier tokens: the axis that grows.
    pub cache_axes: BTreeMap<String, usize>,
    /// `None` when the model is refused.
    pub lowest_opset: Option<u32>,
    pub is_random: bool,
    pub problems: Problems,
    pub warnings: Vec<String>,
}

impl Inspection {
    /// What the program and its lowered graph tell.
    pub(crate) fn of(program: &Program, g: &Graph, model: &Model, config: &Config) -> Result<Self> {
        let parameters = paddle::stored_parameters(program)?;
        let mut op_counts = BTreeMap::new();
        program.body.walk(&mut |op| *op_counts.entry(op.name().to_owned()).or_default() += 1);
        Ok(Inspection {
            inputs: model.inputs(g),
            outputs: model.outputs(g),
            values: model.inner_values.iter().map(|inner| describe_value(g, model, inner)).collect(),
            op_counts,
            weight_count: parameters.len(),
            weight_bytes: parameters.values().fold(0, |total, parameter| total.saturating_add(parameter.bytes)),
            index_limits: index_limits(g, model),
            cache_axes: cache_axes(g, model),
            is_random: model.is_random(g),
            warnings: [program.warnings_for(config), model.warnings.clone()].concat(),
            ..Inspection::default()
        })
    }

    /// Takes the problems of a conversion at `opset`. Those that a higher opset solves only tell which one is needed.
    pub(crate) fn with_problems(mut self, problems: &Problems, opset: u32) -> Self {
        for problem in problems.iter().filter(|problem| problem.code != Code::OpsetTooLow) {
            self.problems.add(problem.clone());
        }
        let needed = problems.iter().filter_map(|problem| problem.lowest_opset).max();
        self.lowest_opset = self.problems.is_empty().then(|| needed.unwrap_or(opset));
        self
    }
}

fn describe_value(g: &Graph, model: &Model, inner: &InnerValue) -> InspectedValue {
    let location = g.location(inner.location).clone();
    let fetched = model.body.outputs.iter().position(|&output| output == inner.value);
    let fetched_as = fetched.map(|position| model.output_names[position].clone());
    InspectedValue { info: g.val(inner.value).info(&location.label(inner.result)), id: inner.id, location, fetched_as }
}

pub(crate) fn cache_axes(g: &Graph, model: &Model) -> BTreeMap<String, usize> {
    let cache_behind = |output: &ValueId| {
        let path = Vec::from_iter(g.val(*output).ancestors(|op| op.is(MOVES) || matches!(op, Concat | Cast)));
        let cache = *path.last()?;
        let input = model.body.inputs.iter().position(|&input| input == cache.id())?;
        let shape = cache.shape().ok().filter(|shape| shape.len() > 2 && cache.dtype().is_float())?;
        let axis = path.iter().filter_map(|val| val.made_by::<Concat>()).find_map(|concat| {
            let length = concat.x().extent(concat.axis()).ok().filter(|length| length.known().is_none())?;
            shape.iter().position(|&size| size == length)
        })?;
        Some((model.input_names[input].clone(), axis))
    };
    model.body.outputs.iter().filter_map(cache_behind).collect()
}

fn index_limits(g: &Graph, model: &Model) -> BTreeMap<String, i64> {
    let mut limits = BTreeMap::new();
    g.walk(&model.body, &mut |node| {
        let Some(gather) = node.outputs.first().and_then(|&id| g.val(id).made_by::<Gather>()) else { return };
        let source = gather.indices().ancestors(|op| op == Cast || op.is(MOVES)).last();
        let input = model.body.inputs.iter().position(|&input| Some(g.val(input)) == source);
        if let Some((rows, input)) = gather.x().known_size(gather.axis()).ok().zip(input) {
            let limit = limits.entry(model.input_names[input].clone()).or_insert(rows);
            *limit = rows.min(*limit);
        }
    });
    limits
}
