//! Paddle's NMS in ops of fixed sizes, for accelerators.
//!
//! A list is the candidates of one class in one image. Indices are int32 throughout, since some GPU runtimes take int64
//! only as the indices of a gather.

mod greedy;
mod lists;
mod matrix;

use crate::lower::op::Lowering;
use crate::lower::prelude::*;
use crate::lower::row::call;

/// What stands in for an op's usual lowering.
pub fn lowering(name: &str) -> Option<Lowering> {
    match name {
        "multiclass_nms3" => Some(|op| call(op, greedy::multiclass_nms)),
        "matrix_nms" => Some(|op| call(op, matrix::matrix_nms)),
        "generate_proposals" => Some(|_| Err(two_stages())),
        "nms" => Some(|op| call(op, greedy::nms)),
        _ => None,
    }
}

fn two_stages() -> Problem {
    Problem::unsupported("a two-stage detector's proposals have no form of a fixed size")
        .help("convert it for the default target, without --fixed-nms")
}
