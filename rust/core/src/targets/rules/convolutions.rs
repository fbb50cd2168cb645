//! Convolutions without `auto_pad` or dilation, and transposed ones only in their simplest forms.

use super::windows::{in_place_of, pads_by_size, slides, unpadded};
use crate::analysis::filters;
use crate::lower::window::Spatial;
use crate::rewrite::prelude::*;

fn is_dilated(node: &Window) -> bool {
    node.dilations().iter().flatten().any(|&step| step > 1)
}

/// Writes a convolution without dilation or `auto_pad`.
pub fn plain_convolution(conv: Conv) -> Planned {
    let window = conv.as_window();
    require(is_dilated(&window) || pads_by_size(&window), "the convolution is plain")?;
    plan(move || {
        let x = conv.x();
        let slides = slides(&window)?;
        let (before, after): (Vec<_>, Vec<_>) =
            slides.iter().map(|slide| (slide.before, slide.filling_padding())).unzip();
        let counts: Vec<Dim> = slides.iter().map(|slide| slide.count(false)).collect();
        let x = x.pad_spatial(&before, &after, x.like(0.0));
        Ok(undilated(&window, x, [Some(conv.weight()), conv.bias()], window.strides(), &counts))
    })
}

/// A `Conv` in place of `node`. On a dilated axis, each window's cells are gathered side by side first.
fn undilated<'g>(
    node: &Window<'g>,
    mut x: Val<'g>,
    weights: [Option<Val<'g>>; 2],
    mut strides: Vec<i64>,
    counts: &[Dim<'g>],
) -> Val<'g> {
    let g = node.g;
    let kernel = node.kernel_shape();
    let dilations = node.dilations().unwrap_or_default();
    for axis in (0..dilations.len()).filter(|&axis| dilations[axis] > 1 && kernel[axis] > 1) {
        let starts = (g.positions(counts[axis]) * strides[axis]).unsqueeze(&[1]);
        x = x.gather(axis as i64 + 2, (starts + g.positions(kernel[axis].into()) * dilations[axis]).flatten());
        strides[axis] = kernel[axis];
    }
    let attrs = unpadded(node).strides(strides).dilations(vec![1; kernel.len()]);
    in_place_of(node, Conv, [x].into_iter().chain(weights.into_iter().flatten()), &attrs)
}

/// Writes a transposed convolution as a plain one, with the mirrored filter, of the input spread out with zeros.
pub fn plain_transposed_convolution(conv: ConvTranspose) -> Planned {
    let window = conv.as_window();
    let strides = conv.strides();
    let pads = conv.pads().unwrap_or_default();
    let axes = strides.len();
    let extra = conv.output_padding().unwrap_or(vec![0; strides.len()]);
    let is_simple = |axis: usize| strides[axis] == strides[0].min(2) && pads.get(axis + axes) >= Some(&extra[axis]);
    require(conv.group() > 1 || is_dilated(&window) || !(0..axes).all(is_simple), "the convolution is plain")?;
    plan(move || {
        let g = conv.g;
        let slides = slides(&window)?;
        let mut counts = Vec::new();
        let mut x = conv.x().pad_spatial(&vec![Dim::Known(0); axes], &vec![Dim::Known(1); axes], conv.x().like(0.0));
        for (axis, slide) in slides.iter().enumerate() {
            let count = (slide.size - 1) * slide.stride + slide.kernel - slide.before - slide.after + extra[axis];
            let spread = g.positions(count + slide.kernel - 1) - (slide.kernel - 1 - slide.before).scalar(g);
            let cells = spread / slide.stride;
            let zero_cell = slide.size.scalar(g);
            let is_cell = (cells * slide.stride).equal(spread).and(spread.greater(-1)).and(cells.less(zero_cell));
            x = x.gather(axis as i64 + 2, is_cell.select(cells, zero_cell));
            counts.push(count);
        }
        Ok(undilated(&window, x, [Some(mirrored(conv.weight(), conv.group())?), conv.bias()], vec![1; axes], &counts))
    })
}

/// From `[inputs, outputs / groups, kernel...]` to `[outputs, inputs / groups, mirrored kernel...]`.
fn mirrored(filter: Val, groups: i64) -> Result<Val> {
    let g = filter.graph();
    let dims = filter.dims()?;
    let inputs = dims[0] / groups;
    let cells = Dim::product(&dims[2..]);
    let regrouped = filter.reshape_to(&[groups.into(), inputs, dims[1], cells]).transpose(&[0, 2, 1, 3]);
    let reversed = regrouped.gather(3, (cells - 1).scalar(g) - g.positions(cells));
    Ok(reversed.reshape_to(&[&[dims[1] * groups, inputs], &dims[2..]].concat()))
}

/// Adds channels of zeros, up to a multiple of 4, where a convolution reads a multiple of 3 and writes a multiple of 4.
pub fn pad_channels_of_threes(conv: Convolution) -> Planned {
    let filter = conv.weight();
    let is_quantized = conv.x().made_by::<DequantizeLinear>().is_some();
    let shape = filter.fixed_shape().filter(|_| conv.group() == 1 && !is_quantized).unwrap_or_default();
    let &[outputs, inputs, ..] = &shape[..] else { return Err(Skip("it has groups, or runs in integers")) };
    let is_misread = inputs > 3 && inputs % 3 == 0 && inputs % 4 != 0 && outputs % 4 == 0;
    require(is_misread && !filters::is_pointwise(&conv), "the kernel reads these channels rightly")?;
    plan(move || {
        let before = vec![Dim::Known(0); shape.len()];
        let mut after = before.clone();
        after[1] = Dim::Known(4 - inputs as i64 % 4);
        let [x, filter] = [conv.x(), filter].map(|operand| operand.pad(&before, &after, operand.like(0)));
        Ok(conv.rebuild([Some(x), Some(filter), conv.bias()]).emit())
    })
}

/// Computes one more row at the start, and drops it, where a convolution that pads only at the end looks like a product
/// of matrices: its kernel is one cell, or as large as its input.
pub fn pad_both_ends(conv: Conv) -> Planned {
    let kernel = conv.kernel_shape();
    let strides = conv.strides();
    let mut pads = conv.pads().unwrap_or(vec![0; 2 * kernel.len()]);
    let (before, after) = pads.split_at(kernel.len());
    let pads_only_end = before.iter().all(|&pad| pad == 0) && after.iter().any(|&pad| pad > 0);
    let is_pointwise = kernel.iter().chain(&strides).all(|&size| size == 1);
    let covers_input = (2..).zip(&kernel).all(|(axis, &size)| conv.x().known_size(axis).ok() == Some(size));
    let is_product = conv.group() == 1 && kernel.len() <= 2 && (is_pointwise || covers_input);
    require(pads_only_end && is_product, "it is not mistaken for a product")?;
    plan(move || {
        pads[0] = strides[0];
        let longer = conv.rebuild(conv.args()).pads(pads).emit();
        Ok(longer.slice(2, 1, i64::MAX).assume_shape(conv.result().shape()?))
    })
}
