//! Does the broadcasting that a runtime gets wrong.

use crate::ir::sizes::broadcast_together;
use crate::rewrite::prelude::*;

/// Unsqueezes an operand to the rank that a stored number would broadcast it to.
///
/// A runtime may take a tensor of one element for a scalar, and lose the axes that it adds.
pub fn add_axes_of_one_number(node: Binary) -> Planned {
    let rank = |val: Val| val.rank().unwrap_or(0);
    let adds_axes = |&[x, number]: &[Val; 2]| number.is_single() && x.rank().is_ok_and(|x_rank| x_rank < rank(number));
    let found = [[node.a(), node.b()], [node.b(), node.a()]].into_iter().find(adds_axes);
    let [x, number] = found.filter(|[_, number]| number.is_stored()).ok_or(Skip("no stored number adds axes"))?;
    plan(move || {
        let widened = x.unsqueeze(&Vec::from_iter(0..(rank(number) - rank(x)) as i64));
        Ok(node.rebuild(node.operands().map(|operand| if operand == x { widened } else { operand })).emit())
    })
}

fn with_operands_in_full<'g>(node: NodeRef<'g>, is_left_alone: fn(Val) -> bool) -> Planned<'g> {
    let shape = node.result().ty().shape;
    let is_short = move |operand: Val| !is_left_alone(operand) && operand.ty().shape != shape;
    require(node.result().rank().is_ok() && node.operands().any(&is_short), "nothing is broadcast")?;
    plan(move || {
        let full = broadcast_together(&Vec::from_iter(node.operands()))?;
        let operands = node.operands().zip(full).map(|(operand, full)| if is_short(operand) { full } else { operand });
        Ok(node.rebuild(operands).typed([node.result().ty()]).emit())
    })
}

/// Expands the operands of a choice or a comparison to the shape of its result.
pub fn broadcast_choices(node: NodeRef) -> Planned {
    with_operands_in_full(node, |val| val.is_single())
}

/// Expands the operands of a remainder of floats to the shape of its result.
pub fn broadcast_remainder(node: NodeRef) -> Planned {
    require(node.x().dtype().is_float(), "it is of integers")?;
    with_operands_in_full(node, |_| false)
}
