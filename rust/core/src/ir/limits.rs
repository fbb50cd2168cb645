//! Bounds on the input, far above real models, so that no file can exhaust memory, time or the stack.

use crate::problem::{Code, Problem, Result};

pub const GRAPH_FILE_BYTES: u64 = 1 << 30;
pub const OPS: u64 = 2_000_000;
pub const RANK: u64 = 16;
/// Branches and loops inside one another.
pub const NESTING: u64 = 16;
/// The elements of one tensor. Products of such sizes with an element's width stay inside 64 bits.
pub const ELEMENTS: u64 = 1 << 48;
/// A kernel size, stride, dilation or pad.
pub const WINDOW: u64 = 1 << 24;
/// The elements of one constant that a lowering generates, such as an averaging matrix.
pub const GENERATED_ELEMENTS: u64 = 1 << 24;
/// The pieces that one op is cut into or built from: the results of a split, the steps of an unrolled loop.
pub const PIECES: u64 = 1 << 16;
/// The elements of all constants, counting each time that one is computed.
pub const CONSTANT_ELEMENTS: u64 = 1 << 25;

/// The ONNX values made for a model, dead ones too, and likewise the ops lowered, with each loop's body repeated until
/// its shapes are stable. It grows with the model, so that a small file cannot ask for much work.
pub fn work(ops: usize) -> u64 {
    (400_000 + 64 * ops as u64).min(16_000_000)
}

/// Passes `count` on as a length if it is within `limit`.
pub fn within(count: impl TryInto<u64> + Copy + std::fmt::Display, limit: u64, what: &str) -> Result<usize> {
    match count.try_into() {
        Ok(length) if length <= limit => Ok(length as usize),
        _ => Err(Problem::new(Code::PastLimit, format!("{what} is {count}; the limit is 0 to {limit}"))),
    }
}
