//! Blocks the fusions that a runtime gets wrong.

use crate::rewrite::pattern::{any, result_of, value};
use crate::rewrite::prelude::*;

/// Negates both sides of an `Erf`, which is odd. That breaks the pattern of a GELU.
pub fn block_gelu_fusion(erf: Erf) -> Planned {
    require(!erf.x().is_made_by(Neg) && !erf.x().is_stored(), "the input is negated already, or stored")?;
    plan(move || Ok(-(-erf.x()).apply(Erf)))
}

/// Puts a `Max` between attention and the transpose after it.
///
/// Where the axes that a transpose swaps are equally long, their sizes do not tell the runtime which is which.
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

/// Gives a SiLU a sigmoid of its own, since a runtime that fuses it may forget the sigmoid's other users.
pub fn repeat_shared_sigmoid(product: Mul) -> Planned {
    let silu = any("x") * any("x").apply(Sigmoid).named("gate");
    let found = silu.find(&product).filter(|found| found["gate"].uses() > 1);
    let x = found.ok_or(Skip("not a swish with a shared sigmoid"))?["x"];
    plan(move || Ok(x * x.apply(Sigmoid)))
}

/// Writes a square of integers as `x * (x - 1) + x`.
pub fn block_integer_square_fusion(product: Mul) -> Planned {
    let x = product.a();
    require(x == product.b() && x.dtype().is_integer(), "not a square of integers")?;
    plan(move || Ok(x * (x - 1) + x))
}

/// Writes the addition in `log(exp(x) + y)` as a `Sum`, which is part of no pattern.
pub fn block_false_softplus_fusion(log: Log) -> Planned {
    let lookalike = (result_of(Exp) + value("y", |y| y.as_float() != Some(1.0))).named("sum").apply(Log);
    let add = lookalike.find(&log).and_then(|found| found.node::<Add>("sum"));
    // A sum of nothing would be decomposed again.
    let add = add.filter(|add| add.result().ty().shape.is_none_or(|shape| !shape.contains(&Extent::Known(0))));
    let add = add.ok_or(Skip("not the logarithm of an exponential plus something other than 1"))?;
    plan(move || Ok(log.g.node(Sum, add.operands()).emit().apply(Log)))
}

/// Negates twice inside `sqrt(mean + epsilon)`, which is the heart of every norm that a runtime looks for.
pub fn block_norm_fusion(root: Sqrt) -> Planned {
    let deviation = (result_of(ReduceMean) + any("epsilon")).apply(Sqrt);
    deviation.find(&root).ok_or(Skip("not the root of a mean plus something"))?;
    plan(move || Ok((-(-root.x())).apply(Sqrt)))
}

/// Writes a sum that broadcasts a convolution's result as a difference.
pub fn block_broadcast_residual_fusion(add: Add) -> Planned {
    let is_false_residual =
        |&[map, other]: &[Val; 2]| map.is_made_by(Conv) && !other.is_stored() && map.ty().shape != other.ty().shape;
    let found = add.each_order().find(is_false_residual);
    let [map, other] = found.ok_or(Skip("not a convolution plus a computed tensor of another shape"))?;
    plan(move || Ok(map - -other))
}
