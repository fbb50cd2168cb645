//! Stage 3: tidying, which is good for every reader and never changes an answer beyond rounding; and half precision
//! or integers, where they are asked for.

mod channel_affine;
mod duplicates;
mod gates;
mod gemm;
mod half;
mod identities;
mod input_affine;
mod int8;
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

use crate::graph::ops::*;
use crate::graph::rule::{Rule, rules};
use crate::graph::{Block, Driver, Graph, Group};
use crate::problem::{Code, Problem, Problems};
use duplicates::Seen;
pub use half::Halving;
pub use int8::Levels;
use int8::lifting::{self, Noted};
use int8::placing;
use int8::ranges::Ranges;

const MERGING: &[Rule<Seen>] = rules! { duplicates::merge_duplicates(seen), };

/// In a sweep of their own, since they need the exact number of each result's uses.
const DROPPING: &[Rule<Seen>] = rules! { unused_results::drop_unused_results for If | Loop, };

const TIDYING: &[Rule<Seen>] = rules! {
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
const PIXELS: &[Rule<Seen>] = rules! {
    pixels::fold_pixels for Conv,
    pixels::measure_raw_pixels for Shape,
};

const HALVING: &[Rule<Halving>] = rules! { half::halve(halving) for op if op.is(HALF), };

const STORING: &[Rule<Halving>] = rules! { half::halve_weights(halving) for op if op.is(HALF), };

const LIFTING: &[Rule<Noted>] = rules! {
    lifting::lift_grid(ranges),
    lifting::lift_levels(ranges) for Conv | ConvTranspose | Gemm | MatMul,
    lifting::fold_and_carry_range(ranges) for Add | Sub | Mul | Div | BatchNormalization,
};

const PLACING: &[Rule<Ranges>] = rules! { placing::place_grids(ranges), };

pub fn tidy(driver: &mut Driver, body: &mut Block) -> Result<(), Problems> {
    let groups =
        [(MERGING, true), (DROPPING, false), (TIDYING, false)].map(|(rules, sees_all)| Group { rules, sees_all });
    driver.settle(body, &groups, &Seen::default()).map(drop)
}

pub fn fold_pixels(driver: &mut Driver, body: &mut Block) -> Result<(), Problems> {
    let groups = [(MERGING, true), (PIXELS, false)].map(|(rules, sees_all)| Group { rules, sees_all });
    driver.settle(body, &groups, &Seen::default()).map(drop)
}

pub fn to_half_precision(driver: &mut Driver, body: &mut Block, halving: &Halving) -> Result<(), Problems> {
    driver.once(body, HALVING, halving)?;
    driver.once(body, MERGING, &Seen::default()).map(drop)
}

pub fn store_in_halves(driver: &mut Driver, body: &mut Block, halving: &Halving) -> Result<(), Problems> {
    driver.once(body, STORING, halving)?;
    driver.once(body, MERGING, &Seen::default()).map(drop)
}

/// Tells how many layers have weights, and how many of them are now in integers.
pub fn to_integers(g: &Graph, driver: &mut Driver, body: &mut Block, levels: Levels) -> Result<[usize; 2], Problems> {
    let noted = Noted::new(Ranges::new(levels).into());
    driver.once(body, LIFTING, &noted)?;
    let mut ranges = noted.take();
    if ranges.is_empty() {
        let message = "--int8 needs a model whose activations Paddle has quantised to 8 bits, and this one has none";
        let advice = "leave it out. To quantise a float model, see \"Run in integers\" in docs/recipes.md";
        return Err(Problem::new(Code::BadOption, message).help(advice).into());
    }
    let counts = ranges.spread(g, body);
    driver.once(body, PLACING, &ranges).map(|_| counts)
}
