//! Hides patterns from a reader that fuses them into something else.

use crate::rewrite::prelude::*;

/// `Erf` is odd, and a negation on each side breaks the pattern of a GELU.
pub fn block_gelu_fusion(erf: Erf) -> Planned {
    require(!erf.x().is_made_by(Neg) && !erf.x().is_stored(), "the input is negated already, or stored")?;
    plan(move || Ok(-(-erf.x()).apply(Erf)))
}

/// Where the axes that a transpose swaps are equally long, their sizes do not tell the reader which is which.
pub fn block_attention_transpose_fusion(transpose: Transpose) -> Planned {
    let product = transpose.x().made_by::<MatMul>().filter(|product| product.a().is_made_by(Softmax));
    let shape = product.ok_or(Skip("the input is not attention"))?.result().ty().shape.unwrap_or_default();
    require(
        (0..).zip(transpose.perm()).any(|(to, from)| {
            to != from as usize && shape[to].known().zip(shape[from as usize].known()).is_none_or(|(a, b)| a == b)
        }),
        "the swapped axes differ in size",
    )?;
    plan(move || Ok(transpose.rebuild_on(transpose.x().max(f64::NEG_INFINITY)).emit()))
}

/// A reader that fuses `x * sigmoid(x)` may forget the sigmoid's other users.
pub fn repeat_shared_sigmoid(product: Mul) -> Planned {
    let is_shared_gate =
        |&[x, gate]: &[Val; 2]| gate.made_by::<Sigmoid>().is_some_and(|own| own.x() == x) && gate.uses() > 1;
    let [x, _] = product.each_order().find(is_shared_gate).ok_or(Skip("not a swish with a shared sigmoid"))?;
    plan(move || Ok(x * x.apply(Sigmoid)))
}

pub fn block_integer_square_fusion(product: Mul) -> Planned {
    let x = product.a();
    require(x == product.b() && x.dtype().is_integer(), "not a square of integers")?;
    plan(move || Ok(x * (x - 1) + x))
}

/// A `Sum` is part of no pattern.
pub fn block_false_softplus_fusion(log: Log) -> Planned {
    let add = log.x().made_by::<Add>().filter(|add| add.operands().any(|term| term.is_made_by(Exp)));
    let add = add.filter(|add| add.operands().all(|term| term.as_float() != Some(1.0)));
    let add = add.ok_or(Skip("not the logarithm of an exponential plus something other than 1"))?;
    plan(move || Ok(log.g.node(Sum, add.operands()).emit().apply(Log)))
}

/// The root of a mean plus an epsilon is the heart of every norm that a reader looks for.
pub fn block_norm_fusion(root: Sqrt) -> Planned {
    let is_padded_mean =
        root.x().made_by::<Add>().is_some_and(|add| add.operands().any(|term| term.is_made_by(ReduceMean)));
    require(is_padded_mean, "not the root of a mean plus something")?;
    plan(move || Ok((-(-root.x())).apply(Sqrt)))
}

pub fn block_broadcast_residual_fusion(add: Add) -> Planned {
    let is_false_residual =
        |&[map, other]: &[Val; 2]| map.is_made_by(Conv) && !other.is_stored() && map.ty().shape != other.ty().shape;
    let found = add.each_order().find(is_false_residual);
    let [map, other] = found.ok_or(Skip("not a convolution plus a computed tensor of another shape"))?;
    plan(move || Ok(map - -other))
}
