//! Pools a feature map over regions.

use super::boxes::halves;
use super::ragged::{image_of_rows, needed_counts};
use crate::lower::prelude::*;

pub const OPS: &[Row] = rows! {
    "roi_align" => roi_align;
    "roi_pool" => roi_pool, "a use of the positions of the maxima is refused";
    "psroi_pool" => psroi_pool;
};

/// What the three ops share.
struct Regions<'g> {
    x: Val<'g>,
    boxes: Val<'g>,
    image: Val<'g>,
    bins: [i64; 2],
    scale: f64,
}

impl<'g> Regions<'g> {
    fn new(op: &Op<'g>) -> Result<Self> {
        let [x, boxes, counts] = op.operands()?;
        let x = x.tensor()?;
        let boxes = boxes.tensor()?;
        let bins = [op.attr("pooled_height")?, op.attr("pooled_width")?];
        ensure!(x.rank()? == 4 && boxes.rank()? == 2, shape, "expected a map of rank 4 and boxes of rank 2");
        ensure!(x.dtype().is_float(), unsupported, "a map of {} is not converted", x.dtype());
        for size in bins {
            ensure!(limits::within(size, limits::WINDOW, "the number of bins")? > 0, attribute, "there are no bins");
        }
        let counts = if x.dim(0)?.is(1) { boxes.dim(0)?.vector(op.g) } else { needed_counts(counts.optional()?)? };
        Ok(Regions { x, boxes, image: image_of_rows(counts, boxes.dim(0)?)?, bins, scale: op.attr("spatial_scale")? })
    }

    fn pooled_type(&self) -> Result<[Type; 1]> {
        let [height, width] = self.bins.map(Extent::Known);
        Ok([Type::tensor(self.x.dtype(), [self.boxes.extent(0)?, self.x.extent(1)?, height, width])])
    }
}

fn roi_align<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let regions = Regions::new(op)?;
    let is_aligned = op.attr("aligned")?;
    let sampling_ratio = op.attr::<i64>("sampling_ratio")?.max(0);
    let pooled = (op.g.node(RoiAlign, [regions.x, regions.boxes, regions.image]).mode(Mode::Average))
        .coordinates(if is_aligned { Coordinates::HalfPixel } else { Coordinates::OutputHalfPixel })
        .output_height(regions.bins[0])
        .output_width(regions.bins[1])
        .sampling_ratio(sampling_ratio)
        .spatial_scale(regions.scale)
        .typed(regions.pooled_type()?)
        .emit();
    if !is_aligned || sampling_ratio > 0 {
        return Ok(pooled);
    }
    // An empty box then has no samples. Paddle divides their sum by 0, and ONNX by 1.
    let [low, high] = halves(regions.boxes * regions.scale - 0.5, 2);
    let bins = op.g.vector(low.dtype(), &[regions.bins[1] as f64, regions.bins[0] as f64]);
    let has_samples = ((high - low) / bins).apply(Ceil).apply(Abs).min(1.0).reduce(ReduceMin, &[1], true);
    Ok(regions.boxes.guard(Hazards::ALWAYS, pooled, || pooled / has_samples.unsqueeze(&[2, 3])))
}

fn roi_pool<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let regions = Regions::new(op)?;
    let rows = op.g.concat(&[regions.image.cast(regions.boxes.dtype()).unsqueeze(&[1]), regions.boxes], 1);
    let node = op.g.node(MaxRoiPool, [regions.x, rows]).pooled_shape(&regions.bins[..]);
    Ok(node.spatial_scale(regions.scale).typed(regions.pooled_type()?).emit())
}

/// Each bin averages its own channels, as two products with weights that are 0 outside it.
fn psroi_pool<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let regions = Regions::new(op)?;
    let x = regions.x;
    let [rows, columns] = regions.bins.map(Dim::Known);
    let images = x.dim(0)?;
    let channels = Dim::Known(op.attr::<i64>("output_channels")?.max(0));
    let is_in_image = op.g.positions(images).unsqueeze(&[1]).equal(regions.image).cast(x.dtype()).unsqueeze(&[1, 2, 3]);
    let maps = x.reshape_to(&[images, channels, rows, columns, x.dim(2)?, x.dim(3)?]);
    let column_weights = bin_weights(&regions, 0)?;
    let row_weights = (is_in_image * bin_weights(&regions, 1)?.unsqueeze(&[1])).unsqueeze(&[1]);
    let averages = |maps: Val<'g>| {
        (maps.matmul(column_weights) * row_weights).reduce(ReduceSum, &[0, 4], false).transpose(&[3, 0, 1, 2])
    };
    // A weight of 0 would carry a NaN or an infinity into other bins, so those are counted apart. NaN is both infinities.
    Ok(x.guard(Hazards::NOT_FINITE, averages(maps), || {
        let is_below_infinity = maps.less(f64::INFINITY);
        let is_above_minus_infinity = maps.greater(f64::NEG_INFINITY);
        let in_bins_with =
            |cells: Val<'g>, infinity: f64| averages(cells.cast(x.dtype())).greater(0.0).select(x.like(infinity), 0.0);
        averages(is_below_infinity.and(is_above_minus_infinity).select(maps, 0.0))
            + in_bins_with(!is_below_infinity, f64::INFINITY)
            + in_bins_with(!is_above_minus_infinity, f64::NEG_INFINITY)
    }))
}

/// `[bins, cells, regions]` along x or y: a cell's share in the bin's average.
fn bin_weights<'g>(regions: &Regions<'g>, coordinate: usize) -> Result<Val<'g>> {
    let g = regions.x.graph();
    let dtype = regions.x.dtype();
    let bins = regions.bins[1 - coordinate];
    // Halves round away from zero.
    let rounded = regions.boxes.apply(Sign) * (regions.boxes.apply(Abs) + 0.5).apply(Floor);
    let start = rounded.pick(1, coordinate as i64) * regions.scale;
    let step = ((rounded.pick(1, coordinate as i64 + 2) + 1.0) * regions.scale - start).max(0.1) / bins;
    let edge = |shift: usize| g.generate(dtype, &[bins, 1, 1], |bin| (bin + shift) as f64) * step + start;
    let cells = g.positions(regions.x.dim(3 - coordinate as i64)?).cast(dtype).unsqueeze(&[1]);
    let is_inside = cells.at_least(edge(0).apply(Floor)).and(cells.less(edge(1).apply(Ceil))).cast(dtype);
    Ok(is_inside / is_inside.reduce(ReduceSum, &[1], true).max(1.0))
}
