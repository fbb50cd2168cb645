//! Finds where to cut a detector for `--no-nms`.

use super::aliases::Aliases;
use crate::paddle::{Block, Id, Op};
use crate::problem::{Code, Problem, Result};

/// Whether a Paddle op of this name is a suppression that `--no-nms` cuts off.
pub fn is_final_nms(op: &str) -> bool {
    matches!(op, "multiclass_nms3" | "matrix_nms")
}

/// The boxes and the scores that the model's one NMS gets, each with the position of the op that last writes it.
pub fn find(body: &Block, aliases: &Aliases) -> Result<[(usize, Id); 2]> {
    let refusal = |why: &str| {
        Problem::new(Code::BadOption, format!("--no-nms needs a detector that ends in one NMS, and this model {why}"))
            .help("leave the option out, or choose where to cut with --outputs; `p2o inspect --values` lists the names")
    };
    let mut all: Vec<&Op> = Vec::new();
    body.walk(&mut |op| {
        all.extend((is_final_nms(op.name()) || matches!(op.name(), "nms" | "generate_proposals")).then_some(op))
    });
    let position = match all[..] {
        [] => return Err(refusal("has none")),
        [only] if is_final_nms(only.name()) => body.ops.iter().position(|op| op.index == only.index),
        [only] => return Err(refusal(&format!("has only a `{}`, which takes no scores by class", only.name()))),
        _ => return Err(refusal(&format!("suppresses boxes in {} places, as a two-stage detector does", all.len()))),
    };
    let position = position.ok_or_else(|| refusal("has its NMS inside a branch or loop"))?;
    let written = |operand: usize| {
        let variable = aliases.variable(*body.ops[position].operands.get(operand)?);
        let writes = |op: &Op| {
            op.results.iter().any(|result| aliases.variable(result.id) == variable)
                || aliases.changed_within(op).contains(&variable)
        };
        Some((body.ops[..position].iter().rposition(writes)?, variable))
    };
    written(0).zip(written(1)).map(Into::into).ok_or_else(|| Problem::operand("the NMS lacks its boxes or its scores"))
}
