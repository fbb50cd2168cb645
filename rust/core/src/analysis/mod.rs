//! What can be learnt about a graph without changing it. Each analysis returns a value.

mod affine;
mod duplicates;
pub mod filters;
pub mod inspect;
mod sensitivity;

pub use affine::Affine;
pub use duplicates::Duplicates;
pub use sensitivity::{NearZeroError, Sensitivity};
