//! The layers that compute along each sequence.

use super::batch::{Batch, RAGGED, filled_rows, lod_operands, merge_first_axes};
use super::rows::sequences;
use crate::lower::prelude::*;

const ONE_SEQUENCE: &str = "one sequence";

pub const OPS: &[Row] = rows! {
    "sequence_pool" => pool, "an input with LoD is one sequence; a use of the positions of the maxima is refused";
    "sequence_softmax" => softmax, RAGGED;
    "sequence_conv" => convolution, RAGGED;
    "row_conv" => row_convolution, RAGGED;
    "add_position_encoding" => add_position_encoding, RAGGED;
    "fused_embedding_seq_pool" => pooled_embedding, RAGGED;
    "match_matrix_tensor" => match_matrix, ONE_SEQUENCE;
    "sequence_topk_avg_pooling" => top_k_average, ONE_SEQUENCE;
};

/// An empty sequence gives `pad_value`.
fn pool<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let (rows, batch) = sequences(op)?;
    let lengths = along(batch.lengths, 0, rows.rank()?);
    let sum = || Result::<_>::Ok(batch.padded(rows, 0.0)?.reduce(ReduceSum, &[1], false));
    // The spare row serves an empty sequence at either end.
    let row_at = |positions| Result::<_>::Ok(op.g.concat(&[rows, filled_rows(rows, 1, 0.0)?], 0).gather(0, positions));
    let pooled = match op.attr("pooltype")? {
        "SUM" => sum()?,
        "AVERAGE" => sum()? / lengths.cast(rows.dtype()),
        "SQRT" => sum()? / lengths.cast(rows.dtype()).apply(Sqrt),
        "MAX" => batch.padded(rows, f64::NEG_INFINITY)?.reduce(ReduceMax, &[1], false),
        "FIRST" => row_at(batch.starts())?,
        "LAST" => row_at((batch.starts() + batch.lengths - 1).max(0))?,
        other => return Err(Problem::attribute(format!("`pooltype` is {other:?}"))),
    };
    let fill: f64 = op.attr("pad_value")?;
    let is_never_empty = batch.lengths.as_ints().is_some_and(|lengths| !lengths.contains(&0));
    Ok(if is_never_empty { pooled } else { lengths.greater(0).select(pooled, fill) })
}

fn softmax<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let (rows, batch) = sequences(op)?;
    let shares = batch.packed(batch.padded(rows.flatten(), f64::NEG_INFINITY)?.softmax(1))?;
    Ok(reshaped(shares, &rows.dims()?))
}

/// What stands before and after each sequence is zeros, or the rows of a weight.
fn convolution<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let [rows, padding, filter, lengths] = lod_operands(op)?;
    let rows = rows.tensor()?;
    let filter = filter.tensor()?;
    let offset: i64 = op.attr("start")?;
    let size = limits::within(op.attr::<i64>("size")?, limits::WINDOW, "the window's size")? as i64;
    limits::within(offset.saturating_abs(), limits::WINDOW, "the window's offset")?;
    let before = (-offset).max(0);
    let after = (offset + size - 1).max(0);
    let borders = if op.attr("is_padding_learnt")? {
        [padding.tensor()?.slice(0, 0, before), padding.tensor()?.slice(0, before, before + after)]
    } else {
        [filled_rows(rows, before, 0.0)?, filled_rows(rows, after, 0.0)?]
    };
    let windows = Batch::new(rows, lengths)?.windows(rows, offset, size, borders)?;
    Ok(reshaped(windows, &[rows.dim(0)?, filter.dim(0)?]).matmul(filter))
}

/// For the ops that also take `[sequences, steps, features]`, which needs no lengths.
fn rows_or_padded<'g>(op: &Op<'g>, operand_count: usize) -> Result<(Val<'g>, Batch<'g>)> {
    let x = op.operands.first().unwrap_or(&Item::Absent).tensor()?;
    if x.rank()? == 3 {
        return Ok((merge_first_axes(x)?, Batch::evenly(op.g, x.dim(0)?, x.dim(1)?)));
    }
    let lengths = if operand_count == 1 { &lod_operands::<2>(op)?[1] } else { &lod_operands::<3>(op)?[2] };
    Ok((x, Batch::new(x, lengths)?))
}

/// Each feature is a weighted sum of its own next steps.
fn row_convolution<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let (rows, batch) = rows_or_padded(op, 2)?;
    let filter = op.operands.get(1).unwrap_or(&Item::Absent).tensor()?;
    let size = limits::within(filter.known_size(0)?, limits::WINDOW, "the window's size")? as i64;
    let windows = batch.windows(rows, 0, size, [filled_rows(rows, 0, 0.0)?, filled_rows(rows, size, 0.0)?])?;
    Ok(reshaped((windows * filter).reduce(ReduceSum, &[1], false), &op.operands[0].tensor()?.dims()?))
}

/// The first half of the features gets sines, and the second half cosines.
fn add_position_encoding<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let (rows, batch) = rows_or_padded(op, 1)?;
    let half = rows.known_size(1)? / 2;
    let exponent = |at: usize| if half > 1 { at as f64 / (half - 1) as f64 } else { 1.0 };
    let periods = op.g.generate(rows.dtype(), &[half], |at| libm::pow(10000.0, exponent(at)));
    let angles = batch.steps().cast(rows.dtype()).unsqueeze(&[1]) / periods;
    let waves = op.g.concat(&[angles.apply(Sin), angles.apply(Cos)], 1);
    let sum = rows * op.attr::<f64>("alpha")? + waves * op.attr::<f64>("beta")?;
    Ok(reshaped(sum, &op.operands[0].tensor()?.dims()?))
}

fn pooled_embedding<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let [table, ids, lengths] = lod_operands(op)?;
    let ids = ids.tensor()?;
    let padding: i64 = op.attr("padding_idx")?;
    let mut rows = table.tensor()?.gather(0, ids);
    if padding >= 0 {
        rows = (!ids.equal(padding)).unsqueeze(&[-1]).select(rows, 0.0);
    }
    let sums = Batch::new(ids, lengths)?.padded(rows, 0.0)?.reduce(ReduceSum, &[1], false);
    Ok(sums.reshape(&[0, -1]))
}

fn require_single(batch: Batch) -> Result<()> {
    ensure!(batch.is_single(), unsupported, "this op is converted for one sequence, and here it gets a batch");
    Ok(())
}

/// For each channel, a bilinear form of each step of `x` with each step of `y`, as one column.
fn match_matrix<'g>(op: &Op<'g>) -> Result<[Option<Val<'g>>; 3]> {
    let [x, y, weight, x_lengths, y_lengths] = lod_operands(op)?;
    let [x, y, weight] = [x.tensor()?, y.tensor()?, weight.tensor()?];
    require_single(Batch::new(x, x_lengths)?)?;
    require_single(Batch::new(y, y_lengths)?)?;
    let scores = x.matmul(weight.transpose(&[1, 0, 2])).matmul(y.transpose(&[1, 0])).reshape(&[-1, 1]);
    Ok([Some(scores), None, Some(scores.dim(0)?.vector(op.g))])
}

/// `x` holds `[channels, rows, columns]`. Each row gets the averages of its largest elements; missing ones count as 0.
fn top_k_average<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let [x, rows, columns, lengths] = lod_operands(op)?;
    let [x, rows, columns] = [x.tensor()?, rows.tensor()?, columns.tensor()?];
    require_single(Batch::new(rows, lengths)?)?;
    let counts: Vec<i64> = op.attr("topks")?;
    let channels: i64 = op.attr("channel_num")?;
    ensure!(channels > 0 && counts.iter().all(|&count| count > 0), attribute, "a count is not positive");
    let most = counts.iter().copied().max().unwrap_or(0);
    let kept = columns.dim(0)?.min(most);
    let grid = x.reshape_to(&[channels.into(), rows.dim(0)?, columns.dim(0)?]).transpose(&[1, 0, 2]);
    let [largest, _] = op.g.node(TopK, [grid, kept.vector(op.g)]).axis(-1).emit_n();
    let shares = op.g.generate(x.dtype(), &[most, counts.len() as i64], |at| {
        let count = counts[at % counts.len()];
        if ((at / counts.len()) as i64) < count { 1.0 / count as f64 } else { 0.0 }
    });
    Ok(largest.matmul(shares.slice(0, 0, kept)).reshape(&[0, -1]))
}
