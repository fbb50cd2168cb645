# The op cases that fail, under words from the limit that `p2o targets` gives for them.
"NaN and infinities":
  - activations-logit
  - activations_and_norms-yolo_box
  - arithmetic-clip
  - arithmetic-elementwise_pow
  - arithmetic-special
  - elementary-roots_of_zero
  - pools-maximum_of_masked
  - pools-uneven_average
  - relu-of_a_diverged_channel
  - relu-of_a_negative_variance
  - relu-of_a_quotient
  - relu-of_a_root
  - relu-of_an_input
  - relu-past_a_residual
  - resampling-antialias
  - resampling-far_grid
"an output that is a constant":
  - prior_box-flipped
  - prior_box-one_step_of_zero
  - prior_box-plain
  - prior_box-squares_first
  - prior_box-steps
"written as many slices":
  - resizes-nearest_by_corners
  - resizes-nearest_on_edges
  - resizes-nearest_volume
  - resizes-trilinear
  - resizes-trilinear_last
"resize to thousands":
  - resampling-long_line
  - resampling-long_line_by_corners
  - resampling-spectrogram
  - resampling-stretched
  - resampling-tall_image
  - resampling-wide_image
"mean is far beyond its spread":
  - activations_and_norms-constant_groups
  - activations_and_norms-constant_instances
