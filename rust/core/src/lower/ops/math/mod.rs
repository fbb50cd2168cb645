//! Ops that compute on elements: arithmetic, activations, reductions, products, norms.

mod activations;
mod arithmetic;
mod comparisons;
mod elementary;
mod norms;
mod operands;
mod order;
mod products;
mod random;
mod reductions;

use super::Families;

pub const FAMILIES: Families = &[
    ("Elementwise", arithmetic::OPS),
    ("Elementwise", elementary::OPS),
    ("Elementwise", comparisons::OPS),
    ("Activations", activations::OPS),
    ("Reductions and order", reductions::OPS),
    ("Reductions and order", order::OPS),
    ("Products", products::OPS),
    ("Norms and layers", norms::OPS),
    ("Random", random::OPS),
];
