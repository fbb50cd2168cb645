//! `NonMaxSuppression`, and the branches round it.

use crate::ir::{Block, Graph};
use crate::rewrite::prelude::*;

/// Whether a branch gives either the boxes that `NonMaxSuppression` chose or better ones. The two come from one Paddle op:
/// a model's own `if` may give anything in their place.
fn chooses_boxes(node: &If) -> bool {
    let source = |node: &NodeRef<'_>| match node.op {
        If => node.blocks.last()?.1.outputs.first().copied(),
        Abs | Gather => Some(node.x().id()),
        _ => None,
    };
    let above = std::iter::successors(Some((**node).clone()), |earlier| node.g.val(source(earlier)?).producer());
    let is_same_op = |earlier: NodeRef| earlier.op == NonMaxSuppression && earlier.location == node.location;
    node.outputs.len() == 1 && node.result().dtype() == DType::I64 && above.take(REACH).any(is_same_op)
}

/// Passes the boxes that a branch chose through an `Abs`, which changes no index.
pub fn refresh_selection(node: If) -> Planned {
    require(chooses_boxes(&node), "the branch does not choose boxes")?;
    plan(move || {
        let again =
            node.blocks.iter().fold(node.rebuild(node.args()), |again, (name, block)| again.block(name, block.clone()));
        Ok(again.typed([node.result().ty()]).emit().apply(Abs))
    })
}

/// Always ranks the candidates, and never goes back over thin boxes, which takes a loop.
pub fn select_without_branches(node: If) -> Planned {
    require(chooses_boxes(&node), "the branch does not choose boxes")?;
    let g = node.g;
    let better = node.blocks[0].1.clone();
    let unchanged = node.blocks[1].1.clone();
    plan(move || Ok(g.inline(if has_loop(g, &better) { &unchanged } else { &better })))
}

fn has_loop(g: &Graph, block: &Block) -> bool {
    block.nodes.iter().any(|&id| g.node_at(id).op == Loop)
}

/// Gives each box its rank from the back for a score, and 0 to those that are no candidates.
pub fn select_by_positive_scores(node: NonMaxSuppression) -> Planned {
    let g = node.g;
    let scores = node.scores();
    let threshold = node.score_threshold();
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
