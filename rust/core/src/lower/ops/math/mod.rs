//! Ops that compute on elements: arithmetic, activations, reductions, products, norms.

mod activations;
mod arithmetic;
mod bitwise;
mod comparisons;
mod counting;
mod einsum;
mod elementary;
mod elimination;
mod legacy;
mod lengths;
mod losses;
mod masked_rows;
mod norms;
mod operands;
mod order;
mod products;
mod quantization;
mod random;
mod reductions;
mod scans;
mod search;
mod series;
mod special;
mod ties;
mod triangular;

pub use reductions::reduced_axes;

use crate::lower::prelude::*;

pub const FAMILIES: Families = &[
    ("Elementwise", arithmetic::OPS),
    ("Elementwise", elementary::OPS),
    ("Elementwise", special::OPS),
    ("Elementwise", comparisons::OPS),
    ("Elementwise", bitwise::OPS),
    ("Activations", activations::OPS),
    ("Reductions and order", reductions::OPS),
    ("Reductions and order", scans::OPS),
    ("Reductions and order", order::OPS),
    ("Reductions and order", counting::OPS),
    ("Products", products::OPS),
    ("Products", einsum::OPS),
    ("Products", elimination::OPS),
    ("Products", triangular::OPS),
    ("Norms and layers", norms::OPS),
    ("Norms and layers", lengths::OPS),
    ("Norms and layers", losses::OPS),
    ("Quantised models", quantization::OPS),
    ("Random", random::OPS),
    ("Paddle 1 and 2", legacy::OPS),
];
