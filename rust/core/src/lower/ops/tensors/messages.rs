//! Graph networks: messages along edges, and reductions over segments.

use super::scatters::{scatter_elements, with_first_nan};
use crate::lower::prelude::*;

pub const OPS: &[Row] = rows! {
    "send_u_recv" => send_u_recv;
    "send_ue_recv" => send_ue_recv;
    "send_uv" => send_uv;
    "segment_pool" => segment_pool;
};

#[derive(Clone, Copy)]
enum Pooling {
    Sum,
    Mean,
    Extreme(Reduction, f64),
}

const POOLINGS: &[(&str, Pooling)] = &[
    ("SUM", Pooling::Sum),
    ("MEAN", Pooling::Mean),
    ("MAX", Pooling::Extreme(Reduction::Max, f64::NEG_INFINITY)),
    ("MIN", Pooling::Extreme(Reduction::Min, f64::INFINITY)),
];

/// Reduces the rows of `messages` that share a target. A target without any gets zeros.
fn pooled<'g>(messages: Val<'g>, targets: Val<'g>, rows: Dim<'g>, pooling: Pooling) -> Result<Val<'g>> {
    let g = messages.graph();
    let dtype = messages.dtype();
    let targets = targets.flatten();
    let filled = |number: f64| Ok(g.fill(g.sizes(&spliced(&messages.dims()?, 0, &[rows])), messages.like(number)));
    let ones = g.fill(targets.shape_tensor(), g.int(1));
    let counts = g.fill(rows.vector(g), g.int(0)).add_slices(0, targets, ones)?.along_axis_of(messages, 0)?;
    match pooling {
        Pooling::Sum => filled(0.0)?.add_slices(0, targets, messages),
        Pooling::Mean => Ok(filled(0.0)?.add_slices(0, targets, messages)? / counts.max(1).cast(dtype)),
        Pooling::Extreme(how, neutral) => {
            let neutral = if dtype.is_float() { neutral } else { neutral.clamp(dtype.lowest(), dtype.highest()) };
            let places = expanded(along(targets, 0, messages.rank()?), &messages.dims()?)?;
            // The first message takes its place unopposed. A later NaN wins no comparison.
            let extremes = scatter_elements(filled(neutral)?, 0, places, messages.without_nan(neutral), Some(how));
            Ok(counts.greater(0).select(with_first_nan(extremes, 0, places, messages), 0))
        }
    }
}

/// Without a positive `stated` size, there is a row for each node.
fn received<'g>(op: &Op<'g>, x: Val<'g>, messages: Val<'g>, targets: Val<'g>, stated: &Item<'g>) -> Result<Val<'g>> {
    let stated = stated.dims()?.first().copied().unwrap_or(0.into()).max(0);
    let rows = stated + (Dim::Known(1) - stated.min(1)) * x.dim(0)?;
    pooled(messages, targets, rows, op.choice("reduce_op", POOLINGS)?)
}

/// Both have a row for each edge, and their other axes broadcast.
fn combined<'g>(op: &Op<'g>, a: Val<'g>, b: Val<'g>) -> Result<Val<'g>> {
    let rank = a.rank()?.max(b.rank()?);
    let widened = |operand: Val<'g>| Ok(operand.unsqueeze(&Vec::from_iter(1..=(rank - operand.rank()?) as i64)));
    Ok(widened(a)?.with(op.choice("message_op", &[("ADD", Add), ("MUL", Mul)])?, widened(b)?))
}

fn send_u_recv<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let [x, sources, targets, rows] = op.operands()?;
    let x = x.tensor()?;
    received(op, x, x.gather(0, sources.tensor()?.flatten()), targets.tensor()?, rows)
}

fn send_ue_recv<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let [x, edges, sources, targets, rows] = op.operands()?;
    let x = x.tensor()?;
    let messages = combined(op, x.gather(0, sources.tensor()?.flatten()), edges.tensor()?)?;
    received(op, x, messages, targets.tensor()?, rows)
}

fn send_uv<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let [x, y, sources, targets] = op.tensors()?;
    combined(op, x.gather(0, sources.flatten()), y.gather(0, targets.flatten()))
}

/// The segments' numbers rise, so the last one gives the number of rows.
fn segment_pool<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let [x, segments] = op.tensors()?;
    let rows = (Dim::from(segments.flatten().slice(0, -1, i64::MAX)) + 1).max(0);
    pooled(x, segments, rows, op.choice("pooltype", POOLINGS)?)
}
