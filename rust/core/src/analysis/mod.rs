//! What can be learnt about a graph without changing it. Each analysis returns a value.

mod affine;
mod duplicates;
mod emptiness;
pub mod filters;
pub mod inspect;
mod overshoot;
mod sensitivity;
mod size_names;
mod value_ranges;
pub mod zero_signs;

pub use affine::Affine;
pub use duplicates::Duplicates;
pub use emptiness::Emptiness;
pub use overshoot::Overshoot;
pub use sensitivity::{NearZeroError, Sensitivity};
pub use size_names::size_names;
pub use value_ranges::{ValueRange, ValueRanges, most_terms, searched_size, unquantized};
