//! The rules that only some targets need, by phase, in the order in which the phases run. A target's file gives the reason for each.

mod activations;
mod arithmetic;
mod blocked_layout;
mod both_sides;
mod broadcasts;
mod buffers;
mod casts;
mod choices;
mod common_ops;
mod control_flow;
mod convolutions;
mod einsum;
mod empty_inputs;
mod false_norms;
mod floats_only;
mod fusions;
mod gathers;
mod heads;
mod loops;
mod many_axes;
mod narrow_integers;
mod nms;
mod optimizer_faults;
mod out_of_range;
mod pads;
mod pools;
mod products;
mod quantized;
mod random;
mod recurrent;
mod residual_norms;
mod resizes;
mod run_time_sizes;
mod scatters;
mod skipped_casts;
mod slices;
mod ties;
mod upsampling;
mod windows;

use crate::analysis::zero_signs::ZeroSigns;
use crate::analysis::{Emptiness, Overshoot, Sensitivity, ValueRanges};
use crate::ir::ops::*;
use crate::legalize::Runtime;
use crate::rewrite::rule::{Rule, rules};

/// Formulas for kernels that lose the digits of small results, where a later node amplifies those.
pub const EXACT_NEAR_ZERO: &[Rule<Sensitivity>] = rules! { activations::sigmoid_by_its_formula(sensitivity), };

/// Holds kernels to their bounds, where a later node has an edge there.
pub const BOUNDS: &[Rule<Overshoot>] = rules! { out_of_range::clip_to_bounds(overshoot) for Tanh | Sigmoid, };

/// Other forms for kernels that lose the sign of a zero, where that shows.
pub const ZERO_SIGNS: &[Rule<ZeroSigns>] = rules! { choices::choose_sign_apart(signs), };

/// Other forms for kernels that go wrong on large numbers, where those can occur.
pub const LARGE_NUMBERS: &[Rule<ValueRanges>] = rules! {
    out_of_range::clip_far_grid(ranges),
    out_of_range::sort_by_inner_keys(ranges),
    out_of_range::center_before_norm(ranges) for LayerNormalization | InstanceNormalization | GroupNorm,
    out_of_range::pass_nan_by_erf(ranges),
    recurrent::pass_nan_by_recurrence(ranges),
    out_of_range::prelu_by_choice(ranges),
    out_of_range::block_raw_norm_fusion(ranges),
    out_of_range::sum_integers_by_digits(ranges) for ReduceSum,
    out_of_range::multiply_integers_by_halves(ranges) for ReduceProd,
};

/// Other ways to compute what the runtime has no right kernel for. What these build is optimised again.
pub const SUBSTITUTIONS: &[Rule<Runtime>] = rules! {
    empty_inputs::store_empty_result,
    control_flow::unroll_loop(runtime),
    buffers::carry_fixed_buffers,
    both_sides::lift_top_k_from_branch,
    quantized::dequantize_lone_weight for MatMul | Gemm,
    nms::refresh_selection,
    slices::slice_after_flip,
    slices::bound_backward_slice,
    resizes::resize_channels_first,
    scatters::scatter_sums_by_elements,
    scatters::nonzero_by_scatter,
    common_ops::nan_by_equality,
    common_ops::gate_as_clip,
    resizes::resize_only_last_axes,
    products::multiply_integers_by_sums,
    products::multiply_as_matrices,
    activations::decompose_prelu,
    quantized::quantize_in_floats(runtime) for DequantizeLinear | Cast,
    gathers::crop_to_indices,
    recurrent::state_from_zeros,
    arithmetic::invert_dft_by_conjugates,
    einsum::decompose_einsum,
    heads::split_before_heads,
    many_axes::transpose_in_steps,
    many_axes::mask_without_batch,
    ties::order_ties_by_position,
    floats_only::labels_by_arithmetic,
    floats_only::retype_labels,
    floats_only::zero_by_product,
    floats_only::truncate_in_floats,
    nms::select_without_branches,
    activations::log_softmax_by_its_formula,
    random::draw_by_dropout(runtime) for RandomUniform | RandomUniformLike | RandomNormal | RandomNormalLike,
};

/// For speed alone, and so off with `--no-optimize`.
pub const SPEEDUPS: &[Rule<Runtime>] = rules! {
    residual_norms::block_skip_layer_norm_fusion(runtime),
    blocked_layout::affine_as_batch_norm(runtime) for Add | Sub | Mul | Div,
    blocked_layout::gate_the_filter(runtime),
    upsampling::upsample_once(runtime) for ConvTranspose,
    quantized::dequantize_once_for_gelu,
    quantized::keep_max_pool_in_floats,
};

/// Choose among the ways to write a window, an index or a size.
pub const CANONICALIZATIONS: &[Rule<Runtime>] = rules! {
    convolutions::plain_convolution,
    convolutions::plain_transposed_convolution,
    pools::pool_without_padding,
    pools::pad_uneven_pool,
    pools::count_padding,
    pools::maximum_as_pool,
    pads::plain_pad,
    resizes::resize_line_as_image,
    resizes::crop_scaled_size,
    empty_inputs::pad_empty_sequences for LSTM | GRU,
    empty_inputs::pad_empty_attention,
    empty_inputs::normalize_empty_maps_as_no_batch,
    gathers::indices_from_front for Gather | GatherElements | GatherND | ScatterElements | ScatterND,
    fusions::block_attention_transpose_fusion,
    fusions::repeat_shared_sigmoid,
    fusions::block_integer_square_fusion,
    run_time_sizes::count_for_size,
    run_time_sizes::divide_sizes_exactly for Div,
    nms::select_by_positive_scores,
    loops::hide_entry_sizes,
};

/// Steer round faults of the runtime's optimiser and kernels. They run to a fixpoint together with the decompositions,
/// and so see the nodes that the file will have.
pub const WORKAROUNDS: &[Rule<Runtime>] = rules! {
    common_ops::decompose_rare_op for Sum | Xor | Selu | Celu | Softsign | Sign,
    common_ops::fuse_hard_swish(runtime),
    common_ops::block_hard_swish_fusion,
    common_ops::or_by_and,
    control_flow::branch_as_loops,
    optimizer_faults::negate_integer_reciprocal,
    optimizer_faults::keep_axes_of_reciprocal,
    optimizer_faults::fuse_reciprocal_early,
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
    optimizer_faults::block_fused_matmul,
    optimizer_faults::block_shared_product_fusion,
    optimizer_faults::block_pad_pool_fusion(runtime),
    quantized::int8_to_uint8(runtime),
    quantized::block_qdq_fusion(runtime),
    quantized::block_dequantize_fusion for Clip | AveragePool,
    quantized::block_integer_pool for MaxPool | AveragePool | GlobalMaxPool,
    quantized::block_dequantize_propagation for MaxPool | Reshape | Slice | Squeeze | Transpose | Unsqueeze,
    arithmetic::divide_by_one_for_zero for Div | Mod,
    scatters::widen_half_scatter,
    scatters::reduce_in_rounds,
    scatters::scatter_by_coordinates,
    arithmetic::widen_dft,
    convolutions::pad_channels_of_threes for Conv,
    convolutions::pad_both_ends,
    pads::crop_by_slice,
    pools::pad_map_to_window for MaxPool,
    pools::pool_volumes_as_one for MaxPool | AveragePool | GlobalMaxPool | GlobalAveragePool,
    casts::compare_for_bool,
    skipped_casts::keep_narrowing_cast,
    gathers::gather_by_slices,
    gathers::pick_column_by_slice,
    fusions::block_gelu_fusion,
    fusions::block_norm_fusion,
    broadcasts::add_axes_of_one_number for Add | Sub | Mul | Div | Pow,
    slices::start_within_axis,
    arithmetic::less_as_greater,
    fusions::block_broadcast_residual_fusion,
    pads::pad_batch_by_concat,
    slices::join_distinct_parts,
    scatters::align_scatter_indices,
    scatters::lengthen_scatter_data,
    fusions::block_false_softplus_fusion,
    run_time_sizes::sum_with_a_zero,
};

/// Other forms for kernels that end the process on an empty input, where one is to be expected.
pub const EMPTY_INPUTS: &[Rule<Emptiness>] = rules! { empty_inputs::pad_empty_rows(emptiness), };

/// Narrower integer types, where the values are known to fit.
pub const NARROWINGS: &[Rule<ValueRanges>] = rules! {
    narrow_integers::narrow_integer_op(ranges),
    narrow_integers::compare_input_in_floats(ranges) for Equal | Less | Greater | LessOrEqual | GreaterOrEqual,
};

/// What any other rule would undo or see through, and so comes after the casts.
pub const FIXUPS: &[Rule<Runtime>] = rules! {
    casts::wrap_before_cast,
    skipped_casts::keep_rounding_to_half for Equal | Less | Greater | LessOrEqual | GreaterOrEqual | Floor | Ceil | Round | Sign | IsInf,
    broadcasts::broadcast_choices for Where | Equal | Greater | LessOrEqual | GreaterOrEqual,
    empty_inputs::reduce_axes_from_front for ArgMax | ArgMin | ReduceSum | ReduceMean | ReduceProd | ReduceMax | ReduceMin | ReduceL1 | ReduceL2 | ReduceLogSumExp | ReduceSumSquare,
    broadcasts::broadcast_remainder for Mod,
    casts::cast_like_int64,
    control_flow::list_captures,
    loops::copy_loop_results for Loop,
    loops::compute_empty_entries for Loop,
    loops::count_in_a_scalar for Gather | Unsqueeze | Add | Sub | Mul | Div | Equal | Less | Greater | Cast,
};
