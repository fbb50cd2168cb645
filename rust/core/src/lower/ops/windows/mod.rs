//! Pools, convolutions and padding, on the geometry of the `window` module.

use super::Families;

pub const FAMILIES: Families = &[];
