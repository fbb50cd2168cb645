//! Ops on the diagonals and triangles of matrices.

use super::operands::dims_of;
use crate::lower::prelude::*;

pub const OPS: &[Row] = rows! {
    "tril" => |op| triangle(op, false);
    "triu" => |op| triangle(op, true);
    "tril_indices" => |op| triangle_indices(op, ["rows", "cols"], LessOrEqual);
    "triu_indices" => |op| triangle_indices(op, ["row", "col"], GreaterOrEqual);
    "eye" => eye;
    "diag" => diag;
    "diagonal" => diagonal;
    "trace" => trace;
    "diag_embed" => diag_embed;
    "fill_diagonal" => fill_diagonal, "matrices only";
    "fill_diagonal_tensor" => fill_diagonal_tensor;
};

/// For each cell of a matrix, how far above the main diagonal it lies.
fn offsets<'g>(g: &'g Graph, rows: Dim<'g>, columns: Dim<'g>) -> Val<'g> {
    g.positions(columns) - g.positions(rows).unsqueeze(&[1])
}

/// The row and the column at which a diagonal starts.
fn corner(offset: i64) -> [i64; 2] {
    [offset.min(0).saturating_neg(), offset.max(0)]
}

/// The permutation that puts two axes last, and its inverse.
fn to_back(op: &Op, names: [&str; 2], rank: usize) -> Result<[Vec<i64>; 2]> {
    let axis = |name| Ok::<_, Problem>(normalize_axis(op.attr(name)?, rank)? as i64);
    let pair = [axis(names[0])?, axis(names[1])?];
    ensure!(pair[0] != pair[1], attribute, "`{}` and `{}` are the same axis", names[0], names[1]);
    let others = (0..rank as i64).filter(|axis| !pair.contains(axis));
    Ok(to_front(&others.chain(pair).collect::<Vec<_>>(), rank))
}

fn triangle<'g>(op: &Op<'g>, is_upper: bool) -> Result<Val<'g>> {
    let [x] = op.tensors()?;
    Ok(op.g.node(Trilu, [x, op.g.int(op.attr("diagonal")?)]).upper(is_upper).emit())
}

fn triangle_indices<'g>(op: &Op<'g>, [rows, columns]: [&str; 2], comparison: OpType) -> Result<Val<'g>> {
    let offsets = offsets(op.g, Dim::Known(op.attr(rows)?), Dim::Known(op.attr(columns)?));
    Ok(offsets.with(comparison, op.attr::<i64>("offset")?).apply(NonZero).cast(op.attr("dtype")?))
}

fn eye<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let [rows, columns] = op.tensors()?.map(Dim::from);
    let columns = if columns.is(-1) { rows } else { columns };
    let dtype = op.attr::<Option<DType>>("dtype")?.unwrap_or(DType::F32);
    let dtype = dtype.complex_part().unwrap_or(dtype);
    Ok(op.g.positions(rows).unsqueeze(&[1]).equal(op.g.positions(columns)).cast(dtype))
}

fn diag<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let [x] = op.tensors()?;
    let offset = op.attr("offset")?;
    let fill = op.attr("padding_value")?;
    if x.rank()? == 2 { taken(x, offset) } else { embedded(x.flatten(), offset, fill) }
}

fn diagonal<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let [x] = op.tensors()?;
    let [order, _] = to_back(op, ["axis1", "axis2"], x.rank()?)?;
    taken(x.transpose(&order), op.attr("offset")?)
}

fn trace<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let cells = diagonal(op)?;
    Ok(cells.reduce(ReduceSum, &[cells.axis(-1)? as i64], false))
}

/// A diagonal of the last two axes.
fn taken(x: Val<'_>, offset: i64) -> Result<Val<'_>> {
    let rows = x.dim(-2)?;
    let columns = x.dim(-1)?;
    let [top, left] = corner(offset);
    let g = x.graph();
    let batch = x.rank()? - 2;
    let count = (rows - top).min(columns - left).max(0);
    let cells = g.positions(count) * (columns + 1).vector(g) + (columns * top + left).vector(g);
    Ok(reshaped(x, &[&x.dims()?[..batch], &[rows * columns]].concat()).gather(batch as i64, cells))
}

/// Square matrices that hold the last axis on a diagonal.
fn embedded(x: Val<'_>, offset: i64, fill: f64) -> Result<Val<'_>> {
    let side = x.dim(-1)? + offset.saturating_abs();
    onto_diagonal(x, offset, [side, side], x.like(fill))
}

fn onto_diagonal<'g>(x: Val<'g>, offset: i64, [rows, columns]: [Dim<'g>; 2], others: Val<'g>) -> Result<Val<'g>> {
    let last = x.axis(-1)?;
    let [_, left] = corner(offset);
    let on_last = |amount: Dim<'g>| [vec![Dim::Known(0); last], vec![amount]].concat();
    let by_column = x.pad(&on_last(left.into()), &on_last(columns - x.dim(-1)? - left), x.like(0));
    Ok(offsets(x.graph(), rows, columns).equal(offset).select(by_column.unsqueeze(&[last as i64]), others))
}

fn diag_embed<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let [x] = op.tensors()?;
    let [_, back] = to_back(op, ["dim1", "dim2"], x.rank()? + 1)?;
    Ok(embedded(x, op.attr("offset")?, 0.0)?.transpose(&back))
}

fn fill_diagonal<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let [x] = op.tensors()?;
    let offset = op.attr::<i64>("offset")?;
    let value = op.attr::<f64>("value")?;
    ensure!(x.rank()? == 2, unsupported, "only a matrix's diagonal can be filled with a number");
    limits::within(offset.unsigned_abs(), limits::ELEMENTS, "a diagonal's offset")?;
    let g = op.g;
    let [rows, columns] = dims_of(x)?;
    let row = g.positions(rows).unsqueeze(&[1]);
    let width = columns.vector(g);
    // With `wrap`, the diagonal of a tall matrix starts again after one free row.
    let main = if op.attr("wrap")? { row.with(Mod, width + 1) } else { row };
    Ok(main.less(width).and((main + offset).equal(g.positions(columns))).select(x.like(value), x))
}

fn fill_diagonal_tensor<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let [x, cells] = op.tensors()?;
    let [order, back] = to_back(op, ["dim1", "dim2"], x.rank()?)?;
    let x = x.transpose(&order);
    // For a matrix, the cells come as a row.
    let cells = if x.rank()? == 2 { cells.flatten() } else { cells };
    Ok(onto_diagonal(cells, op.attr("offset")?, [x.dim(-2)?, x.dim(-1)?], x)?.transpose(&back))
}
