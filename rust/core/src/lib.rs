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
mod transformers;

pub use analysis::inspect::{InspectedValue, Inspection};
pub use config::{Config, Layout, OPSETS};
pub use emit::{FolderPlan, OnnxFile, WriteError};
pub use ir::tensor::{DType, Size, Statistics, TensorInfo};
pub use lower::custom_ops::{CustomAnswer, CustomCall, CustomConstant, CustomInput, CustomNode, CustomOps};
pub use lower::{Hooks, supported_ops};
pub use paddle::unconverted::unconverted_ops;
pub use paddle::{Attribute, Flow, ModelPaths, Origin, Source};
pub use precision::{Layer, Probe};
pub use problem::{Code, Problem, Problems};
pub use rewrite::RuleRecord;
pub use targets::Target;

/// Decisions on paths and on a model's settings, for which no model need be open.
pub mod files {
    pub use crate::emit::MODEL_IN_FOLDER;
    pub use crate::paddle::archive::{follow_links, member_path, split_at_archive};
    pub use crate::paddle::normalisation::{Normalisation, PixelAdvice, Step};
    pub use crate::paddle::output_names::{default_output, folder_name};
    pub use crate::paddle::{FileKind, belongs_to_a_model, is_side_file, safetensors_folder};
}

use std::path::PathBuf;

use ir::Graph;
use ir::ops::MatMulNBits;
use legalize::Runtime;
use paddle::SavedModel;

/// Parses the graph, and checks the weights against it. Without weights, a model that has any can only be inspected.
pub fn load(graph: Source, weights: Option<Source>) -> Result<LoadedModel, Problem> {
    Ok(LoadedModel { saved: SavedModel::read(graph, weights)?, paths: ModelPaths::default() })
}

/// As [`load`], but a path may be any that a user gives for a model, and the weights are looked for beside the graph.
pub fn open(model: Source, weights: Option<Source>, reads_weights: bool) -> Result<LoadedModel, Problem> {
    let (saved, paths) = paddle::open(model, weights, reads_weights)?;
    Ok(LoadedModel { saved, paths })
}

/// A Paddle model that can be compiled any number of times.
pub struct LoadedModel {
    saved: SavedModel,
    /// As [`open`] found them.
    pub paths: ModelPaths,
}

/// An ONNX model that is ready to be written.
pub struct Compiled {
    pub file: OnnxFile,
    pub opset: u32,
    pub inputs: Vec<TensorInfo>,
    pub outputs: Vec<TensorInfo>,
    pub is_random: bool,
    pub notes: Vec<String>,
    pub warnings: Vec<String>,
    /// Empty unless [`Config::explain`] is set.
    pub rules: Vec<RuleRecord>,
    /// Empty unless single layers may stay in float32.
    pub layers: Vec<Layer>,
    /// Whether it has a cache, and products that only a runtime with the fused ops of transformers can run.
    is_low_bit_decoder: bool,
    /// `None` unless [`Config::probes`] is set, and the model has no ranges from Paddle.
    pub probes: Option<Vec<Probe>>,
}

impl LoadedModel {
    pub fn compile(&self, config: &Config, hooks: Hooks) -> Result<Compiled, Problems> {
        config.validate()?;
        let target = Target::named(&config.target)?;
        let first = config.opset.or(config.lowest_opset).unwrap_or(target.default_opset);
        let mut opset = config.opset.unwrap_or(first.max(target.opsets[0]));
        loop {
            let problems = match self.compile_at(opset, config, hooks) {
                Ok(compiled) if compiled.is_low_bit_decoder && config.opset.is_none() && config.optimize => {
                    // Its products are so quick that the many small nodes of plain attention would take a quarter of a step.
                    let fused = self.compile_at(opset.max(Runtime::TRANSFORMER_OPSET), config, hooks);
                    // The runtime lacks some kernels at that opset, such as those that draw random numbers.
                    return match fused {
                        Err(problems) if (hooks.is_cancelled)() => Err(problems),
                        fused => Ok(fused.unwrap_or(compiled)),
                    };
                }
                Ok(mut compiled) if opset > first => {
                    let note =
                        format!("the opset is raised from {first} to {opset}, the lowest that this model allows");
                    compiled.notes.insert(0, note);
                    return Ok(compiled);
                }
                Ok(compiled) => return Ok(compiled),
                Err(problems) => problems,
            };
            let may_rise = |needed: &u32| config.opset.is_none() && (opset + 1..=target.opsets[1]).contains(needed);
            match problems.opset_that_solves_all().filter(may_rise) {
                Some(needed) => opset = needed,
                None => return Err(problems.map(|problem| self.saved.locate(problem))),
            }
        }
    }

    fn compile_at(&self, opset: u32, config: &Config, hooks: Hooks) -> Result<Compiled, Problems> {
        let program = self.saved.program();
        let g = Graph::new(self.saved.weights()?, program.op_count);
        let pipeline::Outcome { model, rules, layers, probes } =
            pipeline::run(&g, program, config, hooks, opset, &mut |_, _| {})?;
        Ok(Compiled {
            file: OnnxFile::new(&g, &model, config, opset),
            opset,
            inputs: model.inputs(&g),
            outputs: model.outputs(&g),
            is_random: model.is_random(&g),
            is_low_bit_decoder: model.has_op(&g, MatMulNBits) && !analysis::inspect::cache_axes(&g, &model).is_empty(),
            notes: model.notes,
            warnings: [program.warnings_for(config), model.warnings].concat(),
            rules,
            layers,
            probes,
        })
    }

    /// Describes the model, and what would be refused, without reading the weights.
    pub fn inspect(&self, config: &Config) -> Result<Inspection, Problem> {
        let program = self.saved.program();
        let g = Graph::new(None, program.op_count);
        let [lowest_opset, _] = Target::named(&config.target)?.opsets;
        let mut lowered = None;
        let outcome = pipeline::run(&g, program, config, Hooks::default(), lowest_opset, &mut |pass, model| {
            if pass == pipeline::LOWERING {
                lowered = Some(Inspection::of(program, &g, model, config));
            }
        });
        let problems = outcome.err().unwrap_or_default().map(|problem| self.saved.locate(problem));
        let inspection = lowered.ok_or_else(|| problems[0].clone())??;
        Ok(inspection.with_problems(&problems, lowest_opset))
    }

    /// The graph as text after lowering and after each pass, by the name of that pass.
    pub fn print_passes(&self, config: &Config) -> Result<Vec<(&'static str, String)>, Problems> {
        let program = self.saved.program();
        let g = Graph::new(self.saved.weights()?, program.op_count);
        let opset = config.opset.unwrap_or(Target::named(&config.target)?.default_opset);
        let mut printed = Vec::new();
        pipeline::run(&g, program, config, Hooks::default(), opset, &mut |pass, model| {
            printed.push((pass, g.print(&model.body)));
        })?;
        Ok(printed)
    }

    /// Closes the weights file now, also for each [`Compiled`] that shares it. Windows removes no folder with an open file.
    pub fn close(&self) {
        self.saved.close();
    }

    pub fn is_paddle2(&self) -> bool {
        self.saved.is_paddle2()
    }

    /// The settings, dictionaries and scalers that lie beside the graph.
    pub fn side_files(&self) -> Vec<PathBuf> {
        self.paths.graph.as_deref().map(paddle::side_files).unwrap_or_default()
    }

    /// Where each of Paddle's values comes from.
    pub fn flow(&self) -> Flow {
        paddle::flow(&self.saved.program().body)
    }

    /// The graph's text, with these values for its outputs.
    pub fn probing(&self, values: &[i64]) -> Result<String, Problem> {
        paddle::probing(&self.saved, values)
    }
}
