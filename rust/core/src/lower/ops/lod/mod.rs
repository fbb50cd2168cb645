//! Paddle 1's ops on ragged (LoD) batches. The reader of the older format gives each one the lengths as an operand.

mod batch;
mod clicks;
mod layers;
mod rows;
mod steps;

pub use batch::{Batch, RAGGED, lod_operands};

use crate::lower::prelude::*;

pub const FAMILIES: Families = &[
    ("Paddle 1 and 2", rows::OPS),
    ("Paddle 1 and 2", layers::OPS),
    ("Paddle 1 and 2", steps::OPS),
    ("Paddle 1 and 2", clicks::OPS),
];
