//! Paddle's `interpolate`: one `Resize` where that gives the same answer, and gathered samples elsewhere.

mod antialias;
mod node;
mod samples;

use super::operands::counted;
use crate::lower::prelude::*;

const CUBIC_SLOPE: f64 = -0.75;
/// Up to these sizes of a line and of an image, the last bit of a coordinate does not show in the result.
const LONGEST_LINE: i64 = 256;
const LONGEST_SIDE: i64 = 1024;
const FLOATS: &str = "floats only";

pub const OPS: &[Row] = rows! {
    "nearest_interp" => interpolate;
    "linear_interp" => interpolate, FLOATS;
    "bilinear_interp" => interpolate, FLOATS;
    "trilinear_interp" => interpolate, FLOATS;
    "bicubic_interp" => interpolate, FLOATS;
    "interp_antialias" => antialias::interpolate, FLOATS;
};

#[derive(Clone, Copy, PartialEq)]
enum Method {
    Nearest,
    Linear,
    Cubic,
}

/// Which point of an output cell is mapped to the same point of an input cell.
#[derive(Clone, Copy, PartialEq)]
enum Alignment {
    /// The first and last cells' centres.
    Corners,
    Centres,
    Starts,
}

#[derive(Clone, Copy)]
struct Axis<'g> {
    index: usize,
    from: Dim<'g>,
    to: Dim<'g>,
    /// A float64 vector of one element. Where it is given, Paddle samples by it, and not by the ratio of the sizes.
    scale: Option<Val<'g>>,
}

struct Resize<'g> {
    x: Val<'g>,
    method: Method,
    alignment: Alignment,
    axes: Vec<Axis<'g>>,
    /// Whether the scales, if there are any, also decide the sizes.
    is_consistent: bool,
    is_of_older_format: bool,
}

fn interpolate<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let resize = Resize::read(op)?;
    let x = resize.x;
    let dtype = resize.x.dtype();
    ensure!(dtype.is_float() || resize.method == Method::Nearest, unsupported, "{dtype} is not interpolated");
    if resize.axes.iter().all(|axis| axis.from.extent() == axis.to.extent()) {
        return Ok(x);
    }
    let mut shape = x.shape()?.to_vec();
    resize.axes.iter().for_each(|axis| shape[axis.index] = axis.to.extent());
    if !resize.suits_one_node() {
        return Ok(resize.as_samples()?.assume_shape(shape));
    }
    let node = resize.as_node()?.assume_shape(shape.clone());
    if !resize.drifts_in_one_node() {
        return Ok(node);
    }
    let samples = resize.as_samples()?.assume_shape(shape);
    Ok(x.guard(Hazards::ALWAYS, node, || samples))
}

impl<'g> Resize<'g> {
    fn read(op: &Op<'g>) -> Result<Self> {
        let [x, size_vector, size_list, scale_tensor] = op.operands()?;
        let x = x.tensor()?;
        let first = if op.is_channels_last("data_format")? { 1 } else { 2 };
        let count = x.rank()?.saturating_sub(2);
        ensure!((1..=3).contains(&count), shape, "only tensors of rank 3 to 5 are resized");
        let stated = [op.attr("out_d")?, op.attr("out_h")?, op.attr("out_w")?].map(Dim::Known);
        let mut scales = read_scales(op, scale_tensor.optional()?, count)?;
        let sizes = match (size_list, size_vector) {
            (Item::List(sizes), _) if !sizes.is_empty() => {
                scales.clear();
                size_list.dims()?
            }
            (_, Item::Absent) if scales.is_empty() => stated[3 - count..].to_vec(),
            (_, Item::Absent) => Vec::new(),
            _ => counted(size_vector, count)?,
        };
        ensure!(sizes.len().max(scales.len()) == count, operand, "{} sizes do not suit {count} axes", sizes.len());
        let axis = |at: usize| {
            let from = x.dim((first + at) as i64)?;
            let scale = scales.get(at).copied();
            let to = sizes.get(at).copied().or(scale.map(|scale| scaled(from, scale))).unwrap_or(from);
            ensure!(to.known().is_none_or(|size| size > 0), shape, "axis {} would be resized to nothing", first + at);
            Ok(Axis { index: first + at, from, to, scale })
        };
        let axes = (0..count).map(axis).collect::<Result<_>>()?;
        let (method, alignment) = read_method(op)?;
        ensure!(method != Method::Cubic || count == 2, shape, "only tensors of rank 4 are resized by a cubic");
        Ok(Resize {
            x,
            method,
            alignment,
            axes,
            is_consistent: sizes.is_empty() || scales.is_empty(),
            is_of_older_format: op.is_of_older_format(),
        })
    }

    /// The distance in the input between two cells of the output.
    fn ratio(&self, axis: Axis<'g>, dtype: DType) -> Val<'g> {
        let real = |size: Dim<'g>| size.vector(self.x.graph()).cast(dtype);
        match (self.alignment, axis.scale) {
            (Alignment::Corners, _) => real((axis.from - 1) * (axis.to - 1).min(1)) / real((axis.to - 1).max(1)),
            (_, None) => real(axis.from) / real(axis.to),
            (_, Some(scale)) => {
                // Where no size changes, Paddle copies the input, whatever the scales.
                let change = |sum: Dim<'g>, axis: &Axis<'g>| sum + (axis.to - axis.from) * (axis.to - axis.from);
                let is_copy = self.axes.iter().fold(Dim::Known(0), change).vector(scale.graph()).equal(0);
                is_copy.select(real(1.into()), (1.0 / scale).cast(dtype))
            }
        }
    }

    /// Paddle 3's 2-D kernels, and all of Paddle 2's, do not move to the middle of an axis that is resized to one cell.
    fn stays_at_start_of_one(&self) -> bool {
        self.axes.len() == 2 || self.is_of_older_format
    }
}

/// The weight of a cell at this distance; `slope` is the curve's at distance 1.
fn cubic(d: Val<'_>, slope: f64) -> Val<'_> {
    let near = (d * (slope + 2.0) - (slope + 3.0)) * d * d + 1.0;
    let far = (((d - 5.0) * d + 8.0) * d - 4.0) * slope;
    d.less(1.0).select(near, d.less(2.0).select(far, 0.0))
}

fn read_method(op: &Op) -> Result<(Method, Alignment)> {
    let methods = [
        ("nearest", Method::Nearest),
        ("linear", Method::Linear),
        ("bilinear", Method::Linear),
        ("trilinear", Method::Linear),
        ("bicubic", Method::Cubic),
    ];
    let method = op.choice("interp_method", &methods)?;
    let alignment = match (op.attr("align_corners")?, method, op.attr::<i64>("align_mode")?) {
        (true, ..) => Alignment::Corners,
        (_, Method::Cubic, _) | (_, Method::Linear, 0) => Alignment::Centres,
        _ => Alignment::Starts,
    };
    Ok((method, alignment))
}

/// One for each axis, or none.
fn read_scales<'g>(op: &Op<'g>, tensor: Option<Val<'g>>, count: usize) -> Result<Vec<Val<'g>>> {
    let stated: Vec<f64> = op.attr("scale")?;
    let Some(tensor) = tensor else {
        let is_given = stated.len() >= count && stated.iter().all(|&scale| scale > 0.0);
        let given = if is_given { &stated[..count] } else { &[] };
        return Ok(given.iter().map(|&scale| op.g.vector(DType::F64, &[scale])).collect());
    };
    let all = tensor.cast(DType::F64).flatten().expand(op.g.ints(&[count as i64]));
    Ok((0..count as i64).map(|at| all.slice(0, at, at + 1)).collect())
}

fn scaled<'g>(size: Dim<'g>, scale: Val<'g>) -> Dim<'g> {
    match scale.as_float() {
        Some(whole) if whole.fract() == 0.0 => size * whole as i64,
        _ => (size.vector(scale.graph()).cast(DType::F64) * scale).into(),
    }
}
