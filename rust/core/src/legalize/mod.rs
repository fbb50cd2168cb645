//! Stage 4, fitting: the graph into what one target takes at one opset. The rules here serve every target; each target
//! adds its own.

mod bitwise;
mod composites;
mod element_types;
mod fit;
mod grid_sample;
mod kernels;
mod lacks;
mod missing_ops;
mod narrower_ops;
mod narrowing;
mod outputs;
pub mod padding;
mod resampling;
mod scatters;
mod signatures;
#[cfg(test)]
mod tests;

pub use fit::Fit;
pub use kernels::Kernels;
pub use lacks::Lack;
pub use missing_ops::{batch_norm, clip};

use crate::graph::ops::*;
use crate::graph::rule::{Rule, rules};
use crate::graph::{Block, Driver, Graph, Group};
use crate::problem::{Code, Problems};

const COMPOSITES: &[Rule<Fit>] = rules! {
    composites::spell_out_attention,
    composites::spell_out_group_norm,
    composites::spell_out_rms_norm,
};

const SPELLING: &[Rule<Fit>] = rules! {
    missing_ops::spell_out_formula(fit) for op if missing_ops::has_formula(op),
    missing_ops::spell_out_equal(fit),
    missing_ops::spell_out_remainder(fit),
    missing_ops::spell_out_range(fit),
    bitwise::spell_out_masking(fit) for BitwiseAnd | BitwiseOr | BitwiseXor,
    grid_sample::spell_out_grid_sample(fit),
    resampling::resize_as_gathers(fit),
    scatters::scatter_by_mask(fit),
    narrower_ops::softmax_on_last_axis(fit),
    narrower_ops::split_as_slices(fit),
    narrower_ops::reshape_to_empty(fit),
    narrower_ops::clip_as_max_and_min(fit),
    narrower_ops::cast_exponent(fit),
    narrower_ops::depth_to_space_as_reshapes(fit),
    narrower_ops::nearest_as_gather(fit),
    narrower_ops::slice_as_gather(fit),
    narrower_ops::pad_without_operands(fit),
    narrowing::compute_in_float32(fit) for op if !matches!(op, If | Loop | Cast),
    narrowing::skip_float64(fit),
};

const CASTING: &[Rule<Fit>] = rules! {
    element_types::refuse_lacking(fit),
    element_types::cast_around(fit) for op if !matches!(op, If | Loop),
};

const UNTYPING: &[Rule<Fit>] = rules! { outputs::drop_identity, };

const SEALING: &[Rule<Fit>] = rules! {
    outputs::seal_blocks for If | Loop,
    signatures::count_axes_from_front(fit),
};

/// Their results are no longer in the table's forms, so they come last.
const SIGNATURES: &[Rule<Fit>] = rules! {
    signatures::operands_as_attributes(fit) for op if signatures::takes_operands_from(op).is_some(),
    signatures::resize_in_old_form(fit),
    signatures::drop_newer_attribute(fit) for Reshape | ScatterND | ScatterElements | RoiAlign | QuantizeLinear | DequantizeLinear,
    signatures::name_bilinear(fit),
    signatures::refuse_newer_types(fit) for If | Loop | Identity | Cast | ConstantOfShape,
};

/// Spells out p2o's own ops, and runs the target's `early` rules. Tells whether there is anything new to tidy.
pub fn come_down(driver: &mut Driver, body: &mut Block, early: &[Rule<Fit>], fit: &Fit) -> Result<bool, Problems> {
    driver.once(body, &[COMPOSITES, early].concat(), fit)
}

/// The target's `late` rules settle together with the spelling out of what it lacks, and its `last` ones follow the casts.
/// `store` then has the last look at the nodes in the table's forms.
pub fn into_opset(
    g: &Graph,
    driver: &mut Driver,
    body: &mut Block,
    [late, last]: [Vec<Rule<Fit>>; 2],
    fit: &Fit,
    store: impl FnOnce(&mut Driver, &mut Block) -> Result<(), Problems>,
) -> Result<(), Problems> {
    driver.settle(body, &[Group { rules: &[SPELLING, &late].concat(), sees_all: false }], fit)?;
    // The last step runs in any case, so that the refusal knows the lowest opset for the whole model.
    let mut problems = driver.once(body, CASTING, fit).err().unwrap_or_default();
    store(driver, body)?;
    driver.once(body, UNTYPING, fit)?;
    driver.once(body, &last, fit)?;
    driver.once(body, SEALING, fit)?;
    outputs::seal(g, body);
    problems.extend(driver.once(body, SIGNATURES, fit).err());
    g.prune(body);
    advise(problems).into_result()
}

fn advise(problems: Problems) -> Problems {
    let lowest = problems.iter().filter_map(|problem| problem.lowest_opset).max();
    problems.map(|problem| match (problem.code, lowest) {
        (Code::OpsetTooLow, Some(lowest)) => {
            problem.help(format!("the lowest opset for this model is {lowest}: use --opset {lowest}"))
        }
        _ => problem,
    })
}
