//! Converts a saved PaddlePaddle model to ONNX: exactly, or with the reasons why not.

mod file_io;
mod graph;
mod legalize;
mod limits;
mod lower;
mod model;
mod onnx;
mod options;
mod passes;
mod pir;
mod problem;
mod survey;
mod tensor;
mod window;

use std::path::Path;
use std::sync::Arc;

pub use lower::{CustomAnswer, CustomCall, CustomConstant, CustomInput, CustomNode, CustomOps, supported_ops};
pub use model::TensorInfo;
pub use onnx::{OnnxFile, WriteError};
pub use options::{InputShape, OPSETS, Options, Profile, Size};
pub use pir::{Attribute, Flow, Origin, flow, probing};
pub use problem::{Code, Problem, Problems};
pub use survey::{Survey, SurveyedValue, survey};
pub use tensor::DType;

/// A converted model that is ready to be written.
pub struct Plan {
    pub file: OnnxFile,
    pub inputs: Vec<TensorInfo>,
    pub outputs: Vec<TensorInfo>,
    pub is_random: bool,
    pub notes: Vec<String>,
    pub warnings: Vec<String>,
}

/// `params` need not exist for a model without weights.
pub fn prepare(model: &Path, params: &Path, options: &Options) -> Result<Plan, Problems> {
    let converted = pir::read_text(model).map_err(Problems::from).and_then(|text| prepare_text(&text, params, options));
    converted.map_err(|problems| problems.map(|problem| problem.in_file(model)))
}

/// The five stages.
pub fn prepare_text(text: &str, params: &Path, options: &Options) -> Result<Plan, Problems> {
    let program = pir::parse(text)?;
    let weights = pir::WeightsFile::open(params, &pir::stored_parameters(&program)?)?;

    let (g, mut aliases) =
        (graph::Graph::new(weights.map(Arc::new), program.op_count), lower::Aliases::new(&program.body));
    let lower::Lowered { mut model, problems, .. } = lower::lower(&g, &program, &mut aliases, options)?;
    problems.into_result()?;

    if options.optimize {
        passes::optimize(&g, &mut model.body, options)?;
    }
    if options.fp16 {
        passes::to_half_precision(&g, &mut model.body, options)?;
    }

    legalize::legalize(&g, &mut model.body, options.opset, options.profile)?;

    let file = OnnxFile::new(&g, &model, options);
    let (inputs, outputs, is_random) = (model.inputs(&g), model.outputs(&g), model.is_random(&g));
    Ok(Plan { file, inputs, outputs, is_random, notes: model.notes, warnings: program.warnings.clone() })
}
