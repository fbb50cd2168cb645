//! Writes a snapshot's graph as ONNX, so that `tests/passes/test_rule_numbers.py` can run it before and after its rule.

use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use crate::config::Config;
use crate::emit::OnnxFile;
use crate::ir::model::Model;
use crate::ir::ops::{Attention, RMSNormalization, RotaryEmbedding};
use crate::ir::tensor::WeightStore;
use crate::ir::{Block, Graph};
use crate::lower::Hooks;
use crate::problem::Result;
use crate::{legalize, pipeline};

/// The newest at which the runtime that checks these files has every kernel.
const OPSET: u32 = 21;
const FUSED_OPSET: u32 = 23;

/// Positive float32 numbers, since a weight may be a variance or a divisor.
struct MadeUpWeights;

impl WeightStore for MadeUpWeights {
    fn offset(&self, _: &str) -> Option<u64> {
        None
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        for (position, element) in (offset / 4..).zip(buffer.as_chunks_mut().0) {
            *element = (0.25 + 2.0 * fastrand::Rng::with_seed(position).f32()).to_le_bytes();
        }
        Ok(())
    }
}

/// `old_opset` is given for a graph that has that opset's signatures already. Any other is legalised for the standard.
pub fn write(g: &Graph, body: Block, old_opset: Option<u32>, path: &Path) {
    let names = |prefix: &str, count: usize| Vec::from_iter((0..count).map(|at| format!("{prefix}{at}")));
    let input_names = names("x", body.inputs.len());
    let output_names = names("y", body.outputs.len());
    let mut model = Model { body, input_names, output_names, ..Model::default() };
    let config = Config { target: "onnx".to_owned(), optimize: false, ..Config::default() };
    let mut is_fused = false;
    g.walk(&model.body, &mut |node| is_fused |= matches!(node.op, Attention | RMSNormalization | RotaryEmbedding));
    let opset = old_opset.unwrap_or(if is_fused { FUSED_OPSET } else { OPSET });
    if old_opset.is_some() {
        legalize::seal(g, &mut model.body);
        g.eliminate_dead_code(&mut model.body);
    } else {
        model = pipeline::run_passes(g, model, &config, Hooks::default(), opset, &mut |_, _| {}).unwrap().model;
    }
    let file = OnnxFile::new(g, &model, &config, opset).with_weights(Arc::new(MadeUpWeights));
    file.write(&mut File::create(path).unwrap(), None, &mut |_, _| true).unwrap();
}
