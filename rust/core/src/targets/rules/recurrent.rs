//! Recurrent layers for a runtime that needs every operand.

use crate::rewrite::prelude::*;

/// Gives a recurrent layer a first state of zeros.
pub fn state_from_zeros(node: Recurrent) -> Planned {
    require(node.state().is_none(), "the first state is given")?;
    plan(move || {
        let g = node.g;
        let x = node.x();
        let mut operands = node.args();
        let sizes = g.sizes(&[node.state_weight().dim(0)?, x.dim(1)?, node.hidden_size().into()]);
        operands.resize(5, None);
        operands.resize(if node.op == LSTM { 7 } else { 6 }, Some(g.fill(sizes, x.like(0.0))));
        let types = Vec::from_iter(node.results().iter().map(|result| result.ty()));
        Ok(node.rebuild(operands).typed(types).emit_all(node.outputs.len()))
    })
}
