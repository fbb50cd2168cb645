//! Pools that do no padding of their own.

use super::windows::{in_place_of, pads_by_size, slides, unpadded};
use crate::graph::prelude::*;
use crate::limits;
use crate::window::Spatial;

pub fn pool_without_padding(pool: Pool) -> Planned {
    let window = pool.as_window();
    require(pool.outputs.len() == 1, "the positions of the maxima would count the padding")?;
    require(pads_by_size(&window) || pool.pads().iter().flatten().any(|&pad| pad != 0), "the pool does not pad")?;
    plan(move || {
        let (g, x, slides) = (pool.g, pool.x(), slides(&window)?);
        let (before, after): (Vec<_>, Vec<_>) =
            slides.iter().map(|slide| (slide.before, slide.filling_padding())).unzip();
        let pads = before.iter().chain(&after).map(|pad| pad.known()).collect::<Option<Vec<i64>>>();
        let pooled = |padded| in_place_of(&pool, pool.op, [padded], &unpadded(&window));
        let filled_with = |fill: f64| pooled(x.pad_spatial(&before, &after, x.like(fill)));
        Ok(match (pool.op, pads) {
            (MaxPool, Some(pads)) => pooled(repeat_edges(x, &pads)?),
            (MaxPool, None) => filled_with(x.dtype().lowest()),
            _ if pool.count_include_pad() => filled_with(0.0),
            // The padding is counted now, so correct the divisor afterwards.
            _ => filled_with(0.0).scale_cells(slides.iter().map(|slide| {
                slide.kernel.scalar(g).cast(x.dtype()) / slide.cells_inside(g, slide.count(false)).cast(x.dtype())
            })),
        })
    })
}

/// A copy of the edge never changes a window's maximum.
fn repeat_edges<'g>(mut x: Val<'g>, pads: &[i64]) -> Result<Val<'g>> {
    let (before, after) = pads.split_at(pads.len() / 2);
    let count = |pad: i64| limits::within(pad, limits::PIECES, "a pool's padding");
    for (axis, (&before, &after)) in (2..).zip(before.iter().zip(after)) {
        let (start, end) = x.extent(axis)?.known().map_or((-1, i64::MAX), |size| (size - 1, size));
        let borders = [vec![x.slice(axis, 0, 1); count(before)?], vec![x.slice(axis, start, end); count(after)?]];
        x = x.graph().concat(&borders.join(&x), axis);
    }
    Ok(x)
}
