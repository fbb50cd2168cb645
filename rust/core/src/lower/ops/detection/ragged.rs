//! Lists that hold a different number of rows for each image.

use crate::lower::prelude::*;

/// The positions at which a vector of bools holds.
pub fn positions_of(mask: Val) -> Val {
    mask.apply(NonZero).squeeze(&[0])
}

pub fn rows_where<'g>(rows: Val<'g>, mask: Val<'g>) -> Val<'g> {
    rows.gather(0, positions_of(mask))
}

/// How many bools hold along the last axis.
pub fn count(mask: Val) -> Val {
    mask.cast(DType::I32).reduce(ReduceSum, &[-1], false)
}

/// The `k` largest values along the last axis, and their positions. Of equal values, the earlier comes first.
pub fn largest<'g>(values: Val<'g>, k: Dim<'g>) -> [Val<'g>; 2] {
    let g = values.graph();
    g.node(TopK, [values, k.vector(g)]).axis(-1).emit_n()
}

/// The positions that put a vector of distinct integers in rising order.
pub fn rising_order(keys: Val) -> Result<Val> {
    Ok(largest(-keys, keys.dim(0)?)[1])
}

/// A size, cut to one of Paddle's limits; a negative limit is none.
pub fn capped(size: Dim, limit: i64) -> Dim {
    if limit < 0 { size } else { size.min(limit) }
}

pub fn needed_counts(counts: Option<Val>) -> Result<Val> {
    counts.ok_or_else(|| Problem::unsupported("the number of boxes in each image is given as LoD, which ONNX lacks"))
}

/// The image of each of `rows` rows, from the number of rows in each image.
pub fn image_of_rows<'g>(counts: Val<'g>, rows: Dim<'g>) -> Result<Val<'g>> {
    let g = counts.graph();
    let counts = counts.flatten().cast(DType::I64);
    if counts.dim(0)?.is(1) {
        return Ok(g.fill(rows.vector(g), g.int(0)));
    }
    let ends = counts.with(CumSum, g.int(0));
    Ok(count(g.positions(rows).unsqueeze(&[1]).at_least(ends)).cast(DType::I64))
}

/// `[images, rows]`: whether the row belongs to the image.
pub fn membership<'g>(image_of_rows: Val<'g>, images: Dim<'g>) -> Val<'g> {
    image_of_rows.graph().positions(images).unsqueeze(&[1]).equal(image_of_rows)
}

/// The positions of each image's best `limit` rows, image after image and best first; and how many each image has.
pub fn best_of_each_image<'g>(scores: Val<'g>, image: Val<'g>, images: Dim<'g>, limit: i64) -> Result<[Val<'g>; 2]> {
    let k = capped(scores.dim(0)?, limit);
    if images.is(1) {
        return Ok([largest(scores, k)[1], k.vector(scores.graph()).cast(DType::I32)]);
    }
    let [best, positions] = largest(membership(image, images).select(scores, f64::NEG_INFINITY), k);
    let is_in_image = best.greater(f64::NEG_INFINITY);
    Ok([rows_where(positions.flatten(), is_in_image.flatten()), count(is_in_image)])
}
