//! Convolutions and transposed convolutions.

use super::settings::{Layout, Padding, check_per_axis, known_pads, per_axis, suits_auto_pad};
use crate::lower::prelude::*;
use crate::lower::window::{Crop, Slide, Spatial};

const SMALL_INPUT: &str = "an input of unknown size that is smaller than the padded kernel stops the run; state the size with `--input-shape`";

pub const OPS: &[Row] = rows! {
    "conv2d" => |op| conv(op, 2), SMALL_INPUT;
    "depthwise_conv2d" => |op| conv(op, 2), SMALL_INPUT;
    "conv3d" => |op| conv(op, 3), SMALL_INPUT;
    "depthwise_conv2d_bias" => |op| conv_with_bias(op, 2), SMALL_INPUT;
    "depthwise_conv3d_bias" => |op| conv_with_bias(op, 3), SMALL_INPUT;
    "conv2d_transpose" => conv2d_transpose;
    "depthwise_conv2d_transpose" => conv2d_transpose;
    "conv2d_transpose_bias" => conv2d_transpose_bias;
    "conv3d_transpose" => conv3d_transpose;
};

/// What both directions read. The input has its channels first.
struct Convolution<'g> {
    layout: Layout,
    x: Val<'g>,
    filter: Val<'g>,
    kernel: Vec<i64>,
    dilations: Vec<i64>,
    groups: i64,
    slides: Vec<Slide<'g>>,
}

impl<'g> Convolution<'g> {
    fn read(op: &Op<'g>, x: Val<'g>, filter: Val<'g>, axes: usize) -> Result<Self> {
        let layout = Layout::of(op)?;
        let padding = Padding::of(op, axes)?;
        let groups = op.attr("groups")?;
        let x = layout.enter(x, axes)?;
        let kernel = (2..filter.rank()? as i64).map(|axis| filter.known_size(axis)).collect::<Result<Vec<_>>>()?;
        check_per_axis("the filter's size", &kernel, axes, 1)?;
        check_per_axis("groups", &[groups], 1, 1)?;
        let mut dilations = per_axis(op, "dilations", axes, 1)?;
        if padding.is_same() {
            // Paddle's SAME drops the dilation.
            dilations.fill(1);
        }
        let reach: Vec<Dim> =
            kernel.iter().zip(&dilations).map(|(size, step)| Dim::Known((size - 1) * step + 1)).collect();
        let slides = padding.slides(x, &reach, &per_axis(op, "strides", axes, 1)?)?;
        Ok(Convolution { layout, x, filter, kernel, dilations, groups, slides })
    }

    fn node(&self, op: OpType, x: Val<'g>) -> NodeBuilder<'g> {
        let strides: Vec<i64> = self.slides.iter().map(|slide| slide.stride).collect();
        let node = x.graph().node(op, [x, self.filter]).kernel_shape(&self.kernel[..]).strides(strides);
        node.dilations(&self.dilations[..]).group(self.groups)
    }

    fn finish(&self, y: Val<'g>, bias: Option<Val<'g>>) -> Result<Val<'g>> {
        let per_channel = [vec![-1], vec![1; self.slides.len()]].concat();
        self.layout.leave(bias.map_or(y, |bias| y + bias.reshape(&per_channel)))
    }

    fn no_pads(&self) -> Vec<i64> {
        vec![0; 2 * self.slides.len()]
    }
}

fn conv<'g>(op: &Op<'g>, axes: usize) -> Result<Val<'g>> {
    let [x, filter] = op.tensors()?;
    forward(Convolution::read(op, x, filter, axes)?, None)
}

fn conv_with_bias<'g>(op: &Op<'g>, axes: usize) -> Result<Val<'g>> {
    let [x, filter, bias] = op.operands()?;
    forward(Convolution::read(op, x.tensor()?, filter.tensor()?, axes)?, bias.optional()?)
}

fn forward<'g>(conv: Convolution<'g>, bias: Option<Val<'g>>) -> Result<Val<'g>> {
    let node = match known_pads(&conv.slides, false) {
        Some(pads) => conv.node(Conv, conv.x).pads(pads),
        None if suits_auto_pad(&conv.slides) => conv.node(Conv, conv.x).auto_pad(AutoPad::SameUpper),
        None => {
            let (before, after): (Vec<_>, Vec<_>) = conv.slides.iter().map(|slide| (slide.before, slide.after)).unzip();
            conv.node(Conv, conv.x.pad_spatial(&before, &after, conv.x.like(0))).pads(conv.no_pads())
        }
    };
    conv.finish(node.emit(), bias)
}

fn conv2d_transpose<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let [x, filter, size] = op.operands()?;
    transposed(op, Convolution::read(op, x.tensor()?, filter.tensor()?, 2)?, &sizes(size)?, None)
}

fn conv2d_transpose_bias<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let [x, filter, bias, size] = op.operands()?;
    transposed(op, Convolution::read(op, x.tensor()?, filter.tensor()?, 2)?, &sizes(size)?, bias.optional()?)
}

fn conv3d_transpose<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let [x, filter] = op.tensors()?;
    let size: Vec<Dim> = op.attr::<Vec<i64>>("output_size")?.into_iter().map(Dim::Known).collect();
    transposed(op, Convolution::read(op, x, filter, 3)?, &size, None)
}

fn sizes<'g>(operand: &Item<'g>) -> Result<Vec<Dim<'g>>> {
    if let Item::Absent = operand { Ok(Vec::new()) } else { operand.dims() }
}

fn transposed<'g>(
    op: &Op<'g>,
    conv: Convolution<'g>,
    output_size: &[Dim<'g>],
    bias: Option<Val<'g>>,
) -> Result<Val<'g>> {
    let axes = conv.slides.len();
    let mut extra: Vec<i64> = op.attr("output_padding")?;
    if extra.is_empty() {
        extra = vec![0; axes];
    }
    check_per_axis("output_padding", &extra, axes, 0)?;
    ensure!(
        [0, axes].contains(&output_size.len()),
        operand,
        "the output size has {} values; expected {axes}",
        output_size.len()
    );
    for size in output_size.iter().filter_map(|size| size.known()) {
        limits::within(size, limits::ELEMENTS, "an output size")?;
    }
    let crops: Vec<Crop> =
        (0..axes).map(|axis| Crop::new(&conv.slides[axis], extra[axis], output_size.get(axis).copied())).collect();
    let node = conv.node(ConvTranspose, conv.x);
    let y = match crops
        .iter()
        .zip(&conv.slides)
        .map(|(crop, slide)| crop.symmetric(slide.stride))
        .collect::<Option<Vec<_>>>()
    {
        Some(symmetric) => {
            let (pads, extra): (Vec<i64>, Vec<i64>) = symmetric.into_iter().unzip();
            let node = node.pads(pads.repeat(2));
            if extra.iter().any(|&extra| extra > 0) { node.output_padding(extra) } else { node }.emit()
        }
        // Runtimes misread uneven pads, so cut the full result instead.
        None => crop(node.pads(conv.no_pads()).emit(), &crops)?,
    };
    conv.finish(y, bias)
}

fn crop<'g>(full: Val<'g>, crops: &[Crop<'g>]) -> Result<Val<'g>> {
    let beyond: Vec<Dim> = crops.iter().map(|crop| (Dim::Known(0) - crop.after).max(0)).collect();
    let extended = full.pad_spatial(&vec![Dim::Known(0); crops.len()], &beyond, full.like(0));
    let axes: Vec<i64> = (2..).take(crops.len()).collect();
    let end = |(&axis, crop): (&i64, &Crop<'g>)| match (crop.after, full.extent(axis)?.known()) {
        (Dim::Known(..=0), None) => Ok(Dim::Known(i64::MAX)),
        (Dim::Known(after), None) => Ok(Dim::Known(-after)),
        _ => Ok(full.dim(axis)? - crop.after),
    };
    let starts: Vec<_> = crops.iter().map(|crop| crop.before).collect();
    let ends = axes.iter().zip(crops).map(end).collect::<Result<Vec<_>>>()?;
    Ok(extended.slice_axes(&axes, &starts, &ends, &vec![Dim::Known(1); axes.len()]))
}
