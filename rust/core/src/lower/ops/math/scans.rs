//! Running sums, products and extremes along an axis.

use super::elementary::log1p;
use super::operands::{Along, only, widened};
use crate::lower::prelude::*;

pub const OPS: &[Row] = rows! {
    "cumsum" => cumsum;
    "cumprod" => |op| accumulate(op, Along::new(only(op)?, op.attr("dim")?)?, 1.0, |a, b| a * b);
    "logcumsumexp" => logcumsumexp, "NaN spreads, where Paddle passes over it";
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
    let own = Along::new(flattened_if_asked(op, x.tensor()?)?, 0)?;
    let mut node = op.g.node(CumSum, [own.x, axis.scalar(DType::I64)?]);
    if op.attr("exclusive")? {
        node = node.exclusive(true);
    }
    if op.attr("reverse")? {
        node = node.reverse(true);
    }
    Ok(own.restored(node.emit()))
}

/// Combines each element with all before it, in rounds that each reach back twice as far. ONNX has only `CumSum`.
fn scan<'g, const N: usize>(
    own: Along<'g>,
    start: [Val<'g>; N],
    combine: impl Fn([Val<'g>; N], [Val<'g>; N]) -> [Val<'g>; N],
) -> Result<[Val<'g>; N]> {
    let (g, size, positions) = (own.x.graph(), own.size()?, own.positions()?);
    let round = |reach: Val<'g>, state: [Val<'g>; N]| -> [Val<'g>; N] {
        let sources = (g.positions(size) - reach).max(0);
        let combined = combine(state.map(|part| part.gather(own.axis, sources)), state);
        std::array::from_fn(|part| positions.less(reach).select(state[part], combined[part]))
    };
    if let Dim::Known(size) = size {
        let reaches = (0..MOST_ROUNDS).map(|exponent| 1 << exponent).take_while(|&reach| reach < size);
        return Ok(reaches.fold(start, |state, reach| round(g.int(reach), state)));
    }
    let (size, entries) = (size.scalar(g), [&start[..], &[g.int(1)]].concat());
    let last = g.repeat(Some(g.int(MOST_ROUNDS)), Some(size.greater(1)), &entries, |_, carried| {
        let (state, reach) = (round(carried[N], std::array::from_fn(|part| carried[part])), carried[N] * 2);
        Ok((Some(reach.less(size)), [&state[..], &[reach]].concat()))
    })?;
    let shape = own.x.shape()?;
    Ok(std::array::from_fn(|part| last[part].assume_shape(shape.clone())))
}

/// With `exclusive`, the first result is `neutral`.
fn accumulate<'g>(
    op: &Op<'g>,
    own: Along<'g>,
    neutral: f64,
    combine: impl Fn(Val<'g>, Val<'g>) -> Val<'g>,
) -> Result<Val<'g>> {
    let (positions, is_reversed) = (op.g.positions(own.size()?), op.attr::<bool>("reverse")?);
    let backwards = (own.size()? - 1).scalar(op.g) - positions;
    let directed = |x: Val<'g>| if is_reversed { x.gather(own.axis, backwards) } else { x };
    let [mut totals] = scan(own, [directed(widened(own.x))], |[earlier], [later]| [combine(earlier, later)])?;
    if op.attr("exclusive")? {
        totals =
            own.positions()?.equal(0).select(totals.like(neutral), totals.gather(own.axis, (positions - 1).max(0)));
    }
    Ok(own.restored(directed(totals).cast(own.x.dtype())))
}

fn logcumsumexp<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let own = Along::new(flattened_if_asked(op, only(op)?)?, op.attr("axis")?)?;
    // Paddle only copies a tensor of one element.
    if own.x.is_single() {
        op.ignore(&["exclusive", "reverse"]);
        return Ok(own.restored(own.x));
    }
    let lowest = own.x.dtype().lowest();
    // Paddle's sum starts from the lowest float.
    let totals = accumulate(op, own, lowest, |a, b| {
        let (larger, smaller) = (a.max(b), a.min(b));
        smaller.less(lowest).select(larger, larger + log1p((smaller - larger).apply(Exp)))
    });
    let totals = totals?.max(lowest);
    Ok(match Dim::product(&own.x.dims()?) {
        Dim::Known(_) => totals,
        count => count.scalar(op.g).equal(1).select(own.restored(own.x), totals),
    })
}

/// The later of equal elements wins. So does a NaN, over all that follows but another NaN.
fn running_extreme<'g>(op: &Op<'g>, beats: OpType) -> Result<[Val<'g>; 2]> {
    let own = Along::of(op)?;
    let positions = own.positions()?.expand(own.x.shape_tensor());
    let [values, positions] = scan(own, [own.x, positions], |earlier, later| {
        let mut stays = earlier[0].with(beats, later[0]);
        if own.x.dtype().is_float() {
            stays = stays.or(earlier[0].apply(IsNaN).and(!later[0].apply(IsNaN)));
        }
        [0, 1].map(|part| stays.select(earlier[part], later[part]))
    })?;
    Ok([own.restored(values), own.restored(positions.cast(op.attr("dtype")?))])
}
