//! Integers for a float model, from what its tensors held on real inputs.
//!
//! `steps` finds the nodes that have an integer kernel, `costs` chooses those that are faster with their conversions
//! counted, `layout` gives each tensor its scale, and `rules` rewrites the nodes.

mod clipping;
mod costs;
mod layout;
mod min_cut;
pub mod rules;
mod steps;

pub use layout::IntegerLayout;
pub use steps::watch_activations;
