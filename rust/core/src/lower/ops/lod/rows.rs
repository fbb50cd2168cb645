//! The ops that cut, join, repeat and pad sequences. One that changes their lengths also gives the new ones.

use super::batch::{Batch, RAGGED, filled_rows, lod_operands, merge_first_axes, rows_where};
use crate::lower::prelude::*;

pub const OPS: &[Row] = rows! {
    "legacy_lengths" => |op| op.operands().and_then(|[rows, lengths]| Ok(Batch::new(rows.tensor()?, lengths)?.lengths));
    "legacy_even_lengths" => even_lengths;
    "legacy_lengths_between" => lengths_between;
    "lod_reset" => |op| lod_operands(op).map(|[x]| x.clone()), RAGGED;
    "sequence_concat" => concat, RAGGED;
    "sequence_enumerate" => enumerate, RAGGED;
    "sequence_erase" => erase, RAGGED;
    "sequence_expand" => expand, RAGGED;
    "sequence_expand_as" => expand_as, RAGGED;
    "sequence_pad" => pad, RAGGED;
    "sequence_reshape" => reshape, RAGGED;
    "sequence_reverse" => |op| sequences(op).and_then(|(rows, batch)| batch.reversed(rows)), RAGGED;
    "sequence_scatter" => scatter, RAGGED;
    "sequence_slice" => slice, RAGGED;
    "sequence_unpad" => unpad;
};

/// The rows and their batch, for an op that has no other operand.
pub fn sequences<'g>(op: &Op<'g>) -> Result<(Val<'g>, Batch<'g>)> {
    let [rows, lengths] = lod_operands(op)?;
    let rows = rows.tensor()?;
    Ok((rows, Batch::new(rows, lengths)?))
}

fn even_lengths<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let [rows, images] = op.tensors()?;
    Ok(Batch::evenly(op.g, images.dim(0)?, rows.dim(0)? / images.dim(0)?).lengths)
}

fn lengths_between<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let [offsets] = op.tensors()?;
    let offsets = offsets.cast(DType::I64).flatten();
    Ok(offsets.slice(0, 1, i64::MAX) - offsets.slice(0, 0, -1))
}

/// Joins the first sequences of all parts, then the second ones, and so on.
fn concat<'g>(op: &Op<'g>) -> Result<[Val<'g>; 2]> {
    let [parts, Item::List(lengths)] = lod_operands(op)? else { return Err(Problem::operand("expected two lists")) };
    let parts = parts.list()?;
    let batches = parts.iter().zip(lengths.iter()).map(|(&rows, lengths)| Batch::new(rows, lengths));
    let batches = batches.collect::<Result<Vec<_>>>()?;
    let lengths = batches.iter().map(|batch| batch.lengths).reduce(|sum, lengths| sum + lengths);
    let lengths = lengths.ok_or_else(|| Problem::operand("there is nothing to join"))?;
    if batches.iter().any(|batch| batch.is_single()) {
        return Ok([op.g.concat(&parts, 0), lengths]);
    }
    let padded = parts.iter().zip(&batches).map(|(&rows, batch)| batch.padded(rows, 0.0));
    let joined = op.g.concat(&padded.collect::<Result<Vec<_>>>()?, 1);
    let masks: Vec<_> = batches.iter().map(|batch| batch.mask()).collect();
    Ok([rows_where(merge_first_axes(joined)?, op.g.concat(&masks, 1)), lengths])
}

/// Each token with those that follow it.
fn enumerate<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let (tokens, batch) = sequences(op)?;
    let tokens = tokens.flatten();
    let size = limits::within(op.attr::<i64>("win_size")?, limits::WINDOW, "the window's size")? as i64;
    let fill = op.attr("pad_value")?;
    batch.windows(tokens, 0, size, [filled_rows(tokens, 0, fill)?, filled_rows(tokens, size, fill)?])
}

fn erase<'g>(op: &Op<'g>) -> Result<[Val<'g>; 2]> {
    let (tokens, batch) = sequences(op)?;
    let erased = op.g.ints(&op.attr::<Vec<i64>>("tokens")?).cast(tokens.dtype());
    let matches = tokens.flatten().unsqueeze(&[1]).equal(erased).cast(DType::I64);
    let is_kept = matches.reduce(ReduceSum, &[1], false).equal(0);
    let lengths = batch.padded(is_kept.cast(DType::I64), 0.0)?.reduce(ReduceSum, &[1], false);
    Ok([rows_where(tokens, is_kept), lengths])
}

/// The whole of `x`, several times along its first axis.
fn tiled<'g>(x: Val<'g>, times: Dim<'g>) -> Result<Val<'g>> {
    if x.dim(0)?.is(1) {
        return expanded(x, &spliced(&x.dims()?, 0, &[times]));
    }
    Ok(x.with(Tile, x.graph().sizes(&spliced(&vec![Dim::Known(1); x.rank()?], 0, &[times]))))
}

/// A copy of each row for each step of its sequence.
fn repeated_rows<'g>(x: Val<'g>, repeats: Batch<'g>) -> Result<Val<'g>> {
    if repeats.is_single() { tiled(x, repeats.longest()) } else { Ok(x.gather(0, repeats.owners())) }
}

/// Sequences of these lengths, from these rows on.
pub fn runs<'g>(rows: Val<'g>, starts: Val<'g>, lengths: Batch<'g>) -> Val<'g> {
    rows.gather(0, lengths.for_each_row(starts) + lengths.steps())
}

fn expand<'g>(op: &Op<'g>) -> Result<Vec<Item<'g>>> {
    let [x, lengths, reference, repeats] = lod_operands(op)?;
    let x = x.tensor()?;
    let repeats = Batch::new(reference.tensor()?, repeats)?;
    if !op.attr::<bool>("has_lod")? {
        return Ok(vec![repeated_rows(x, repeats)?.into()]);
    }
    // Lengths that do not add up to the rows are left over from an op that dropped the LoD.
    let lengths = Batch::new(x, lengths)?.lengths;
    let is_valid = lengths.reduce(ReduceSum, &[0], true).equal(x.dim(0)?.vector(op.g));
    let batch = Batch::from_lengths(is_valid.select(lengths, 1))?;
    let copies = Batch::from_lengths(repeated_rows(batch.lengths, repeats)?)?;
    let rows = if repeats.is_single() {
        tiled(x, repeats.longest())?
    } else {
        runs(x, repeated_rows(batch.starts(), repeats)?, copies)
    };
    Ok(vec![rows.into(), copies.lengths.into()])
}

fn expand_as<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let [x, reference, lengths] = lod_operands(op)?;
    repeated_rows(x.tensor()?, Batch::new(reference.tensor()?, lengths)?)
}

/// The filler is one number or one step.
fn pad<'g>(op: &Op<'g>) -> Result<[Val<'g>; 2]> {
    let [rows, filler, lengths] = lod_operands(op)?;
    let rows = rows.tensor()?;
    let batch = Batch::new(rows, lengths)?;
    let stated: i64 = op.attr("padded_length")?;
    if stated < 0 && batch.is_even() {
        return Ok([batch.padded(rows, 0.0)?, batch.lengths]);
    }
    let g = op.g;
    let filler = expanded(filler.tensor()?.cast(rows.dtype()), &spliced(&rows.dims()?, 0, &[1.into()]))?;
    let steps = g.positions(if stated < 0 { batch.longest() } else { stated.into() });
    let is_step = steps.less(batch.lengths.unsqueeze(&[1]));
    let positions = is_step.select(batch.starts().unsqueeze(&[1]) + steps, rows.dim(0)?.scalar(g));
    Ok([g.concat(&[rows, filler], 0).gather(0, positions), batch.lengths])
}

fn unpad<'g>(op: &Op<'g>) -> Result<[Val<'g>; 2]> {
    let [padded, lengths] = lod_operands(op)?;
    let padded = padded.tensor()?;
    let batch = Batch::from_lengths(lengths.tensor()?)?;
    let padded = if padded.rank()? == 2 { padded.unsqueeze(&[2]) } else { padded };
    Ok([batch.packed(padded.slice(1, 0, batch.longest()))?, batch.lengths])
}

fn reshape<'g>(op: &Op<'g>) -> Result<[Val<'g>; 2]> {
    let (rows, batch) = sequences(op)?;
    let width: i64 = op.attr("new_dim")?;
    ensure!(width > 0, attribute, "`new_dim` is {width}");
    Ok([rows.reshape(&[-1, width]), batch.lengths * rows.dim(1)?.vector(op.g) / width])
}

/// Each sequence adds its updates to one row, at the columns that it names.
fn scatter<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let [x, columns, updates, lengths] = lod_operands(op)?;
    let x = x.tensor()?;
    let columns = columns.tensor()?.cast(DType::I64).flatten();
    let batch = Batch::new(columns, lengths)?;
    let row_starts = op.g.positions(x.dim(0)?) * (x.flatten().dim(0)? / x.dim(0)?).vector(op.g);
    let sums = x.flatten().add_slices(0, batch.for_each_row(row_starts) + columns, updates.tensor()?.flatten())?;
    Ok(reshaped(sums, &x.dims()?))
}

fn slice<'g>(op: &Op<'g>) -> Result<[Val<'g>; 2]> {
    let [rows, offsets, kept, lengths] = lod_operands(op)?;
    let rows = rows.tensor()?;
    let starts = Batch::new(rows, lengths)?.starts() + offsets.tensor()?.cast(DType::I64).flatten();
    let kept = Batch::from_lengths(kept.tensor()?)?;
    Ok([runs(rows, starts, kept), kept.lengths])
}
