//! Describes a model without its weights.

use std::collections::BTreeMap;
use std::path::Path;

use crate::graph::{Graph, Val};
use crate::lower::{self, Aliases, InnerValue, Lowered};
use crate::model::{Model, TensorInfo};
use crate::options::{InputShape, OPSETS, Options};
use crate::problem::{Code, Place, Problem, Problems, Result};
use crate::{legalize, passes, pir};

/// A result of an op outside any branch or loop, named by its label.
#[derive(Debug)]
pub struct SurveyedValue {
    pub info: TensorInfo,
    pub id: pir::Id,
    pub place: Place,
    pub fetched_as: Option<String>,
}

#[derive(Debug)]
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

pub fn survey(model: &Path, input_shapes: Vec<InputShape>) -> Result<Survey> {
    pir::read_text(model)
        .and_then(|text| survey_text(&text, model, input_shapes))
        .map_err(|problem| problem.in_file(model))
}

fn survey_text(text: &str, path: &Path, input_shapes: Vec<InputShape>) -> Result<Survey> {
    let program = pir::parse(text)?;
    let parameters = pir::stored_parameters(&program)?;
    let mut op_counts = BTreeMap::new();
    program.body.walk(&mut |op| *op_counts.entry(op.name().to_owned()).or_default() += 1);
    let options = Options { opset: *OPSETS.start(), input_shapes, ..Options::default() };
    let (g, mut aliases) = (Graph::new(None, program.op_count), Aliases::new(&program.body));
    let Lowered { mut model, inner_values, problems } = lower::lower(&g, &program, &mut aliases, &options)?;
    let mut survey = Survey {
        inputs: model.inputs(&g),
        outputs: model.outputs(&g),
        values: inner_values.iter().map(|value| describe(value, &model)).collect(),
        op_counts,
        weight_count: parameters.len(),
        weight_bytes: parameters.values().fold(0, |total, parameter| total.saturating_add(parameter.bytes)),
        index_limits: index_limits(&g, &model),
        lowest_opset: None,
        is_random: model.is_random(&g),
        problems,
        warnings: program.warnings.clone(),
    };
    if survey.problems.is_empty() {
        let legalized = passes::optimize(&g, &mut model.body, &options)
            .and_then(|()| legalize::legalize(&g, &mut model.body, options.opset, options.profile));
        let (too_low, others): (Vec<Problem>, _) =
            legalized.err().unwrap_or_default().iter().cloned().partition(|problem| problem.code == Code::OpsetTooLow);
        survey.lowest_opset = others
            .is_empty()
            .then(|| too_low.iter().filter_map(|problem| problem.lowest_opset).max().unwrap_or(options.opset));
        others.into_iter().for_each(|problem| survey.problems.add(problem));
    }
    survey.problems = survey.problems.map(|problem| problem.in_file(path));
    Ok(survey)
}

fn describe(value: &InnerValue, model: &Model) -> SurveyedValue {
    let place = value.op.place();
    let fetched = model.body.outputs.iter().position(|&output| output == value.val.id());
    SurveyedValue {
        info: TensorInfo::new(value.val.graph(), &place.label(value.result), &value.val.ty()),
        id: value.op.results[value.result].id,
        place,
        fetched_as: fetched.map(|position| model.output_names[position].clone()),
    }
}

fn index_limits(g: &Graph, model: &Model) -> BTreeMap<String, i64> {
    let mut limits = BTreeMap::new();
    g.walk(&model.body, &mut |node| {
        let ("Gather", &[Some(table), Some(indices)]) = (&*node.op, &node.inputs[..]) else { return };
        let rows = node.attrs.int("axis").and_then(|axis| g.val(table).known_size(axis).ok());
        let source = origin(g.val(indices)).id();
        if let Some((rows, input)) = rows.zip(model.body.inputs.iter().position(|&input| input == source)) {
            let limit = limits.entry(model.input_names[input].clone()).or_insert(rows);
            *limit = rows.min(*limit);
        }
    });
    limits
}

/// The value whose elements this one holds, rearranged or cast.
fn origin(mut val: Val) -> Val {
    let rearranges =
        |op: &str| matches!(op, "Cast" | "Reshape" | "Squeeze" | "Unsqueeze" | "Transpose" | "Slice" | "Identity");
    while let Some(node) = val.producer().filter(|node| rearranges(&node.op)) {
        val = node.arg(0);
    }
    val
}
