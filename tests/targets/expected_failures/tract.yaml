# The op cases that fail, under words from the limit that `p2o targets` gives for them.
"derivative of `mish`":
  - elementwise-activations
"far outside a map":
  - resampling-far_grid
"empty, inverted or about a pixel thin":
  - multiclass_nms-improper
  - multiclass_nms-improper_pixels
"in a right shift":
  - bits-shifts_int32
  - bits-shifts_int64
  - bits-shifts_int8
  - bits-shifts_uint8
"NaN and infinities":
  - activations_and_norms-quantizers
  - activations_and_norms-relu_after_a_quantizer
  - activations_and_norms-yolo_box
  - arithmetic-clip
  - arithmetic-special
  - masked_rows-before_an_axis_of_one
  - masked_rows-float64
  - masked_rows-mask_as_an_input
  - masked_rows-scalar_kernel
  - masked_rows-softmax
  - nan_in_order-extremes
  - nan_in_order-logcumsumexp_past_infinity
  - resampling-beside_a_gap
  - rnn-lstm_with_gaps
  - rnn-tanh_with_gaps
"large integers lose digits":
  - arithmetic-elementwise_pow_int
  - digits-int32_sum
  - digits-integer_powers
  - digits-integer_sums
  - reductions-large_sum
"turns out to be empty":
  - nothing-mean_of_selected
"sizes depend on the data":
  - counting-consecutive_counts_overwritten
  - if-other_shapes
  - scatters-index_put_mixed
