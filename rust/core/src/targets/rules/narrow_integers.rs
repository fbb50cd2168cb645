//! Keeps integer arithmetic on a GPU that has no 64-bit integers, by computing in 32 bits where the values provably fit.

use std::ops::RangeInclusive;

use crate::analysis::{ValueRange, ValueRanges, searched_size};
use crate::legalize::remainder_by_quotient;
use crate::rewrite::prelude::*;

const INT32S: RangeInclusive<f64> = i32::MIN as f64..=i32::MAX as f64;
/// Here float32 holds every whole number.
const WHOLE_FLOATS: RangeInclusive<f64> = -16_777_216.0..=16_777_216.0;
/// The longest table that may stand in for a cast.
const MOST_POSITIONS: i64 = 1 << 22;

/// Computes an integer op in int32, or in float32 if a GPU has it for floats alone, where an operand starts out narrow.
pub fn narrow_integer_op<'g>(node: NodeRef<'g>, ranges: &ValueRanges) -> Planned<'g> {
    let positions = data_positions(&node).ok_or(Skip("the op has no narrower form"))?;
    let args = node.args();
    let data = Vec::from_iter(positions.iter().filter_map(|&position| *args.get(position)?));
    let dtype = data[0].dtype();
    let takes_only_floats = matches!(node.op, Slice | Split | GatherElements | TopK | Pad);
    let is_to_be_changed = dtype == DType::I64 || (dtype == DType::I32 && (takes_only_floats || node.op == Mod));
    require(is_to_be_changed, "a GPU has the op for this type")?;
    let keeps_low_bits = is_remainder_of_power_of_two(&node);
    let starts_narrow = |val: &Val| dtype == DType::I32 || narrow_source(*val).is_some() || keeps_low_bits;
    let is_reached = (node.op == Where || data.iter().any(starts_narrow))
        && data.iter().all(|val| val.is_stored() || starts_narrow(val));
    let is_size_arithmetic = data.iter().any(|val| !val.is_stored() && val.holds_sizes());
    require(is_reached && !is_size_arithmetic, "an operand would have to be cast from int64")?;

    let op = node.op;
    let is_data_result = move |position: usize| op != TopK || position == 0;
    let results = node.results().into_iter().enumerate();
    let integers = results.filter(|&(position, result)| is_data_result(position) && result.dtype() == dtype);
    // What an op only moves must fit where it is picked, and a stored bound is clipped to fit.
    let is_bound = move |val: Val| matches!(op, Clip | Min | Max) && val.as_constant().is_some();
    let operands = data.iter().copied().filter(|&val| (op == TopK || !takes_only_floats) && !is_bound(val));
    let mut all = operands.chain(integers.map(|(_, result)| result));
    let bounds = if takes_only_floats { WHOLE_FLOATS } else { INT32S };
    let fits = all.all(|val| lies_within(range_of(val, ranges), &bounds));
    require(fits || keeps_low_bits, "a value may not fit")?;
    let has_no_negatives = data.iter().all(|&val| ranges.of(val).low >= 0.0);
    plan(move || {
        let working = if takes_only_floats { DType::F32 } else { DType::I32 };
        let narrow = |(position, arg): (usize, Option<Val<'g>>)| {
            let narrowed = |val: Val<'g>| {
                let val = if is_bound(val) { val.max(i64::from(i32::MIN)).min(i64::from(i32::MAX)) } else { val };
                if fits { in_int32(val) } else { val.cast(DType::I32) }.cast(working)
            };
            if positions.contains(&position) { arg.map(narrowed) } else { arg }
        };
        let operands = Vec::from_iter(args.into_iter().enumerate().map(narrow));
        let results = node.results();
        let computed = if let (Some(remainder), &[Some(a), Some(b)]) = (node.view::<Mod>(), &operands[..]) {
            vec![remainder_by_quotient(a, b, remainder.fmod() || has_no_negatives)]
        } else {
            let narrowed = |(position, result): (usize, &Val)| {
                let is_narrowed = node.op != Cast && is_data_result(position) && result.dtype() == dtype;
                if is_narrowed { result.ty().with_dtype(working) } else { result.ty() }
            };
            let types = Vec::from_iter(results.iter().enumerate().map(narrowed));
            node.rebuild(operands).typed(types).emit_all(results.len())
        };
        let restored = |(new, old): (Val<'g>, Val<'g>)| {
            let is_carried_in_floats = takes_only_floats && new.dtype() == DType::F32;
            if is_carried_in_floats { new.cast(DType::I32) } else { new }.cast(old.dtype())
        };
        Ok(Vec::from_iter(computed.into_iter().zip(results).map(restored)))
    })
}

/// Compares an input in int64 with small constants in float32, whose rounding keeps their order, as for a mask of lengths.
pub fn compare_input_in_floats<'g>(node: NodeRef<'g>, ranges: &ValueRanges) -> Planned<'g> {
    let orders = [[node.arg(0), node.arg(1)], [node.arg(1), node.arg(0)]];
    let sides = orders.into_iter().find(|[x, other]| x.dtype() == DType::I64 && other.is_stored());
    let [x, stored] = sides.ok_or(Skip("no int64 is compared with a constant"))?;
    let spreads = |op: OpType| matches!(op, Reshape | Squeeze | Unsqueeze | Expand | Tile);
    let chain = Vec::from_iter(x.ancestors(spreads).take(REACH));
    let source = chain.last().copied().filter(|source| source.is_input() && !node.g.is_nested());
    let source = source.filter(|_| node.op != Equal || chain.len() > 1).ok_or(Skip("it is not an input's"))?;
    require(ranges.of(stored).magnitude() < *WHOLE_FLOATS.end(), "float32 would round the constant")?;
    plan(move || {
        let moves = chain.iter().rev().filter_map(|val| val.producer());
        let moved = moves.fold(source.cast(DType::F32), |floats, step| {
            step.rebuild_on(floats).typed([step.result().ty().with_dtype(DType::F32)]).emit()
        });
        let operands = node.operands().map(|operand| if operand == x { moved } else { stored.cast(DType::F32) });
        Ok(node.rebuild(operands).emit())
    })
}

fn lies_within(range: ValueRange, bounds: &RangeInclusive<f64>) -> bool {
    bounds.contains(&range.low) && bounds.contains(&range.high)
}

/// The analysis has not seen the casts and the sorts that this pass made.
fn range_of(val: Val, ranges: &ValueRanges) -> ValueRange {
    match narrow_source(val) {
        Some(Source::Positions(size)) => ValueRange::whole(0.0, (size - 1) as f64),
        Some(Source::Narrower(x)) if x.dtype() == DType::I32 => ranges.of(x),
        _ => ranges.of(val),
    }
}

/// The operands that hold the op's data, and not sizes, axes or indices.
fn data_positions(node: &NodeRef) -> Option<Vec<usize>> {
    Some(match node.op {
        Add | Sub | Mul | Div | Mod | Min | Max | Clip | Concat | Neg | Abs => Vec::from_iter(0..node.inputs.len()),
        Equal | Less | Greater | LessOrEqual | GreaterOrEqual => vec![0, 1],
        Where => vec![1, 2],
        ScatterElements | ScatterND | Pad => vec![0, 2],
        Cast | Reshape | Flatten | Squeeze | Unsqueeze | Transpose | Expand | Tile | Slice | Split => vec![0],
        Gather | GatherElements | GatherND | ReduceSum | ReduceMax | ReduceMin | CumSum | TopK => vec![0],
        _ => return None,
    })
}

/// Such a remainder reads only the low bits, which a cast to int32 keeps.
fn is_remainder_of_power_of_two(node: &NodeRef) -> bool {
    let divisor = node.view::<Mod>().filter(|remainder| !remainder.fmod()).and_then(|remainder| remainder.b().as_int());
    divisor.is_some_and(|divisor| (1..1 << 30).contains(&divisor) && divisor.count_ones() == 1)
}

/// Where a value in int64 comes from, if a GPU can have it in int32.
enum Source<'g> {
    Narrower(Val<'g>),
    /// Positions along an axis of this size. A GPU takes them only as indices, so they are looked up in `0, 1, 2, ...`.
    Positions(i64),
    /// Elements of a stored table.
    Table(Gather<'g>),
}

fn narrow_source(val: Val) -> Option<Source> {
    let maker = val.producer()?;
    let x = maker.operands().next()?;
    if maker.op == Cast {
        let is_narrow = x.dtype().bits() <= 32 && !x.holds_sizes();
        return is_narrow.then_some(Source::Narrower(x));
    }
    if let Some(gather) = maker.view::<Gather>().filter(|_| x.is_stored()) {
        return (!gather.indices().holds_sizes()).then_some(Source::Table(gather));
    }
    searched_size(val).filter(|size| (1..=MOST_POSITIONS).contains(size)).map(Source::Positions)
}

fn in_int32(val: Val) -> Val {
    let g = val.graph();
    match narrow_source(val).filter(|_| val.dtype() == DType::I64) {
        Some(Source::Narrower(x)) => x.cast(DType::I32),
        Some(Source::Table(gather)) => gather.x().cast(DType::I32).gather(gather.axis(), gather.indices()),
        Some(Source::Positions(size)) => {
            let bounds = [0, size, 1].map(|bound| g.scalar(DType::I32, bound as f64));
            g.node(Range, bounds).emit().gather(0, val)
        }
        None => val.cast(DType::I32),
    }
}
