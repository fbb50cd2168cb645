//! Prior boxes, and boxes coded relative to them.

use super::boxes::{Boxes, halves};
use crate::lower::prelude::*;

pub const OPS: &[Row] = rows! {
    "prior_box" => prior_box;
    "box_coder" => box_coder;
};

fn prior_box<'g>(op: &Op<'g>) -> Result<[Val<'g>; 2]> {
    let g = op.g;
    let [features, image] = op.tensors()?;
    let dtype = features.dtype();
    let steps = [op.attr::<f64>("step_w")?, op.attr("step_h")?];
    let offset = op.attr::<f64>("offset")?;
    let real = |size: Dim<'g>| size.vector(g).cast(dtype);
    // Each axis gives its own two coordinates of `[cells, priors, 4]`, and zeros for the other two.
    let sizes = prior_sizes(op)?;
    let along = |coordinate: usize| {
        let axis = 3 - coordinate as i64;
        let cells = features.dim(axis)?;
        let pixels = real(image.dim(axis)?);
        let step = if steps.contains(&0.0) { pixels / real(cells) } else { pixels.like(steps[coordinate]) };
        let centres = ((g.positions(cells).cast(dtype) + offset) * step).unsqueeze(&[1, 2]);
        let side = |at: usize| sizes[at / 4][coordinate] * if at % 4 < 2 { -0.5 } else { 0.5 };
        let is_of_axis = g.generate(dtype, &[4], |at| f64::from(at % 2 == coordinate));
        Result::<_>::Ok((centres + g.generate(dtype, &[sizes.len() as i64, 4], side)) / pixels * is_of_axis)
    };
    let boxes = along(0)? + along(1)?.unsqueeze(&[1]);
    let variances = g.vector(dtype, &op.attr::<Vec<f64>>("variances")?).expand(boxes.shape_tensor());
    Ok([if op.attr("clip")? { boxes.clip(0.0, 1.0) } else { boxes }, variances])
}

/// The width and height of each prior of a cell.
fn prior_sizes(op: &Op) -> Result<Vec<[f64; 2]>> {
    let smallest: Vec<f64> = op.attr("min_sizes")?;
    let largest: Vec<f64> = op.attr("max_sizes")?;
    ensure!(largest.is_empty() || largest.len() == smallest.len(), attribute, "`max_sizes` must match `min_sizes`");
    let given: Vec<f64> = op.attr("aspect_ratios")?;
    let flips: bool = op.attr("flip")?;
    let pairs = (given.len() + 1).saturating_mul(given.len().max(smallest.len()));
    limits::within(pairs, limits::PIECES, "the number of sizes times aspect ratios")?;
    let mut ratios = vec![1.0f32];
    for ratio in given.into_iter().map(|ratio| ratio as f32) {
        if !ratios.iter().any(|known| (known - ratio).abs() < 1e-6) {
            ratios.push(ratio);
            ratios.extend(flips.then(|| ratio.recip()));
        }
    }
    let large_square_place = if op.attr("min_max_aspect_ratios_order")? { 1 } else { ratios.len() };
    let of_size = |(at, &size): (usize, &f64)| {
        let roots = ratios.iter().map(|&ratio| f64::from(ratio).sqrt());
        let mut priors: Vec<_> = roots.map(|root| [size * root, size / root]).collect();
        if let Some(large) = largest.get(at) {
            priors.insert(large_square_place, [(size * large).sqrt(); 2]);
        }
        priors
    };
    Ok(smallest.iter().enumerate().flat_map(of_size).collect())
}

fn box_coder<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let [priors, variances, targets] = op.operands()?;
    let priors = priors.tensor()?;
    let targets = targets.tensor()?;
    let listed = op.attr::<Vec<f64>>("variance")?;
    let is_inclusive = !op.attr::<bool>("box_normalized")?;
    let axis = op.attr::<i64>("axis")?;
    let encodes = op.choice("code_type", &[("encode_center_size", true), ("decode_center_size", false)])?;
    let aligned = |per_prior: Val<'g>| if encodes || axis == 0 { per_prior } else { per_prior.unsqueeze(&[1]) };
    let priors = Boxes::new(aligned(priors), is_inclusive);
    let variances = match variances.optional()? {
        Some(variances) => aligned(variances),
        None if listed.is_empty() => targets.like(1.0),
        None => op.g.vector(targets.dtype(), &listed),
    };
    if !encodes {
        let [shift, log_scale] = halves(targets * variances, 2);
        return Ok(priors.displaced(shift, log_scale).joined());
    }
    // Paddle takes the middle of a target's corners, also where its far corner is inclusive.
    let targets = Boxes::new(targets.unsqueeze(&[1]), is_inclusive);
    let shift = ((targets.low + targets.high) * 0.5 - priors.centre()) / priors.size();
    let log_scale = (targets.size() / priors.size()).apply(Abs).apply(Log);
    Ok(op.g.concat(&[shift, log_scale], -1) / variances)
}
