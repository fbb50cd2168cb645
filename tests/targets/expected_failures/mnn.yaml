# The op cases that fail, under words from the limit that `p2o targets` gives for them.
"integers in 32 bits":
  - arithmetic-clip_int
  - arithmetic-divisions_large
  - arithmetic-large_extremes
  - assignments-other_types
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
"NaN, infinities, -0.0 and tiny numbers":
  - activations_and_norms-prelu
  - activations_and_norms-quantizers
  - activations_and_norms-relu_after_a_quantizer
  - activations_and_norms-yolo_box
  - arithmetic-atan2
  - arithmetic-clip
  - arithmetic-copysign
  - arithmetic-divisions_special
  - arithmetic-heaviside
  - arithmetic-special
  - comparisons-floats
  - comparisons-isclose
  - comparisons-kinds
  - comparisons-logical_numbers
  - counting-searchsorted
  - digits-equal
  - elementary-logarithms_special
  - elementary-roundings
  - lengths_and_angles-angle
  - lengths_and_angles-magnitude
  - long_rows-search
  - long_rows-search_by_rows
  - masked_rows-before_an_axis_of_one
  - masked_rows-float64
  - masked_rows-logarithm_of_zero
  - masked_rows-mask_as_a_weight
  - masked_rows-mask_as_an_input
  - masked_rows-scalar_kernel
  - masked_rows-softmax
  - nan_in_order-extremes
  - nan_in_order-logcumsumexp
  - nan_in_order-logcumsumexp_past_infinity
  - nan_in_order-messages
  - nan_in_order-sorts
  - nan_in_order-sorts_float64
  - pools-maximum_of_masked
  - pools-position_sensitive
  - pools-uneven_average
  - relu-float64
  - relu-from_a_branch
  - relu-of_a_diverged_channel
  - relu-of_a_negative_variance
  - relu-of_an_input
  - relu-two_layers
  - resampling-antialias
  - resampling-beside_a_gap
  - resampling-far_grid
  - rnn-lstm_with_gaps
  - scatters-put_extremes_of_nan
  - window_wholly_past_the_input-max
  - zero_signs-added_to_zeros
  - zero_signs-flow_angle
  - zero_signs-lone_term
  - zero_signs-scaled
  - zero_signs-scaled_twice
  - zero_signs-summed
"coarse `Tanh`":
  - elementary-near_zero
"logarithm may fall":
  - digits-whole_logarithms
  - elementary-whole_logarithms
"resize to thousands":
  - resampling-long_line
  - resampling-spectrogram
  - resampling-stretched
  - resampling-tall_image
  - resampling-wide_image
"orders equal scores":
  - multiclass_nms-regions_tied
  - multiclass_nms-ties
  - polygon_nms-ties
"empty, inverted or about a pixel thin":
  - multiclass_nms-improper
  - multiclass_nms-improper_pixels
  - polygon_nms-any_overlap
"where an NMS finds nothing":
  - multiclass_nms-none_kept
  - multiclass_nms-one_image_with_nothing
  - polygon_nms-no_candidates
"skip a rounding to float16":
  - narrowed-half_to_byte
  - narrowed-half_to_truth
  - narrowed-logarithm_of_halves
"one narrowed float64":
  - narrowed-single_to_short
