//! Bitwise ops before opset 18, where one operand is a mask: arithmetic on the other's lowest bit does then.

use crate::graph::{NodeRef, Val};
use crate::tensor::DType;

/// Ops whose result holds only elements of their first input.
const MOVING: &[&str] = &["Expand", "Gather", "Reshape", "Slice", "Squeeze", "Tile", "Transpose", "Unsqueeze"];
const MOST_MOVES: usize = 16;

pub fn spell_out<'g>(node: &NodeRef<'g>) -> Option<Val<'g>> {
    node.both_orders().find_map(|[x, mask]| {
        let inverted = mask.made_by("Sub").filter(|sub| sub.arg(0).as_int() == Some(-1)).map(|sub| sub.arg(1));
        let both = match inverted {
            Some(bits) if holds_bits(bits) => x - x.with("Mod", 2) * bits,
            _ if holds_bits(mask) => x.with("Mod", 2) * mask,
            _ => return None,
        };
        Some(match &*node.op {
            "BitwiseAnd" => both,
            "BitwiseOr" => x + (mask - both),
            _ => (x - both) + (mask - both),
        })
    })
}

/// Whether each element is 0 or 1.
fn holds_bits(mut val: Val) -> bool {
    for _ in 0..MOST_MOVES {
        let Some(node) = val.producer().filter(|node| MOVING.contains(&&*node.op)) else { break };
        val = node.arg(0);
    }
    val.made_by("Cast").is_some_and(|cast| cast.arg(0).dtype() == DType::Bool)
        || val.as_ints().is_some_and(|known| known.iter().all(|bit| (0..=1).contains(bit)))
}
