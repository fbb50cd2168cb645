# The op cases that fail, under words from the limit that `p2o targets` gives for them.
# Only the sample has been gone through.
"gives no whole size":
  - resizes-bilinear_rounded_sizes
"resize of integers":
  - resizes-nearest_integers
"NaN and infinities":
  - arithmetic-elementwise_pow
  - resampling-antialias
