//! Ops that make, move, index and resample tensors.

mod copies;
mod diagonals;
mod gathers;
mod grids;
mod joins;
mod legacy;
mod messages;
mod operands;
mod patches;
mod reshapes;
mod resize;
mod scatters;
mod series;
mod set_value;
mod shuffles;
mod slices;

use crate::lower::prelude::*;

pub const FAMILIES: Families = &[
    ("Shapes and constants", reshapes::OPS),
    ("Shapes and constants", joins::OPS),
    ("Shapes and constants", copies::OPS),
    ("Shapes and constants", diagonals::OPS),
    ("Shapes and constants", series::OPS),
    ("Indexing", slices::OPS),
    ("Indexing", gathers::OPS),
    ("Indexing", scatters::OPS),
    ("Indexing", set_value::OPS),
    ("Graph networks", messages::OPS),
    ("Resampling", resize::OPS),
    ("Resampling", grids::OPS),
    ("Resampling", shuffles::OPS),
    ("Resampling", patches::OPS),
    ("Paddle 1 and 2", legacy::OPS),
];
