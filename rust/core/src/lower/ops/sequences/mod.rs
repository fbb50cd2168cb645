//! Recurrent layers, attention and signals.

mod attention;
mod complex;
mod complex_parts;
mod decoding;
mod fourier;
mod frames;
mod fused_layers;
mod legacy;
mod recurrent;

pub use complex_parts::complex_lowering;

use crate::lower::prelude::*;

pub const FAMILIES: Families = &[
    ("Sequences and attention", recurrent::OPS),
    ("Sequences and attention", attention::OPS),
    ("Sequences and attention", fused_layers::OPS),
    ("Sequences and attention", decoding::OPS),
    ("Signals", frames::OPS),
    ("Signals", fourier::OPS),
    ("Signals", complex::OPS),
    ("Paddle 1 and 2", legacy::OPS),
];
