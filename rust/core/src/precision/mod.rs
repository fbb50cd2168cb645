//! Fewer bits: mixed precision, and integers in the QDQ form.
//!
//! Paddle rounds a tensor wherever a layer reads or writes it, often several times over, and leaves biases and batch
//! norms in floats. An integer kernel needs one scale for its input, its weights and its result. So the ranges of the
//! fake quantisers go into the plan, the quantisers are stripped, the batch norms are folded, and then each tensor gets
//! one QDQ pair, with the narrowest of its ranges.

mod calibrated;
mod fake_quant;
mod fp16;
mod layer_patterns;
mod layers;
pub mod low_bit;
mod overflow;
mod plan;
mod probes;
mod propagation;
mod qdq;
mod ranges;
#[cfg(test)]
mod tests;

pub use calibrated::{IntegerLayout, watch_activations};
pub use fake_quant::{collect_ranges, is_quantized};
pub use layer_patterns::matching_layers;
pub use layers::Layer;
pub use overflow::{Overflows, watch_magnitudes};
pub use plan::{Precision, PrecisionPlan};
pub use probes::{Probe, Watched, add_probes, observed};
pub use propagation::{QdqLayout, QuantScheme, propagate_ranges};

use crate::ir::ops::*;
use crate::optimize::channel_affine;
use crate::rewrite::RuleSet;
use crate::rewrite::rule::{Rule, rules};
use calibrated::rules::{self as integers, Shrinking};
use fp16::MixedPrecision;

const FP16: &[Rule<MixedPrecision>] = rules! { fp16::to_fp16(mixed) for op if op.is(HALF), };

const FP16_WEIGHTS: &[Rule<MixedPrecision>] = rules! { fp16::weights_to_fp16(mixed) for op if op.is(HALF), };

const DECOMPOSITIONS: &[Rule<()>] = rules! { fake_quant::decompose_fake_quant, };

const UNFREEZING: &[Rule<()>] = rules! { fake_quant::unfreeze_layer for Conv | ConvTranspose | Gemm | MatMul, };

const STRIPPING: &[Rule<()>] = rules! {
    fake_quant::strip_fake_quant,
    fake_quant::dequantize_weight,
    channel_affine::fold_into_convolution for Add | Sub | Mul | Div | BatchNormalization,
};

const QDQ: &[Rule<QdqLayout>] = rules! { qdq::insert_qdq(layout), };

const INTEGERS: &[Rule<IntegerLayout>] = rules! { integers::run_in_integers(layout), };

const SHRINKING: &[Rule<Shrinking>] = rules! {
    integers::shrink_weight(shrinking) for Conv | ConvTranspose | Gemm | MatMul | Gather,
};

const SCALING: &[Rule<Overflows>] = rules! { overflow::scale_down(overflows), };

pub fn run_in_integers(layout: &IntegerLayout) -> RuleSet<'_> {
    RuleSet::with_analysis(INTEGERS, |_, _| Ok(layout.clone()))
}

pub fn shrink_weights(plan: &PrecisionPlan, scheme: QuantScheme) -> RuleSet<'_> {
    RuleSet::with_analysis(SHRINKING, move |g, body| Ok(Shrinking::new(g, body, plan, scheme)))
}

pub fn scale_down(plan: &PrecisionPlan) -> RuleSet<'_> {
    RuleSet::with_analysis(SCALING, |_, _| Ok(Overflows::find(&plan.observed)))
}

pub fn to_fp16<'c>(plan: &'c PrecisionPlan, is_cancelled: &'c dyn Fn() -> bool) -> RuleSet<'c> {
    RuleSet::with_analysis(FP16, move |g, body| MixedPrecision::measure(g, body, plan, is_cancelled))
}

pub fn weights_to_fp16<'c>(plan: &'c PrecisionPlan, is_cancelled: &'c dyn Fn() -> bool) -> RuleSet<'c> {
    RuleSet::with_analysis(FP16_WEIGHTS, move |g, body| MixedPrecision::measure(g, body, plan, is_cancelled))
}

pub fn decompose_fake_quant<'c>() -> RuleSet<'c> {
    RuleSet::new(DECOMPOSITIONS, ())
}

pub fn unfreeze_layers<'c>() -> RuleSet<'c> {
    RuleSet::new(UNFREEZING, ())
}

pub fn strip_fake_quant<'c>() -> RuleSet<'c> {
    RuleSet::new(STRIPPING, ())
}

pub fn insert_qdq(layout: &QdqLayout) -> RuleSet<'_> {
    RuleSet::with_analysis(QDQ, |_, _| Ok(layout.clone()))
}
