//! Chooses the bits and the block size of each weight.

use std::sync::Arc;

use indexmap::IndexMap;
use p2o_quantize::{Bits, Format};

use super::quantized_weight::QuantizedWeight;
use super::uses::{Role, WeightKey, WeightUse};
use crate::ir::{Graph, NodeId, Weight};
use crate::precision::{Precision, PrecisionPlan};
use crate::problem::{Problem, Result};

const INT4_BLOCK: usize = 32;

pub struct LowBitOptions<'a> {
    pub plan: &'a PrecisionPlan,
    /// Whether the runtime has `MatMulNBits`.
    pub has_kernel: bool,
    pub is_cancelled: &'a dyn Fn() -> bool,
}

pub struct Choice {
    weights: IndexMap<WeightKey, Arc<QuantizedWeight>>,
    /// Whether matrix products run on the quantized weights.
    pub uses_kernel: bool,
}

impl Choice {
    pub fn new(g: &Graph, uses: &[(NodeId, WeightUse)], options: &LowBitOptions) -> Result<Self> {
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
        let elements = |role: Role| -> usize {
            distinct.values().filter(|usage| usage.role == role).map(|usage| usage.source.elements()).sum()
        };
        // In a convolutional net the kernel would gain little, and tie the file to one runtime.
        let pays = fewest_bits == Bits::Four || elements(Role::Matrix) > elements(Role::Filter);
        let uses_kernel = options.has_kernel && pays && elements(Role::Matrix) > 0;
        let largest_in_8_bits = largest_in_8_bits(distinct.values().filter(|usage| usage.role == Role::Matrix));
        let quantized = |usage: &WeightUse| {
            let takes_4_bits = usage.role == Role::Matrix && usage.source.elements() > largest_in_8_bits;
            let bits = if takes_4_bits { fewest_bits } else { Bits::Eight };
            let block_size = block_size(usage.columns, bits, uses_kernel && usage.role == Role::Matrix);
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

/// The kernel takes powers of two. It rounds the activations in the same blocks, so they must stay short.
fn block_size(columns: usize, bits: Bits, is_for_kernel: bool) -> usize {
    match bits {
        Bits::Four => INT4_BLOCK,
        Bits::Eight if is_for_kernel => 32,
        Bits::Eight => (32..=128).rfind(|size| columns % size == 0).unwrap_or(columns),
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
