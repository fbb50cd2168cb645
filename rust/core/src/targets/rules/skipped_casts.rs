//! Keeps the roundings that ONNX Runtime would skip. It joins casts that follow each other, and it keeps float16 in
//! float32 from one op to the next.

use super::optimizer_faults::seen;
use crate::rewrite::prelude::*;

/// Casts back to float32 before an op that shows the rounding to float16.
///
/// The optimiser drops a cast to half precision only together with a cast back that it has added itself.
pub fn keep_rounding_to_half(node: NodeRef) -> Planned {
    let is_rounded = |operand: Val| operand.dtype() == DType::F16 && seen(operand).is_made_by(Cast);
    require(node.operands().any(is_rounded), "no operand is cast to half precision")?;
    plan(move || {
        Ok(node.rebuild(node.operands().map(|operand| operand.cast(DType::F32))).emit().cast(node.result().dtype()))
    })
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
