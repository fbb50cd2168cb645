//! Describes a model without its weights.

use std::collections::BTreeMap;
use std::path::Path;

use crate::graph::Graph;
use crate::graph::ops::*;
use crate::model::{InnerValue, Model};
use crate::options::Options;
use crate::pipeline::{self, Stage};
use crate::pir;
use crate::problem::{Code, Place, Problems, Result};
use crate::targets::Target;
use crate::tensor::TensorInfo;

/// A result of an op outside any branch or loop, named by its label.
#[derive(Debug)]
pub struct SurveyedValue {
    pub info: TensorInfo,
    pub id: pir::Id,
    pub place: Place,
    pub fetched_as: Option<String>,
}

#[derive(Debug, Default)]
pub struct Survey {
    pub inputs: Vec<TensorInfo>,
    pub outputs: Vec<TensorInfo>,
    pub values: Vec<SurveyedValue>,
    pub op_counts: BTreeMap<String, usize>,
    pub weight_count: usize,
    pub weight_bytes: u64,
    /// For an input that indexes a table, such as token ids: the table's rows.
    pub index_limits: BTreeMap<String, i64>,
    /// `None` when the model is refused.
    pub lowest_opset: Option<u32>,
    pub is_random: bool,
    pub problems: Problems,
    pub warnings: Vec<String>,
}

pub fn survey(model: &Path, options: &Options) -> Result<Survey> {
    pir::GraphFile::read(model)
        .and_then(|file| survey_file(&file, model, options))
        .map_err(|problem| problem.in_file(model))
}

fn survey_file(file: &pir::GraphFile, path: &Path, options: &Options) -> Result<Survey> {
    let program = file.parse()?;
    let parameters = pir::stored_parameters(&program)?;
    let mut op_counts = BTreeMap::new();
    program.body.walk(&mut |op| *op_counts.entry(op.name().to_owned()).or_default() += 1);
    let options = Options { opset: Target::named(options.target)?.opsets[0], ..options.clone() };
    let (g, mut lowered) = (Graph::new(None, program.op_count), None);
    let converted = pipeline::run(&g, &program, &options, &mut |stage, model| {
        if stage == Stage::Lower {
            lowered = Some(describe(&g, model));
        }
    });
    let problems = converted.err().unwrap_or_default();
    let mut survey = Survey {
        op_counts,
        weight_count: parameters.len(),
        weight_bytes: parameters.values().fold(0, |total, parameter| total.saturating_add(parameter.bytes)),
        ..lowered.ok_or_else(|| problems[0].clone())?
    };
    survey.warnings.splice(..0, program.warnings.iter().cloned());
    let others = problems.iter().filter(|problem| problem.code != Code::OpsetTooLow);
    others.for_each(|problem| survey.problems.add(problem.clone().in_file(path)));
    let lowest = problems.iter().filter_map(|problem| problem.lowest_opset).max();
    survey.lowest_opset = survey.problems.is_empty().then(|| lowest.unwrap_or(options.opset));
    Ok(survey)
}

/// What the lowered graph tells.
fn describe(g: &Graph, model: &Model) -> Survey {
    let value = |inner: &InnerValue| {
        let place = g.place(inner.place).clone();
        let fetched = model.body.outputs.iter().position(|&output| output == inner.value);
        let fetched_as = fetched.map(|position| model.output_names[position].clone());
        SurveyedValue { info: g.val(inner.value).info(&place.label(inner.result)), id: inner.id, place, fetched_as }
    };
    Survey {
        inputs: model.inputs(g),
        outputs: model.outputs(g),
        values: model.inner_values.iter().map(value).collect(),
        index_limits: index_limits(g, model),
        is_random: model.is_random(g),
        warnings: model.warnings.clone(),
        ..Survey::default()
    }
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
