//! Pools that do no padding of their own.

use super::windows::{in_place_of, pads_by_size, slides, unpadded};
use crate::ir::limits;
use crate::lower::window::{Slide, Spatial};
use crate::rewrite::prelude::*;

/// Pads with a node of its own wherever the two ends of an axis differ, and in a volume.
pub fn pad_uneven_pool(pool: Pool) -> Planned {
    let pads = pool.pads().unwrap_or_default();
    let (before, after) = pads.split_at(pads.len() / 2);
    let is_even =
        pool.auto_pad().is_none() && before == after && (before.len() < 3 || pads.iter().all(|&pad| pad == 0));
    require(!is_even, "the pool pads an image evenly")?;
    padded_first(pool, false)
}

/// Counts the padding, and corrects the divisor afterwards.
pub fn count_padding(pool: AveragePool) -> Planned {
    require(!pool.count_include_pad(), "the pool counts its padding already")?;
    let is_padded = pool.pads().is_none_or(|pads| pads.iter().any(|&pad| pad != 0));
    plan(move || {
        let counted = pool.rebuild([pool.x()]).count_include_pad(true).emit();
        Ok(if is_padded { without_padding(counted, &slides(&pool.as_window())?) } else { counted })
    })
}

/// From an average that counted its padding.
fn without_padding<'g>(average: Val<'g>, slides: &[Slide<'g>]) -> Val<'g> {
    let g = average.graph();
    let dtype = average.dtype();
    let factor =
        |slide: &Slide<'g>| slide.kernel.scalar(g).cast(dtype) / slide.cells_inside(g, slide.count(false)).cast(dtype);
    average.scale_cells(slides.iter().map(factor))
}

/// Writes a maximum over the channels as a pool.
///
/// Lays the channels along the height, and pools over that.
pub fn maximum_as_pool(maximum: ReduceMax) -> Planned {
    const SWAP: &[i64] = &[0, 2, 1, 3];
    let x = maximum.x();
    let is_over_channels =
        matches!(maximum.axes().as_int(), Some(1 | -3)) && x.rank().ok() == Some(4) && x.dtype().is_float();
    let channels =
        x.known_size(1).ok().filter(|_| is_over_channels).ok_or(Skip("not a maximum over an image's channels"))?;
    plan(move || {
        let pool =
            maximum.g.node(MaxPool, [x.transpose(SWAP)]).kernel_shape([channels, 1]).strides([1, 1]).pads([0; 4]);
        Ok(pool.emit().transpose(SWAP).squeeze(if maximum.keepdims() { &[] } else { &[1] }))
    })
}

/// Moves a pool's padding into a node of its own.
pub fn pool_without_padding(pool: Pool) -> Planned {
    require(
        pads_by_size(&pool.as_window()) || pool.pads().iter().flatten().any(|&pad| pad != 0),
        "the pool does not pad",
    )?;
    padded_first(pool, true)
}

/// Moves the padding out of a pool whose window is larger than its input.
pub fn pad_map_to_window(pool: Pool) -> Planned {
    let is_larger = |(axis, kernel): (i64, i64)| pool.x().known_size(axis).is_ok_and(|size| kernel > size);
    require((2..).zip(pool.kernel_shape()).any(is_larger), "the window fits in the map")?;
    pool_without_padding(pool)
}

fn padded_first(pool: Pool, repeats_edges: bool) -> Planned {
    let window = pool.as_window();
    require(pool.outputs.len() == 1, "the positions of the maxima would count the padding")?;
    plan(move || {
        let x = pool.x();
        let slides = slides(&window)?;
        let (before, after): (Vec<_>, Vec<_>) =
            slides.iter().map(|slide| (slide.before, slide.filling_padding())).unzip();
        let pads = before.iter().chain(&after).map(|pad| pad.known()).collect::<Option<Vec<i64>>>();
        let pooled = |padded| in_place_of(&pool, pool.op, [padded], &unpadded(&window));
        let filled_with = |fill: f64| pooled(x.pad_spatial(&before, &after, x.like(fill)));
        Ok(match (pool.op, pads) {
            (MaxPool, Some(pads)) if repeats_edges => pooled(repeat_edges(x, &pads)?),
            (MaxPool, _) => filled_with(x.dtype().lowest()),
            _ if pool.count_include_pad() => filled_with(0.0),
            _ => without_padding(filled_with(0.0), &slides),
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

/// Pools a batch of volumes as one volume.
///
/// A pool treats every channel alike, so the batch can count as more of them.
pub fn pool_volumes_as_one(pool: NodeRef) -> Planned {
    let x = pool.x();
    let is_batch = x.rank().ok() == Some(5) && x.known_size(0).ok() != Some(1);
    require(is_batch && pool.outputs.len() == 1, "not a plain pool of several volumes")?;
    plan(move || {
        let dims = x.dims()?;
        let pooled = pool.rebuild([x.reshape_to(&[&[1.into(), dims[0] * dims[1]], &dims[2..]].concat())]).emit();
        Ok(pooled.reshape_to(&[&dims[..2], &pooled.dims()?[2..]].concat()))
    })
}
