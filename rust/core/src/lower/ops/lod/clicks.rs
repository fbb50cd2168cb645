//! The layers that click and ranking models put after their pooled embeddings.

use crate::lower::prelude::*;

pub const OPS: &[Row] = rows! {
    "cos_sim" => cosine_similarity;
    "cvm" => show_and_click;
    "data_norm" => data_norm;
    "partial_concat" => |op| column_ranges(op).map(|parts| op.g.concat(&parts, 1));
    "partial_sum" => partial_sum;
};

/// Of each row of `x` with the same row of `y`, or with its only one.
fn cosine_similarity<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let [x, y] = op.tensors()?.map(|rows| op.g.node(Flatten, [rows]).axis(1).emit());
    let dot = |a: Val<'g>, b: Val<'g>| (a * b).reduce(ReduceSum, &[1], true);
    Ok(dot(x, y) / (dot(x, x).apply(Sqrt) * dot(y, y).apply(Sqrt)))
}

/// The first two columns count shows and clicks. They become logarithms, or are dropped.
fn show_and_click<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let [x, _] = op.operands()?;
    let x = x.tensor()?;
    let features = x.slice(1, 2, i64::MAX);
    if !op.attr::<bool>("use_cvm")? {
        return Ok(features);
    }
    let [shows, clicks] = [0, 1].map(|column| (x.slice(1, column, column + 1) + 1.0).apply(Log));
    Ok(op.g.concat(&[shows, clicks - shows, features], 1))
}

/// Normalises by running sums. With `slot_dim`, a group of columns whose first is 0 was never shown, and stays 0.
fn data_norm<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let [x, count, sum, square_sum, scale, bias] = op.operands()?;
    let [x, count] = [x.tensor()?, count.tensor()?];
    ensure!(x.rank()? == 2, shape, "the input must be a matrix");
    let mut normalised = (x - sum.tensor()? / count) * (count / square_sum.tensor()?).apply(Sqrt);
    if op.attr("enable_scale_and_shift")? {
        normalised = normalised * scale.tensor()? + bias.tensor()?;
    }
    let slot_size: i64 = op.attr("slot_dim")?;
    if slot_size <= 0 {
        return Ok(normalised);
    }
    let shows = x.gather(1, op.g.positions(x.dim(1)?) / slot_size * slot_size);
    Ok(shows.apply(Abs).less(1e-7).select(x.like(0.0), normalised))
}

fn column_ranges<'g>(op: &Op<'g>) -> Result<Vec<Val<'g>>> {
    let [parts] = op.operands()?;
    let start: i64 = op.attr("start_index")?;
    let length: i64 = op.attr("length")?;
    let columns =
        |part: Val<'g>| part.slice(1, start, i64::MAX).slice(1, 0, if length < 0 { i64::MAX } else { length });
    Ok(parts.list()?.into_iter().map(columns).collect())
}

fn partial_sum<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    column_ranges(op)?.into_iter().reduce(|sum, part| sum + part).ok_or_else(|| Problem::operand("the list is empty"))
}
