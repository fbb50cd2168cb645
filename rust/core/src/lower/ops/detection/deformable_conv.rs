//! Deformable convolution, as sampling and a 1x1 convolution. ONNX's own node needs opset 19, and few runtimes have it.

use crate::lower::prelude::*;

pub const OPS: &[Row] = rows! {
    "deformable_conv" => deformable_conv, "the kernel's size must be known";
};

fn deformable_conv<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    op.ignore(&["im2col_step"]);
    let [x, offsets, filter, mask] = op.operands()?;
    let g = op.g;
    let x = x.tensor()?;
    let offsets = offsets.tensor()?;
    let filter = filter.tensor()?;
    let groups: i64 = op.attr("groups")?;
    let offset_groups: i64 = op.attr("deformable_groups")?;
    ensure!(groups > 0 && offset_groups > 0, attribute, "a number of groups is not positive");
    let kernel = [filter.known_size(2)?, filter.known_size(3)?];
    let taps = Dim::Known(kernel[0]) * kernel[1];
    let height = offsets.dim(2)?;
    let width = offsets.dim(3)?;

    // Each group of offsets becomes an image of its own, and the taps lie one below the other.
    let images = x.dim(0)? * offset_groups;
    let pairs = offsets.reshape_to(&[images, taps, 2.into(), height, width]);
    let along = |axis: usize| {
        let places = pairs.pick(2, axis as i64) + resting_places(op, offsets, kernel, axis)?;
        let size = x.dim(2 + axis as i64)?.vector(g).cast(x.dtype());
        Result::<_>::Ok((places + 0.5) * (2.0 / size) - 1.0)
    };
    let grid = g.stack(&[along(1)?, along(0)?], 4).reshape_to(&[images, taps * height, width, 2.into()]);
    let maps = x.reshape_to(&[images, x.dim(1)? / offset_groups, x.dim(2)?, x.dim(3)?]);
    let node = g.node(GridSample, [maps, grid]).mode(Mode::Linear).padding_mode(PaddingMode::Zeros);
    let mut samples = node.align_corners(false).emit();
    if let Some(mask) = mask.optional()? {
        samples = samples * mask.reshape_to(&[images, 1.into(), taps * height, width]);
    }

    let columns = samples.reshape_to(&[x.dim(0)?, x.dim(1)? * taps, height, width]);
    let node = g.node(Conv, [columns, filter.reshape(&[0, -1, 1, 1])]).group(groups);
    Ok(node.kernel_shape(vec![1, 1]).strides(vec![1, 1]).pads(vec![0; 4]).emit())
}

/// Where each tap reads along one axis without its offset; it broadcasts to `[taps, height, width]`.
fn resting_places<'g>(op: &Op<'g>, offsets: Val<'g>, kernel: [i64; 2], axis: usize) -> Result<Val<'g>> {
    let setting = |name| {
        let value = op.attr::<Vec<f64>>(name)?.get(axis).copied();
        value.ok_or_else(|| Problem::attribute(format!("`{name}` needs two values")))
    };
    let stride = setting("strides")?;
    let padding = setting("paddings")?;
    let dilation = setting("dilations")?;
    let columns = limits::within(kernel[1], limits::WINDOW, "a kernel's size")?;
    let tap = |at: usize| [at / columns, at % columns][axis] as f64 * dilation - padding;
    let taps = op.g.generate(offsets.dtype(), &[kernel[0].saturating_mul(kernel[1]), 1, 1], tap);
    let outputs = op.g.positions(offsets.dim(2 + axis as i64)?).cast(offsets.dtype()) * stride;
    Ok(taps + outputs.unsqueeze(&[1 - axis as i64]))
}
