//! Recurrent layers for a runtime that needs every operand, or that loses a NaN.

use crate::analysis::ValueRanges;
use crate::ir::sizes::along;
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

/// Spreads a NaN in a recurrent layer's input or first state to every later step.
pub fn pass_nan_by_recurrence<'g>(node: Recurrent<'g>, ranges: &ValueRanges) -> Planned<'g> {
    require(!node.activations().is_some_and(|names| names.contains(&Relu.name())), "a ReLU makes 0 of a NaN")?;
    let has_nan = |val: &Val| ranges.may_hold(*val, Hazards::NAN);
    let x = Some(node.x()).filter(has_nan);
    let states = Vec::from_iter([node.state(), node.cell()].into_iter().flatten().filter(has_nan));
    require(x.is_some() || !states.is_empty(), "no NaN comes in")?;
    plan(move || {
        let g = node.g;
        let types = Vec::from_iter(node.results().iter().map(|result| result.ty()));
        let mut results = node.rebuild(node.args()).typed(types).emit_all(node.outputs.len());
        let zero_or_nan = |val: Val<'g>| val.clip(0.0, 0.0).reduce(ReduceSum, &[2], true);
        // The output is `[steps, directions, batch, hidden]`, and a state `[directions, batch, hidden]`.
        if let Some(steps) = x.map(zero_or_nan) {
            let times = along(g.positions(steps.dim(0)?).cast(DType::F32), 0, 3);
            let clocks = match node.direction() {
                Direction::Forward => vec![times],
                Direction::Reverse => vec![-times],
                Direction::Bidirectional => vec![times, -times],
            };
            results[0] = results[0]
                + g.stack(&Vec::from_iter(clocks.into_iter().map(|clock| nan_from_then_on(steps, clock))), 1);
            results[1..].iter_mut().for_each(|state| *state = *state + steps.reduce(ReduceSum, &[0], true));
        }
        for rows in states.into_iter().map(zero_or_nan) {
            results.iter_mut().for_each(|result| *result = *result + rows);
        }
        results
            .into_iter()
            .zip(node.results())
            .map(|(new, old)| Ok(new.assume_shape(old.shape()?)))
            .collect::<Result<Vec<_>>>()
    })
}

/// A running sum of `steps`, which are 0 or NaN. Before opset 11 there is no `CumSum`.
fn nan_from_then_on<'g>(steps: Val<'g>, clock: Val<'g>) -> Val<'g> {
    let first = steps.equal(0).select(clock.like(f64::INFINITY), clock).reduce(ReduceMin, &[0], true);
    clock.less(first).select(steps.like(0), f64::NAN)
}
