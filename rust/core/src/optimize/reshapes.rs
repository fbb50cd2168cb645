//! Joins a chain of reshapes into one, and gives a reshape a constant target where one says the same.

use crate::rewrite::prelude::*;

/// An `Identity` states a type, and a `Squeeze` without axes decides its rank at run time.
fn only_reshapes(node: &NodeRef) -> bool {
    node.op.is(RESHAPES) && node.op != Identity && node.view::<Squeeze>().is_none_or(|squeeze| squeeze.axes().is_some())
}

/// Joins a reshape with the one before it, or gives it a constant target.
pub fn simplify_reshape(node: NodeRef) -> Planned {
    let x = node.x();
    let wanted = node.result().ty();
    let reshape = node.view::<Reshape>();
    let shape =
        wanted.shape.as_deref().filter(|_| only_reshapes(&node)).ok_or(Skip("the rank is decided at run time"))?;
    let earlier = x.producer().filter(only_reshapes).map(|earlier| earlier.x());
    if let Some(same) = [earlier, Some(x)].into_iter().flatten().find(|val| val.ty() == wanted) {
        return plan(move || Ok(same));
    }
    // One element of a vector, as a vector.
    if let Some(gather) = x.made_by::<Gather>()
        && (shape.len(), gather.x().rank().ok(), x.rank().ok()) == (1, Some(1), Some(0))
        && let Some(index @ 0..) = gather.indices().as_int()
    {
        return plan(move || Ok(gather.x().slice(0, index, index.saturating_add(1))));
    }
    if let Some(source) = earlier.filter(|_| x.uses() == 1) {
        if let Ok(target) = constant_target(source, shape) {
            return plan(move || Ok(source.reshape(&target)));
        }
        if reshape.as_ref().is_some_and(Reshape::allowzero) {
            return plan(move || Ok(node.rebuild_on(source).emit()));
        }
    }
    let is_computed = reshape.is_some_and(|reshape| reshape.target().as_constant().is_none());
    require(is_computed, "there is nothing to join or to make constant")?;
    let target = constant_target(x, shape)?;
    plan(move || Ok(x.reshape(&target)))
}

/// A target in which 0 copies a size and -1 takes the rest.
fn constant_target(x: Val, shape: &[Extent]) -> Checked<Vec<i64>> {
    let input_shape = x.ty().shape.unwrap_or_default();
    require(!shape.contains(&Extent::Known(0)), "a 0 in the target would copy a size")?;
    let stated = |(axis, size): (usize, &Extent)| {
        size.known().unwrap_or(if input_shape.get(axis) == Some(size) { 0 } else { -1 })
    };
    let target: Vec<i64> = shape.iter().enumerate().map(stated).collect();
    let rests = target.iter().filter(|&&size| size == -1).count();
    require(rests <= 1, "more than one size is computed")?;
    // No runtime can work out the rest beside a size that turns out to be 0.
    let is_safe = |(&stated, &size): (&i64, &Extent)| stated != 0 || x.graph().symbols().is_positive(size);
    require(rests == 0 || target.iter().zip(shape).all(is_safe), "a copied size may be 0")?;
    Ok(target)
}
