//! The ops that `paddle.grad` adds to a forward pass, as physics-informed networks use it.
//!
//! Only first derivatives are written out. A `_double_grad` op is the derivative of its `_grad` op, and a
//! `_triple_grad` op that of the `_double_grad`, so `reverse.rs` works those out from the nodes. It also serves the ops
//! that are linear in each operand, whose ordinary lowering says all there is to know.

mod arithmetic;
mod elementwise;
mod moves;
mod node_slopes;
mod orders;
mod reductions;
mod reverse;

use crate::lower::prelude::*;

const FAMILY: &str = "Derivatives";

pub const FAMILIES: Families =
    &[(FAMILY, elementwise::OPS), (FAMILY, arithmetic::OPS), (FAMILY, reductions::OPS), (FAMILY, moves::OPS)];
