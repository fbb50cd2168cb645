//! The heads of attention, for a runtime that takes only four axes.

use crate::rewrite::pattern::any;
use crate::rewrite::prelude::*;

/// Slices a projection into query, key and value before it is split into heads, which saves the fifth axis.
pub fn split_before_heads(pick: Gather) -> Planned {
    let part = Part::picked_by(&pick).ok_or(Skip("not one part of a projection to heads"))?;
    plan(move || {
        let Part { projection, permutation, index, heads, width } = part;
        let other_axes = permutation.into_iter().filter(|&axis| axis != PARTS_AXIS);
        let permutation = Vec::from_iter(other_axes.map(|axis| if axis > PARTS_AXIS { axis - 1 } else { axis }));
        let sliced = projection.slice(PARTS_AXIS, index * heads * width, (index + 1) * heads * width);
        let stated = |axis| projection.known_size(axis).unwrap_or(0);
        Ok(sliced.reshape(&[stated(0), stated(1), heads, width]).transpose(&permutation))
    })
}

/// Of `[batch, tokens, parts, heads, width]`.
const PARTS_AXIS: i64 = 2;

struct Part<'g> {
    projection: Val<'g>,
    permutation: Vec<i64>,
    index: i64,
    heads: i64,
    width: i64,
}

impl<'g> Part<'g> {
    fn picked_by(pick: &Gather<'g>) -> Option<Self> {
        let pattern = any("projection").apply(Reshape).named("split").apply(Transpose).named("moved").apply(Gather);
        let found = pattern.find(pick)?;
        let permutation = found.node::<Transpose>("moved")?.perm();
        let index = pick.indices().as_int().filter(|_| pick.indices().rank().ok() == Some(0))?;
        let &[batch, tokens, parts, heads, width] = &*found["split"].shape().ok()? else { return None };
        let projection = found["projection"];
        let keeps_rows = matches!(*projection.shape().ok()?, [rows, columns, _] if [rows, columns] == [batch, tokens]);
        let picks_part = permutation[pick.x().axis(pick.axis()).ok()?] == PARTS_AXIS;
        let index = index.rem_euclid(parts.known()?.max(1));
        (keeps_rows && picks_part).then_some(Part {
            projection,
            permutation,
            index,
            heads: heads.known()?,
            width: width.known()?,
        })
    }
}
