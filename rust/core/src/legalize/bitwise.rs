//! Bitwise ops before opset 18, where one operand is a mask: arithmetic on the other's lowest bit does then.

use super::runtime::Runtime;
use crate::rewrite::prelude::*;

/// Writes a bitwise op with a mask as arithmetic.
pub fn decompose_bitwise_mask<'g>(node: Binary<'g>, runtime: &Runtime) -> Planned<'g> {
    runtime.require_unsupported(&node)?;
    let inverted = |mask: Val<'g>| {
        mask.made_by::<Sub>().filter(|sub| sub.a().as_int() == Some(-1) && holds_bits(sub.b())).map(|sub| sub.b())
    };
    let found = node.each_order().find(|&[_, mask]| inverted(mask).is_some() || holds_bits(mask));
    let [x, mask] = found.ok_or(Skip("neither operand is made of bools"))?;
    plan(move || {
        let both = inverted(mask).map_or_else(|| x.with(Mod, 2) * mask, |bits| x - x.with(Mod, 2) * bits);
        Ok(match node.op {
            BitwiseAnd => both,
            BitwiseOr => x + (mask - both),
            _ => (x - both) + (mask - both),
        })
    })
}

/// Whether each element is 0 or 1.
fn holds_bits(val: Val) -> bool {
    val.ancestors(|op| op.is(MOVES)).take(REACH).any(|source| {
        source.made_by::<Cast>().is_some_and(|cast| cast.x().dtype() == DType::Bool)
            || source.read().is_some_and(|known| known.floats().all(|bit| bit == 0.0 || bit == 1.0))
    })
}
