# The op cases that fail, under words from the limit that `p2o targets` gives for them.
"integers in 32 bits":
  - arithmetic-clip_int
  - arithmetic-divisions_large
  - arithmetic-large_extremes
  - assignments-other_types
  - bits-integers
  - bits-inverted
  - bits-shifts_int32
  - bits-shifts_int64
  - comparisons-integers
  - digits-floor_divide
  - digits-int32_sum
  - digits-integer_mean
  - digits-integer_powers
  - digits-integer_products
  - digits-integer_sums
  - elementary-roundings_int
  - order-topk_int
  - reductions-large
  - reductions-large_sum
  - scans-cumsum_int
  - series-full
"float64 in float32":
  - digits-equal_float64
  - digits-label_smooth
  - digits-nms_float64
  - resizes-bilinear_float16
"NaN and infinities":
  - activations_and_norms-quantizers
  - activations_and_norms-relu_after_a_quantizer
  - arithmetic-clip
  - arithmetic-divisions_special
  - arithmetic-special
  - elementary-logarithms_special
  - masked_rows-before_an_axis_of_one
  - masked_rows-float64
  - masked_rows-mask_as_an_input
  - masked_rows-scalar_kernel
  - masked_rows-softmax
  - nan_in_order-extremes
  - nan_in_order-logcumsumexp_past_infinity
  - nan_in_order-sorts_float64
  - nothing-mean_of_selected
  - pools-lp_float64
  - relu-after_an_infinity
  - relu-float64
  - relu-from_a_branch
  - relu-of_a_diverged_channel
  - relu-of_a_negative_variance
  - relu-of_a_quotient
  - relu-of_a_root
  - relu-of_an_input
  - relu-past_a_residual
  - relu-two_layers
  - resampling-beside_a_gap
  - resampling-far_grid
"logarithm may fall":
  - elementary-whole_logarithms
"orders equal scores":
  - multiclass_nms-regions_tied
  - multiclass_nms-ties
  - polygon_nms-any_overlap
  - polygon_nms-ties
"turns out to be empty":
  - counting-bincount_empty
  - multiclass_nms-none_kept
  - polygon_nms-no_candidates
"skip a rounding to float16":
  - narrowed-half_to_byte
  - narrowed-half_to_truth
  - narrowed-logarithm_of_halves
