//! For a runtime whose `TopK` gives equal elements in any order. The standard asks for the earlier one first.

use crate::rewrite::prelude::*;

/// The keys of the second sort stay under this, with room to spare in an int32.
const MOST_KEYS: i64 = 1 << 30;

/// Sorts the positions that a `TopK` gives once more, by keys that all differ: each one's run of equal values, then itself.
pub fn order_ties_by_position(top: TopK) -> Planned {
    let axis = top.axis();
    let length = top.x().extent(axis).ok();
    let count = top.results()[0].extent(axis).ok();
    let takes_all = length.is_some() && length == count;
    require(takes_all || count.and_then(Extent::known).is_some(), "an unknown number of the elements is taken")?;
    plan(move || {
        let g = top.g;
        let x = top.x().move_axis(axis, -1)?;
        let [values, positions] = g.node(TopK, [x, top.k()]).axis(-1).largest(top.largest()).emit_n();
        let count = values.dim(-1)?;
        let mut positions = positions.cast(DType::I32);
        if !takes_all {
            positions = with_earliest_at_the_cut(x, values, positions)?;
        }
        let previous = values.gather(-1, (g.positions(count) - 1).max(0));
        let runs = differs(values, previous).with(CumSum, g.int(values.axis(-1)? as i64));
        let run_width = x.dim(-1)?.min(Dim::Known(MOST_KEYS) / count.max(1)).scalar(g).cast(DType::I32);
        let [_, order] = smallest(runs * run_width + positions.min(run_width - 1), count);
        let ordered = take(positions, order).cast(DType::I64);
        Ok(vec![values.move_axis(-1, axis)?, ordered.move_axis(-1, axis)?])
    })
}

/// More elements may equal the last value than there is room for. Those that come first in `x` get the places.
fn with_earliest_at_the_cut<'g>(x: Val<'g>, values: Val<'g>, positions: Val<'g>) -> Result<Val<'g>> {
    let g = x.graph();
    let length = x.dim(-1)?;
    let count = values.dim(-1)?;
    let last = values.slice(-1, count - 1, count);
    let keys = differs(x, last) * length.scalar(g).cast(DType::I32) + g.positions(length).cast(DType::I32);
    let [_, earliest] = smallest(keys, count);
    let is_better = differs(values, last);
    let places = g.positions(count).cast(DType::I32) - is_better.reduce(ReduceSum, &[-1], true);
    let tied = take(earliest.cast(DType::I32), places.max(0));
    Ok(is_better.greater(0).select(positions, tied))
}

/// 1 or 0.
fn differs<'g>(a: Val<'g>, b: Val<'g>) -> Val<'g> {
    (!a.equal(b)).cast(DType::I32)
}

fn smallest<'g>(keys: Val<'g>, count: Dim<'g>) -> [Val<'g>; 2] {
    let g = keys.graph();
    g.node(TopK, [-keys, count.vector(g)]).axis(-1).emit_n()
}

fn take<'g>(x: Val<'g>, positions: Val<'g>) -> Val<'g> {
    x.graph().node(GatherElements, [x, positions]).axis(-1).emit()
}
