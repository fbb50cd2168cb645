//! `--int8`: a model that Paddle quantised, in the form that a reader computes in integers.
//!
//! Paddle rounds a tensor wherever a layer reads or writes it, often several times over, and leaves biases and batch
//! norms in floats. An integer kernel needs one grid for its input, its weights and its result. So the grids are lifted
//! out of the graph, the batch norms are folded, and then each tensor gets one grid, with the narrowest of its ranges.

pub(super) mod lifting;
pub(super) mod placing;
pub(super) mod ranges;

pub use ranges::Levels;
