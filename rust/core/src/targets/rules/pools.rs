//! Pools that do no padding of their own.

use super::windows::{in_place_of, pads_by_size, slides, unpadded};
use crate::graph::prelude::*;
use crate::limits;
use crate::window::Spatial;

/// Pads with a node of its own wherever the two ends of an axis differ, and in a volume.
pub fn pad_uneven_pool(pool: Pool) -> Planned {
    let pads = pool.pads().unwrap_or_default();
    let (before, after) = pads.split_at(pads.len() / 2);
    let is_even =
        pool.auto_pad().is_none() && before == after && (before.len() < 3 || pads.iter().all(|&pad| pad == 0));
    require(!is_even, "the pool pads an image evenly")?;
    padded_first(pool, false)
}

/// Where nothing is padded, either way of counting is the same.
pub fn count_absent_padding(pool: AveragePool) -> Planned {
    let is_unpadded = pool.pads().is_some_and(|pads| pads.iter().all(|&pad| pad == 0));
    require(is_unpadded && !pool.count_include_pad(), "the pool pads, or counts its padding already")?;
    plan(move || Ok(pool.rebuild([pool.x()]).count_include_pad(true).emit()))
}

pub fn pool_without_padding(pool: Pool) -> Planned {
    require(
        pads_by_size(&pool.as_window()) || pool.pads().iter().flatten().any(|&pad| pad != 0),
        "the pool does not pad",
    )?;
    padded_first(pool, true)
}

fn padded_first(pool: Pool, repeats_edges: bool) -> Planned {
    let window = pool.as_window();
    require(pool.outputs.len() == 1, "the positions of the maxima would count the padding")?;
    plan(move || {
        let (g, x, slides) = (pool.g, pool.x(), slides(&window)?);
        let (before, after): (Vec<_>, Vec<_>) =
            slides.iter().map(|slide| (slide.before, slide.filling_padding())).unzip();
        let pads = before.iter().chain(&after).map(|pad| pad.known()).collect::<Option<Vec<i64>>>();
        let pooled = |padded| in_place_of(&pool, pool.op, [padded], &unpadded(&window));
        let filled_with = |fill: f64| pooled(x.pad_spatial(&before, &after, x.like(fill)));
        Ok(match (pool.op, pads) {
            (MaxPool, Some(pads)) if repeats_edges => pooled(repeat_edges(x, &pads)?),
            (MaxPool, _) => filled_with(x.dtype().lowest()),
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
