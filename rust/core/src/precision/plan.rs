//! In which precision each layer is stored and computed.

use std::collections::BTreeMap;

use super::probes::Observed;
use super::ranges::Ranges;
use crate::config::Config;
use crate::ir::NodeRef;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Precision {
    /// As the model was saved, which is nearly always float32.
    #[default]
    Float32,
    /// Weights and arithmetic, wherever that is safe.
    Float16,
    /// Stored in float16, and computed in float32.
    Float16Weights,
    /// Stored in 8 bits, and computed in floats.
    Int8Weights,
    /// Stored in 4 bits, in blocks, but for the layers that need 8.
    Int4Weights,
    /// Weights and activations, with the rounding of the runtime's integer kernels.
    Int8,
}

#[derive(Default)]
pub struct PrecisionPlan {
    pub default: Precision,
    /// By the name of a layer.
    pub overrides: BTreeMap<String, Precision>,
    /// How far the activations reach, as Paddle's quantisers say.
    pub ranges: Ranges,
    /// The same for a float model, as calibration found.
    pub observed: Observed,
    /// If given, only these layers lose any digits.
    pub trial_layers: Option<Vec<String>>,
    /// Whether the user bounds the error, and so wants any gain in speed within that.
    pub has_error_bound: bool,
}

impl PrecisionPlan {
    pub fn new(config: &Config) -> Self {
        let default = match config {
            Config { fp16: true, .. } => Precision::Float16,
            Config { fp16_weights: true, .. } => Precision::Float16Weights,
            Config { fp16_within: Some(_), .. } => Precision::Float16,
            Config { int8_weights: true, .. } => Precision::Int8Weights,
            Config { int4_weights: true, .. } => Precision::Int4Weights,
            _ if config.uses_int8() => Precision::Int8,
            _ => Precision::Float32,
        };
        let in_floats = config.float_layers.iter().map(|layer| (layer.clone(), Precision::Int8Weights));
        let kept = config.fp32_layers.iter().map(|layer| (layer.clone(), Precision::Float32));
        let overrides = in_floats.chain(kept).collect();
        PrecisionPlan {
            default,
            overrides,
            trial_layers: config.trial_layers.clone(),
            has_error_bound: config.int8_within.is_some(),
            ..PrecisionPlan::default()
        }
    }

    /// The precision of the layer that a node was made for.
    pub fn of(&self, node: &NodeRef) -> Precision {
        if self.overrides.is_empty() {
            return self.default;
        }
        let layer = node.g.location(node.location).label(0);
        self.overrides.get(&layer).copied().unwrap_or(self.default)
    }
}
