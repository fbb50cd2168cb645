//! Converts a saved PaddlePaddle model to ONNX: exactly, or with the reasons why not.

mod analysis;
mod config;
mod emit;
mod ir;
mod legalize;
mod lower;
mod optimize;
mod paddle;
mod pipeline;
mod precision;
mod problem;
mod rewrite;
mod targets;

use std::path::Path;
use std::sync::Arc;

pub use analysis::inspect::{InspectedValue, Inspection};
pub use config::{InputShape, Layout, OPSETS, Options, Pixels};
pub use emit::{OnnxFile, WriteError};
pub use ir::tensor::{DType, Size, TensorInfo};
pub use lower::custom_ops::{CustomAnswer, CustomCall, CustomConstant, CustomInput, CustomNode, CustomOps};
pub use lower::supported_ops;
pub use paddle::unconverted::unconverted_ops;
pub use paddle::{Attribute, Flow, Origin, flow, probing};
pub use precision::Layer;
pub use problem::{Code, Problem, Problems};
pub use rewrite::RuleRecord;
pub use targets::Target;

/// A converted model that is ready to be written.
pub struct Plan {
    pub file: OnnxFile,
    pub inputs: Vec<TensorInfo>,
    pub outputs: Vec<TensorInfo>,
    pub is_random: bool,
    pub notes: Vec<String>,
    pub warnings: Vec<String>,
    /// Empty unless [`Options::explain`] is set.
    pub rules: Vec<RuleRecord>,
    /// Empty unless [`Options::keep_fp32`] is given.
    pub half_layers: Vec<Layer>,
}

/// `params` need not exist for a model without weights.
pub fn prepare(model: &Path, params: &Path, options: &Options) -> Result<Plan, Problems> {
    let converted = paddle::GraphFile::read(model)
        .map_err(Problems::from)
        .and_then(|file| prepare_program(file.parse()?, params, options));
    converted.map_err(|problems| problems.map(|problem| problem.in_file(model)))
}

/// The five stages: parse, the three of the pipeline, and write.
pub fn prepare_text(text: &str, params: &Path, options: &Options) -> Result<Plan, Problems> {
    prepare_program(paddle::parse(text)?, params, options)
}

fn prepare_program(program: paddle::Program, params: &Path, options: &Options) -> Result<Plan, Problems> {
    let weights = paddle::WeightsFile::open(params, &paddle::stored_parameters(&program)?)?;
    let g = ir::Graph::new(weights.map(|file| Arc::new(file) as _), program.op_count);
    let pipeline::Outcome { model, rules, layers } = pipeline::run(&g, &program, options, &mut |_, _| {})?;
    let file = OnnxFile::new(&g, &model, options);
    let (inputs, outputs, is_random) = (model.inputs(&g), model.outputs(&g), model.is_random(&g));
    let warnings = [program.warnings.clone(), model.warnings].concat();
    Ok(Plan { file, inputs, outputs, is_random, notes: model.notes, warnings, rules, half_layers: layers })
}

/// The graph as text after each pass, without reading the weights.
pub fn print_passes(model: &Path, options: &Options) -> Result<Vec<(&'static str, String)>, Problems> {
    let file = paddle::GraphFile::read(model)?;
    let (program, mut printed) = (file.parse()?, Vec::new());
    let g = ir::Graph::new(None, program.op_count);
    pipeline::run(&g, &program, options, &mut |pass, model| printed.push((pass, g.print(&model.body))))?;
    Ok(printed)
}

pub fn inspect(model: &Path, options: &Options) -> Result<Inspection, Problem> {
    paddle::GraphFile::read(model)
        .and_then(|file| inspect_file(&file, model, options))
        .map_err(|problem| problem.in_file(model))
}

fn inspect_file(file: &paddle::GraphFile, path: &Path, options: &Options) -> Result<Inspection, Problem> {
    let program = file.parse()?;
    let parameters = paddle::stored_parameters(&program)?;
    let mut op_counts = std::collections::BTreeMap::new();
    program.body.walk(&mut |op| *op_counts.entry(op.name().to_owned()).or_default() += 1);
    let options = Options { opset: Target::named(options.target)?.opsets[0], ..options.clone() };
    let (g, mut lowered) = (ir::Graph::new(None, program.op_count), None);
    let converted = pipeline::run(&g, &program, &options, &mut |stage, model| {
        if stage == pipeline::LOWERING {
            lowered = Some(analysis::inspect::describe(&g, model));
        }
    });
    let problems = converted.err().unwrap_or_default();
    let mut inspection = Inspection {
        op_counts,
        weight_count: parameters.len(),
        weight_bytes: parameters.values().fold(0, |total, parameter| total.saturating_add(parameter.bytes)),
        ..lowered.ok_or_else(|| problems[0].clone())?
    };
    inspection.warnings.splice(..0, program.warnings.iter().cloned());
    let others = problems.iter().filter(|problem| problem.code != Code::OpsetTooLow);
    others.for_each(|problem| inspection.problems.add(problem.clone().in_file(path)));
    let lowest = problems.iter().filter_map(|problem| problem.lowest_opset).max();
    inspection.lowest_opset = inspection.problems.is_empty().then(|| lowest.unwrap_or(options.opset));
    Ok(inspection)
}
