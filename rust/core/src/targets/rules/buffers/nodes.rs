//! What the padded forms of all ops share.

use super::padded::{Lengths, Padded};
use crate::ir::tensor::normalize_axis;
use crate::problem::Problem;
use crate::rewrite::prelude::*;

/// The results of the same node on other operands.
pub fn rebuilt<'g>(node: &NodeRef<'g>, operands: &[Padded<'g>]) -> Vec<Val<'g>> {
    let mut given = operands.iter().map(|operand| operand.val);
    node.clone_on(&Vec::from_iter(node.inputs.iter().map(|input| input.and_then(|_| given.next()))))
}

/// The same, for a node with one result.
pub fn rebuilt_with<'g>(node: &NodeRef<'g>, operands: &[Padded<'g>], lengths: Lengths<'g>) -> Padded<'g> {
    Padded::new(rebuilt(node, operands)[0], lengths)
}

pub fn no_padded_form(node: &NodeRef) -> Problem {
    Problem::unsupported(format!("`{}` cannot work on padded values", node.op))
}

/// The axes that a node names in its operand `axes` or `axis`, or in its attribute, counted from the front.
pub fn named_axes(node: &NodeRef, rank: usize) -> Result<Vec<usize>> {
    let operand = node.operand_named("axes").or(node.operand_named("axis"));
    let axes = operand.map_or_else(|| node.attrs.get(key::axis).map(|axis| vec![axis]), Val::as_ints);
    let axes = axes.filter(|axes| !axes.is_empty()).ok_or_else(|| no_padded_form(node))?;
    axes.into_iter().map(|axis| normalize_axis(axis, rank)).collect()
}

/// The lengths that are left when some axes are dropped.
pub fn without_axes<'g>(lengths: &Lengths<'g>, dropped: &[usize]) -> Lengths<'g> {
    let kept = lengths.iter().filter(|(axis, _)| !dropped.contains(axis));
    kept.map(|(&axis, &length)| (axis - dropped.iter().filter(|&&other| other < axis).count(), length)).collect()
}
