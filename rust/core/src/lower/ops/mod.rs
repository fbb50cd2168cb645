//! One file for each family of ops. Adding an op takes a function and a row there, and a line in `tests/ops`.

mod arrays;
mod constants;
mod derivatives;
mod detection;
mod lod;
mod math;
mod sequences;
mod structure;
mod tensors;
mod windows;

pub(super) use sequences::complex_lowering;

use super::row::Families;

const BASIC: Families = &[
    ("Graph structure", structure::OPS),
    ("Control flow", structure::CONTROL_FLOW),
    ("Control flow", arrays::OPS),
    ("Shapes and constants", constants::OPS),
];

pub use detection::fixed::lowering as fixed_size_lowering;

pub const ALL: &[Families] = &[
    BASIC,
    tensors::FAMILIES,
    math::FAMILIES,
    windows::FAMILIES,
    detection::FAMILIES,
    sequences::FAMILIES,
    lod::FAMILIES,
    derivatives::FAMILIES,
];
