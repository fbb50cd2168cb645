//! The rules that only some targets need, by the step in which they run. A target's file gives the reason for each.

mod convolutions;
mod kernel_faults;
mod optimizer_faults;
mod pools;
mod quantized;
mod residual_norms;
mod windows;

use crate::graph::ops::*;
use crate::graph::rule::{Rule, rules};
use crate::legalize::Fit;

/// Each node is offered once, after tidying. What these build is tidied again.
pub const EARLY: &[Rule<Fit>] = rules! {
    quantized::dequantize_lone_weight for MatMul | Gemm,
    kernel_faults::refresh_selection,
    kernel_faults::bound_backward_slice,
    kernel_faults::resize_channels_first,
    kernel_faults::scatter_sums_by_elements,
};

/// For speed alone, and so off with `--no-optimize`.
pub const TUNING: &[Rule<Fit>] = rules! { residual_norms::keep_residual_apart(fit), };

/// Each node is offered once, after half precision.
pub const WINDOWS: &[Rule<Fit>] = rules! {
    convolutions::plain_convolution,
    convolutions::plain_transposed_convolution,
    pools::pool_without_padding,
    windows::plain_pad,
};

/// These settle together with the spelling out, and so see the nodes that the file will have.
pub const LATE: &[Rule<Fit>] = rules! {
    optimizer_faults::negate_integer_reciprocal,
    optimizer_faults::hide_norm_after_cast,
    optimizer_faults::scalar_norm_parameter for Add | Mul,
    optimizer_faults::batch_norm_as_arithmetic,
    optimizer_faults::shield_resize,
    optimizer_faults::shield_pad(fit),
    quantized::unsigned_levels,
    quantized::shield_quantize,
    quantized::shield_from_levels for Clip | AveragePool,
    kernel_faults::widen_half_scatter,
    kernel_faults::widen_dft,
};
