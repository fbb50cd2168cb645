//! The region proposals of two-stage detectors.

use super::boxes::{Boxes, halves};
use super::greedy::{Greedy, box_indices, boxes_at, gather_nd};
use super::ragged::{capped, count, image_of_rows, largest, membership, needed_counts, positions_of, rising_order};
use crate::lower::prelude::*;

pub const OPS: &[Row] = rows! {
    "generate_proposals" => generate_proposals;
    "distribute_fpn_proposals" => distribute_fpn_proposals;
    "collect_fpn_proposals" => collect_fpn_proposals;
};

/// Paddle lets a box grow to at most this many times its anchor's size.
const LARGEST_STRETCH: f64 = 1000.0 / 16.0;

fn generate_proposals<'g>(op: &Op<'g>) -> Result<[Val<'g>; 3]> {
    let g = op.g;
    let [scores, deltas, image_shape, anchors, variances] = op.tensors()?;
    let is_inclusive = op.attr("pixel_offset")?;
    // Here a limit of 0 is none.
    let limit = |name| op.attr::<i64>(name).map(|limit| if limit == 0 { -1 } else { limit });
    let scores = scores.transpose(&[0, 2, 3, 1]).reshape(&[0, -1]);
    let [scores, best] = largest(scores, capped(scores.dim(1)?, limit("pre_nms_top_n")?));
    let [anchors, variances] = [anchors, variances].map(|all| all.reshape(&[-1, 4]).gather(0, best));
    let [shift, log_scale] =
        halves(boxes_at(deltas.transpose(&[0, 2, 3, 1]).reshape(&[0, -1, 4]), best)? * variances, 2);
    let moved = Boxes::new(anchors, is_inclusive).displaced(shift, log_scale.min(libm::log(LARGEST_STRETCH)));

    let image = image_shape.gather(1, g.ints(&[1, 0])).unsqueeze(&[1]);
    let last = if is_inclusive { image - 1.0 } else { image };
    let [low, high] = [moved.low, moved.high].map(|corner| corner.min(last).max(0.0));
    let boxes = Boxes { low, high, is_inclusive };
    // Paddle 1 measures a box in the image as it was before scaling.
    let scale = op.optional_attr("has_scale")?.unwrap_or(false).then(|| image_shape.slice(1, 2, 3).unsqueeze(&[1]));
    let is_large = scale
        .map_or_else(|| boxes.size(), |scale| (high - low) / scale + 1.0)
        .at_least(op.attr::<f64>("min_size")?.max(1.0));
    let [fits_x, fits_y] = halves(if is_inclusive { is_large.and(boxes.centre().at_most(image)) } else { is_large }, 1);
    let fits = fits_x.and(fits_y).squeeze(&[2]);

    // An image with no proposal gets one of zeros.
    let fits = g.concat(&[fits, count(fits).equal(0).unsqueeze(&[1])], 1);
    let padded = |x: Val<'g>, after: &[i64]| x.with(Pad, g.ints(&[&vec![0; after.len()], after].concat()));
    let boxes = padded(boxes.joined(), &[0, 1, 0]);
    let scores = padded(scores, &[0, 1]);
    let greedy = Greedy {
        score_threshold: f64::NEG_INFINITY,
        most_candidates: -1,
        most_kept: limit("post_nms_top_n")?,
        overlap_threshold: op.attr("nms_thresh")?,
        eta: op.attr("eta")?,
        is_inclusive,
        are_proper: true,
    };
    let kept = if greedy.overlap_threshold > 0.0 {
        box_indices(greedy.select(boxes, fits.select(scores, f64::NEG_INFINITY).unsqueeze(&[1]))?)
    } else {
        fits.apply(NonZero).transpose(&[1, 0])
    };
    let counts = count(membership(kept.pick(1, 0), scores.dim(0)?));
    Ok([gather_nd(boxes, kept), gather_nd(scores, kept).unsqueeze(&[1]), counts])
}

fn distribute_fpn_proposals<'g>(op: &Op<'g>) -> Result<[Item<'g>; 3]> {
    let [regions, counts] = op.operands()?;
    let g = op.g;
    let regions = regions.tensor()?;
    let counts = needed_counts(counts.optional()?)?.flatten();
    let lowest: i64 = op.attr("min_level")?;
    let highest: i64 = op.attr("max_level")?;
    ensure!(lowest <= highest, attribute, "`min_level` is over `max_level`");
    let steps = limits::within(highest.saturating_sub(lowest), limits::PIECES, "the number of levels")? as i64;
    let side = Boxes::new(regions, op.attr("pixel_offset")?).area().apply(Sqrt);
    // Each level starts at twice the size of the one before. Comparing avoids a logarithm's rounding.
    let first_step = lowest as f64 + 1.0 - op.attr::<f64>("refer_level")?;
    let starts = g.generate(regions.dtype(), &[steps], |at| libm::exp2(first_step + at as f64));
    let level = count((side / op.attr::<f64>("refer_scale")? + 1e-6).at_least(starts));

    let is_in_image = membership(image_of_rows(counts, regions.dim(0)?)?, counts.dim(0)?);
    let members: Vec<_> = (0..=steps).map(|step| positions_of(level.equal(step))).collect();
    let of_each_level =
        |part: &dyn Fn(Val<'g>) -> Val<'g>| members.iter().copied().map(part).collect::<Vec<_>>().into();
    let restore = rising_order(g.concat(&members, 0))?.cast(DType::I32).unsqueeze(&[1]);
    Ok([
        of_each_level(&|members| regions.gather(0, members)),
        of_each_level(&|members| count(is_in_image.gather(1, members))),
        restore.into(),
    ])
}

/// The best regions of all levels and images together, grouped by image. Of equal scores, the later comes first.
fn collect_fpn_proposals<'g>(op: &Op<'g>) -> Result<[Val<'g>; 2]> {
    let g = op.g;
    let [regions, scores, counts] = op.operands()?;
    let regions = regions.list()?;
    let counts = counts.list().unwrap_or_default();
    let images = needed_counts(counts.first().copied())?.dim(0)?;
    let of_level = |(&counts, regions): (&Val<'g>, &Val<'g>)| image_of_rows(counts, regions.dim(0)?);
    let image = g.concat(&counts.iter().zip(&regions).map(of_level).collect::<Result<Vec<_>>>()?, 0);
    let scores = g.concat(&scores.list()?, 0).flatten();
    let all = image.dim(0)?;
    let backwards = (all - 1).vector(g) - g.positions(all);
    let best = backwards.gather(0, largest(scores.gather(0, backwards), capped(all, op.attr("post_nms_topn")?))[1]);
    let image = image.gather(0, best);
    let order = rising_order(image * all.vector(g) + g.positions(image.dim(0)?))?;
    Ok([g.concat(&regions, 0).gather(0, best.gather(0, order)), count(membership(image, images))])
}
