//! Derivatives of any order from the first.
//!
//! The op of each order takes the operands of the order below, and then a gradient for each of that one's results. It
//! gives a gradient for each operand of the order below.

use super::reverse::{Gradients, pull_back, zeros_like};
use crate::lower::prelude::*;

/// From the forward op's inputs and its result's gradient, each input's gradient.
pub type FirstOrder<'f, 'g> = &'f dyn Fn(&[Val<'g>], Val<'g>) -> Result<Gradients<'g>>;

pub fn order_of(op: &Op) -> usize {
    1 + usize::from(op.name().ends_with("_double_grad")) + 2 * usize::from(op.name().ends_with("_triple_grad"))
}

/// For a forward op with this many inputs and one result.
pub fn operand_count(inputs: usize, order: usize) -> usize {
    match order {
        0 => inputs,
        1 => inputs + 1,
        _ => operand_count(inputs, order - 1) + operand_count(inputs, order - 2),
    }
}

/// Lowers the op by its name's order. `operands` are Paddle's, without those that the formula does not need.
pub fn at_order<'g>(
    op: &Op<'g>,
    inputs: usize,
    operands: &[Item<'g>],
    first: FirstOrder<'_, 'g>,
) -> Result<Vec<Item<'g>>> {
    let order = order_of(op);
    let expected = operand_count(inputs, order);
    ensure!(operands.len() == expected, operand, "the op has {} operands; expected {expected}", operands.len());
    let operands = operands.iter().map(Item::optional).collect::<Result<Vec<_>>>()?;
    let gradients = derivative(op.g, inputs, order, &operands, first)?;
    Ok(gradients
        .into_iter()
        .zip(operands)
        .map(|(gradient, operand)| gradient.or(operand.map(zeros_like)).into())
        .collect())
}

fn derivative<'g>(
    g: &'g Graph,
    inputs: usize,
    order: usize,
    operands: &[Option<Val<'g>>],
    first: FirstOrder<'_, 'g>,
) -> Result<Gradients<'g>> {
    let (lower, seeds) = operands.split_at(operand_count(inputs, order - 1));
    if order > 1 {
        return pull_back(g, lower, seeds, |lower| derivative(g, inputs, order - 1, lower, first));
    }
    match (lower.iter().copied().collect::<Option<Vec<_>>>(), seeds[0]) {
        (Some(lower), Some(gradient)) => first(&lower, gradient),
        _ => Ok(vec![None; inputs]),
    }
}
