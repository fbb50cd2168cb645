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

/// Expands the operands of a choice or a comparison to the shape of its result.
pub fn broadcast_choices(node: NodeRef) -> Planned {
    let shape = node.result().ty().shape;
    let is_short = move |operand: Val| !operand.is_single() && operand.ty().shape != shape;
    require(node.result().rank().is_ok() && node.operands().any(&is_short), "nothing is broadcast")?;
    plan(move || {
        let full = broadcast_together(&Vec::from_iter(node.operands()))?;
        let operands = node.operands().zip(full).map(|(operand, full)| if is_short(operand) { full } else { operand });
        Ok(node.rebuild(operands).typed([node.result().ty()]).emit())
    })
}

/// Broadcasts the dividend of a remainder of floats, by taking zeros of the divisor's shape from it.
pub fn broadcast_remainder(node: NodeRef) -> Planned {
    require(node.x().dtype().is_float(), "it is of integers")?;
    let shape = node.result().ty().shape;
    require(shape.is_some() && node.x().ty().shape != shape, "nothing is broadcast")?;
    plan(move || {
        // A runtime may drop an `Expand` here as needless.
        let divisor = node.arg(1);
        let zeros = divisor.less(divisor).cast(divisor.dtype());
        Ok(node.rebuild([node.x() - zeros, divisor]).typed([node.result().ty()]).emit())
    })
}
