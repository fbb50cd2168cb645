//! Pools, convolutions and padding, on the geometry of the `window` module.

mod bins;
mod conv;
mod pad;
mod pool;
mod settings;
mod sliding;

use super::Families;

pub const FAMILIES: Families = &[("Windows", conv::OPS), ("Windows", pool::OPS), ("Windows", pad::OPS)];
