//! The rules that only some targets need, by the step in which they run. A target's file gives the reason for each.

mod blocked_layout;
mod broadcasts;
mod convolutions;
mod einsum;
mod false_norms;
mod few_layers;
mod fusions;
mod kernel_faults;
mod loops;
mod optimizer_faults;
mod plain_forms;
mod pools;
mod products;
mod quantized;
mod residual_norms;
mod run_time_sizes;
mod upsampling;
mod usual_ranks;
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
    plain_forms::resize_only_last_axes,
    products::multiply_integers_by_sums,
    products::multiply_as_matrices,
    plain_forms::spell_out_other_slopes,
    plain_forms::quantize_in_floats(fit) for DequantizeLinear | Cast,
    plain_forms::crop_to_indices,
    plain_forms::state_from_zeros,
    einsum::spell_out_einsum,
    few_layers::split_before_heads,
    few_layers::labels_by_arithmetic,
    few_layers::retype_labels,
    few_layers::zero_by_product,
    few_layers::truncate_in_floats,
    run_time_sizes::select_without_branches,
    kernel_faults::sigmoid_by_its_formula,
    kernel_faults::log_softmax_by_its_formula,
};

/// For speed alone, and so off with `--no-optimize`.
pub const TUNING: &[Rule<Fit>] = rules! {
    residual_norms::keep_residual_apart(fit),
    blocked_layout::affine_as_batch_norm(fit) for Add | Sub | Mul | Div,
    blocked_layout::gate_the_filter(fit),
    upsampling::upsample_once(fit) for ConvTranspose,
};

/// Each node is offered once, after half precision.
pub const FORMS: &[Rule<Fit>] = rules! {
    convolutions::plain_convolution,
    convolutions::plain_transposed_convolution,
    pools::pool_without_padding,
    pools::pad_uneven_pool,
    pools::count_padding,
    pools::maximum_as_pool,
    windows::plain_pad,
    usual_ranks::resize_line_as_image,
    kernel_faults::crop_scaled_size,
    plain_forms::indices_from_front for Gather | GatherElements | GatherND | ScatterElements | ScatterND,
    fusions::hide_attention_of_equal_sizes,
    fusions::repeat_shared_sigmoid,
    fusions::hide_integer_square,
    run_time_sizes::count_for_size,
    run_time_sizes::divide_sizes_exactly for Div,
    run_time_sizes::select_by_positive_scores,
};

/// Each node is offered once, after the casts for missing types.
pub const LAST: &[Rule<Fit>] = rules! {
    plain_forms::wrap_before_cast,
    optimizer_faults::keep_rounding_to_half for Equal | Less | Greater | LessOrEqual | GreaterOrEqual | Floor | Ceil | Round | Sign | IsInf,
    broadcasts::broadcast_choices for Where | Equal | Greater | LessOrEqual | GreaterOrEqual,
    broadcasts::broadcast_remainder for Mod,
    run_time_sizes::cast_like_int64,
    loops::copy_loop_results for Loop,
    loops::compute_empty_entries for Loop,
    loops::count_in_a_scalar for Gather | Unsqueeze | Add | Sub | Mul | Div | Equal | Less | Greater | Cast,
};

/// These settle together with the spelling out, and so see the nodes that the file will have.
pub const LATE: &[Rule<Fit>] = rules! {
    optimizer_faults::negate_integer_reciprocal,
    optimizer_faults::keep_axes_of_reciprocal,
    optimizer_faults::vector_as_matrix,
    optimizer_faults::hide_range_from_gather,
    optimizer_faults::clip_after_relu_as_extremes,
    optimizer_faults::empty_by_slice,
    optimizer_faults::hide_activation_of_one_number for Erf | Tanh | Sigmoid,
    optimizer_faults::keep_shared_half_of_gelu,
    false_norms::hide_false_norm,
    optimizer_faults::batch_norm_as_arithmetic,
    optimizer_faults::shield_resize,
    optimizer_faults::shield_cast_product,
    optimizer_faults::shield_pad(fit),
    quantized::unsigned_levels(fit),
    quantized::shield_quantize(fit),
    quantized::shield_from_levels for Clip | AveragePool,
    quantized::shield_levels_from_blocks for MaxPool | Reshape | Slice | Squeeze | Transpose | Unsqueeze,
    kernel_faults::divide_by_one_for_zero for Div | Mod,
    kernel_faults::widen_half_scatter,
    kernel_faults::widen_dft,
    plain_forms::crop_by_slice,
    pools::pad_map_to_window for MaxPool,
    pools::pool_volumes_as_one for MaxPool | AveragePool | GlobalMaxPool | GlobalAveragePool,
    plain_forms::compare_for_bool,
    few_layers::gather_by_slices,
    few_layers::pick_column_by_slice,
    fusions::hide_erf,
    fusions::hide_written_norm,
    broadcasts::add_axes_of_one_number for Add | Sub | Mul | Div | Pow,
    plain_forms::start_within_axis,
    plain_forms::less_as_greater,
    fusions::hide_broadcast_residual,
    plain_forms::pad_batch_by_concat,
    plain_forms::join_distinct_parts,
    usual_ranks::align_scatter_indices,
    fusions::hide_false_softplus,
    run_time_sizes::sum_with_a_zero,
};
