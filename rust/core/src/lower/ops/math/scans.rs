//! Running sums, products and extremes along an axis.

use std::f64::consts::LN_2;

use super::elementary::log1p;
use super::operands::{Along, only, widened};
use crate::lower::prelude::*;

pub const OPS: &[Row] = rows! {
    "cumsum" => cumsum;
    "cumprod" => cumprod;
    "logcumsumexp" => logcumsumexp;
    "cummax" => |op| running_extreme(op, Greater);
    "cummin" => |op| running_extreme(op, Less);
};

/// Enough for any size.
const MOST_ROUNDS: i64 = 62;

fn flattened_if_asked<'g>(op: &Op<'g>, x: Val<'g>) -> Result<Val<'g>> {
    Ok(if op.attr("flatten")? { x.flatten() } else { x })
}

fn cumsum<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let [x, axis] = op.operands()?;
    let along = Along::new(flattened_if_asked(op, x.tensor()?)?, 0)?;
    let mut node = op.g.node(CumSum, [along.x, axis.scalar(DType::I64)?]);
    if op.attr("exclusive")? {
        node = node.exclusive(true);
    }
    if op.attr("reverse")? {
        node = node.reverse(true);
    }
    Ok(along.restored(node.emit()))
}

/// Combines each element with all before it, in rounds that each reach back twice as far. ONNX has only `CumSum`.
fn scan<'g, const N: usize>(
    along: Along<'g>,
    start: [Val<'g>; N],
    combine: impl Fn([Val<'g>; N], [Val<'g>; N]) -> [Val<'g>; N],
) -> Result<[Val<'g>; N]> {
    let g = along.x.graph();
    let size = along.size()?;
    let positions = along.positions()?;
    let round = |reach: Val<'g>, state: [Val<'g>; N]| -> [Val<'g>; N] {
        let sources = (g.positions(size) - reach).max(0);
        let combined = combine(state.map(|part| part.gather(along.axis, sources)), state);
        std::array::from_fn(|part| positions.less(reach).select(state[part], combined[part]))
    };
    if let Dim::Known(size) = size {
        let reaches = (0..MOST_ROUNDS).map(|exponent| 1 << exponent).take_while(|&reach| reach < size);
        return Ok(reaches.fold(start, |state, reach| round(g.int(reach), state)));
    }
    let size = size.scalar(g);
    let entries = [&start[..], &[g.int(1)]].concat();
    let last = g.repeat(Some(g.int(MOST_ROUNDS)), Some(size.greater(1)), &entries, |_, carried| {
        let state = round(carried[N], std::array::from_fn(|part| carried[part]));
        let reach = carried[N] * 2;
        Ok((Some(reach.less(size)), [&state[..], &[reach]].concat()))
    })?;
    let shape = along.x.shape()?;
    Ok(std::array::from_fn(|part| last[part].assume_shape(shape.clone())))
}

/// Runs a scan in the op's direction. With `exclusive`, the first result is `neutral`.
fn accumulate<'g>(
    op: &Op<'g>,
    along: Along<'g>,
    neutral: f64,
    scan_forward: impl Fn(Val<'g>) -> Result<Val<'g>>,
) -> Result<Val<'g>> {
    let positions = op.g.positions(along.size()?);
    let is_reversed = op.attr::<bool>("reverse")?;
    let backwards = (along.size()? - 1).scalar(op.g) - positions;
    let directed = |x: Val<'g>| if is_reversed { x.gather(along.axis, backwards) } else { x };
    let mut totals = scan_forward(directed(widened(along.x)))?;
    if op.attr("exclusive")? {
        let earlier = totals.gather(along.axis, (positions - 1).max(0));
        totals = along.positions()?.equal(0).select(totals.like(neutral), earlier);
    }
    Ok(along.restored(directed(totals).cast(along.x.dtype())))
}

fn cumprod<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let along = Along::new(only(op)?, op.attr("dim")?)?;
    accumulate(op, along, 1.0, |x| Ok(scan(along, [x], |[earlier], [later]| [earlier * later])?[0]))
}

fn logcumsumexp<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let along = Along::new(flattened_if_asked(op, only(op)?)?, op.attr("axis")?)?;
    // Paddle only copies a tensor of one element.
    if along.x.is_single() {
        op.ignore(&["exclusive", "reverse"]);
        return Ok(along.restored(along.x));
    }
    // Paddle's sum starts from the lowest float.
    let lowest = along.x.dtype().lowest();
    let log_of_sum = |[earlier]: [Val<'g>; 1], [later]: [Val<'g>; 1]| {
        let larger = earlier.max(later);
        let smaller = earlier.min(later);
        [smaller.less(lowest).select(larger, larger + log1p((smaller - larger).apply(Exp)))]
    };
    let totals = accumulate(op, along, lowest, |x| {
        // In place of a NaN, Paddle adds the sum to itself. As from any two infinities, an infinite one gives NaN.
        let is_nan = x.apply(IsNaN);
        let marks = [is_nan, x.greater(-lowest)].map(|mark| mark.cast(x.dtype()));
        let [doublings, infinities] = scan(along, marks, |earlier, later| [0, 1].map(|at| earlier[at] + later[at]))?;
        let growth = doublings * LN_2;
        let stand_ins = infinities.greater(0).select(x.like(f64::INFINITY), f64::NEG_INFINITY);
        let terms = x.guard(Hazards::NAN, x, || is_nan.select(stand_ins, x) - growth);
        let [totals] = scan(along, [terms], log_of_sum)?;
        Ok(x.guard(Hazards::NAN, totals, || totals + growth))
    });
    let totals = totals?.max(lowest);
    Ok(match Dim::product(&along.x.dims()?) {
        Dim::Known(_) => totals,
        count => count.scalar(op.g).equal(1).select(along.restored(along.x), totals),
    })
}

/// The later of equal elements wins. So does a NaN, over all that follows but another NaN.
fn running_extreme<'g>(op: &Op<'g>, beats: OpType) -> Result<[Val<'g>; 2]> {
    let along = Along::of(op)?;
    let positions = along.positions()?.expand(along.x.shape_tensor());
    let [values, positions] = scan(along, [along.x, positions], |earlier, later| {
        let mut stays = earlier[0].with(beats, later[0]);
        if along.x.dtype().is_float() {
            stays = stays.or(earlier[0].apply(IsNaN).and(!later[0].apply(IsNaN)));
        }
        [0, 1].map(|part| stays.select(earlier[part], later[part]))
    })?;
    Ok([along.restored(values), along.restored(positions.cast(op.attr("dtype")?))])
}
