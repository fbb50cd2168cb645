//! Keeps ONNX Runtime's optimiser from the rewrites that it gets wrong.

use std::collections::VecDeque;

use crate::graph::prelude::*;
use crate::legalize::padding::pad_by_concat;
use crate::legalize::{Fit, batch_norm};

pub fn negate_integer_reciprocal(div: Div) -> Planned {
    require(div.a().as_int() == Some(1), "the dividend is not the integer 1")?;
    plan(move || Ok(-(div.a() * -1 / div.b())))
}

/// The optimiser does not recognise a norm that adds the negated mean.
pub fn hide_norm_after_cast(scaling: Mul) -> Planned {
    let found = scaling.each_order().find_map(|[normalized, scale]| {
        let division = normalized.made_by::<Div>()?;
        let centring = division.a().made_by::<Sub>()?;
        let is_fused = centring.a().is_made_by(Cast) && centring.b().made_by::<ReduceMean>()?.x() == centring.a();
        is_fused.then_some((centring, division, scale))
    });
    let (centring, division, scale) = found.ok_or(Skip("not the scale of a norm after a cast"))?;
    plan(move || Ok((centring.a() + -centring.b()) / division.b() * scale))
}

pub fn scalar_norm_parameter(node: Binary) -> Planned {
    let is_normalized = |val: Val| val.made_by::<Div>().is_some_and(|div| div.b().is_made_by(Sqrt));
    let is_scaled = |val: Val| val.made_by::<Mul>().is_some_and(|mul| mul.operands().any(is_normalized));
    let found = node.each_order().find(|&[x, parameter]| {
        let is_single = parameter.is_stored() && parameter.fixed_shape().is_some_and(|shape| shape == [1]);
        is_single && (is_normalized(x) || is_scaled(x)) && x.rank().is_ok_and(|rank| rank > 0)
    });
    let [x, parameter] = found.ok_or(Skip("not a vector of one element after a norm"))?;
    plan(move || Ok(node.rebuild([x, parameter.squeeze(&[0])]).emit()))
}

/// The optimiser fuses the two even across a change of layout.
pub fn batch_norm_as_arithmetic(norm: BatchNormalization) -> Planned {
    let x = norm.x();
    let mut products = x.ancestors(|op| matches!(op, Reshape | Transpose)).take(3).filter_map(Val::made_by::<MatMul>);
    require(products.any(|product| product.b().is_stored()), "no product with a weight comes before")?;
    require(!x.is_made_by(MatMul) || x.rank().ok() != Some(2), "a product of matrices is fused rightly")?;
    plan(move || batch_norm(&norm))
}

/// A cubic resize has a kernel only for the last two axes, and a linear one also for the middle two. No `Transpose` is
/// moved through a `Flatten`.
pub fn shield_resize(resize: Resize) -> Planned {
    let x = resize.x();
    let changes = |axis| x.extent(axis).ok() != resize.result().extent(axis).ok();
    let is_harmful = |transpose: Transpose| match (resize.mode(), &transpose.perm()[..]) {
        (Mode::Linear, [0, 2, 3, 1]) => changes(3),
        (Mode::Linear, [0, 3, 1, 2]) => changes(1),
        (mode, _) => mode == Mode::Cubic,
    };
    require(transposes_above(x).any(is_harmful), "no transpose above would change the kernel")?;
    plan(move || {
        let shielded = resize.g.node(Flatten, [x]).axis(1).emit().reshape_to(&x.dims()?);
        Ok(resize.rebuild_on(shielded).typed([resize.result().ty()]).emit())
    })
}

/// The nearest `Transpose` nodes that the optimiser may move down as far as `val`.
fn transposes_above(val: Val) -> impl Iterator<Item = Transpose> {
    let mut waiting = VecDeque::from_iter(val.producer());
    let above = std::iter::from_fn(move || {
        let node: NodeRef = waiting.pop_front()?;
        if !matches!(node.op, Conv | ConvTranspose | Flatten | Gemm | MatMul | Shape | Transpose) {
            waiting.extend(node.operands().take(REACH).filter_map(Val::producer));
        }
        Some(node)
    });
    above.take(REACH).filter_map(|node| node.view())
}

/// The optimiser leaves a `Pad` of -0.0 alone, and a `Concat`.
pub fn shield_pad<'g>(pool: Pool<'g>, fit: &Fit) -> Planned<'g> {
    let is_zero = |pad: &Pad| pad.fill().is_none_or(|fill| fill.as_float().is_some_and(|fill| fill.to_bits() == 0));
    let pad = pool.x().made_by::<Pad>().filter(|pad| pad.mode() == Mode::Constant && is_zero(pad));
    let pad = pad.ok_or(Skip("the input is not padded with 0.0"))?;
    let (x, pads) = (pad.x(), pad.pads().as_ints().filter(|_| fit.opset < 11));
    plan(move || {
        let padded = match pads {
            Some(pads) => pad_by_concat(x, &pads, x.like(0.0))?,
            None => pad.rebuild([x, pad.pads(), x.like(-0.0)]).emit(),
        };
        Ok(pool.rebuild([padded]).emit_all(pool.outputs.len()))
    })
}
