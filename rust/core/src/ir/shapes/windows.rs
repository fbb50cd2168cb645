//! Shape rules of the ops on images: `[batch, channels, spatial axes...]`.

use super::sizes::{Inferred, ranked, shape_of, sizes_in};
use crate::ir::node_ref::NodeRef;
use crate::ir::ops::*;
use crate::ir::symbols::Extent;
use crate::ir::val::Val;
use crate::problem::{Problem, Result, ensure};

/// One spatial axis of a window node.
struct Slide {
    /// The cells from a window's first to its last.
    reach: i64,
    stride: i64,
    padding: i64,
}

fn slides(node: &NodeRef) -> Vec<Slide> {
    let window = node.as_window();
    let kernel = window.kernel_shape();
    let strides = Some(window.strides());
    let dilations = window.dilations();
    let pads = window.pads();
    let setting =
        |values: &Option<Vec<i64>>, at: usize, usual| values.iter().flatten().copied().nth(at).unwrap_or(usual);
    let one = |(axis, &size): (usize, &i64)| Slide {
        reach: (size - 1).saturating_mul(setting(&dilations, axis, 1)).saturating_add(1),
        stride: setting(&strides, axis, 1),
        padding: setting(&pads, axis, 0).saturating_add(setting(&pads, axis + kernel.len(), 0)),
    };
    kernel.iter().enumerate().map(one).collect()
}

fn image(x: Val, axes: usize) -> Result<Vec<Extent>> {
    let shape = shape_of(x).unwrap_or_else(|| x.graph().fresh(axes + 2));
    ensure!(shape.len() == axes + 2, shape, "{} does not have {axes} spatial axes", x.graph().describe(&shape));
    Ok(shape)
}

fn slid(node: &NodeRef) -> Result<Vec<Extent>> {
    let slides = slides(node);
    let mut shape = image(node.x(), slides.len())?;
    for (size, slide) in shape[2..].iter_mut().zip(slides) {
        let slack =
            if node.attrs.get(key::auto_pad).is_some() { -1 } else { slide.padding.saturating_sub(slide.reach) };
        if let Some(size) = size.known() {
            ensure!(size.saturating_add(slack) >= 0, shape, "a window of {} does not fit in {size} cells", slide.reach);
        }
        let mut symbols = node.g.symbols();
        let covered = symbols.add(*size, Extent::Known(slack.saturating_add(slide.stride)));
        *size = symbols.div(covered, Extent::Known(slide.stride));
    }
    Ok(shape)
}

fn check_channel_count(node: &NodeRef, given: Extent, wanted: Extent) -> Result<()> {
    let fits = node.g.unify(given, wanted).is_some();
    ensure!(
        fits,
        shape,
        "the input has {} channels, and the weights suit {}",
        node.g.describe(&[given]),
        node.g.describe(&[wanted])
    );
    Ok(())
}

/// For a norm whose other inputs hold one value for each channel.
pub fn check_channels(node: &NodeRef) -> Result<()> {
    let Some(&[_, channels, ..]) = node.x().ty().shape.as_deref() else { return Ok(()) };
    node.operands().skip(1).try_for_each(|arg| match arg.ty().shape.as_deref() {
        Some(&[count]) => check_channel_count(node, channels, count),
        _ => Err(Problem::shape("a norm's weights are not vectors")),
    })
}

fn check_groups(node: &Convolution, filters: Extent) -> Result<()> {
    let divides =
        filters.known().is_none() || node.g.symbols().exact_div(filters, Extent::Known(node.group())).is_some();
    ensure!(
        divides,
        shape,
        "{} filters do not divide into {} groups",
        node.g.describe(&[filters]),
        node.g.describe(&[Extent::Known(node.group())])
    );
    Ok(())
}

pub fn conv(node: &Convolution) -> Inferred {
    let mut shape = slid(node)?;
    let filter = image(node.weight(), shape.len() - 2)?;
    let channels = node.g.symbols().mul(filter[1], Extent::Known(node.group()));
    check_channel_count(node, shape[1], channels)?;
    check_groups(node, filter[0])?;
    shape[1] = filter[0];
    Ok(Some(shape))
}

pub fn conv_transpose(node: &Convolution) -> Inferred {
    let slides = slides(node);
    let mut shape = image(node.x(), slides.len())?;
    let filter = image(node.weight(), slides.len())?;
    check_channel_count(node, shape[1], filter[0])?;
    check_groups(node, filter[0])?;
    let mut symbols = node.g.symbols();
    shape[1] = symbols.mul(filter[1], Extent::Known(node.group()));
    for (axis, slide) in slides.into_iter().enumerate() {
        let extra = node.output_padding().and_then(|extras| extras.get(axis).copied()).unwrap_or(0);
        let spread = symbols.mul(shape[axis + 2], Extent::Known(slide.stride));
        shape[axis + 2] =
            symbols.add(spread, Extent::Known(slide.reach.saturating_add(extra - slide.stride - slide.padding)));
    }
    Ok(Some(shape))
}

pub fn pool(node: &NodeRef) -> Inferred {
    slid(node).map(Some)
}

pub fn global_pool(node: &NodeRef) -> Inferred {
    let mut shape = ranked!(shape_of(node.x()));
    shape.iter_mut().skip(2).for_each(|size| *size = Extent::Known(1));
    Ok(Some(shape))
}

pub fn resize(node: &Resize) -> Inferred {
    if let Some(sizes) = node.sizes().and_then(sizes_in) {
        return Ok(Some(sizes));
    }
    let shape = ranked!(shape_of(node.x()));
    let Some(scales) = node.scales().and_then(|scales| scales.as_constant()) else {
        return Ok(Some(node.g.fresh(shape.len())));
    };
    let one = |(size, scale): (Extent, f64)| match size {
        Extent::Known(size) => Extent::Known((size as f32 * scale as f32) as i64),
        _ if scale.fract() == 0.0 => node.g.symbols().mul(size, Extent::Known(scale as i64)),
        _ => node.g.symbols().opaque("scaled", size, Extent::Known(scale.to_bits() as i64)),
    };
    Ok(Some(shape.into_iter().zip(scales.floats()).map(one).collect()))
}

pub fn grid_sample(node: &GridSample) -> Inferred {
    let axes = ranked!(shape_of(node.x())).len().saturating_sub(2);
    let shape = image(node.x(), axes)?;
    let grid = image(node.grid(), axes)?;
    let batch =
        node.g.unify(shape[0], grid[0]).ok_or_else(|| Problem::shape("the input and the grid differ in batch size"))?;
    Ok(Some([&[batch, shape[1]], &grid[1..=axes]].concat()))
}
