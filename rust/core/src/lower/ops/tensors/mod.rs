//! Ops that make, move, index and resample tensors.

use super::Families;

pub const FAMILIES: Families = &[];
