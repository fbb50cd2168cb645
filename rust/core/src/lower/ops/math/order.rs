//! Sorting, and the ops that pick an element by its rank.

use super::operands::{Along, only, widened};
use super::reductions::{any_over, first_extreme, reduced_axes};
use super::search::count_passed;
use super::ties::warn_of_ties;
use crate::ir::sizes::{is_positive, padded_to_one};
use crate::lower::prelude::*;

const USE_A_STABLE_SORT: &str = "export the model with `argsort(stable=True)` for one order in both";

pub const OPS: &[Row] = rows! {
    "topk" => topk;
    "argsort" => argsort;
    "kthvalue" => kthvalue;
    "mode" => mode;
    "median" => |op| median(op, false);
    "nanmedian" => |op| median(op, true);
};

/// The first `count` elements in sorted order, and their positions. As in Paddle, NaN is larger than infinity.
pub fn top<'g>(x: Val<'g>, axis: i64, count: Dim<'g>, largest: bool) -> [Val<'g>; 2] {
    if count.is(0) {
        // ONNX's checker refuses a `TopK` of nothing.
        let none = x.slice(axis, 0, 0);
        return [none, none.cast(DType::I64)];
    }
    let top_of = |keys: Val<'g>| -> [Val<'g>; 2] {
        let node = x.graph().node(TopK, [keys, count.vector(x.graph())]).axis(axis);
        if largest { node } else { node.largest(false) }.emit_n()
    };
    let [values, positions] = top_of(x);
    if !x.dtype().is_float() {
        return [values, positions];
    }
    // Halving makes room for infinity above the finite numbers, and so for NaN above that.
    let halves = widened(x) * 0.5;
    let highest = halves.dtype().highest();
    let [keys, exact_positions] = top_of(x.apply(IsNaN).select(halves.like(f64::INFINITY), halves.min(highest)));
    let exact_values = keys.greater(highest).select(keys.like(f64::NAN), keys * 2.0).cast(x.dtype());
    [x.guard(Hazards::NAN, values, || exact_values), x.guard(Hazards::NAN, positions, || exact_positions)]
}

pub fn take<'g>(x: Val<'g>, axis: i64, positions: Val<'g>) -> Val<'g> {
    x.graph().node(GatherElements, [x, positions]).axis(axis).emit()
}

fn topk<'g>(op: &Op<'g>) -> Result<[Val<'g>; 2]> {
    // Sorted results are also a valid answer where any order will do.
    op.ignore(&["sorted"]);
    let [x, count] = op.tensors()?;
    let along = Along::new(x, op.attr("axis")?)?;
    warn_of_ties(op, along.x, along.size()?, 1, USE_A_STABLE_SORT);
    let count = Dim::from(count);
    let largest = op.attr("largest")?;
    if is_positive(along.size()?) {
        return Ok(top(along.x, along.axis, count, largest).map(|result| along.restored(result)));
    }
    // The best of nothing are NaN, each at position 0.
    let has_any = along.size()?.min(1);
    let none = vec![Dim::Known(0); along.x.rank()?];
    let added = spliced(&none, along.x.axis(along.axis)?, &[count * (Dim::Known(1) - has_any)]);
    let [values, positions] = top(along.x.pad(&none, &added, x.like(0)), along.axis, count, largest);
    let values = has_any.scalar(op.g).equal(0).select(not_a_number(op.g, x.dtype()), values);
    Ok([values, positions * has_any.scalar(op.g)].map(|result| along.restored(result)))
}

/// On x86, a NaN cast to an integer is the lowest one.
fn not_a_number(g: &Graph, dtype: DType) -> Val<'_> {
    g.scalar(dtype, if dtype.is_float() { f64::NAN } else { dtype.lowest() })
}

fn argsort<'g>(op: &Op<'g>) -> Result<[Val<'g>; 2]> {
    /// Up to this length, `std::sort` sorts by insertion.
    const STABLE_UP_TO: i64 = 16;
    let along = Along::of(op)?;
    if op.optional_attr("stable")? != Some(true) {
        warn_of_ties(
            op,
            along.x,
            along.size()?,
            STABLE_UP_TO,
            "export the model with `stable=True` for one order in both",
        );
    }
    Ok(top(along.x, along.axis, along.size()?, op.attr("descending")?).map(|result| along.restored(result)))
}

fn kthvalue<'g>(op: &Op<'g>) -> Result<[Val<'g>; 2]> {
    let along = Along::of(op)?;
    let k = op.attr::<i64>("k")?;
    let keep = op.attr("keepdim")?;
    ensure!(k > 0, attribute, "`k` is {k}");
    warn_of_ties(op, along.x, along.size()?, 1, USE_A_STABLE_SORT);
    Ok(top(along.x, along.axis, k.into(), false)
        .map(|smallest| along.reduced(smallest.slice(along.axis, k - 1, k), keep)))
}

/// The smallest of the commonest values, and its last position.
fn mode<'g>(op: &Op<'g>) -> Result<[Val<'g>; 2]> {
    let mut along = Along::of(op)?;
    let keep = op.attr("keepdim")?;
    // The mode of nothing is 0, at position 0.
    along.x = padded_to_one(along.x, [along.x.axis(along.axis)?])?;
    let [sorted, positions] = top(along.x, along.axis, along.size()?, false);
    let rows = sorted.move_axis(along.axis, -1)?;
    let run_ends = count_passed(rows, rows, Val::at_most)?.move_axis(-1, along.axis)?;
    let start_of_longest = first_extreme(ArgMax, run_ends - along.positions()?, along.axis, true);
    let last = take(run_ends, along.axis, start_of_longest) - 1;
    Ok([sorted, positions].map(|all| along.reduced(take(all, along.axis, last), keep)))
}

/// The elements that are reduced together as the last axis, and the result's sizes.
fn as_rows<'g>(x: Val<'g>, axes: &[i64], keep: bool) -> Result<(Val<'g>, Vec<Dim<'g>>)> {
    let dims = x.dims()?;
    let sizes = |axes: &[i64]| axes.iter().map(|&axis| dims[axis as usize]).collect::<Vec<_>>();
    let others: Vec<i64> = (0..dims.len() as i64).filter(|axis| !axes.contains(axis)).collect();
    let rows = x.transpose(&[&others, axes].concat());
    let rows = rows.reshape_to(&[sizes(&others), vec![Dim::product(&sizes(axes))]].concat());
    let kept = |(axis, &size): (usize, &Dim<'g>)| if axes.contains(&(axis as i64)) { Dim::Known(1) } else { size };
    Ok((rows, if keep { dims.iter().enumerate().map(kept).collect() } else { sizes(&others) }))
}

/// The position is given only for the mode "min", which takes the lower of two middle elements.
fn median<'g>(op: &Op<'g>, skips_nan: bool) -> Result<[Option<Val<'g>>; 2]> {
    let x = only(op)?;
    let averages = op.choice("mode", &[("avg", true), ("min", false)])?;
    let (rows, dims) = as_rows(x, &reduced_axes(op, x, &op.attr::<Vec<i64>>("axis")?)?, op.attr("keepdim")?)?;
    let axis = rows.rank()? as i64 - 1;
    let dtype = op.result_dtype(0)?;
    let of_nothing = not_a_number(op.g, dtype);
    let length = rows.dim(axis)?;
    if length.is(0) {
        return Ok([Some(op.g.fill(op.g.sizes(&dims), of_nothing)), None]);
    }
    let rows = padded_to_one(rows, [axis as usize])?;
    let is_nan = if x.dtype().is_float() { rows.apply(IsNaN) } else { rows.less(rows) };
    let comparable = if x.dtype().is_float() { is_nan.select(x.like(f64::INFINITY), rows) } else { rows };
    let [sorted, positions] = top(comparable, axis, rows.dim(axis)?, false);
    let count = (!is_nan).cast(DType::I64).reduce(ReduceSum, &[axis], true);
    let lower = (count - 1) / 2;
    let element = |place| take(sorted, axis, place).cast(dtype);
    let middle = if averages { (element(lower) + element(count / 2)) / 2 } else { element(lower) };
    let (is_undefined, blamed) = if skips_nan {
        (count.equal(0), op.g.int(-1))
    } else {
        (any_over(is_nan, &[axis], true), first_extreme(ArgMax, is_nan, axis, true))
    };
    let middle = if x.dtype().is_float() { is_undefined.select(middle.like(f64::NAN), middle) } else { middle };
    let middle = if is_positive(length) { middle } else { length.scalar(op.g).equal(0).select(of_nothing, middle) };
    let position = is_undefined.select(blamed, take(positions, axis, lower));
    Ok([Some(middle.reshape_to(&dims)), (!averages).then(|| position.reshape_to(&dims))])
}
