//! Drops nodes that give back an earlier value, and joins slices.

use crate::rewrite::prelude::*;

fn replace_by<'g>(node: &NodeRef<'g>, earlier: Val<'g>) -> Planned<'g> {
    require(earlier.ty() == node.result().ty(), "the type or the shape changes")?;
    plan(move || Ok(earlier))
}

/// Drops an addition of zeros, or a multiplication by ones.
pub fn drop_neutral_operand(node: Binary) -> Planned {
    let neutral = f64::from(matches!(node.op, Mul | Div));
    let is_neutral = |val: Val| val.as_constant().is_some_and(|known| known.floats().all(|value| value == neutral));
    let [x, _] = node.each_order().find(|&[_, other]| is_neutral(other)).ok_or(Skip("no operand is neutral"))?;
    replace_by(&node, x)
}

/// Drops a second `Relu`, which changes nothing, and two negations, which undo each other.
pub fn drop_repetition(second: Unary) -> Planned {
    let first = second.x().producer().filter(|first| first.op == second.op).ok_or(Skip("the op does not repeat"))?;
    replace_by(&second, if second.op == Relu { first.result() } else { first.x() })
}

/// Drops a cast to a wider type and the cast back.
pub fn drop_cast_and_back(back: Cast) -> Planned {
    let source = back.x().made_by::<Cast>().ok_or(Skip("the input is not a cast"))?.x();
    require(holds_all(back.x().dtype(), source.dtype()), "the first cast loses information")?;
    replace_by(&back, source)
}

fn holds_all(wide: DType, narrow: DType) -> bool {
    let is_same_kind = (wide.is_float() && narrow.is_float()) || (wide.is_integer() && narrow.is_integer());
    narrow == DType::Bool || (is_same_kind && wide.bits() > narrow.bits())
}

/// Joins two slices of different axes into one.
pub fn join_slices(second: Slice) -> Planned {
    let first = second.x().made_by::<Slice>().ok_or(Skip("the input is not a slice"))?;
    require(first.result().uses() == 1, "the first slice has other users")?;
    let (mut joined, more) = settings(&first).zip(settings(&second)).ok_or(Skip("a bound is computed at run time"))?;
    let from_front =
        |[_, _, axes, _]: &[Vec<i64>; 4]| Vec::from_iter(axes.iter().map(|&axis| first.x().axis(axis).ok()));
    let are_apart = from_front(&joined).iter().all(|axis| axis.is_some() && !from_front(&more).contains(axis));
    require(are_apart, "both cut one axis")?;
    plan(move || {
        joined.iter_mut().zip(more).for_each(|(all, more)| all.extend(more));
        let [starts, ends, axes, steps] = joined;
        let dims = |all: Vec<i64>| Vec::from_iter(all.into_iter().map(Dim::Known));
        Ok(first.x().slice_axes(&axes, &dims(starts), &dims(ends), &dims(steps)))
    })
}

/// The starts, ends, axes and steps.
fn settings(slice: &Slice) -> Option<[Vec<i64>; 4]> {
    let axes = slice.axes().as_ints()?;
    let steps = slice.steps().map_or(Some(vec![1; axes.len()]), Val::as_ints)?;
    Some([slice.starts().as_ints()?, slice.ends().as_ints()?, axes, steps])
}
