//! The portable profile: pools and convolutions in forms that every known runtime computes rightly.

use crate::graph::{Attrs, Change, NodeRef, Val};
use crate::limits;
use crate::problem::Result;
use crate::window::{Slide, Spatial, same_padding};

pub fn is_pool(node: &NodeRef) -> bool {
    matches!(&*node.op, "MaxPool" | "AveragePool")
}

/// No `auto_pad`, and no pool that pads by itself.
pub fn rewrite<'g>(node: &NodeRef<'g>) -> Result<Change<'g>> {
    let is_auto_conv = node.op == "Conv" && node.attrs.get("auto_pad").is_some();
    if !is_auto_conv && (!is_pool(node) || node.outputs.len() > 1) {
        return Ok(Change::Keep);
    }
    let (g, x, slides) = (node.g, node.arg(0), slides(node)?);
    // ONNX Runtime 1.20 gives no window at all to an input that is smaller than the kernel.
    let end = |slide: &Slide<'g>| {
        if is_pool(node) && slide.may_fall_short() {
            slide.after.max(slide.kernel - slide.before - slide.size)
        } else {
            slide.after
        }
    };
    let (before, after): (Vec<_>, Vec<_>) = slides.iter().map(|slide| (slide.before, end(slide))).unzip();
    let pads = before.iter().chain(&after).map(|pad| pad.known()).collect::<Option<Vec<i64>>>();
    if pads.as_ref().is_some_and(|pads| pads.iter().all(|&pad| pad == 0)) && node.attrs.get("auto_pad").is_none() {
        return Ok(Change::Keep);
    }
    let unpadded = |padded: Val<'g>| {
        let mut attrs = node.attrs.clone();
        attrs.remove("auto_pad");
        attrs.set("pads", vec![0i64; 2 * slides.len()]);
        let inputs = [Some(padded)].into_iter().chain(node.args().into_iter().skip(1));
        g.node(node.op.clone(), inputs).attrs(&attrs).typed([node.result().ty()]).emit()
    };
    let with_zeros = || unpadded(x.pad_spatial(&before, &after, x.like(0.0)));
    let result = match (&*node.op, pads) {
        ("MaxPool", Some(pads)) => unpadded(repeat_edges(x, &pads)?),
        ("MaxPool", None) => unpadded(x.pad_spatial(&before, &after, x.like(x.dtype().lowest()))),
        // ezkl counts padding in every average, so correct the divisor afterwards.
        ("AveragePool", _) if !node.attrs.flag("count_include_pad") => {
            with_zeros().scale_cells(slides.iter().map(|slide| {
                slide.kernel.scalar(g).cast(x.dtype()) / slide.cells_inside(g, slide.count(false)).cast(x.dtype())
            }))
        }
        _ => with_zeros(),
    };
    Ok(result.into())
}

fn slides<'g>(node: &NodeRef<'g>) -> Result<Vec<Slide<'g>>> {
    let (kernel, strides) =
        (node.attrs.needed("kernel_shape", Attrs::ints)?, node.attrs.needed("strides", Attrs::ints)?);
    let one = |axis: usize| {
        let (size, reach, stride) = (node.arg(0).dim(axis as i64 + 2)?, kernel[axis].into(), strides[axis]);
        let stated = |pads: &[i64]| (pads[axis].into(), pads[axis + kernel.len()].into());
        let (before, after) = node.attrs.ints("pads").map_or_else(|| same_padding(size, reach, stride), stated);
        Ok(Slide { size, kernel: reach, stride, before, after })
    };
    (0..kernel.len()).map(one).collect()
}

/// ezkl pads a `MaxPool` with zeros. A copy of the edge never changes a window's maximum.
fn repeat_edges<'g>(mut x: Val<'g>, pads: &[i64]) -> Result<Val<'g>> {
    let (before, after) = pads.split_at(pads.len() / 2);
    for (axis, (&before, &after)) in (2..).zip(before.iter().zip(after)) {
        let copies = |edge: Val<'g>, count| Ok(vec![edge; limits::within(count, limits::PIECES, "a pool's padding")?]);
        let last = x.extent(axis)?.known().map_or((-1, i64::MAX), |size| (size - 1, size));
        let parts: Result<[_; 2]> = copies(x.slice(axis, 0, 1), before)
            .and_then(|first| Ok([first, copies(x.slice(axis, last.0, last.1), after)?]));
        x = x.graph().concat(&parts?.join(&x), axis);
    }
    Ok(x)
}
