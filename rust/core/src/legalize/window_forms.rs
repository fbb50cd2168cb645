//! Forms of pools and convolutions that some runtimes need.

use super::narrower_ops::pad_by_concat;
use crate::graph::{Attrs, Change, Dim, NodeRef, Val};
use crate::problem::Result;
use crate::window::{Slide, Spatial, same_padding};

fn is_pool(node: &NodeRef) -> bool {
    matches!(&*node.op, "MaxPool" | "AveragePool")
}

/// ONNX Runtime 1.20 folds a `Pad` of 0.0 into the pool after it, which changes the answer or fails to load.
/// It leaves a `Pad` of -0.0 alone, and a `Concat`.
pub fn shield_pad<'g>(pool: &NodeRef<'g>, opset: u32) -> Result<Change<'g>> {
    let Some(pad) = is_pool(pool).then(|| pool.arg(0).made_by("Pad")).flatten() else { return Ok(Change::Keep) };
    let is_zero = pad.optional(2).is_none_or(|fill| fill.as_float().is_some_and(|fill| fill.to_bits() == 0));
    if !is_zero || pad.attrs.text("mode") != Some("constant") {
        return Ok(Change::Keep);
    }
    let x = pad.arg(0);
    let padded = match opset {
        11.. => pad.rebuild([x, pad.arg(1), x.like(-0.0)]).emit(),
        _ => match pad_by_concat(&pad, x.like(0.0))? {
            Change::Replace(padded) => padded[0],
            _ => return Ok(Change::Keep),
        },
    };
    Ok(Change::Replace(pool.rebuild([padded]).emit_all(pool.outputs.len())))
}

/// The rewrites of the portable profile.
pub fn portable<'g>(node: &NodeRef<'g>) -> Result<Change<'g>> {
    if node.op == "Conv" && node.attrs.get("auto_pad").is_some() {
        return explicit_same(node);
    }
    let pads = node.attrs.ints("pads").unwrap_or_default();
    if !is_pool(node) || node.outputs.len() > 1 || pads.iter().all(|&pad| pad == 0) {
        return Ok(Change::Keep);
    }
    let slides = slides(node)?;
    let unpadded = |x| node.rebuild([x]).attr("pads", vec![0i64; pads.len()]).emit();
    let x = node.arg(0);
    Ok(match &*node.op {
        "MaxPool" => unpadded(repeat_edges(x, &slides)),
        _ => {
            // ezkl counts padding in every average, so add the zeros first and correct the divisor afterwards.
            let (before, after): (Vec<_>, Vec<_>) = slides.iter().map(|slide| (slide.before, slide.after)).unzip();
            let averaged = unpadded(x.pad_spatial(&before, &after, x.like(0.0)));
            match node.attrs.flag("count_include_pad") {
                true => averaged,
                false => averaged.scale_cells(slides.iter().map(|slide| {
                    let count = slide.count(false);
                    slide.kernel.scalar(node.g).cast(x.dtype()) / slide.cells_inside(node.g, count).cast(x.dtype())
                })),
            }
        }
    }
    .into())
}

fn slides<'g>(node: &NodeRef<'g>) -> Result<Vec<Slide<'g>>> {
    let (kernel, strides) =
        (node.attrs.needed("kernel_shape", Attrs::ints)?, node.attrs.needed("strides", Attrs::ints)?);
    let pad = |at: usize| Dim::Known(node.attrs.ints("pads").map_or(0, |pads| pads[at]));
    let one = |axis: usize| {
        let size = node.arg(0).dim(axis as i64 + 2)?;
        Ok(Slide {
            size,
            kernel: kernel[axis].into(),
            stride: strides[axis],
            before: pad(axis),
            after: pad(axis + kernel.len()),
        })
    };
    (0..kernel.len()).map(one).collect()
}

/// ezkl pads a `MaxPool` with zeros. A copy of the edge never changes a window's maximum.
fn repeat_edges<'g>(mut x: Val<'g>, slides: &[Slide<'g>]) -> Val<'g> {
    for (axis, slide) in (2..).zip(slides) {
        let copies = |edge: Val<'g>, count: Dim| std::iter::repeat_n(edge, count.known().unwrap_or(0) as usize);
        let parts = copies(x.slice(axis, 0, 1), slide.before)
            .chain([x])
            .chain(copies(x.slice(axis, slide.size - 1, slide.size), slide.after));
        x = x.graph().concat(&parts.collect::<Vec<_>>(), axis);
    }
    x
}

/// Readers refuse `auto_pad`, or differ on it.
fn explicit_same<'g>(conv: &NodeRef<'g>) -> Result<Change<'g>> {
    let (before, after): (Vec<_>, Vec<_>) =
        slides(conv)?.iter().map(|slide| same_padding(slide.size, slide.kernel, slide.stride)).unzip();
    let mut inputs = conv.args();
    inputs[0] = Some(conv.arg(0).pad_spatial(&before, &after, conv.arg(0).like(0.0)));
    let mut attrs = conv.attrs.clone();
    attrs.remove("auto_pad");
    attrs.set("pads", vec![0i64; 2 * before.len()]);
    Ok(conv.g.node("Conv", inputs).attrs(&attrs).typed([conv.result().ty()]).emit().into())
}
