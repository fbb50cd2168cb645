//! For readers that are weak on branches, and on sizes that depend on the data.

use crate::ir::{Block, Graph};
use crate::rewrite::prelude::*;

/// Whether a branch gives either the boxes that `NonMaxSuppression` chose or better ones. The two come from one Paddle op:
/// a model's own `if` may give anything in their place.
pub fn chooses_boxes(node: &If) -> bool {
    let source = |node: &NodeRef<'_>| match node.op {
        If => node.blocks.last()?.1.outputs.first().copied(),
        Abs | Gather => Some(node.x().id()),
        _ => None,
    };
    let above = std::iter::successors(Some((**node).clone()), |own| node.g.val(source(own)?).producer());
    let is_own_suppression = |own: NodeRef| own.op == NonMaxSuppression && own.location == node.location;
    node.outputs.len() == 1 && node.result().dtype() == DType::I64 && above.take(REACH).any(is_own_suppression)
}

/// Always ranks the candidates, and never goes back over thin boxes, which takes a loop.
pub fn select_without_branches(node: If) -> Planned {
    require(chooses_boxes(&node), "the branch does not choose boxes")?;
    let (g, better, unchanged) = (node.g, node.blocks[0].1.clone(), node.blocks[1].1.clone());
    plan(move || Ok(g.inline(if has_loop(g, &better) { &unchanged } else { &better })))
}

fn has_loop(g: &Graph, block: &Block) -> bool {
    block.nodes.iter().any(|&id| g.node_at(id).op == Loop)
}

/// Counts the elements along the one axis whose size no input tells.
pub fn count_for_size(shape: Shape) -> Planned {
    let (g, x) = (shape.g, shape.x());
    let extents = x.ty().shape.unwrap_or_default();
    require_found_size(x)?;
    plan(move || {
        let others: i64 = extents.iter().filter_map(|size| size.known()).product();
        let ones = (x.flatten().cast(DType::F32).clip(0.0, 0.0) + 1.0).reduce(ReduceSum, &[0], false);
        let count = Dim::from(ones.cast(DType::I64) / others.max(1));
        Ok(g.sizes(&Vec::from_iter(extents.iter().map(|size| size.known().map_or(count, Dim::Known)))))
    })
}

/// An image may have no detections, and then the sum would be of nothing.
pub fn sum_with_a_zero(sum: ReduceSum) -> Planned {
    let x = sum.x();
    require_found_size(x)?;
    let axis = sum.axes().as_int().filter(|&axis| x.known_size(axis).is_err() && !x.is_made_by(Concat));
    let axis = axis.ok_or(Skip("the sum has a term"))?;
    plan(move || {
        let shape = Vec::from_iter(x.shape()?.iter().map(|size| size.known().unwrap_or(1)));
        Ok(sum.rebuild_on(sum.g.concat(&[x, sum.g.generate(x.dtype(), &shape, |_| 0.0)], axis)).emit())
    })
}

fn require_found_size<'g>(x: Val<'g>) -> Checked<()> {
    let finds = |val: Val| {
        val.producer().is_some_and(|maker| matches!(maker.op, NonZero | NonMaxSuppression | TopK | If | Loop))
    };
    let above = |val: &Val<'g>| val.producer()?.operands().find(|own| own.fixed_shape().is_none());
    let unknown = x.ty().shape.unwrap_or_default().iter().filter(|size| size.known().is_none()).count();
    let is_found = unknown == 1 && std::iter::successors(Some(x), above).take(REACH).any(finds);
    require(is_found, "the size does not depend on the data")
}

/// Gives each box its rank from the back for a score, and 0 to those that are no candidates.
pub fn select_by_positive_scores(node: NonMaxSuppression) -> Planned {
    let (g, scores, threshold) = (node.g, node.scores(), node.score_threshold());
    require(threshold.as_float().is_some_and(|least| least < 0.0), "the threshold is not negative")?;
    plan(move || {
        let count = scores.dim(2)?;
        let [_, order] = g.node(TopK, [scores, count.vector(g)]).axis(-1).emit_n();
        let [_, ranks] = g.node(TopK, [-order.cast(DType::F32), count.vector(g)]).axis(-1).emit_n();
        let positive = scores.greater(threshold).select((count.scalar(g) - ranks).cast(DType::F32), 0.0);
        let least = g.vector(DType::F32, &[0.5]);
        Ok(node.rebuild([node.boxes(), positive, node.most_kept(), node.overlap_threshold(), least]).emit())
    })
}

/// A nearest resize picks its cells by such a ratio, so its last bit matters. The first digits of the quotient leave an
/// exact remainder, and the error in dividing that is too small to show.
pub fn divide_sizes_exactly(node: Binary) -> Planned {
    const FIRST_DIGITS: f64 = 4096.0;
    let is_size = |own: Val| {
        own.is_single() && (own.is_stored() || own.made_by::<Cast>().is_some_and(|cast| cast.x().dtype() == DType::I64))
    };
    let (a, b) = (node.a(), node.b());
    require(a.dtype() == DType::F32 && is_size(a) && is_size(b), "it is no ratio of sizes")?;
    plan(move || {
        let first = (a / b * FIRST_DIGITS).apply(Floor) * FIRST_DIGITS.recip();
        // A size of 0 makes an infinity, which has no remainder.
        Ok(b.equal(0).select(a / b, first + (a - first * b) / b))
    })
}

/// A reader that takes a `Cast` to int64 for a size takes a `CastLike` for what it is.
pub fn cast_like_int64(cast: Cast) -> Planned {
    require(cast.to() == Some(DType::I64), "the cast is not to int64")?;
    plan(move || Ok(cast.x().with(CastLike, cast.g.int(0))))
}
