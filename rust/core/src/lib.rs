//! Converts a saved PaddlePaddle model to ONNX: exactly, or with the reasons why not.

mod attribute;
mod custom_ops;
mod file_io;
mod graph;
mod half_layer;
mod legalize;
mod limits;
mod lower;
mod model;
mod onnx;
mod options;
mod passes;
mod pipeline;
mod pir;
mod problem;
mod survey;
mod targets;
mod tensor;
mod unconverted;
mod window;

use std::path::Path;
use std::sync::Arc;

pub use attribute::Attribute;
pub use custom_ops::{CustomAnswer, CustomCall, CustomConstant, CustomInput, CustomNode, CustomOps};
pub use graph::RuleRecord;
pub use half_layer::HalfLayer;
pub use lower::supported_ops;
pub use onnx::{OnnxFile, WriteError};
pub use options::{InputShape, Layout, OPSETS, Options, Pixels};
pub use pipeline::Stage;
pub use pir::{Flow, Origin, flow, probing};
pub use problem::{Code, Problem, Problems};
pub use survey::{Survey, SurveyedValue, survey};
pub use targets::Target;
pub use tensor::{DType, Size, TensorInfo};
pub use unconverted::unconverted_ops;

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
    pub half_layers: Vec<HalfLayer>,
}

/// `params` need not exist for a model without weights.
pub fn prepare(model: &Path, params: &Path, options: &Options) -> Result<Plan, Problems> {
    let converted = pir::GraphFile::read(model)
        .map_err(Problems::from)
        .and_then(|file| prepare_program(file.parse()?, params, options));
    converted.map_err(|problems| problems.map(|problem| problem.in_file(model)))
}

/// The five stages: parse, the three of the pipeline, and write.
pub fn prepare_text(text: &str, params: &Path, options: &Options) -> Result<Plan, Problems> {
    prepare_program(pir::parse(text)?, params, options)
}

fn prepare_program(program: pir::Program, params: &Path, options: &Options) -> Result<Plan, Problems> {
    let weights = pir::WeightsFile::open(params, &pir::stored_parameters(&program)?)?;
    let g = graph::Graph::new(weights.map(|file| Arc::new(file) as _), program.op_count);
    let (model, rules) = pipeline::run(&g, &program, options, &mut |_, _| {})?;
    let file = OnnxFile::new(&g, &model, options);
    let (inputs, outputs, is_random) = (model.inputs(&g), model.outputs(&g), model.is_random(&g));
    let warnings = [program.warnings.clone(), model.warnings].concat();
    Ok(Plan { file, inputs, outputs, is_random, notes: model.notes, warnings, rules, half_layers: model.half_layers })
}

/// The graph as text after each stage, without reading the weights.
pub fn print_stages(model: &Path, options: &Options) -> Result<Vec<(Stage, String)>, Problems> {
    let file = pir::GraphFile::read(model)?;
    let (program, mut printed) = (file.parse()?, Vec::new());
    let g = graph::Graph::new(None, program.op_count);
    pipeline::run(&g, &program, options, &mut |stage, model| printed.push((stage, g.print(&model.body))))?;
    Ok(printed)
}
