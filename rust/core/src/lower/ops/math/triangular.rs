//! Cholesky's factor and triangular systems, each as a loop over the columns.

use super::operands::only;
use super::products::transposed_if;
use crate::lower::prelude::*;

pub const OPS: &[Row] = rows! {
    "cholesky" => cholesky, "a matrix that is not positive definite gives NaN, where Paddle stops";
    "cholesky_solve" => cholesky_solve;
    "triangular_solve" => triangular_solve;
};

/// Like Paddle, it reads only the triangle that it gives.
fn cholesky<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let is_upper = op.attr("upper")?;
    let x = transposed_if(only(op)?, is_upper)?;
    let g = op.g;
    let rows = x.axis(-2)? as i64;
    let columns = x.axis(-1)? as i64;
    let size = x.dim(-1)?;
    let positions = g.positions(size);
    let last = g.repeat(Some(size.scalar(g)), None, &[x], |step, carried| {
        let at = step.unsqueeze(&[0]);
        let entries = carried[0].gather(columns, at);
        let column =
            positions.unsqueeze(&[1]).less(step).select(x.like(0), entries / entries.gather(rows, at).apply(Sqrt));
        let rest = carried[0] - column * column.swap_axes(rows, columns)?;
        Ok((None, vec![positions.equal(step).select(column, rest)]))
    })?;
    transposed_if(last[0].assume_shape(x.shape()?), is_upper)
}

/// Solves `matrix @ result = y` one row at a time, reading one triangle. The batches broadcast.
fn substitute<'g>(matrix: Val<'g>, y: Val<'g>, is_upper: bool, has_unit_diagonal: bool) -> Result<Val<'g>> {
    let g = y.graph();
    let size = matrix.dim(-1)?;
    let own_rows = matrix.axis(-2)?;
    let own_columns = matrix.axis(-1)? as i64;
    let y = y.expand(g.sizes(&[&matrix.dims()?[..own_rows], &[Dim::Known(1); 2]].concat()));
    let rows = y.axis(-2)? as i64;
    let positions = g.positions(size).unsqueeze(&[1]);
    let last = g.repeat(Some(size.scalar(g)), None, &[y], |step, carried| {
        let current = if is_upper { (size - 1).scalar(g) - step } else { step };
        let at = current.unsqueeze(&[0]);
        let column = matrix.gather(own_columns, at);
        let row = carried[0].gather(rows, at);
        let solved = if has_unit_diagonal { row } else { row / column.gather(own_rows as i64, at) };
        let is_open = if is_upper { positions.less(current) } else { positions.greater(current) };
        let next = is_open.select(carried[0] - column * solved, positions.equal(current).select(solved, carried[0]));
        Ok((None, vec![next]))
    })?;
    Ok(last[0].assume_shape(y.shape()?))
}

fn triangular_solve<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let [matrix, y] = op.tensors()?;
    let transposes = op.attr("transpose")?;
    substitute(
        transposed_if(matrix, transposes)?,
        y,
        op.attr::<bool>("upper")? != transposes,
        op.attr("unitriangular")?,
    )
}

fn cholesky_solve<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let [y, factor] = op.tensors()?;
    let lower = transposed_if(factor, op.attr("upper")?)?;
    substitute(lower.swap_axes(-2, -1)?, substitute(lower, y, false, false)?, true, false)
}
