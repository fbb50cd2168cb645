//! Shape rules of the ops on images: `[batch, channels, spatial axes...]`.

use super::{Inferred, Rule, ranked};
use crate::graph::{Attrs, Extent};
use crate::problem::{Problem, Result, ensure};

/// One spatial axis of a window node.
struct Slide {
    /// The cells from a window's first to its last.
    reach: i64,
    stride: i64,
    padding: i64,
}

fn slides(rule: &Rule) -> Result<Vec<Slide>> {
    let kernel = rule.attrs.needed("kernel_shape", Attrs::ints)?;
    let setting =
        |name, at: usize, usual| rule.attrs.ints(name).and_then(|values| values.get(at).copied()).unwrap_or(usual);
    let one = |(axis, &size): (usize, &i64)| Slide {
        reach: (size - 1).saturating_mul(setting("dilations", axis, 1)).saturating_add(1),
        stride: setting("strides", axis, 1),
        padding: setting("pads", axis, 0).saturating_add(setting("pads", axis + kernel.len(), 0)),
    };
    Ok(kernel.iter().enumerate().map(one).collect())
}

fn image(rule: &Rule, position: usize, axes: usize) -> Result<Vec<Extent>> {
    let shape = rule.shape(position)?.unwrap_or_else(|| rule.fresh(axes + 2));
    ensure!(shape.len() == axes + 2, shape, "{} does not have {axes} spatial axes", rule.describe(&shape));
    Ok(shape)
}

fn slid(rule: &Rule) -> Result<Vec<Extent>> {
    let slides = slides(rule)?;
    let mut shape = image(rule, 0, slides.len())?;
    for (size, slide) in shape[2..].iter_mut().zip(slides) {
        let slack = if rule.attrs.get("auto_pad").is_some() { -1 } else { slide.padding.saturating_sub(slide.reach) };
        if let Some(size) = size.known() {
            ensure!(size.saturating_add(slack) >= 0, shape, "a window of {} does not fit in {size} cells", slide.reach);
        }
        let mut symbols = rule.symbols();
        let covered = symbols.add(*size, Extent::Known(slack.saturating_add(slide.stride)));
        *size = symbols.div(covered, Extent::Known(slide.stride));
    }
    Ok(shape)
}

fn check_channel_count(rule: &Rule, given: Extent, wanted: Extent) -> Result<()> {
    let fits = rule.unify(given, wanted).is_some();
    ensure!(
        fits,
        shape,
        "the input has {} channels, and the weights suit {}",
        rule.describe(&[given]),
        rule.describe(&[wanted])
    );
    Ok(())
}

/// For a norm whose other inputs hold one value for each channel.
pub fn check_channels(rule: &Rule) -> Result<()> {
    let Some(&[_, channels, ..]) = rule.shape(0)?.as_deref() else { return Ok(()) };
    rule.args().skip(1).try_for_each(|arg| match arg.ty().shape.as_deref() {
        Some(&[count]) => check_channel_count(rule, channels, count),
        _ => Err(Problem::shape("a norm's weights are not vectors")),
    })
}

fn groups(rule: &Rule) -> Extent {
    Extent::Known(rule.attrs.int("group").unwrap_or(1))
}

fn check_groups(rule: &Rule, filters: Extent) -> Result<()> {
    let divides = filters.known().is_none() || rule.symbols().exact_div(filters, groups(rule)).is_some();
    ensure!(
        divides,
        shape,
        "{} filters do not divide into {} groups",
        rule.describe(&[filters]),
        rule.describe(&[groups(rule)])
    );
    Ok(())
}

pub fn conv(rule: &Rule) -> Inferred {
    let mut shape = slid(rule)?;
    let filter = image(rule, 1, shape.len() - 2)?;
    let channels = rule.symbols().mul(filter[1], groups(rule));
    check_channel_count(rule, shape[1], channels)?;
    check_groups(rule, filter[0])?;
    shape[1] = filter[0];
    Ok(Some(shape))
}

pub fn conv_transpose(rule: &Rule) -> Inferred {
    let slides = slides(rule)?;
    let (mut shape, filter) = (image(rule, 0, slides.len())?, image(rule, 1, slides.len())?);
    check_channel_count(rule, shape[1], filter[0])?;
    check_groups(rule, filter[0])?;
    let mut symbols = rule.symbols();
    shape[1] = symbols.mul(filter[1], groups(rule));
    for (axis, slide) in slides.into_iter().enumerate() {
        let extra = rule.attrs.ints("output_padding").and_then(|extras| extras.get(axis).copied()).unwrap_or(0);
        let spread = symbols.mul(shape[axis + 2], Extent::Known(slide.stride));
        shape[axis + 2] =
            symbols.add(spread, Extent::Known(slide.reach.saturating_add(extra - slide.stride - slide.padding)));
    }
    Ok(Some(shape))
}

pub fn pool(rule: &Rule) -> Inferred {
    slid(rule).map(Some)
}

pub fn global_pool(rule: &Rule) -> Inferred {
    let mut shape = ranked!(rule.shape(0)?);
    shape.iter_mut().skip(2).for_each(|size| *size = Extent::Known(1));
    Ok(Some(shape))
}

pub fn resize(rule: &Rule) -> Inferred {
    if let Some(sizes) = rule.optional(3).and_then(|sizes| rule.sizes(sizes)) {
        return Ok(Some(sizes));
    }
    let shape = ranked!(rule.shape(0)?);
    let Some(scales) = rule.optional(2).and_then(|scales| scales.as_constant()) else {
        return Ok(Some(rule.fresh(shape.len())));
    };
    let one = |(size, scale): (Extent, f64)| match size {
        Extent::Known(size) => Extent::Known((size as f32 * scale as f32) as i64),
        _ if scale.fract() == 0.0 => rule.symbols().mul(size, Extent::Known(scale as i64)),
        _ => rule.symbols().opaque("scaled", size, Extent::Known(scale.to_bits() as i64)),
    };
    Ok(Some(shape.into_iter().zip(scales.floats()).map(one).collect()))
}

pub fn grid_sample(rule: &Rule) -> Inferred {
    let axes = ranked!(rule.shape(0)?).len().saturating_sub(2);
    let (shape, grid) = (image(rule, 0, axes)?, image(rule, 1, axes)?);
    let batch =
        rule.unify(shape[0], grid[0]).ok_or_else(|| Problem::shape("the input and the grid differ in batch size"))?;
    Ok(Some([&[batch, shape[1]], &grid[1..=axes]].concat()))
}
