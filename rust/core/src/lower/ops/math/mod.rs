//! Ops that compute on elements: arithmetic, activations, reductions, products, norms.

use super::Families;

pub const FAMILIES: Families = &[];
