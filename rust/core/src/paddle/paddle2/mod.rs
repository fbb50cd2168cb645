//! Reads the `ProgramDesc` of Paddle 1 and 2 into the ops that Paddle 3's JSON gives.
//!
//! There, ops name their operands by slot and write to variables, as often as they like. Here, each write defines a
//! new value, and operands have the positions that the lowerings expect.

mod call;
mod control_flow;
mod harmless;
mod messages;
mod names;
mod quantized;
mod rewritten;
mod saved;
mod sequences;
mod table;
mod translator;
mod values;

use prost::bytes::Bytes;

use super::{Program, validate};
use crate::problem::Result;

/// A `ProgramDesc` starts with its first block: a tag, a length, the index 0 and the tag of its parent.
pub fn is_paddle2(bytes: &[u8]) -> bool {
    let [0x0A, rest @ ..] = bytes else { return false };
    let mut rest = rest;
    prost::decode_length_delimiter(&mut rest).is_ok() && rest.starts_with(&[0x08, 0x00, 0x10])
}

pub fn parse(bytes: Bytes) -> Result<Program<'static>> {
    let saved = saved::decode(bytes)?;
    let (mut body, warnings) = translator::translate(&saved)?;
    names::make_distinct(&mut body);
    let op_count = validate::number_and_check(&mut body)?;
    Ok(Program { body, op_count, warnings })
}
