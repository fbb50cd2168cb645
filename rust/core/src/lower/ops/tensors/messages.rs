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

/// Which of two elements Paddle's running maximum or minimum keeps, if either is NaN.
#[derive(Clone, Copy)]
enum Keeps {
    Earlier,
    Later,
}

const POOLINGS: &[(&str, Pooling)] = &[
    ("SUM", Pooling::Sum),
    ("MEAN", Pooling::Mean),
    ("MAX", Pooling::Extreme(Reduction::Max, f64::NEG_INFINITY)),
    ("MIN", Pooling::Extreme(Reduction::Min, f64::INFINITY)),
];

/// Reduces the rows of `messages` that share a target. A target without any gets zeros.
fn pooled<'g>(
    messages: Val<'g>,
    targets: Val<'g>,
    rows: Dim<'g>,
    pooling: Pooling,
    beside_nan: Keeps,
) -> Result<Val<'g>> {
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
            let start = filled(neutral)?;
            let extremes_of = |numbers| scatter_elements(start, 0, places, numbers, Some(how));
            let extremes = match beside_nan {
                Keeps::Earlier => with_first_nan(extremes_of(messages.without_nan(neutral)), 0, places, messages),
                Keeps::Later if !dtype.is_float() => extremes_of(messages),
                Keeps::Later => {
                    let counted = past_last_nan(messages, places, start)?.select(messages, neutral);
                    let last = scatter_elements(start, 0, places, messages, None);
                    messages.guard(Hazards::NAN, extremes_of(messages), || {
                        last.apply(IsNaN).select(last, extremes_of(counted))
                    })
                }
            };
            Ok(counts.greater(0).select(extremes, 0))
        }
    }
}

/// Whether each message comes after every NaN that goes to the same place of `result`.
fn past_last_nan<'g>(messages: Val<'g>, places: Val<'g>, result: Val<'g>) -> Result<Val<'g>> {
    let g = messages.graph();
    let turns = along(g.positions(messages.dim(0)?), 0, messages.rank()?);
    let never = g.fill(result.shape_tensor(), g.int(-1));
    let turns_of_nan = messages.apply(IsNaN).select(turns, -1);
    let last_nan = scatter_elements(never, 0, places, turns_of_nan, Some(Reduction::Max));
    Ok(turns.greater(g.node(GatherElements, [last_nan, places]).axis(0).emit()))
}

/// Without a positive `stated` size, there is a row for each node.
fn received<'g>(
    op: &Op<'g>,
    x: Val<'g>,
    messages: Val<'g>,
    targets: Val<'g>,
    stated: &Item<'g>,
    beside_nan: Keeps,
) -> Result<Val<'g>> {
    let stated = stated.dims()?.first().copied().unwrap_or(0.into()).max(0);
    let rows = stated + (Dim::Known(1) - stated.min(1)) * x.dim(0)?;
    pooled(messages, targets, rows, op.choice("reduce_op", POOLINGS)?, beside_nan)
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
    received(op, x, x.gather(0, sources.tensor()?.flatten()), targets.tensor()?, rows, Keeps::Earlier)
}

fn send_ue_recv<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let [x, edges, sources, targets, rows] = op.operands()?;
    let x = x.tensor()?;
    let messages = combined(op, x.gather(0, sources.tensor()?.flatten()), edges.tensor()?)?;
    let beside_nan = if op.attr::<&str>("reduce_op")? == "MIN" { Keeps::Later } else { Keeps::Earlier };
    received(op, x, messages, targets.tensor()?, rows, beside_nan)
}

fn send_uv<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let [x, y, sources, targets] = op.tensors()?;
    combined(op, x.gather(0, sources.flatten()), y.gather(0, targets.flatten()))
}

/// The segments' numbers rise, so the last one gives the number of rows.
fn segment_pool<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let [x, segments] = op.tensors()?;
    let rows = (Dim::from(segments.flatten().slice(0, -1, i64::MAX)) + 1).max(0);
    pooled(x, segments, rows, op.choice("pooltype", POOLINGS)?, Keeps::Later)
}
