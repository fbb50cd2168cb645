//! Pools that do no padding of their own.

use super::{in_place_of, slides, unpadded};
use crate::graph::{Change, NodeRef, Val};
use crate::limits;
use crate::problem::Result;
use crate::window::Spatial;

pub fn is_pool(node: &NodeRef) -> bool {
    matches!(&*node.op, "MaxPool" | "AveragePool")
}

pub fn without_padding<'g>(node: &NodeRef<'g>) -> Result<Change<'g>> {
    let (g, x, slides) = (node.g, node.arg(0), slides(node)?);
    // ONNX Runtime 1.20 gives no window at all to an input that is smaller than the kernel.
    let (before, after): (Vec<_>, Vec<_>) = slides.iter().map(|slide| (slide.before, slide.filling_padding())).unzip();
    let pads = before.iter().chain(&after).map(|pad| pad.known()).collect::<Option<Vec<i64>>>();
    if pads.as_ref().is_some_and(|pads| pads.iter().all(|&pad| pad == 0)) && node.attrs.get("auto_pad").is_none() {
        return Ok(Change::Keep);
    }
    let attrs = unpadded(node, slides.len());
    let average = || in_place_of(node, "AveragePool", &[x.pad_spatial(&before, &after, x.like(0.0))], &attrs);
    let result = match (&*node.op, pads) {
        ("MaxPool", Some(pads)) => in_place_of(node, "MaxPool", &[repeat_edges(x, &pads)?], &attrs),
        ("MaxPool", None) => {
            in_place_of(node, "MaxPool", &[x.pad_spatial(&before, &after, x.like(x.dtype().lowest()))], &attrs)
        }
        _ if node.attrs.flag("count_include_pad") => average(),
        // ezkl counts padding in every average, so correct the divisor afterwards.
        _ => average().scale_cells(slides.iter().map(|slide| {
            slide.kernel.scalar(g).cast(x.dtype()) / slide.cells_inside(g, slide.count(false)).cast(x.dtype())
        })),
    };
    Ok(result.into())
}

/// ezkl pads a `MaxPool` with zeros. A copy of the edge never changes a window's maximum.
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
