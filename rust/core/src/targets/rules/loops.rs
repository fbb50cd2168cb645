//! For a reader whose loops have rough edges.

use crate::graph::Type;
use crate::graph::prelude::*;

/// Stands between a loop and whatever takes its results.
pub fn copy_loop_results(node: NodeRef) -> Planned {
    plan(move || {
        let types = Vec::from_iter(node.results().iter().map(|result| result.ty()));
        let again = node.rebuild(node.args()).block("body", node.blocks[0].1.clone());
        let copy = |result: Val| result.graph().node(Identity, [result]).typed([result.ty()]).emit().id();
        Ok(Vec::from_iter(again.typed(types).emit_all(node.outputs.len()).into_iter().map(|own| node.g.val(copy(own)))))
    })
}

/// The number of the round may come as a vector of one element, which would add an axis.
pub fn count_in_a_scalar<'g>(node: NodeRef<'g>) -> Planned<'g> {
    let (g, scalar) = (node.g, || Type::fixed(DType::I64, &[]));
    let may_count = move |val: &Val| val.is_input() && val.ty() == scalar();
    require(node.operands().any(|own| may_count(&own)), "no operand can be a loop's counter")?;
    plan(move || {
        let reshaped = |val: Val<'g>| g.node(Reshape, [val, g.ints(&[])]).typed([scalar()]).emit();
        let operands = node.args().into_iter().map(|own| own.filter(may_count).map(reshaped).or(own));
        Ok(node.rebuild(operands).emit())
    })
}
