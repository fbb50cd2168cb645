//! Keeps ONNX Runtime's optimiser from the rewrites that it gets wrong.

use std::collections::VecDeque;

use super::common_ops::unfusable_sum;
use crate::ir::sizes::may_be_empty;
use crate::ir::tensor::normalize_axis;
use crate::legalize::padding::pad_by_concat;
use crate::legalize::{Runtime, batch_norm, clip};
use crate::rewrite::pattern::{any, result_of, stored, value};
use crate::rewrite::prelude::*;

/// Writes the integer `1 / b` as `-(-1 / b)`.
pub fn negate_integer_reciprocal(div: Div) -> Planned {
    require(div.a().dtype().is_integer() && is_stored_one(div.a()), "the dividend is not the integer 1")?;
    plan(move || Ok(-(div.a() * -1 / div.b())))
}

/// Moves the axes of the 1 in `1 / b` to the divisor.
pub fn keep_axes_of_reciprocal(div: Div) -> Planned {
    require(is_stored_one(div.a()), "the dividend is not 1")?;
    let added =
        div.a().rank().ok().zip(div.b().rank().ok()).map_or(0, |(dividend, other)| dividend.saturating_sub(other));
    require(added > 0, "the dividend adds no axis")?;
    plan(move || Ok(div.a().reshape(&[]) / div.b().unsqueeze(&Vec::from_iter(0..added as i64))))
}

/// Writes `1 / b * c` as `c / b`, where the optimiser will drop the node that gives `c`.
pub fn fuse_reciprocal_early(product: Mul) -> Planned {
    let found = product
        .each_order()
        .find_map(|[share, factor]| Some((share.made_by::<Div>().filter(|div| is_stored_one(div.a()))?, factor)));
    let (div, factor) =
        found.filter(|(div, _)| div.b().ty() == div.result().ty()).ok_or(Skip("no factor is a reciprocal"))?;
    require(seen(factor) != factor, "the other factor stays")?;
    plan(move || Ok(factor / div.b()))
}

fn is_stored_one(val: Val) -> bool {
    val.is_single() && val.read().is_some_and(|one| one.float_at(0) == 1.0)
}

/// Makes a matrix of a vector that is multiplied with a tensor which is transposed, or may be empty.
pub fn vector_as_matrix(product: MatMul) -> Planned {
    let a = product.a();
    let b = product.b();
    let is_misread = |vector: Val, other: Val| {
        vector.rank().ok() == Some(1)
            && other.rank().is_ok_and(|rank| rank > 1)
            && (may_be_empty(other) || transposes_above(other).next().is_some())
    };
    if is_misread(b, a) {
        return plan(move || Ok(a.matmul(b.unsqueeze(&[1])).squeeze(&[-1])));
    }
    require(is_misread(a, b), "no vector is misread")?;
    plan(move || Ok(a.unsqueeze(&[0]).matmul(b).squeeze(&[-2])))
}

/// Casts a gather's range to another type, past which the optimiser does not look.
pub fn block_range_gather_fusion(gather: Gather) -> Planned {
    let range = seen(gather.indices()).made_by::<Range>().ok_or(Skip("the indices are not a range"))?;
    let is_size = |bound: Val| {
        bound.contents().is_some_and(|elements| elements.iter().all(|&element| gather.g.symbols().is_size(element)))
    };
    require(!range.operands().all(is_size), "a slice with these bounds is the same")?;
    let other = if gather.indices().dtype() == DType::I64 { DType::I32 } else { DType::I64 };
    plan(move || Ok(gather.rebuild([gather.x(), gather.indices().cast(other)]).emit()))
}

/// Writes a `Clip` after a `Relu` as `Max` and `Min`.
pub fn clip_after_relu_as_extremes(node: Clip) -> Planned {
    let ends_below_zero = node.high().and_then(Val::as_float).is_some_and(|high| high < 0.0);
    let has_kernel = matches!(node.x().dtype(), DType::F32 | DType::F16 | DType::BF16);
    require(ends_below_zero || !has_kernel, "the two are fused rightly")?;
    let mut above = node.x().ancestors(|op| op.is(MOVES) || matches!(op, Add | Sub | Mul | Div)).take(REACH);
    require(above.any(|val| val.is_made_by(Relu)), "no Relu comes before")?;
    plan(move || Ok(clip(&node)))
}

/// Reshapes round an activation of one number, since no activation is recognised across a `Reshape`.
pub fn block_scalar_activation_fusion(node: Unary) -> Planned {
    let x = node.x();
    require(x.fixed_shape().is_some_and(|shape| matches!(shape[..], [] | [1])), "the input is not one number")?;
    require(seen(x).producer().is_some_and(|earlier| matches!(earlier.op, Mul | Div)), "the input is not scaled")?;
    plan(move || Ok(x.reshape(&[1, 1]).apply(node.op).reshape(&[1][..x.rank()?])))
}

/// Keeps a GELU whose `x * 0.5` has other users from being fused.
///
/// The optimiser does not take a `Sub` for the `Add` of the 1. Another user of `x` may be a second half, which it merges
/// with this one.
pub fn block_shared_gelu_fusion(product: Mul) -> Planned {
    let scaled = (value("x", |x| !x.is_stored()) * stored("factor")).named("half");
    let gelu = scaled * (result_of(Tanh) + any("one")).named("gate");
    let found = gelu.find_all(product.result(), seen).into_iter().next();
    let found = found.and_then(|found| Some((found["x"], found["half"], found.node::<Add>("gate")?)));
    let (x, half, gate) = found.ok_or(Skip("not the last product of a GELU"))?;
    require(half.uses() > 1 || x.uses() > 1 + reads(gate.result(), x, 8), "nothing else reads the half")?;
    plan(move || Ok(half * unfusable_sum(&gate)))
}

/// How often the arithmetic that ends in `val` reads `x`.
fn reads<'g>(val: Val<'g>, x: Val<'g>, depth: u32) -> u32 {
    match val.producer().filter(|node| depth > 0 && matches!(node.op, Add | Mul | Pow | Tanh)) {
        Some(node) if val != x => node.operands().map(|operand| reads(operand, x, depth - 1)).sum(),
        _ => u32::from(val == x),
    }
}

/// Empties an axis with a slice, before the `Expand` that would.
pub fn empty_by_slice(expand: Expand) -> Planned {
    let given = expand.x().ty().shape.unwrap_or_default();
    let wanted = expand.result().ty().shape.unwrap_or_default();
    let may_fold_to_zero = |size: Extent| !expand.g.symbols().is_positive(size) && has_unfolded_source(expand.sizes());
    let emptied = (1..).zip(given.iter().rev().zip(wanted.iter().rev())).filter(|&(_, (given, &wanted))| {
        given.known() == Some(1) && wanted.known().map_or_else(|| may_fold_to_zero(wanted), |size| size == 0)
    });
    let axes = Vec::from_iter(emptied.map(|(back, _)| -back));
    require(!axes.is_empty(), "no size of 1 becomes 0")?;
    plan(move || {
        let sizes = expand.sizes().elements()?;
        let mut x = expand.x();
        for axis in axes {
            x = x.slice(axis, 0, sizes[normalize_axis(axis, sizes.len())?]);
        }
        Ok(x.expand(expand.sizes()).assume_shape(wanted))
    })
}

/// Whether it comes from a node of stored operands. The optimiser folds every such node, and so knows more sizes.
fn has_unfolded_source(val: Val) -> bool {
    nodes_above(val, |_| true).any(|node| !node.op.is(RANDOM) && node.operands().all(Val::is_stored))
}

/// The value that the optimiser finds in this one's place, once it has dropped the nodes that change nothing.
pub(super) fn seen(val: Val) -> Val {
    let earlier = |val: &Val<'_>| {
        let node = val.producer()?;
        let neutral = match node.op {
            Identity => return Some(node.x().id()),
            Add | Sub => 0.0,
            Mul | Div => 1.0,
            _ => return None,
        };
        let is_neutral =
            |operand: Val| operand.read().is_some_and(|stored| stored.len() == 1 && stored.float_at(0) == neutral);
        node.each_order().find(|&[x, other]| x.ty() == val.ty() && is_neutral(other)).map(|[x, _]| x.id())
    };
    let g = val.graph();
    std::iter::successors(Some(val), |val| earlier(val).map(|id| g.val(id))).take(8).last().unwrap_or(val)
}

/// Writes a batch norm after a product as a scale and a shift.
///
/// The optimiser fuses the two even across a change of layout.
pub fn batch_norm_as_arithmetic(norm: BatchNormalization) -> Planned {
    let x = norm.x();
    let mut products = x.ancestors(|op| matches!(op, Reshape | Transpose)).take(3).filter_map(Val::made_by::<MatMul>);
    require(products.any(|product| product.b().is_stored()), "no product with a weight comes before")?;
    require(!x.is_made_by(MatMul) || x.rank().ok() != Some(2), "a product of matrices is fused rightly")?;
    plan(move || batch_norm(&norm))
}

/// Keeps a transpose from being moved through a resize.
///
/// A cubic resize has a kernel only for the last two axes, and a linear one also for the middle two. No `Transpose` is
/// moved through a `Flatten`.
pub fn block_transpose_resize_fusion(resize: Resize) -> Planned {
    let x = resize.x();
    let changes = |axis| x.extent(axis).ok() != resize.result().extent(axis).ok();
    let is_harmful = |transpose: Transpose| match (resize.mode(), &transpose.perm()[..]) {
        (Mode::Linear, [0, 2, 3, 1]) => changes(3),
        (Mode::Linear, [0, 3, 1, 2]) => changes(1),
        (mode, _) => mode == Mode::Cubic,
    };
    require(transposes_above(x).any(is_harmful), "no transpose above would change the kernel")?;
    plan(move || Ok(resize.rebuild_on(past_transposes(x)?).typed([resize.result().ty()]).emit()))
}

fn past_transposes(x: Val) -> Result<Val> {
    // A matrix is flat already, and would get no node.
    let deeper = if x.rank()? == 2 { x.unsqueeze(&[0]) } else { x };
    Ok(x.graph().node(Flatten, [deeper]).axis(1).emit().reshape_to(&x.dims()?))
}

/// Keeps a transpose from being moved through a cast into a product.
///
/// The optimiser swaps such a transpose with the cast after it, and only then finds that it cannot fuse it. It adds casts of
/// its own to a product in half precision.
pub fn block_transpose_matmul_fusion(product: MatMul) -> Planned {
    let ranks = product.a().rank().ok().zip(product.b().rank().ok());
    require(ranks.is_none_or(|(a, b)| a != b), "the factors have one rank")?;
    let is_cast = |factor: Val| !factor.is_stored() && (factor.dtype() == DType::F16 || seen(factor).is_made_by(Cast));
    require(product.operands().any(is_cast), "no factor is cast")?;
    let moves_batch = |transpose: Transpose| transpose.perm().len() > 2 && transpose.perm()[0] == 1;
    let is_fused = move |factor| is_cast(factor) && transposes_above(factor).any(moves_batch);
    require(product.operands().any(is_fused), "no transpose above moves the first axis back")?;
    plan(move || multiplied_past_transposes(&product, is_fused))
}

/// Keeps a sum of two products of matrices from being fused, if one of them has other users.
pub fn block_shared_product_fusion(sum: Add) -> Planned {
    let is_product = |term: Val| term.is_made_by(MatMul) && term.rank().ok() == Some(2);
    require(sum.operands().all(is_product), "a term is no product of matrices")?;
    require(sum.operands().any(|term| term.uses() > 1), "nothing else reads the products")?;
    plan(move || Ok(unfusable_sum(&sum)))
}

/// Keeps a transpose from being fused into a product in float64, or into a batch of sums that may have no terms.
pub fn block_fused_matmul(product: MatMul) -> Planned {
    let is_batch = product.operands().all(|factor| factor.rank().is_ok_and(|rank| rank > 2));
    let terms = [product.a().extent(-1), product.b().extent(-2)];
    let has_terms = terms.into_iter().flatten().any(|size| product.g.symbols().is_positive(size));
    let is_double = product.a().dtype() == DType::F64;
    require(is_double || (is_batch && !has_terms), "the fused kernel is right")?;
    let moves_last_axis = |transpose: Transpose| transpose.perm().last() != transpose.perm().iter().max();
    let is_fused = move |factor: Val| {
        if is_double {
            transposes_above(factor).next().is_some()
        } else {
            factor.made_by().is_some_and(moves_last_axis)
        }
    };
    require(product.operands().any(is_fused), "no factor is transposed")?;
    plan(move || multiplied_past_transposes(&product, is_fused))
}

fn multiplied_past_transposes<'g>(product: &MatMul<'g>, is_fused: impl Fn(Val<'g>) -> bool) -> Result<Val<'g>> {
    let [a, b] =
        [product.a(), product.b()].map(|factor| if is_fused(factor) { past_transposes(factor) } else { Ok(factor) });
    Ok(product.rebuild([a?, b?]).emit())
}

/// The nearest `Transpose` nodes that the optimiser may move down as far as `val`.
fn transposes_above(val: Val) -> impl Iterator<Item = Transpose> {
    let passes = |op| !matches!(op, Conv | ConvTranspose | Flatten | Gemm | MatMul | Shape | Transpose);
    nodes_above(val, passes).filter_map(|node| node.view())
}

/// The nearest first, and none from beyond an op that does not pass.
fn nodes_above(val: Val, passes: fn(OpType) -> bool) -> impl Iterator<Item = NodeRef> {
    let mut waiting = VecDeque::from_iter(val.producer());
    let above = std::iter::from_fn(move || {
        let node: NodeRef = waiting.pop_front()?;
        if passes(node.op) {
            waiting.extend(node.operands().take(REACH).filter_map(Val::producer));
        }
        Some(node)
    });
    above.take(REACH)
}

/// Pads before a pool with -0.0, or with a `Concat`, both of which the optimiser leaves alone.
pub fn block_pad_pool_fusion<'g>(pool: Pool<'g>, runtime: &Runtime) -> Planned<'g> {
    let is_zero = |pad: &Pad| pad.fill().is_none_or(|fill| fill.as_float().is_some_and(|fill| fill.to_bits() == 0));
    let pad = pool.x().made_by::<Pad>().filter(|pad| pad.mode() == Mode::Constant && is_zero(pad));
    let pad = pad.ok_or(Skip("the input is not padded with 0.0"))?;
    let x = pad.x();
    let pads = pad.pads().as_ints().filter(|_| runtime.opset < 11);
    plan(move || {
        let padded = match pads {
            Some(pads) => pad_by_concat(x, &pads, x.like(0.0))?,
            None => pad.rebuild([x, pad.pads(), x.like(-0.0)]).emit(),
        };
        Ok(pool.rebuild([padded]).emit_all(pool.outputs.len()))
    })
}
