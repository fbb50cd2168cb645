//! Convolutions without `auto_pad` or dilation, and transposed ones only in the forms that ezkl gets right.

use super::{in_place_of, slides, unpadded};
use crate::graph::{Attrs, Change, Dim, NodeRef, Val};
use crate::problem::Result;
use crate::window::{Slide, Spatial};

fn is_dilated(node: &NodeRef) -> bool {
    node.attrs.ints("dilations").is_some_and(|steps| steps.iter().any(|&step| step > 1))
}

pub fn plain_conv<'g>(node: &NodeRef<'g>) -> Result<Change<'g>> {
    let (x, slides) = (node.arg(0), slides(node)?);
    if !is_dilated(node) && node.attrs.get("auto_pad").is_none() && !slides.iter().any(Slide::may_fall_short) {
        return Ok(Change::Keep);
    }
    let (before, after): (Vec<_>, Vec<_>) = slides.iter().map(|slide| (slide.before, slide.filling_padding())).unzip();
    let counts: Vec<Dim> = slides.iter().map(|slide| slide.count(false)).collect();
    undilated(node, x.pad_spatial(&before, &after, x.like(0.0)), node.arg(1), unpadded(node, slides.len()), &counts)
}

/// A `Conv` in place of `node`. On a dilated axis, each window's cells are gathered side by side first.
fn undilated<'g>(
    node: &NodeRef<'g>,
    mut x: Val<'g>,
    filter: Val<'g>,
    mut attrs: Attrs,
    counts: &[Dim<'g>],
) -> Result<Change<'g>> {
    let g = node.g;
    let (kernel, dilations) =
        (node.attrs.needed("kernel_shape", Attrs::ints)?, node.attrs.needed("dilations", Attrs::ints)?);
    let mut strides = attrs.needed("strides", Attrs::ints)?.to_vec();
    for axis in (0..kernel.len()).filter(|&axis| dilations[axis] > 1 && kernel[axis] > 1) {
        let starts = (g.positions(counts[axis]) * strides[axis]).unsqueeze(&[1]);
        x = x.gather(axis as i64 + 2, (starts + g.positions(kernel[axis].into()) * dilations[axis]).flatten());
        strides[axis] = kernel[axis];
    }
    attrs.set("strides", strides);
    attrs.set("dilations", vec![1i64; kernel.len()]);
    Ok(in_place_of(node, "Conv", &[x, filter], &attrs).into())
}

/// Otherwise it becomes a plain convolution, with the mirrored filter, of the input spread out with zeros.
pub fn plain_conv_transpose<'g>(node: &NodeRef<'g>) -> Result<Change<'g>> {
    let (g, slides, groups) = (node.g, slides(node)?, node.attrs.int("group").unwrap_or(1));
    let extra = |axis: usize| node.attrs.ints("output_padding").map_or(0, |extra| extra[axis]);
    let is_plain =
        |axis: usize| slides[axis].stride == slides[0].stride && slides[axis].after.known() >= Some(extra(axis));
    if groups == 1 && slides[0].stride <= 2 && !is_dilated(node) && (0..slides.len()).all(is_plain) {
        return Ok(Change::Keep);
    }
    let (mut x, mut counts) = (node.arg(0), Vec::new());
    x = x.pad_spatial(&vec![Dim::Known(0); slides.len()], &vec![Dim::Known(1); slides.len()], x.like(0.0));
    for (axis, slide) in slides.iter().enumerate() {
        let count = (slide.size - 1) * slide.stride + slide.kernel - slide.before - slide.after + extra(axis);
        let spread = g.positions(count + slide.kernel - 1) - (slide.kernel - 1 - slide.before).scalar(g);
        let (cells, zero_cell) = (spread / slide.stride, slide.size.scalar(g));
        let is_cell = (cells * slide.stride).equal(spread).and(spread.greater(-1)).and(cells.less(zero_cell));
        x = x.gather(axis as i64 + 2, is_cell.select(cells, zero_cell));
        counts.push(count);
    }
    let mut attrs = unpadded(node, slides.len());
    attrs.set("strides", vec![1i64; slides.len()]);
    undilated(node, x, mirrored(node.arg(1), groups)?, attrs, &counts)
}

/// From `[inputs, outputs / groups, kernel...]` to `[outputs, inputs / groups, mirrored kernel...]`.
fn mirrored(filter: Val, groups: i64) -> Result<Val> {
    let (g, dims) = (filter.graph(), filter.dims()?);
    let (inputs, cells) = (dims[0] / groups, Dim::product(&dims[2..]));
    let regrouped = filter.reshape_to(&[groups.into(), inputs, dims[1], cells]).transpose(&[0, 2, 1, 3]);
    let reversed = regrouped.gather(3, (cells - 1).scalar(g) - g.positions(cells));
    Ok(reversed.reshape_to(&[&[dims[1] * groups, inputs], &dims[2..]].concat()))
}
