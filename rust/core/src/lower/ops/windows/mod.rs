//! Pools, convolutions and padding, on the geometry of the `window` module.

mod bins;
mod conv;
mod pad;
mod pool;
mod settings;
mod sliding;

pub use sliding::from_lowest_float32;

use crate::lower::prelude::*;

pub const FAMILIES: Families = &[("Windows", conv::OPS), ("Windows", pool::OPS), ("Windows", pad::OPS)];
