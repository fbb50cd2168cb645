//! The rules that only some targets need, by phase, in the order in which the phases run. A target's file gives the reason for each.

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

use crate::analysis::Sensitivity;
use crate::ir::ops::*;
use crate::legalize::Runtime;
use crate::rewrite::rule::{Rule, rules};

/// Formulas for kernels that lose the digits of small results, where a later node amplifies those.
pub const EXACT_NEAR_ZERO: &[Rule<Sensitivity>] = rules! { kernel_faults::sigmoid_by_its_formula(sensitivity), };

/// Other ways to compute what the runtime has no right kernel for. What these build is optimised again.
pub const SUBSTITUTIONS: &[Rule<Runtime>] = rules! {
    quantized::dequantize_lone_weight for MatMul | Gemm,
    kernel_faults::refresh_selection,
    kernel_faults::bound_backward_slice,
    kernel_faults::resize_channels_first,
    kernel_faults::scatter_sums_by_elements,
    plain_forms::resize_only_last_axes,
    products::multiply_integers_by_sums,
    products::multiply_as_matrices,
    plain_forms::decompose_prelu,
    plain_forms::quantize_in_floats(runtime) for DequantizeLinear | Cast,
    plain_forms::crop_to_indices,
    plain_forms::state_from_zeros,
    einsum::decompose_einsum,
    few_layers::split_before_heads,
    few_layers::labels_by_arithmetic,
    few_layers::retype_labels,
    few_layers::zero_by_product,
    few_layers::truncate_in_floats,
    run_time_sizes::select_without_branches,
    kernel_faults::log_softmax_by_its_formula,
};

/// For speed alone, and so off with `--no-optimize`.
pub const SPEEDUPS: &[Rule<Runtime>] = rules! {
    residual_norms::block_skip_layer_norm_fusion(runtime),
    blocked_layout::affine_as_batch_norm(runtime) for Add | Sub | Mul | Div,
    blocked_layout::gate_the_filter(runtime),
    upsampling::upsample_once(runtime) for ConvTranspose,
};

/// Choose among the ways to write a window, an index or a size.
pub const CANONICALIZATIONS: &[Rule<Runtime>] = rules! {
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
    fusions::block_attention_transpose_fusion,
    fusions::repeat_shared_sigmoid,
    fusions::block_integer_square_fusion,
    run_time_sizes::count_for_size,
    run_time_sizes::divide_sizes_exactly for Div,
    run_time_sizes::select_by_positive_scores,
};

/// Steer round faults of the runtime's optimiser and kernels. They run to a fixpoint together with the decompositions,
/// and so see the nodes that the file will have.
pub const WORKAROUNDS: &[Rule<Runtime>] = rules! {
    optimizer_faults::negate_integer_reciprocal,
    optimizer_faults::keep_axes_of_reciprocal,
    optimizer_faults::vector_as_matrix,
    optimizer_faults::block_range_gather_fusion,
    optimizer_faults::clip_after_relu_as_extremes,
    optimizer_faults::empty_by_slice,
    optimizer_faults::block_scalar_activation_fusion for Erf | Tanh | Sigmoid,
    optimizer_faults::block_shared_gelu_fusion,
    false_norms::block_false_norm_fusion,
    optimizer_faults::batch_norm_as_arithmetic,
    optimizer_faults::block_transpose_resize_fusion,
    optimizer_faults::block_transpose_matmul_fusion,
    optimizer_faults::block_pad_pool_fusion(runtime),
    quantized::int8_to_uint8(runtime),
    quantized::block_qdq_fusion(runtime),
    quantized::block_dequantize_fusion for Clip | AveragePool,
    quantized::block_dequantize_propagation for MaxPool | Reshape | Slice | Squeeze | Transpose | Unsqueeze,
    kernel_faults::divide_by_one_for_zero for Div | Mod,
    kernel_faults::widen_half_scatter,
    kernel_faults::widen_dft,
    plain_forms::crop_by_slice,
    pools::pad_map_to_window for MaxPool,
    pools::pool_volumes_as_one for MaxPool | AveragePool | GlobalMaxPool | GlobalAveragePool,
    plain_forms::compare_for_bool,
    few_layers::gather_by_slices,
    few_layers::pick_column_by_slice,
    fusions::block_gelu_fusion,
    fusions::block_norm_fusion,
    broadcasts::add_axes_of_one_number for Add | Sub | Mul | Div | Pow,
    plain_forms::start_within_axis,
    plain_forms::less_as_greater,
    fusions::block_broadcast_residual_fusion,
    plain_forms::pad_batch_by_concat,
    plain_forms::join_distinct_parts,
    usual_ranks::align_scatter_indices,
    fusions::block_false_softplus_fusion,
    run_time_sizes::sum_with_a_zero,
};

/// What any other rule would undo or see through, and so comes after the casts.
pub const FIXUPS: &[Rule<Runtime>] = rules! {
    plain_forms::wrap_before_cast,
    optimizer_faults::keep_rounding_to_half for Equal | Less | Greater | LessOrEqual | GreaterOrEqual | Floor | Ceil | Round | Sign | IsInf,
    broadcasts::broadcast_choices for Where | Equal | Greater | LessOrEqual | GreaterOrEqual,
    broadcasts::broadcast_remainder for Mod,
    run_time_sizes::cast_like_int64,
    loops::copy_loop_results for Loop,
    loops::compute_empty_entries for Loop,
    loops::count_in_a_scalar for Gather | Unsqueeze | Add | Sub | Mul | Div | Equal | Less | Greater | Cast,
};
