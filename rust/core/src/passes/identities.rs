//! Drops nodes that give back an earlier value, and joins slices.

use super::{Checked, Skip, require};
use crate::graph::{NodeRef, Val};
use crate::tensor::DType;

/// The earlier value that the node's result equals.
pub fn check<'g>(node: &NodeRef<'g>) -> Checked<Val<'g>> {
    let x = node.arg(0);
    let is_zero = |val: Val| val.as_constant().is_some_and(|known| known.floats().all(|value| value == 0.0));
    let is_one = |val: Val| val.as_constant().is_some_and(|known| known.floats().all(|value| value == 1.0));
    let earlier = match &*node.op {
        "Add" | "Sub" if is_zero(node.arg(1)) => x,
        "Add" if is_zero(x) => node.arg(1),
        "Mul" | "Div" if is_one(node.arg(1)) => x,
        "Mul" if is_one(x) => node.arg(1),
        "Not" | "Neg" => x.made_by(&node.op).ok_or(Skip("nothing cancels"))?.arg(0),
        "Relu" => x.made_by("Relu").ok_or(Skip("nothing cancels"))?.result(),
        "Cast" => {
            let source = x.made_by("Cast").ok_or(Skip("nothing cancels"))?.arg(0);
            require(holds_all(x.dtype(), source.dtype()), "the first cast loses information")?;
            source
        }
        _ => return Err(Skip("nothing cancels")),
    };
    require(earlier.ty() == node.result().ty(), "the type or the shape changes")?;
    Ok(earlier)
}

fn holds_all(wide: DType, narrow: DType) -> bool {
    let is_same_kind = (wide.is_float() && narrow.is_float()) || (wide.is_integer() && narrow.is_integer());
    narrow == DType::Bool || (is_same_kind && wide.bytes() > narrow.bytes())
}

pub struct Slices<'g> {
    first: NodeRef<'g>,
    second: NodeRef<'g>,
}

pub fn check_slices<'g>(second: &NodeRef<'g>) -> Checked<Slices<'g>> {
    let first =
        (second.op == "Slice").then(|| second.arg(0).made_by("Slice")).flatten().ok_or(Skip("not two slices"))?;
    require(first.result().uses() == 1, "the first slice has other users")?;
    let settings = |node: &NodeRef| (1..node.inputs.len()).all(|at| node.arg(at).as_ints().is_some());
    require(settings(&first) && settings(second), "a bound is computed at run time")?;
    let axes = |node: &NodeRef| {
        node.arg(3).as_ints().into_iter().flatten().map(|axis| node.arg(0).axis(axis).ok()).collect::<Vec<_>>()
    };
    require(axes(&first).iter().all(|axis| axis.is_some() && !axes(second).contains(axis)), "both cut one axis")?;
    Ok(Slices { first, second: second.clone() })
}

pub fn join_slices(Slices { first, second }: Slices) -> Val {
    let ones = |node: &NodeRef| vec![1; node.arg(3).as_ints().map_or(0, |axes| axes.len())];
    let setting = |node: &NodeRef, at| node.optional(at).and_then(Val::as_ints).unwrap_or_else(|| ones(node));
    let [starts, ends, axes, steps] = [1, 2, 3, 4].map(|at| [setting(&first, at), setting(&second, at)].concat());
    let dims = |values: Vec<i64>| values.into_iter().map(Into::into).collect::<Vec<_>>();
    first.arg(0).slice_axes(&axes, &dims(starts), &dims(ends), &dims(steps))
}
