//! The anchors of Paddle 1's detectors, and their mark for an empty result.

use crate::lower::prelude::*;

pub const OPS: &[Row] = rows! {
    "anchor_generator" => anchor_generator;
    "density_prior_box" => density_prior_box;
    "legacy_mark_empty" => mark_empty;
};

/// Paddle 1 had no empty tensors, and gave `[[-1]]` for a matrix without rows.
pub fn or_minus_one(rows: Val) -> Result<Val> {
    let count = rows.dim(0)?;
    let columns = rows.dim(1)?;
    let none = Dim::Known(0);
    let has_any = count.min(1);
    let padded = rows.pad(&[none; 2], &[Dim::Known(1) - has_any, none], rows.like(-1));
    Ok(if columns.is(1) { padded } else { padded.slice(1, 0, (columns - 1) * has_any + 1) })
}

/// The mark counts as a row of the first image.
fn mark_empty<'g>(op: &Op<'g>) -> Result<[Option<Val<'g>>; 3]> {
    let [rows, counts] = op.tensors()?;
    let is_first = op.g.positions(counts.dim(0)?).equal(0).cast(DType::I64);
    let marks = is_first * (Dim::Known(1) - rows.dim(0)?.min(1)).vector(op.g);
    Ok([Some(or_minus_one(rows)?), None, Some(counts.cast(DType::I64) + marks)])
}

/// `[rows, columns, 1, 4]`: each cell's `x, y, x, y`, from a vector for each axis.
fn cell_corners<'g>(xs: Val<'g>, ys: Val<'g>) -> Val<'g> {
    let mask = |first: usize| xs.graph().generate(xs.dtype(), &[4], |at| f64::from(at % 2 == first));
    xs.unsqueeze(&[1, 2]) * mask(0) + ys.unsqueeze(&[1, 2, 3]) * mask(1)
}

fn with_variances<'g>(op: &Op<'g>, boxes: Val<'g>) -> Result<[Val<'g>; 2]> {
    Ok([boxes, op.g.vector(boxes.dtype(), &op.attr::<Vec<f64>>("variances")?).expand(boxes.shape_tensor())])
}

fn anchor_generator<'g>(op: &Op<'g>) -> Result<[Val<'g>; 2]> {
    let g = op.g;
    let [features] = op.tensors()?;
    let offset = op.attr::<f64>("offset")?;
    let sizes: Vec<f64> = op.attr("anchor_sizes")?;
    let ratios: Vec<f64> = op.attr("aspect_ratios")?;
    let stride = <[f64; 2]>::try_from(op.attr::<Vec<f64>>("stride")?);
    let stride = stride.map_err(|_| Problem::attribute("`stride` needs two values"))?;
    let count = limits::within(sizes.len().saturating_mul(ratios.len()), limits::PIECES, "the number of anchors")?;
    let reach = |at: usize| {
        let ratio = ratios[at / 4 / sizes.len()] as f32;
        let size = sizes[at / 4 % sizes.len()];
        let width = ((stride[0] * stride[1]) as f32 / ratio).sqrt().round();
        let side = f64::from([width, (width * ratio).round()][at % 2]) * size / stride[at % 2];
        (side - 1.0) * if at % 4 < 2 { -0.5 } else { 0.5 }
    };
    let centres = |axis: i64, stride: f64| {
        Result::<_>::Ok(g.positions(features.dim(axis)?).cast(features.dtype()) * stride + offset * (stride - 1.0))
    };
    let cells = cell_corners(centres(3, stride[0])?, centres(2, stride[1])?);
    with_variances(op, cells + g.generate(features.dtype(), &[count as i64, 4], reach))
}

/// One of the boxes that a cell holds.
struct DensePrior {
    density: f64,
    /// Its column and row among those of its size.
    place: [f64; 2],
    size: [f64; 2],
}

fn dense_priors(op: &Op) -> Result<Vec<DensePrior>> {
    let sizes: Vec<f64> = op.attr("fixed_sizes")?;
    let ratios: Vec<f64> = op.attr("fixed_ratios")?;
    let densities: Vec<i64> = op.attr("densities")?;
    ensure!(densities.len() == sizes.len(), attribute, "`densities` must match `fixed_sizes`");
    let mut priors = Vec::new();
    for (&size, &density) in sizes.iter().zip(&densities) {
        ensure!(density > 0, attribute, "`densities` holds {density}");
        for root in ratios.iter().map(|ratio| ratio.sqrt()) {
            let count = density.saturating_mul(density);
            limits::within(count.saturating_add(priors.len() as i64), limits::PIECES, "the number of priors")?;
            priors.extend((0..count).map(|at| DensePrior {
                density: density as f64,
                place: [(at % density) as f64, (at / density) as f64],
                size: [size * root, size / root],
            }));
        }
    }
    Ok(priors)
}

fn density_prior_box<'g>(op: &Op<'g>) -> Result<[Val<'g>; 2]> {
    let g = op.g;
    let [features, image] = op.tensors()?;
    let priors = dense_priors(op)?;
    let dtype = features.dtype();
    let offset = op.attr::<f64>("offset")?;
    let stated = [op.attr::<f64>("step_w")?, op.attr("step_h")?];
    let cells = [features.dim(3)?, features.dim(2)?];
    let pixels = [image.dim(3)?, image.dim(2)?];
    let real = |size: Dim<'g>| size.vector(g).cast(dtype);
    let steps = if stated.contains(&0.0) {
        [0, 1].map(|at| real(pixels[at]) / real(cells[at]))
    } else {
        stated.map(|step| features.like(step))
    };
    let [xs, ys] = [0, 1].map(|at| (g.positions(cells[at]).cast(dtype) + offset) * steps[at]);
    let table = |entry: fn(&DensePrior, usize) -> f64| {
        g.generate(dtype, &[priors.len() as i64, 4], |at| entry(&priors[at / 4], at % 4))
    };
    // Paddle spreads the boxes by whole pixels.
    let spread = ((steps[0] + steps[1]) * 0.5).apply(Floor);
    let shift = (spread / table(|prior, _| prior.density)).apply(Floor);
    let from_centre = shift * table(|prior, corner| prior.place[corner % 2] + 0.5) - spread * 0.5;
    let reach = table(|prior, corner| prior.size[corner % 2] * if corner < 2 { -0.5 } else { 0.5 });
    let boxes = (cell_corners(xs, ys) + (from_centre + reach)) / g.sizes(&pixels.repeat(2)).cast(dtype);
    let low = dtype.lowest();
    let high = dtype.highest();
    let boxes = if op.attr("clip")? {
        boxes.clip(0.0, 1.0)
    } else {
        boxes.max(g.vector(dtype, &[0.0, 0.0, low, low])).min(g.vector(dtype, &[high, high, 1.0, 1.0]))
    };
    with_variances(op, if op.attr("flatten_to_2d")? { boxes.reshape(&[-1, 4]) } else { boxes })
}
