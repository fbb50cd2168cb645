//! Finds attention, RMS norm and rotary embedding where a model spelled them out, and writes each in the form that the
//! runtime runs best: as ONNX's op from opset 23, and below it in plain ops that do less work.

mod attention;
mod broadcasting;
mod columns;
mod layouts;
mod logits;
mod rms_norm;
mod rotary;
mod shared_heads;
#[cfg(test)]
mod tests;

use crate::analysis::ValueRanges;
use crate::ir::ops::*;
use crate::legalize::Runtime;
use crate::rewrite::RuleSet;
use crate::rewrite::rule::{Rule, rules};
pub use layouts::fuse_caches;
use rotary::Angles;

/// A tensor whose sizes are read would stay, though nothing else needs it.
pub const SIZES: &[Rule<Runtime>] = rules! {
    shared_heads::measure_shared_heads,
    logits::measure_factors(runtime),
};

pub const FUSIONS: &[Rule<Runtime>] = rules! {
    attention::fuse_attention(runtime),
    rms_norm::fuse_rms_norm(runtime) for Mul | Div,
    rms_norm::fold_scale_into_rms_norm,
};

pub const PLAIN_FORMS: &[Rule<Runtime>] = rules! {
    shared_heads::multiply_by_groups,
    rms_norm::decompose_rms_normalization(runtime),
};

pub const LAYOUTS: &[Rule<Runtime>] = rules! {
    layouts::merge_rotated_heads,
    layouts::merge_attended_heads,
};

const ROTATIONS: &[Rule<Angles>] = rules! {
    rotary::fuse_rotary_embedding(angles),
    rotary::fuse_rotated_halves,
};

const MASKS: &[Rule<ValueRanges>] = rules! { attention::keep_masked_rows(ranges), };

pub fn rotations<'c>() -> RuleSet<'c> {
    RuleSet::with_analysis(ROTATIONS, |g, body| Ok(Angles::find(g, body)))
}

pub fn masks<'c>() -> RuleSet<'c> {
    RuleSet::with_analysis(MASKS, |g, body| Ok(ValueRanges::find(g, body)))
}
