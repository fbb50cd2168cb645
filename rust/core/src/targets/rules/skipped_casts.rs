//! Keeps the roundings that ONNX Runtime would skip. It joins casts that follow each other, and it keeps float16 in
//! float32 from one op to the next.

use super::optimizer_faults::seen;
use crate::rewrite::prelude::*;

/// Rounds to float16 and casts back to float32, before an op that shows the rounding.
///
/// The optimiser drops a cast to half precision only together with a cast that it has added itself.
pub fn keep_rounding_to_half(node: NodeRef) -> Planned {
    let is_rounded = |operand: Val| seen(operand).is_made_by(Cast) || arithmetic_of(operand).is_some();
    let is_half = |operand: &Val| operand.dtype() == DType::F16;
    require(node.operands().filter(is_half).any(is_rounded), "no operand is rounded to half precision")?;
    plan(move || {
        let rounded = |operand| arithmetic_of(operand).map_or(operand, |step| in_float32(&step, step.operands()));
        Ok(in_float32(&node, node.operands().map(rounded)))
    })
}

fn arithmetic_of(val: Val) -> Option<NodeRef> {
    seen(val).producer().filter(|node| matches!(node.op, Add | Sub | Mul | Div))
}

fn in_float32<'g>(node: &NodeRef<'g>, operands: impl Iterator<Item = Val<'g>>) -> Val<'g> {
    node.rebuild(operands.map(|operand| operand.cast(DType::F32))).emit().cast(node.result().dtype())
}

/// Goes from a narrowed number to bool by a comparison, and from a narrowed float to a small integer by int64.
pub fn keep_narrowing_cast(second: Cast) -> Planned {
    let x = second.x();
    let from = seen(x).made_by::<Cast>().ok_or(Skip("the input is not a cast"))?.x().dtype();
    let to = second.result().dtype();
    let is_narrowed =
        if from.is_float() == x.dtype().is_float() { x.dtype().bits() < from.bits() } else { from.is_float() };
    require(is_narrowed && x.dtype() != DType::Bool, "the first cast changes no answer")?;
    if to == DType::Bool {
        return plan(move || Ok(!x.equal(0)));
    }
    require(x.dtype().is_float() && to.is_integer() && to.bits() < 32, "the two casts are not joined")?;
    plan(move || Ok(x.cast(DType::I64).cast(to)))
}
