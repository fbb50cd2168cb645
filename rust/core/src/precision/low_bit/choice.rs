//! Chooses the bits and the block size of each weight.

use std::sync::Arc;

use indexmap::IndexMap;
use p2o_quantize::{Bits, Format};
use rustc_hash::FxHashSet;

use super::quantized_weight::QuantizedWeight;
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
    weights: IndexMap<WeightKey, Arc<QuantizedWeight>>,
    /// Whether matrix products run on the quantized weights.
    pub uses_kernel: bool,
}

impl Choice {
    pub fn new(g: &Graph, body: &Block, uses: &[(NodeId, WeightUse)], options: &LowBitOptions) -> Result<Self> {
        let mut distinct = IndexMap::<WeightKey, &WeightUse>::new();
        for (_, usage) in uses {
            if distinct.contains_key(&usage.key()) || is_finite(g, &usage.source, options.is_cancelled)? {
                let known = distinct.entry(usage.key()).or_insert(usage);
                if usage.role == Role::Matrix {
                    *known = usage;
                }
            }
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
        let largest_in_8_bits = largest_in_8_bits(distinct.values().filter(|usage| usage.role == Role::Matrix));
        let quantized = |usage: &WeightUse| {
            let takes_4_bits = usage.role == Role::Matrix && usage.source.elements() > largest_in_8_bits;
            let bits = if takes_4_bits { fewest_bits } else { Bits::Eight };
            let block_size = block_size(usage, bits, fewest_bits, uses_kernel);
            Arc::new(QuantizedWeight {
                source: usage.source.clone(),
                rows: usage.rows,
                columns: usage.columns,
                is_column_major: usage.is_column_major,
                format: Format { bits, block_size },
                unwritten: Default::default(),
            })
        };
        Ok(Choice { weights: distinct.iter().map(|(&key, usage)| (key, quantized(usage))).collect(), uses_kernel })
    }

    pub fn quantized(&self, usage: &WeightUse) -> Option<&Arc<QuantizedWeight>> {
        self.weights.get(&usage.key())
    }

    pub fn note(&self) -> String {
        let count = |bits| self.weights.values().filter(|weight| weight.format.bits == bits).count();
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

/// Rounding costs each layer about the same share of its result, and more bits cost the smallest layers least. So those
/// keep 8 bits, up to a tenth of all elements. In a decoder they are the projections to keys and values.
fn largest_in_8_bits<'a>(matrices: impl Iterator<Item = &'a &'a WeightUse>) -> usize {
    let mut sizes = Vec::from_iter(matrices.map(|usage| usage.source.elements()));
    sizes.sort_unstable();
    let mut budget = sizes.iter().sum::<usize>() / 10;
    let mut largest = 0;
    for equals in sizes.chunk_by(|a, b| a == b) {
        let Some(left) = budget.checked_sub(equals.iter().sum()) else { break };
        budget = left;
        largest = equals[0];
    }
    largest
}

/// The kernel takes powers of two. It rounds the activations in the same blocks, and those have outliers. So the blocks of
/// an 8-bit file are the shortest, except in the output layer, where that would cost most.
fn block_size(usage: &WeightUse, bits: Bits, fewest_bits: Bits, uses_kernel: bool) -> usize {
    let is_output_layer = usage.rows > 16 * usage.columns;
    if bits == Bits::Eight && !(uses_kernel && usage.role == Role::Matrix) {
        (BLOCK..=4 * BLOCK).rfind(|size| usage.columns.is_multiple_of(*size)).unwrap_or(usage.columns)
    } else if fewest_bits == Bits::Eight && !is_output_layer {
        BLOCK / 2
    } else {
        BLOCK
    }
}

fn is_finite(g: &Graph, weight: &Weight, is_cancelled: &dyn Fn() -> bool) -> Result<bool> {
    const CHUNK: usize = 1 << 18;
    // `inspect` has no weights.
    let Some(file) = g.weights() else { return Ok(true) };
    for first in (0..weight.elements()).step_by(CHUNK) {
        if is_cancelled() {
            return Err(Problem::cancelled());
        }
        let mut bytes = vec![0; CHUNK.min(weight.elements() - first) * size_of::<f32>()];
        weight.read(Some(&**file), first, &mut bytes)?;
        if !p2o_quantize::are_finite(&bytes) {
            return Ok(false);
        }
    }
    Ok(true)
}
