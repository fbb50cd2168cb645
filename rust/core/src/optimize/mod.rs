//! Rewrites and fusions that are good for every runtime, and never change an answer beyond rounding.

pub mod channel_affine;
mod cse;
mod gates;
mod gemm;
mod identities;
mod input_affine;
mod linear_layers;
mod loops;
mod pads;
mod pixels;
mod reshapes;
mod smaller_maps;
#[cfg(test)]
mod tests;
mod transposes;
mod unused_results;

use crate::analysis::Duplicates;
use crate::ir::ops::*;
use crate::rewrite::RuleSet;
use crate::rewrite::rule::{Rule, rules};

const CSE: &[Rule<Duplicates>] = rules! { cse::eliminate_common_subexpression(duplicates), };

/// In a sweep of their own, since they need the exact number of each result's uses.
const UNUSED_RESULTS: &[Rule<()>] = rules! { unused_results::drop_unused_results for If | Loop, };

const SIMPLIFICATIONS: &[Rule<()>] = rules! {
    identities::drop_neutral_operand for Add | Sub | Mul | Div,
    identities::drop_repetition for Not | Neg | Relu,
    identities::drop_cast_and_back,
    identities::join_slices,
    transposes::join_transposes,
    transposes::sink_transpose for op if op.is(ELEMENTWISE) || matches!(op, Concat | Pad | Slice | ReduceMean | ReduceMax),
    pads::unwrap_pad,
    pads::fold_pad for Conv | MaxPool | AveragePool,
    reshapes::simplify_reshape for op if op.is(RESHAPES) && op != Identity,
    channel_affine::fold_into_convolution for Add | Sub | Mul | Div | BatchNormalization,
    input_affine::move_affine_before_clip for Add | Sub | Mul | Div,
    input_affine::fold_into_next_convolution for Conv,
    gemm::fuse_gemm,
    gemm::multiply_by_varying_filters for Conv,
    linear_layers::join_convolutions for Conv,
    linear_layers::join_products,
    linear_layers::merge_branches,
    gates::fold_residual_into_gate,
    smaller_maps::pool_before_convolution for AveragePool | GlobalAveragePool,
    smaller_maps::fold_crop_into_padding,
    loops::hoist_invariants,
    loops::flag_without_branch,
};

/// Only for the steps that `--pixels` and its like add: another input's mean may be so large that folding loses digits.
const PIXELS: &[Rule<()>] = rules! {
    pixels::fold_pixels for Conv,
    pixels::measure_raw_pixels for Shape,
};

pub fn cse<'c>() -> RuleSet<'c> {
    RuleSet::with_analysis(CSE, |g, body| Ok(Duplicates::find(g, body)))
}

pub fn simplifications<'c>() -> Vec<RuleSet<'c>> {
    vec![cse(), RuleSet::new(UNUSED_RESULTS, ()), RuleSet::new(SIMPLIFICATIONS, ())]
}

pub fn pixel_folds<'c>() -> Vec<RuleSet<'c>> {
    vec![cse(), RuleSet::new(PIXELS, ())]
}
