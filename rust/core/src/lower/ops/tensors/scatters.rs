//! Ops that write into a tensor at positions which another tensor holds.

use super::gathers::without_column;
use crate::lower::prelude::*;

const REPEATED: &str = "the runtime decides which of several writes to one place stays";

pub const OPS: &[Row] = rows! {
    "scatter" => scatter, REPEATED;
    "scatter_nd_add" => scatter_nd_add;
    "index_add" => index_add;
    "index_put" => index_put, REPEATED;
    "put_along_axis" => put_along_axis, REPEATED;
};

/// `places` has `depth` numbers for each write, if they are known.
fn warn_of_repeats(op: &Op, places: Option<Vec<i64>>, depth: usize) {
    let mut seen = rustc_hash::FxHashSet::default();
    if places.as_ref().is_some_and(|places| !places.chunks(depth.max(1)).all(|place| seen.insert(place))) {
        op.warn(format!("its indices name one place twice, and {REPEATED}"));
    }
}

/// For each element of a constant index along `axis`: the line that it lies in, and its position there.
fn places(index: Val, axis: usize) -> Option<Vec<i64>> {
    let shape = index.fixed_shape()?;
    let inner: usize = shape.get(axis + 1..)?.iter().product();
    let line = |at: usize| (at / (inner * shape[axis]) * inner + at % inner) as i64;
    Some(index.as_ints()?.into_iter().enumerate().flat_map(|(at, position)| [line(at), position]).collect())
}

pub fn scatter_elements<'g>(
    x: Val<'g>,
    axis: usize,
    index: Val<'g>,
    values: Val<'g>,
    how: Option<Reduction>,
) -> Val<'g> {
    let node = x.graph().node(ScatterElements, [x, index, values]).axis(axis as i64);
    if let Some(how) = how { node.reduction(how) } else { node }.emit()
}

/// The last axis of `index` holds coordinates on the first axes of `x`.
fn add_at<'g>(x: Val<'g>, index: Val<'g>, values: Val<'g>) -> Result<Val<'g>> {
    let (g, last) = (x.graph(), index.axis(-1)? as i64);
    Ok(match limits::within(index.known_size(-1)?, x.rank()? as u64, "the number of coordinates")? {
        0 => x + values.reduce(ReduceSum, &Vec::from_iter(0..last), false),
        _ => g.node(ScatterND, [x, index.cast(DType::I64), values]).reduction(Reduction::Add).emit(),
    })
}

/// The part of `values` that lies within these first sizes.
fn trimmed<'g>(values: Val<'g>, sizes: &[Dim<'g>]) -> Val<'g> {
    let axes: Vec<_> = (0..sizes.len() as i64).collect();
    values.slice_axes(&axes, &vec![0.into(); sizes.len()], sizes, &vec![1.into(); sizes.len()])
}

fn scatter<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let [x, index, values] = op.tensors()?;
    let values = if index.rank()? == 0 && values.rank()? < x.rank()? { values.unsqueeze(&[0]) } else { values };
    let index = without_column(index)?.flatten();
    let values = trimmed(values, &[index.dim(0)?]);
    let overwrite = |values| op.g.node(ScatterND, [x, index.cast(DType::I64).unsqueeze(&[1]), values]).emit();
    if op.attr("overwrite")? {
        warn_of_repeats(op, index.as_ints(), 1);
        return Ok(overwrite(values));
    }
    overwrite(op.g.fill(values.shape_tensor(), x.like(0))).add_slices(0, index, values)
}

fn scatter_nd_add<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let [x, index, values] = op.tensors()?;
    add_at(x, index, values)
}

fn index_add<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let [x, index, values] = op.tensors()?;
    x.add_slices(x.axis(op.attr("axis")?)?, index.flatten(), values)
}

fn index_put<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let ([x, indices, values], accumulates) = (op.operands()?, op.attr("accumulate")?);
    let (x, indices, values) = (x.tensor()?, indices.list()?, values.tensor()?);
    if let [mask] = indices[..]
        && let Some(mask) = mask_over(x, mask, values)?
    {
        return Ok(mask.select(if accumulates { x + values } else { values }, x).assume_shape(x.shape()?));
    }
    let index = coordinates(&indices)?;
    let depth = limits::within(index.known_size(-1)?, x.rank()? as u64, "the number of indices")?;
    let values = expanded(values, &[&index.dims()?[..index.axis(-1)?], &x.dims()?[depth..]].concat())?;
    if accumulates {
        return add_at(x, index, values);
    }
    warn_of_repeats(op, index.as_ints(), depth);
    Ok(op.g.node(ScatterND, [x, index, values]).emit())
}

/// The index as a condition on `x`, if it is a mask and all the places that it picks get the same values.
fn mask_over<'g>(x: Val<'g>, mask: Val<'g>, values: Val<'g>) -> Result<Option<Val<'g>>> {
    let (masked, rank, shape) = (mask.rank()?, x.rank()?, values.shape()?);
    let is_shared = match (shape.len() + masked).checked_sub(rank) {
        None | Some(0) => true,
        Some(extra) => extra == 1 && masked > 0 && shape.first() == Some(&Extent::Known(1)),
    };
    // Paddle takes a shorter mask for the first places, and does not broadcast it.
    let is_short = mask
        .shape()?
        .iter()
        .zip(x.shape()?.iter())
        .any(|(own, full)| own.known().is_some_and(|size| full.known().map_or(size == 1, |full| size < full)));
    let rest: Vec<_> = (masked as i64..rank as i64).collect();
    Ok((mask.dtype() == DType::Bool && is_shared && !is_short).then(|| mask.unsqueeze(&rest)))
}

/// Python's advanced indices, broadcast and stacked on a last axis. A mask gives an index for each of its axes.
fn coordinates<'g>(indices: &[Val<'g>]) -> Result<Val<'g>> {
    let mut columns = Vec::new();
    for &index in indices {
        match (index.dtype(), indices.len()) {
            (DType::Bool, 1) => return Ok(index.apply(NonZero).transpose(&[1, 0])),
            (DType::Bool, _) => {
                let places = index.apply(NonZero);
                columns.extend((0..index.rank()? as i64).map(|axis| places.pick(0, axis)));
            }
            _ => columns.push(index.cast(DType::I64)),
        }
    }
    let columns = broadcast_together(&columns)?;
    ensure!(!columns.is_empty(), operand, "there are no indices");
    Ok(columns[0].graph().stack(&columns, columns[0].rank()? as i64))
}

fn put_along_axis<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let [x, index, values] = op.tensors()?;
    let (axis, values, dtype) = (x.axis(op.attr("axis")?)?, trimmed(values, &index.dims()?), x.dtype());
    let [highest, lowest] =
        if dtype.is_float() { [f64::INFINITY, f64::NEG_INFINITY] } else { [dtype.highest(), dtype.lowest()] };
    let [sum, product, most, least] =
        [(Reduction::Add, 0.0), (Reduction::Mul, 1.0), (Reduction::Max, lowest), (Reduction::Min, highest)].map(Some);
    let reductions = [
        ("assign", None),
        ("add", sum),
        ("mean", sum),
        ("mul", product),
        ("multiply", product),
        ("amax", most),
        ("amin", least),
    ];
    let truncates = op.optional_attr("mean_truncates")? == Some(true);
    let keeps_own = op.optional_attr("include_self")?.unwrap_or(true);
    let Some((how, neutral)) = op.choice("reduce", &reductions)? else {
        warn_of_repeats(op, places(index, axis), 2);
        return Ok(scatter_elements(x, axis, index, values, None));
    };
    let filled = |like: Val<'g>, number: f64| op.g.fill(like.shape_tensor(), x.like(number));
    let combine = |into: Val<'g>, values: Val<'g>| {
        let into = if keeps_own { into } else { scatter_elements(into, axis, index, filled(index, neutral), None) };
        scatter_elements(into, axis, index, values, Some(how))
    };
    let combined = combine(x, values);
    if op.attr::<&str>("reduce")? != "mean" {
        return Ok(combined);
    }
    let counts = combine(filled(x, 1.0), filled(index, 1.0));
    // The mean of integers is rounded down, except in Paddle 2.
    Ok(if dtype.is_float() || truncates { combined } else { combined - combined.with(Mod, counts) } / counts)
}
