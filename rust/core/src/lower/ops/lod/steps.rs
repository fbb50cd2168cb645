//! The ops of Paddle 1's `DynamicRNN`, and the cells that it runs. Each step takes one row of every sequence that is
//! still running, the longest sequence first. The "rank table" that gives this order is the vector of lengths here.

use super::batch::{Batch, RAGGED, lod_operands};
use super::rows::runs;
use crate::lower::prelude::*;

pub const OPS: &[Row] = rows! {
    "lod_rank_table" => |op| op.operands().and_then(|[rows, lengths]| Ok(Batch::new(rows.tensor()?, lengths)?.lengths)),
        "an input with LoD is one sequence; sequences do not nest";
    "max_sequence_len" => |op| op.tensors().and_then(|[lengths]| Ok(Batch::from_lengths(lengths)?.longest().vector(op.g)));
    "lod_tensor_to_array" => to_steps;
    "array_to_lod_tensor" => from_steps;
    "reorder_lod_tensor_by_rank" => reorder, RAGGED;
    "shrink_rnn_memory" => shrink, RAGGED;
    "gru_unit" => gru_cell;
    "lstm_unit" => lstm_cell;
};

/// The positions that put a vector in falling order. Equal elements keep theirs.
fn falling_order(keys: Val) -> Result<Val> {
    let g = keys.graph();
    let [_, order] = g.node(TopK, [keys, keys.dim(0)?.vector(g)]).axis(0).emit_n();
    Ok(order)
}

/// How many sequences have this step.
fn running<'g>(lengths: Val<'g>, step: Val<'g>) -> Dim<'g> {
    lengths.greater(step.cast(DType::I64)).cast(DType::I64).reduce(ReduceSum, &[0], true).into()
}

fn to_steps<'g>(op: &Op<'g>) -> Result<Item<'g>> {
    let [rows, lengths] = op.tensors()?;
    let batch = Batch::from_lengths(lengths)?;
    let starts = batch.starts().gather(0, falling_order(lengths)?);
    let empty = Array::Listed(rows.dtype(), [].into()).sequence(op.g);
    let steps = op.g.repeat(Some(batch.longest().scalar(op.g)), None, &[empty], |step, earlier| {
        let positions = starts.slice(0, 0, running(lengths, step)) + step;
        Ok((None, vec![earlier[0].with(SequenceInsert, rows.gather(0, positions))]))
    })?;
    Ok(Item::Array(Array::Sequence(steps[0])))
}

fn from_steps<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let [steps, lengths] = op.operands()?;
    let g = op.g;
    let batch = Batch::from_lengths(lengths.tensor()?)?;
    let by_step = g.node(ConcatFromSequence, [steps.array()?.sequence(g)]).axis(0).new_axis(false).emit();
    if batch.is_single() {
        return Ok(by_step);
    }
    let counts = batch.mask().cast(DType::I64).reduce(ReduceSum, &[0], false);
    let first_of_step = counts.with(CumSum, g.int(0)) - counts;
    let place_in_step = falling_order(-falling_order(batch.lengths)?)?;
    Ok(by_step.gather(0, first_of_step.gather(0, batch.steps()) + batch.for_each_row(place_in_step)))
}

/// A tensor has a row for each sequence, or with `has_lod` a sequence for each.
fn reorder<'g>(op: &Op<'g>) -> Result<Vec<Item<'g>>> {
    let [x, table, lengths] = lod_operands(op)?;
    let x = x.tensor()?;
    let order = falling_order(table.tensor()?)?;
    if !op.attr::<bool>("has_lod")? {
        return Ok(vec![x.gather(0, order).into()]);
    }
    let batch = Batch::new(x, lengths)?;
    let sorted = Batch::from_lengths(batch.lengths.gather(0, order))?;
    Ok(vec![runs(x, batch.starts().gather(0, order), sorted).into(), sorted.lengths.into()])
}

/// Drops what belongs to the sequences that have ended.
fn shrink<'g>(op: &Op<'g>) -> Result<Vec<Item<'g>>> {
    let [x, table, step, lengths] = lod_operands(op)?;
    let x = x.tensor()?;
    let count = running(table.tensor()?, step.tensor()?.flatten());
    if !op.attr::<bool>("has_lod")? {
        return Ok(vec![x.slice(0, 0, count).into()]);
    }
    let kept = Batch::new(x, lengths)?.lengths.slice(0, 0, count);
    Ok(vec![x.slice(0, 0, kept.reduce(ReduceSum, &[0], true)).into(), kept.into()])
}

/// The weight's memory holds one matrix for the two gates, and then one for the candidate.
fn gru_cell<'g>(op: &Op<'g>) -> Result<[Val<'g>; 3]> {
    let [x, state, weight, bias] = op.operands()?;
    let [x, state, weight] = [x.tensor()?, state.tensor()?, weight.tensor()?];
    let activation = |name: &str| {
        let choice = usize::try_from(op.attr::<i64>(name)?).ok();
        let found = choice.and_then(|choice| [Identity, Sigmoid, Tanh, Relu].get(choice).copied());
        found.ok_or_else(|| Problem::attribute(format!("`{name}` names no activation")))
    };
    let size = limits::within(weight.known_size(0)?, limits::WINDOW, "the hidden size")? as i64;
    let matrix =
        |first: i64, end: i64| weight.flatten().slice(0, first * size * size, end * size * size).reshape(&[size, -1]);
    let sums = bias.optional()?.map_or(x, |bias| x + bias);
    let gates = (sums.slice(1, 0, 2 * size) + state.matmul(matrix(0, 2))).apply(activation("gate_activation")?);
    let update = gates.slice(1, 0, size);
    let reset_state = gates.slice(1, size, 2 * size) * state;
    let candidate =
        (sums.slice(1, 2 * size, 3 * size) + reset_state.matmul(matrix(2, 3))).apply(activation("activation")?);
    let [from, towards] = if op.attr("origin_mode")? { [candidate, state] } else { [state, candidate] };
    Ok([op.g.concat(&[gates, candidate], 1), reset_state, from + update * (towards - from)])
}

/// Here the gates are the input, forget and output, and then the candidate. Gives the cell and the state.
fn lstm_cell<'g>(op: &Op<'g>) -> Result<[Val<'g>; 2]> {
    let [x, cell] = op.tensors()?;
    let sums = x.split(1, &[x.dim(1)? / 4; 4]);
    let kept = (sums[1] + op.attr::<f64>("forget_bias")?).apply(Sigmoid) * cell;
    let cell = kept + sums[0].apply(Sigmoid) * sums[3].apply(Tanh);
    Ok([cell, sums[2].apply(Sigmoid) * cell.apply(Tanh)])
}
