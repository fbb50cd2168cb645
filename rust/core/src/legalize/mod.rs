//! Brings the graph into what one runtime takes at one opset. The rules here serve every target; each target adds more.

mod bitwise;
mod composites;
mod decompositions;
mod element_types;
mod float64;
mod grid_sample;
mod kernels;
mod narrower_ops;
mod outputs;
mod padded_outputs;
pub mod padding;
mod resampling;
mod runtime;
mod scatters;
mod signatures;
#[cfg(test)]
mod tests;
mod unsupported;

pub use decompositions::{batch_norm, by_formula, clip, remainder_by_quotient};
pub use kernels::Kernels;
pub use outputs::seal;
pub use padded_outputs::pad_outputs;
pub use runtime::Runtime;
pub use unsupported::{Unsupported, keeps_shapes};

use crate::ir::ops::*;
use crate::problem::{Code, Problems};
use crate::rewrite::rule::{Rule, rules};

pub const COMPOSITES: &[Rule<Runtime>] = rules! {
    composites::decompose_attention,
    composites::decompose_group_norm,
    composites::decompose_rms_norm,
    padded_outputs::decompose_first_rows,
};

pub const DECOMPOSITIONS: &[Rule<Runtime>] = rules! {
    decompositions::decompose_by_formula(runtime) for op if decompositions::has_formula(op),
    decompositions::decompose_equal(runtime),
    decompositions::decompose_remainder(runtime),
    decompositions::decompose_range(runtime),
    bitwise::decompose_bitwise_mask(runtime) for BitwiseAnd | BitwiseOr | BitwiseXor,
    grid_sample::decompose_grid_sample(runtime),
    resampling::resize_as_gathers(runtime),
    scatters::scatter_by_mask(runtime),
    narrower_ops::softmax_on_last_axis(runtime),
    narrower_ops::split_as_slices(runtime),
    narrower_ops::reshape_without_allowzero(runtime),
    narrower_ops::clip_as_max_and_min(runtime),
    narrower_ops::cast_exponent(runtime),
    narrower_ops::depth_to_space_as_reshapes(runtime),
    narrower_ops::nearest_as_gather(runtime),
    narrower_ops::slice_as_gather(runtime),
    narrower_ops::pad_without_operands(runtime),
    float64::compute_in_float32(runtime) for op if !matches!(op, If | Loop | Cast),
    float64::skip_float64(runtime),
};

pub const CASTS: &[Rule<Runtime>] = rules! {
    element_types::refuse_unsupported(runtime),
    element_types::cast_around(runtime) for op if !matches!(op, If | Loop),
};

pub const IDENTITIES: &[Rule<Runtime>] = rules! { outputs::drop_identity, };

pub const BLOCK_OUTPUTS: &[Rule<Runtime>] = rules! {
    outputs::seal_blocks for If | Loop,
    signatures::count_axes_from_front(runtime),
};

/// Their results are no longer in the table's forms, so they come last.
pub const SIGNATURES: &[Rule<Runtime>] = rules! {
    signatures::operands_as_attributes(runtime) for op if signatures::takes_operands_from(op).is_some(),
    signatures::resize_in_old_form(runtime),
    signatures::drop_newer_attribute(runtime) for ScatterND | ScatterElements | RoiAlign | QuantizeLinear | DequantizeLinear,
    signatures::name_bilinear(runtime),
    signatures::refuse_newer_types(runtime) for If | Loop | Identity | Cast | ConstantOfShape,
};

/// Tells each node that needs a higher opset which one the whole model needs.
pub fn advise_on_opset(problems: Problems) -> Problems {
    let lowest = problems.iter().filter_map(|problem| problem.lowest_opset).max();
    problems.map(|problem| match (problem.code, lowest) {
        (Code::OpsetTooLow, Some(lowest)) => {
            problem.help(format!("the lowest opset for this model is {lowest}: use --opset {lowest}"))
        }
        _ => problem,
    })
}
