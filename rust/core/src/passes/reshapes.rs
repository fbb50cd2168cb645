//! Joins a chain of reshapes into one, and gives a reshape a constant target where one says the same.

use super::{Checked, Skip, require};
use crate::graph::{Extent, NodeRef, Val};

pub enum Plan<'g> {
    Unchanged(Val<'g>),
    Reshape(Val<'g>, Vec<i64>),
    /// The same op on the same target, without the steps before it.
    Skipping(NodeRef<'g>, Val<'g>),
    /// One element of a vector, as a vector.
    Element(Val<'g>, i64),
}

fn only_reshapes(node: &NodeRef) -> bool {
    // Without axes, a `Squeeze` decides its rank at run time.
    matches!(&*node.op, "Reshape" | "Unsqueeze" | "Flatten") || (node.op == "Squeeze" && node.input(1).is_some())
}

pub fn check<'g>(node: &NodeRef<'g>) -> Checked<Plan<'g>> {
    require(only_reshapes(node), "not a reshape")?;
    let (x, wanted) = (node.arg(0), node.result().ty());
    let shape = wanted.shape.as_deref().ok_or(Skip("the rank is unknown"))?;
    let earlier = x.producer().filter(only_reshapes).map(|earlier| earlier.arg(0));
    if let Some(same) = [earlier, Some(x)].into_iter().flatten().find(|val| val.ty() == wanted) {
        return Ok(Plan::Unchanged(same));
    }
    if let Some(gather) = x
        .made_by("Gather")
        .filter(|gather| shape.len() == 1 && gather.arg(0).rank().ok() == Some(1) && x.rank().ok() == Some(0))
        && let Some(index @ 0..) = gather.arg(1).as_int()
    {
        return Ok(Plan::Element(gather.arg(0), index));
    }
    if let Some(source) = earlier.filter(|_| x.uses() == 1) {
        if let Ok(target) = constant_target(source, shape) {
            return Ok(Plan::Reshape(source, target));
        }
        if node.op == "Reshape" && node.attrs.flag("allowzero") {
            return Ok(Plan::Skipping(node.clone(), source));
        }
    }
    require(
        node.op == "Reshape" && node.arg(1).as_constant().is_none(),
        "there is nothing to join or to make constant",
    )?;
    constant_target(x, shape).map(|target| Plan::Reshape(x, target))
}

/// A target in which 0 copies a size and -1 takes the rest.
fn constant_target(x: Val, shape: &[Extent]) -> Checked<Vec<i64>> {
    let own = x.ty().shape.unwrap_or_default();
    require(!shape.contains(&Extent::Known(0)), "a 0 in the target would copy a size")?;
    let stated =
        |(axis, size): (usize, &Extent)| size.known().unwrap_or(if own.get(axis) == Some(size) { 0 } else { -1 });
    let target: Vec<i64> = shape.iter().enumerate().map(stated).collect();
    let rests = target.iter().filter(|&&size| size == -1).count();
    require(rests <= 1, "more than one size is computed")?;
    // No runtime can work out the rest of an empty tensor; an input's own size is taken not to be 0.
    let is_input_size =
        |size: &Extent| matches!(size, Extent::Unknown(symbol) if x.graph().symbols().name(*symbol).is_some());
    let copies_are_safe = target.iter().zip(shape).all(|(&stated, size)| stated != 0 || is_input_size(size));
    require(rests == 0 || copies_are_safe, "a copied size may be 0")?;
    Ok(target)
}

pub fn rewrite(plan: Plan) -> Val {
    match plan {
        Plan::Unchanged(x) => x,
        Plan::Reshape(x, target) => x.reshape(&target),
        Plan::Skipping(node, x) => node.rebuild_on(x).emit(),
        Plan::Element(vector, index) => vector.slice(0, index, index.saturating_add(1)),
    }
}
