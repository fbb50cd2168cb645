//! Ops that write into a tensor at positions which another tensor holds.

use rustc_hash::FxHashMap;

use super::gathers::without_column;
use crate::ir::sizes::is_positive;
use crate::lower::prelude::*;

const REPEATED: &str = "of several writes to a place that is computed, the last stays if the runtime's `ScatterElements` \
    writes in order, as those for CPUs do; Paddle's own GPU kernels leave that open";

pub const OPS: &[Row] = rows! {
    "scatter" => scatter, REPEATED;
    "scatter_nd_add" => scatter_nd_add;
    "index_add" => index_add;
    "index_put" => index_put, REPEATED;
    "put_along_axis" => put_along_axis, REPEATED;
};

/// For each write, the last one to the same place. `places` has `depth` numbers for each. `None` if no place repeats.
fn last_writes(places: &[i64], depth: usize) -> Option<Vec<i64>> {
    let writes = || places.chunks(depth.max(1));
    let last = FxHashMap::from_iter(writes().zip(0..));
    (last.len() < writes().len()).then(|| writes().map(|place| last[place]).collect())
}

/// Writes slices of `values` at the coordinates on the last axis of `index`. Threads may do that in any order, so all
/// the writes to one place get the values of the last.
fn overwrite_at<'g>(x: Val<'g>, index: Val<'g>, values: Val<'g>) -> Result<Val<'g>> {
    let g = x.graph();
    let scattered = |values| g.node(ScatterND, [x, index, values]).emit();
    let depth = index.known_size(-1)? as usize;
    let last_axis = index.axis(-1)?;
    let count = Dim::product(&index.dims()?[..last_axis]);
    if count.known().is_some_and(|count| count < 2) {
        return Ok(scattered(values));
    }
    let dims = x.dims()?;
    let (indexed, slice_dims) = dims.split_at(depth);
    let from_front = index.from_front(g.sizes(indexed));
    let is_from_front = |places: &Vec<i64>| places.iter().all(|&place| place >= 0);
    let winners = if let Some(places) = index.as_ints().filter(is_from_front).or_else(|| from_front.as_ints()) {
        let Some(winners) = last_writes(&places, depth) else { return Ok(scattered(values)) };
        g.ints(&winners)
    } else {
        let strides = Vec::from_iter((1..=depth).map(|after| Dim::product(&indexed[after..])));
        let places = if depth == 1 {
            index
        } else {
            (from_front * g.sizes(&strides)).reduce(ReduceSum, &[last_axis as i64], false)
        };
        let places = places.flatten();
        let table = g.fill(Dim::product(indexed).vector(g), g.scalar(DType::I32, 0.0));
        scatter_elements(table, 0, places, g.positions(count).cast(DType::I32), None).gather(0, places)
    };
    let slices = reshaped(values, &[&[count], slice_dims].concat());
    Ok(scattered(reshaped(slices.gather(0, winners), &values.dims()?)))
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
    let g = x.graph();
    let last = index.axis(-1)? as i64;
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
    let column = index.cast(DType::I64).unsqueeze(&[1]);
    if op.attr("overwrite")? {
        return overwrite_at(x, column, values);
    }
    let zeros = op.g.fill(values.shape_tensor(), x.like(0));
    op.g.node(ScatterND, [x, column, zeros]).emit().add_slices(0, index, values)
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
    let [x, indices, values] = op.operands()?;
    let accumulates = op.attr("accumulate")?;
    let x = x.tensor()?;
    let indices = indices.list()?;
    let values = values.tensor()?;
    if let [mask] = indices[..]
        && let Some(mask) = mask_over(x, mask, values)?
    {
        return Ok(mask.select(if accumulates { x + values } else { values }, x).assume_shape(x.shape()?));
    }
    let index = coordinates(&indices)?;
    let depth = limits::within(index.known_size(-1)?, x.rank()? as u64, "the number of indices")?;
    // A mask names no place twice, and the order of equal writes does not matter.
    let has_mask = indices.iter().any(|index| index.dtype() == DType::Bool);
    let is_order_free = has_mask && indices.len() == 1 || values.rank()? + depth <= x.rank()? || values.is_single();
    let values = expanded(values, &[&index.dims()?[..index.axis(-1)?], &x.dims()?[depth..]].concat())?;
    if accumulates {
        return add_at(x, index, values);
    }
    if is_order_free { Ok(op.g.node(ScatterND, [x, index, values]).emit()) } else { overwrite_at(x, index, values) }
}

/// The index as a condition on `x`, if it is a mask and all the places that it picks get the same values.
fn mask_over<'g>(x: Val<'g>, mask: Val<'g>, values: Val<'g>) -> Result<Option<Val<'g>>> {
    let masked = mask.rank()?;
    let rank = x.rank()?;
    let shape = values.shape()?;
    let is_shared = match (shape.len() + masked).checked_sub(rank) {
        None | Some(0) => true,
        Some(extra) => extra == 1 && masked > 0 && shape.first() == Some(&Extent::Known(1)),
    };
    // Paddle takes a shorter mask for the first places, and does not broadcast it.
    let is_short = mask
        .shape()?
        .iter()
        .zip(x.shape()?.iter())
        .any(|(given, full)| given.known().is_some_and(|size| full.known().map_or(size == 1, |full| size < full)));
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

/// Paddle broadcasts no index to an empty axis, and writes nothing then.
fn within_other_axes<'g>(mut index: Val<'g>, x: Val<'g>, axis: usize) -> Result<Val<'g>> {
    for (other, size) in (0..).zip(x.dims()?).filter(|&(other, size)| other != axis as i64 && !is_positive(size)) {
        if index.dim(other)?.is(1) {
            index = index.slice(other, 0, size);
        }
    }
    Ok(index)
}

/// The extremes of the scattered `values`, but NaN in each place whose first value is one.
pub fn with_first_nan<'g>(extremes: Val<'g>, axis: usize, index: Val<'g>, values: Val<'g>) -> Val<'g> {
    values.guard(Hazards::NAN, extremes, || {
        let [index, values] = [index, values].map(|val| val.flip(&[axis as i64]));
        let first = scatter_elements(extremes, axis, index, values, None);
        first.apply(IsNaN).select(first, extremes)
    })
}

fn put_along_axis<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let [x, index, values] = op.tensors()?;
    let axis = x.axis(op.attr("axis")?)?;
    let index = within_other_axes(index, x, axis)?;
    let values = trimmed(values, &index.dims()?);
    let dtype = x.dtype();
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
    let includes_self = op.optional_attr("include_self")?.unwrap_or(true);
    let Some((how, neutral)) = op.choice("reduce", &reductions)? else {
        let size = x.dim(axis as i64)?.scalar(op.g).cast(index.dtype());
        let known = places(index.from_front(size), axis).or_else(|| places(index, axis));
        let values = match known.and_then(|places| last_writes(&places, 2)) {
            Some(winners) => reshaped(values.flatten().gather(0, op.g.ints(&winners)), &index.dims()?),
            None => values,
        };
        return Ok(scatter_elements(x, axis, index, values, None));
    };
    // A value takes a place only if it wins a comparison, so a NaN neither comes nor goes.
    let compares = matches!(how, Reduction::Max | Reduction::Min);
    let numbers = if compares { values.without_nan(neutral) } else { values };
    let filled = |like: Val<'g>, number: f64| op.g.fill(like.shape_tensor(), x.like(number));
    let combine = |into: Val<'g>, values: Val<'g>| {
        let into = if includes_self { into } else { scatter_elements(into, axis, index, filled(index, neutral), None) };
        scatter_elements(into, axis, index, values, Some(how))
    };
    let combined = combine(x, numbers);
    if compares && includes_self {
        return Ok(x.guard(Hazards::NAN, combined, || x.apply(IsNaN).select(x, combined)));
    }
    if compares {
        // Without the place's own element, the first value that comes takes it unopposed.
        return Ok(with_first_nan(combined, axis, index, values));
    }
    if op.attr::<&str>("reduce")? != "mean" {
        return Ok(combined);
    }
    let counts = combine(filled(x, 1.0), filled(index, 1.0));
    // The mean of integers is rounded down, except in Paddle 2.
    Ok(if dtype.is_float() || truncates { combined } else { combined - combined.with(Mod, counts) } / counts)
}
