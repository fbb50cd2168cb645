//! Chooses the bits and the block size of each weight.

use std::sync::Arc;

use indexmap::IndexMap;
use p2o_quantize::{Bits, Format};
use rustc_hash::FxHashSet;

use super::quantized_weight::QuantizedWeight;
use super::sensitive::{self, Candidate};
use super::uses::{Role, WeightKey, WeightUse};
use crate::ir::{Block, Graph, NodeId, Weight};
use crate::precision::{Precision, PrecisionPlan};
use crate::problem::{Problem, Result};

const BLOCK: usize = 32;

pub struct LowBitOptions<'a> {
    pub plan: &'a PrecisionPlan,
    /// Whether the runtime has `MatMulNBits`.
    pub has_kernel: bool,
    /// Whether the model has a cache, and so mostly runs on one token at a time.
    pub has_cache: bool,
    pub is_cancelled: &'a dyn Fn() -> bool,
}

pub struct Choice {
    /// The rows of each weight, in one piece or two.
    weights: IndexMap<WeightKey, Vec<Arc<QuantizedWeight>>>,
    /// Whether matrix products run on the quantized weights.
    pub uses_kernel: bool,
}

impl Choice {
    pub fn new(g: &Graph, body: &Block, uses: &[(NodeId, WeightUse)], options: &LowBitOptions) -> Result<Self> {
        let mut distinct = IndexMap::<WeightKey, Candidate>::new();
        for (_, usage) in uses {
            let peak = match distinct.get(&usage.key()) {
                Some(known) if usage.role == Role::Matrix => Some(known.peak),
                Some(_) => None,
                None => largest_magnitude(g, &usage.source, options.is_cancelled)?,
            };
            distinct.extend(peak.map(|peak| (usage.key(), Candidate { usage, peak })));
        }
        let fewest_bits = if options.plan.default == Precision::Int4Weights { Bits::Four } else { Bits::Eight };
        let outer_nodes = FxHashSet::from_iter(&body.nodes);
        let is_stepwise = |node: &NodeId| options.has_cache || !outer_nodes.contains(node) || has_few_rows(g, *node);
        let mut products =
            uses.iter().filter(|(_, usage)| usage.role == Role::Matrix && distinct.contains_key(&usage.key()));
        let stepwise: usize =
            products.clone().filter(|(node, _)| is_stepwise(node)).map(|(_, usage)| usage.source.elements()).sum();
        let multiplied: usize =
            uses.iter().filter(|(_, usage)| usage.role != Role::Table).map(|(_, usage)| usage.source.elements()).sum();
        // On many rows at once the 8-bit kernel is slower than floats, and in a convolutional net it would gain little.
        let pays = fewest_bits == Bits::Four || 2 * stepwise > multiplied;
        let uses_kernel = options.has_kernel && pays && products.next().is_some();
        let matrices = Vec::from_iter(distinct.values().copied().filter(|weight| weight.usage.role == Role::Matrix));
        if fewest_bits == Bits::Eight && uses_kernel {
            let in_floats = sensitive::in_floats(&matrices);
            distinct.retain(|key, _| !in_floats.contains(key));
        }
        let in_8_bits = sensitive::in_8_bits(&matrices);
        let quantized = |usage: &WeightUse| {
            let takes_fewest = usage.role == Role::Matrix && !in_8_bits.contains(&usage.key());
            let bits = if takes_fewest { fewest_bits } else { Bits::Eight };
            let border = if bits == Bits::Four && uses_kernel { sensitive::rows_in_8_bits(usage) } else { 0 };
            let ranges = [(0..border, Bits::Eight), (border..usage.rows, bits)];
            let piece = |(rows, bits)| {
                Arc::new(QuantizedWeight::new(usage, rows, format(usage, bits, fewest_bits, uses_kernel)))
            };
            ranges.into_iter().filter(|(rows, _)| !rows.is_empty()).map(piece).collect()
        };
        Ok(Choice {
            weights: distinct.iter().map(|(&key, weight)| (key, quantized(weight.usage))).collect(),
            uses_kernel,
        })
    }

    pub fn quantized(&self, usage: &WeightUse) -> Option<&[Arc<QuantizedWeight>]> {
        self.weights.get(&usage.key()).map(Vec::as_slice)
    }

    pub fn note(&self) -> String {
        let count = |bits| {
            self.weights.values().filter_map(|pieces| pieces.last()).filter(|weight| weight.format.bits == bits).count()
        };
        let stored = match [count(Bits::Four), count(Bits::Eight)] {
            [0, 0] => {
                return "no layer has a float32 weight that is large enough to be stored in fewer bits".to_owned();
            }
            [0, eight] => format!("{eight} of the weights are stored in 8 bits"),
            [four, eight] => format!("{four} of the weights are stored in 4 bits and {eight} in 8"),
        };
        let kernel = if self.uses_kernel { "; the file needs ONNX Runtime 1.23 or newer, for MatMulNBits" } else { "" };
        format!("{stored}, so the answer differs from Paddle's by rounding{kernel}")
    }
}

/// Whether a product reads only a few rows for each item of the batch.
fn has_few_rows(g: &Graph, product: NodeId) -> bool {
    const MANY_ROWS: i64 = 16;
    let Ok(shape) = g.node_ref(product).x().shape() else { return false };
    let positions = shape.get(1..shape.len().saturating_sub(1)).unwrap_or_default();
    positions.iter().map(|size| size.known()).product::<Option<i64>>().is_some_and(|rows| rows < MANY_ROWS)
}

/// The kernel is a tenth faster without zero points, and more bits for a few layers are worth more than those. It rounds
/// the activations in the blocks of the weight, so an 8-bit file has short ones where those have the most outliers.
fn format(usage: &WeightUse, bits: Bits, fewest_bits: Bits, uses_kernel: bool) -> Format {
    let is_in_kernel = uses_kernel && usage.role == Role::Matrix;
    let block_size = if bits == Bits::Eight && !is_in_kernel {
        (BLOCK..=4 * BLOCK).rfind(|size| usage.columns.is_multiple_of(*size)).unwrap_or(usage.columns)
    } else if fewest_bits == Bits::Eight && (usage.is_output_layer() || usage.is_narrowing()) {
        BLOCK / 2
    } else {
        BLOCK
    };
    Format { bits, block_size, has_zero_points: bits == Bits::Four && !is_in_kernel }
}

/// `None` for a weight that is not finite.
fn largest_magnitude(g: &Graph, weight: &Weight, is_cancelled: &dyn Fn() -> bool) -> Result<Option<f32>> {
    const CHUNK: usize = 1 << 18;
    let mut largest = 0.0;
    // `inspect` has no weights.
    let Some(file) = g.weights() else { return Ok(Some(largest)) };
    for first in (0..weight.elements()).step_by(CHUNK) {
        if is_cancelled() {
            return Err(Problem::cancelled());
        }
        let mut bytes = vec![0; CHUNK.min(weight.elements() - first) * size_of::<f32>()];
        weight.read(Some(&**file), first, &mut bytes)?;
        let Some(magnitude) = p2o_quantize::largest_magnitude(&bytes) else { return Ok(None) };
        largest = magnitude.max(largest);
    }
    Ok(Some(largest))
}
