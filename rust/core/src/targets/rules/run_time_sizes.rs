//! For readers that are weak on branches, and on sizes that depend on the data.

use crate::graph::prelude::*;
use crate::graph::{Block, Graph};

/// Whether a branch gives either the boxes that `NonMaxSuppression` chose or better ones.
pub fn chooses_boxes(node: &If) -> bool {
    let unchanged = node.blocks.last().and_then(|(_, block)| block.outputs.first()).map(|&id| node.g.val(id));
    let is_selection = |val: Val| {
        val.ancestors(|op| matches!(op, Abs | Gather))
            .take(3)
            .any(|own| own.is_made_by(NonMaxSuppression) || own.is_made_by(If))
    };
    node.outputs.len() == 1 && node.result().dtype() == DType::I64 && unchanged.is_some_and(is_selection)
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

/// Counts the elements along each axis whose size no input tells.
pub fn count_for_size<'g>(shape: Shape<'g>) -> Planned<'g> {
    let (g, x) = (shape.g, shape.x());
    let extents = x.ty().shape.unwrap_or_default();
    let is_found =
        |val: Val| val.producer().is_some_and(|maker| matches!(maker.op, NonZero | NonMaxSuppression | TopK));
    let above = |val: &Val<'g>| val.producer()?.operands().find(|own| own.fixed_shape().is_none());
    let mut sources = std::iter::successors(Some(x), above).take(REACH);
    require(
        extents.iter().filter(|size| size.known().is_none()).count() == 1 && sources.any(is_found),
        "the size does not depend on the data",
    )?;
    plan(move || {
        let others: i64 = extents.iter().filter_map(|size| size.known()).product();
        let ones = (x.cast(DType::F32).clip(0.0, 0.0) + 1.0).reduce(
            ReduceSum,
            &Vec::from_iter(0..extents.len() as i64),
            false,
        );
        let count = Dim::from(ones.cast(DType::I64) / others.max(1));
        Ok(g.sizes(&Vec::from_iter(extents.iter().map(|size| size.known().map_or(count, Dim::Known)))))
    })
}

/// A reader that takes a `Cast` to int64 for a size takes a `CastLike` for what it is.
pub fn cast_like_int64(cast: Cast) -> Planned {
    require(cast.to() == Some(DType::I64), "the cast is not to int64")?;
    plan(move || Ok(cast.x().with(CastLike, cast.g.int(0))))
}
