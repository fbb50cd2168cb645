//! For a runtime whose loops have rough edges.

use std::collections::HashSet;

use crate::ir::{LOOP_INPUTS, Type};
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

/// Gathers each entry whole along the axes that change from round to round, by positions whose number nobody can foresee.
pub fn hide_entry_sizes<'g>(node: Loop<'g>) -> Planned<'g> {
    let g = node.g;
    let body = node.blocks[0].1.clone();
    let changing_axes = |(entry, &inside): (Option<Val>, _)| {
        let shapes = entry.filter(|entry| !entry.ty().is_sequence).and_then(|entry| entry.ty().shape);
        let Some((first, later)) = shapes.zip(g.val(inside).ty().shape) else { return Vec::new() };
        (0..).zip(first.iter().zip(later.iter())).filter(|(_, (a, b))| a != b).map(|(axis, _)| axis).collect()
    };
    let axes: Vec<Vec<i64>> = node.args().into_iter().zip(&body.inputs).skip(LOOP_INPUTS).map(changing_axes).collect();
    let input = axes.iter().any(|axes| !axes.is_empty()).then(|| input_above(&node)).flatten();
    let input = input.ok_or(Skip("no size changes, or the loop reads no input"))?;
    plan(move || {
        let first = input.flatten().slice(0, 0, 1).cast(DType::F32);
        let unforeseen_zero = first.less(first).cast(DType::I64).reduce(ReduceSum, &[0], false);
        let mut operands = node.args();
        for (operand, axes) in operands.iter_mut().skip(LOOP_INPUTS).zip(axes) {
            if let Some(entry) = operand.as_mut().filter(|_| !axes.is_empty()) {
                *entry = gathered_whole(*entry, &axes, unforeseen_zero)?;
            }
        }
        let types = Vec::from_iter(node.results().into_iter().map(Val::ty));
        Ok(node.rebuild(operands).block("body", body).typed(types).emit_all(node.outputs.len()))
    })
}

fn gathered_whole<'g>(entry: Val<'g>, axes: &[i64], zero: Val<'g>) -> Result<Val<'g>> {
    let g = entry.graph();
    let sizes = entry.dims()?;
    let mut source = entry;
    if axes.iter().any(|&axis| sizes[axis as usize].is(0)) {
        // There must be something to gather from.
        let padded = (0..).zip(&sizes).map(|(axis, &size)| if axes.contains(&axis) { size.max(1) } else { size });
        source = g.fill(g.sizes(&Vec::from_iter(padded)), entry.like(0));
    }
    let positions = |axis: i64| g.positions(Dim::from(sizes[axis as usize].scalar(g) + zero));
    Ok(axes.iter().fold(source, |x, &axis| x.gather(axis, positions(axis))))
}

/// A tensor that the node depends on, and that is an input of the model or of a block round the node.
fn input_above<'g>(node: &NodeRef<'g>) -> Option<Val<'g>> {
    let g = node.g;
    let read_by = |node: &NodeRef<'g>| {
        let captures = node.blocks.iter().flat_map(|(_, block)| g.captures(block));
        Vec::from_iter(node.operands().chain(captures.map(|id| g.val(id))))
    };
    let mut open = read_by(node);
    let mut seen = HashSet::new();
    while let Some(val) = open.pop() {
        // A body's own condition is no value in some runtimes.
        if val.is_input() && !val.ty().is_sequence && val.ty() != Type::fixed(DType::Bool, &[]) {
            return Some(val);
        }
        open.extend(val.producer().filter(|_| seen.insert(val.id())).iter().flat_map(read_by));
    }
    None
}
