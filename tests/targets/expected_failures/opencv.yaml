# The op cases that fail, under words from the limit that `p2o targets` gives for them.
"integers saturate":
  - arithmetic-cast_int
  - bits-shifts_int32
"large integers and float64 in float32":
  - digits-int32_sum
  - digits-integer_powers
  - digits-integer_products
  - digits-integer_sums
  - resizes-bilinear_float16
"NaN, infinities and empty boxes":
  - activations_and_norms-relu_after_a_quantizer
  - activations_and_norms-yolo_box
  - arithmetic-clip
  - arithmetic-elementwise_pow
  - arithmetic-special
  - elementary-roundings
  - masked_rows-scalar_kernel
  - masked_rows-softmax
  - nan_in_order-extremes
  - nan_in_order-logcumsumexp_past_infinity
  - nms-improper
  - pools-empty_region
  - pools-positions_of_masked
  - relu-after_an_infinity
  - relu-of_a_diverged_channel
  - relu-of_a_negative_variance
  - relu-of_an_input
  - relu-two_layers
  - resampling-beside_a_gap
  - resampling-far_grid
  - rnn-relu_with_gaps
"coarse `Tanh`":
  - elementary-near_zero
"logarithm may fall":
  - elementary-whole_logarithms
"turns out to be empty":
  - nothing-mean_of_selected
"float64 `cholesky`":
  - triangles-cholesky_float64
