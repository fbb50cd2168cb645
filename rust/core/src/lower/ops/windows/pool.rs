//! Reads Paddle's pooling ops, and chooses between sliding windows and general bins.

use super::bins::{self, AxisBins};
use super::settings::{Layout, Padding, check_per_axis, per_axis};
use super::sliding::{Divisor, Windows, from_lowest_float32};
use crate::lower::prelude::*;
use crate::lower::window::Slide;

const POOL_LIMITS: &str = "a maximum over a NaN depends on its place in the window, in Paddle and in each runtime";

pub const OPS: &[Row] = rows! {
    "pool2d" => pool2d, POOL_LIMITS;
    "pool3d" => |op| pool(op, op.tensors::<1>()?[0], stated_kernel(op)?, 3), POOL_LIMITS;
    "lp_pool2d" => lp_pool2d;
    "max_pool2d_with_index" => |op| max_pool_with_index(op, 2);
    "max_pool3d_with_index" => |op| max_pool_with_index(op, 3);
    "fractional_max_pool2d" => |op| fractional_max_pool(op, 2), "`random_u` must be given";
    "fractional_max_pool3d" => |op| fractional_max_pool(op, 3), "`random_u` must be given";
    "unpool" => unpool2d;
    "unpool3d" => unpool3d;
};

/// The cells that each output covers.
enum Cover<'g> {
    Whole,
    Windows(Windows<'g>),
    Bins(Vec<AxisBins<'g>>),
}

fn stated_kernel<'g>(op: &Op<'g>) -> Result<Vec<Dim<'g>>> {
    Ok(op.attr::<Vec<i64>>("kernel_size")?.into_iter().map(Dim::Known).collect())
}

/// In adaptive pooling, `kernel` is the output's size.
fn cover<'g>(
    op: &Op<'g>,
    x: Val<'g>,
    kernel: &[Dim<'g>],
    padding: impl FnOnce() -> Result<Padding>,
) -> Result<Cover<'g>> {
    let axes = x.rank()? - 2;
    let is_global = op.attr("global_pooling")?;
    let is_adaptive = op.attr("adaptive")?;
    // Paddle 3.0 lacks it on some ops.
    let ceil_mode = op.optional_attr("ceil_mode")?.unwrap_or(false);
    op.ignore(&["strides", "paddings", "padding_algorithm"]);
    if is_global {
        return Ok(Cover::Whole);
    }
    check_per_axis(
        "the kernel size",
        &kernel.iter().map(|size| size.known().unwrap_or(1)).collect::<Vec<_>>(),
        axes,
        1,
    )?;
    if is_adaptive {
        return adaptive(x, kernel);
    }
    let padding = padding()?;
    let slides = padding.slides(x, kernel, &per_axis(op, "strides", axes, 1)?)?;
    Ok(if kernel.iter().all(|size| size.known().is_some()) {
        Cover::Windows(Windows { slides, ceil_mode, is_same: padding.is_same() })
    } else {
        Cover::Bins(slides.iter().map(|slide| AxisBins::sliding(op.g, slide, slide.count(ceil_mode))).collect())
    })
}

fn adaptive<'g>(x: Val<'g>, counts: &[Dim<'g>]) -> Result<Cover<'g>> {
    if counts.iter().all(|count| count.is(1)) {
        return Ok(Cover::Whole);
    }
    let axes = (2..)
        .zip(counts)
        .map(|(axis, &count)| Ok(AxisBins::adaptive(x.graph(), x.dim(axis)?, count)))
        .collect::<Result<Vec<_>>>()?;
    Ok(match axes.iter().map(AxisBins::as_slide).collect::<Option<Vec<Slide>>>() {
        Some(slides) => Cover::Windows(Windows { slides, ceil_mode: false, is_same: false }),
        None => Cover::Bins(axes),
    })
}

impl<'g> Cover<'g> {
    fn max(&self, x: Val<'g>) -> Result<Val<'g>> {
        let maxima = match self {
            Cover::Whole => x.apply(GlobalMaxPool),
            Cover::Windows(windows) => windows.max(x),
            Cover::Bins(axes) => bins::max(x, axes)?,
        };
        Ok(from_lowest_float32(x, maxima))
    }

    fn average(&self, x: Val<'g>, divisor: Divisor) -> Result<Val<'g>> {
        match self {
            Cover::Whole if divisor == Divisor::One => {
                Ok(x.reduce(ReduceSum, &(2..x.rank()? as i64).collect::<Vec<_>>(), true))
            }
            Cover::Whole => Ok(x.apply(GlobalAveragePool)),
            Cover::Windows(windows) => Ok(windows.average(x, divisor)),
            Cover::Bins(axes) => bins::average(x, axes, divisor),
        }
    }

    /// The maxima, and where each lies in its flattened channel.
    fn max_with_positions(self, x: Val<'g>) -> Result<[Val<'g>; 2]> {
        let g = x.graph();
        let axes = match self {
            Cover::Whole => x.dims()?[2..].iter().map(|&size| AxisBins::adaptive(g, size, 1.into())).collect(),
            Cover::Windows(windows) => match windows.max_with_positions(x) {
                Some(found) => return Ok(found),
                None => windows
                    .slides
                    .iter()
                    .map(|slide| AxisBins::sliding(g, slide, slide.count(windows.ceil_mode)))
                    .collect(),
            },
            Cover::Bins(axes) => axes,
        };
        bins::max_with_positions(x, &axes)
    }
}

fn pool2d<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let [x, kernel] = op.operands()?;
    pool(op, x.tensor()?, kernel.dims()?, 2)
}

fn pool<'g>(op: &Op<'g>, x: Val<'g>, kernel: Vec<Dim<'g>>, axes: usize) -> Result<Val<'g>> {
    let layout = Layout::of(op)?;
    let is_max = op.choice("pooling_type", &[("avg", false), ("max", true)])?;
    let divisor = if op.attr("exclusive")? { Divisor::CellsInside } else { Divisor::CellsWithPadding };
    let x = layout.enter(x, axes)?;
    let cover = cover(op, x, &kernel, || Padding::of(op, axes))?;
    if is_max && op.attr("adaptive")? && !op.attr::<bool>("global_pooling")? {
        // This kernel ignores `adaptive` except for the output's size, and slides a window of that size.
        let slides = Padding::none(axes).slides(x, &kernel, &per_axis(op, "strides", axes, 1)?)?;
        let axes = slides.iter().map(|slide| AxisBins::sliding(op.g, slide, slide.kernel)).collect();
        return layout.leave(Cover::Bins(axes).max(x)?);
    }
    layout.leave(if is_max { cover.max(x)? } else { cover.average(x, divisor)? })
}

/// Paddle raises each cell to the power as it is, without taking its magnitude.
fn lp_pool2d<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let [x] = op.tensors()?;
    let layout = Layout::of(op)?;
    let power = op.attr::<f64>("norm_type")?;
    op.ignore(&["exclusive"]);
    op.choice("pooling_type", &[("lp", ())])?;
    ensure!(power != 0.0, attribute, "`norm_type` is 0");
    let x = layout.enter(x, 2)?;
    let cover = cover(op, x, &stated_kernel(op)?, || Padding::of(op, 2))?;
    layout.leave(match power {
        f64::INFINITY => cover.max(x)?,
        _ => raised(cover.average(raised(x, power), Divisor::One)?, power.recip()),
    })
}

/// Paddle's power is a float32, also of a float64.
fn raised(x: Val, power: f64) -> Val {
    let base = if x.dtype() == DType::F64 { x.cast(DType::F32) } else { x };
    base.with(Pow, power).cast(x.dtype())
}

fn max_pool_with_index<'g>(op: &Op<'g>, axes: usize) -> Result<[Option<Val<'g>>; 2]> {
    let x = Layout::ChannelsFirst.enter(op.tensors::<1>()?[0], axes)?;
    let dilations = op.optional_attr::<Vec<i64>>("dilations")?.unwrap_or_default();
    ensure!(dilations.iter().all(|&step| step == 1), unsupported, "a dilated pool is not converted");
    let cover = cover(op, x, &stated_kernel(op)?, || Padding::explicit(op, axes))?;
    max_and_mask(op, x, cover)
}

fn fractional_max_pool<'g>(op: &Op<'g>, axes: usize) -> Result<[Option<Val<'g>>; 2]> {
    op.ignore(&["return_mask"]);
    let x = Layout::ChannelsFirst.enter(op.tensors::<1>()?[0], axes)?;
    let offset = op.attr::<f64>("random_u")?;
    if offset == 0.0 {
        let problem = Problem::unsupported("without `random_u`, Paddle draws other windows in each run");
        return Err(problem.help("give the pool a `random_u` between 0 and 1, and export again"));
    }
    let counts = per_axis(op, "output_size", axes, 1)?;
    let kernel = per_axis(op, "kernel_size", axes, 0)?;
    let bins =
        |axis: usize| Ok(AxisBins::fractional(op.g, x.dim(axis as i64 + 2)?, counts[axis], kernel[axis], offset));
    max_and_mask(op, x, Cover::Bins((0..axes).map(bins).collect::<Result<_>>()?))
}

fn max_and_mask<'g>(op: &Op<'g>, x: Val<'g>, cover: Cover<'g>) -> Result<[Option<Val<'g>>; 2]> {
    // Unlike `pool2d`, these kernels pass over a NaN.
    let x = x.without_nan(f64::NEG_INFINITY);
    if !op.is_used(1) {
        return Ok([Some(cover.max(x)?), None]);
    }
    let [maxima, positions] = cover.max_with_positions(x)?;
    Ok([Some(from_lowest_float32(x, maxima)), Some(positions.cast(DType::I32))])
}

fn unpool2d<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let [x, positions, size] = op.operands()?;
    op.ignore(&["padding"]);
    unpool(op, x.tensor()?, positions.tensor()?, &size.dims()?, 2)
}

fn unpool3d<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let [x, positions] = op.tensors()?;
    op.ignore(&["paddings"]);
    unpool(op, x, positions, &op.attr::<Vec<i64>>("output_size")?.into_iter().map(Dim::Known).collect::<Vec<_>>(), 3)
}

/// The window's settings only served to work out `size`.
fn unpool<'g>(op: &Op<'g>, x: Val<'g>, positions: Val<'g>, size: &[Dim<'g>], axes: usize) -> Result<Val<'g>> {
    op.ignore(&["ksize", "strides"]);
    ensure!(Layout::of(op)? == Layout::ChannelsFirst, unsupported, "Paddle unpools only with the channels first");
    let x = Layout::ChannelsFirst.enter(x, axes)?;
    let size = size.get(size.len().saturating_sub(axes)..).filter(|size| size.len() == axes);
    let size = size.ok_or_else(|| Problem::operand(format!("the output size has fewer than {axes} values")))?;
    if size.iter().any(|size| size.known().is_some_and(|size| size < 0)) {
        let problem = Problem::shape("the output size is negative: Paddle worked it out from an unknown size");
        return Err(problem.help("give the unpooling layer its output_size, and export again"));
    }
    let batch = x.dim(0)?;
    let channels = x.dim(1)?;
    let zeros = op.g.fill(op.g.sizes(&[batch, channels, Dim::product(size)]), x.like(0));
    let [positions, x] = [positions.cast(DType::I64), x].map(|tensor| tensor.reshape(&[0, 0, -1]));
    Ok(op
        .g
        .node(ScatterElements, [zeros, positions, x])
        .axis(2)
        .emit()
        .reshape_to(&[&[batch, channels], size].concat()))
}
