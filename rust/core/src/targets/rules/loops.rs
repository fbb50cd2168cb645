//! For a runtime whose loops have rough edges.

use crate::ir::Type;
use crate::rewrite::prelude::*;

/// Copies a loop's results, and the entries that it shares with other nodes.
pub fn copy_loop_results<'g>(node: NodeRef<'g>) -> Planned<'g> {
    plan(move || {
        let types = Vec::from_iter(node.results().iter().map(|result| result.ty()));
        let private_copy = |(at, entry): (usize, Option<Val<'g>>)| {
            // Each loop has another number, so that no two copies are merged.
            let number = node.g.int(node.result().id().index() as i64);
            let always = || node.g.node(Equal, [number, number]).typed([Type::fixed(DType::Bool, &[])]).emit();
            let is_shared = |val: Val| at >= 2 && val.uses() > 1 && !val.is_input() && val.dtype().is_float();
            entry.map(|val| if is_shared(val) && !val.ty().is_sequence { always().select(val, val) } else { val })
        };
        let operands = node.args().into_iter().enumerate().map(private_copy);
        let again = node.rebuild(operands).block("body", node.blocks[0].1.clone());
        let copy = |result: Val| result.graph().node(Identity, [result]).typed([result.ty()]).emit().id();
        Ok(Vec::from_iter(
            again.typed(types).emit_all(node.outputs.len()).into_iter().map(|result| node.g.val(copy(result))),
        ))
    })
}

/// Reshapes a loop's counter to a scalar.
///
/// The number of the round may come as a vector of one element, which would add an axis.
pub fn count_in_a_scalar<'g>(node: NodeRef<'g>) -> Planned<'g> {
    let g = node.g;
    let scalar = || Type::fixed(DType::I64, &[]);
    let may_count = move |val: &Val| val.is_input() && val.ty() == scalar();
    require(node.operands().any(|operand| may_count(&operand)), "no operand can be a loop's counter")?;
    plan(move || {
        let reshaped = |val: Val<'g>| g.node(Reshape, [val, g.ints(&[])]).typed([scalar()]).emit();
        let operands = node.args().into_iter().map(|operand| operand.filter(may_count).map(reshaped).or(operand));
        Ok(node.rebuild(operands).emit())
    })
}

/// Cuts each stored entry without elements out of one that has some.
pub fn compute_empty_entries<'g>(node: NodeRef<'g>) -> Planned<'g> {
    let empty_shape = |val: Val| val.fixed_shape().filter(|shape| val.is_stored() && shape.contains(&0));
    require(node.operands().any(|operand| empty_shape(operand).is_some()), "no entry is stored and empty")?;
    plan(move || {
        let computed = |val: Val<'g>| {
            let Some(shape) = empty_shape(val) else { return val };
            let g = node.g;
            let sizes = Vec::from_iter(shape.iter().map(|&size| size as i64));
            let filled = g.generate(val.dtype(), &Vec::from_iter(sizes.iter().map(|&size| size.max(1))), |_| 0.0);
            let axes = Vec::from_iter(0..sizes.len() as i64);
            g.node(Slice, [filled, g.ints(&vec![0; sizes.len()]), g.ints(&sizes), g.ints(&axes)])
                .typed([val.ty()])
                .emit()
        };
        let types = Vec::from_iter(node.results().iter().map(|result| result.ty()));
        let again = node.rebuild(node.args().into_iter().map(|operand| operand.map(computed)));
        Ok(again.block("body", node.blocks[0].1.clone()).typed(types).emit_all(node.outputs.len()))
    })
}
