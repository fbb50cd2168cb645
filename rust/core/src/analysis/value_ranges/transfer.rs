//! The range of a node's result, from those of its operands.

use super::ValueRanges;
use super::range::ValueRange;
use crate::ir::ops::*;
use crate::ir::{NodeRef, Val};

const INFINITY: f64 = f64::INFINITY;
/// What a number of elements that is not known is taken not to pass.
const LARGEST_COUNT: f64 = i32::MAX as f64;
/// A layer's weight is searched for NaN up to this size. That takes in the statistics, where a diverged channel shows.
const LONGEST_READ: usize = 1 << 12;
const COUNT: ValueRange = ValueRange::whole(0.0, LARGEST_COUNT);

/// Whether the op mixes many elements into numbers of an ordinary size, by weights that are not read.
pub(super) fn is_layer(op: OpType) -> bool {
    let is_norm = matches!(op, BatchNormalization | InstanceNormalization | LayerNormalization | GroupNorm | RmsNorm);
    op.is(WEIGHTED) || is_norm || matches!(op, Einsum | DFT | MaskedAttention | Attention | RMSNormalization)
}

/// The most elements that a reduction joins into one.
pub fn most_terms(reduce: &Reduce) -> f64 {
    let sizes = |axes: Vec<i64>| axes.iter().map(|&axis| reduce.x().known_size(axis).ok()).product::<Option<i64>>();
    reduce.axes().as_ints().and_then(sizes).map_or(LARGEST_COUNT, |count| count.max(1) as f64)
}

/// For the positions that a `TopK`, `ArgMax` or `ArgMin` gives: the size of their axis, if it is known.
pub fn searched_size(positions: Val) -> Option<i64> {
    let node = positions.producer()?;
    let sorted_axis = node.view::<TopK>().filter(|_| node.results()[1] == positions).map(|top| top.axis());
    let axis = sorted_axis.or_else(|| node.view::<ArgExtreme>().map(|extreme| extreme.axis()))?;
    node.x().known_size(axis).ok()
}

/// For a node that gives quantized values as floats: what was quantized. Paddle keeps them in floats, so a NaN passes.
pub fn unquantized<'g>(node: &NodeRef<'g>) -> Option<Val<'g>> {
    match node.op {
        FakeQuant => Some(node.x()),
        DequantizeLinear | Cast if node.result().dtype().is_float() => node
            .x()
            .producer()
            .filter(|quantizer| matches!(quantizer.op, Quantize | QuantizeLinear))
            .map(|node| node.x()),
        _ => None,
    }
}

pub(super) fn result_range(node: &NodeRef, position: usize, ranges: &ValueRanges) -> ValueRange {
    let is_count = match node.op {
        Shape | Size | SequenceLength | NonZero | ArgMax | ArgMin | NonMaxSuppression | Multinomial => true,
        TopK | MaxPool | Unique => position > 0,
        _ => false,
    };
    if is_count {
        return searched_size(node.results()[position])
            .map_or(COUNT, |size| ValueRange::whole(0.0, (size - 1).max(0) as f64));
    }
    if let Some(guard) = node.view::<Guard>() {
        let is_needed = ranges.may_hold(guard.subject(), guard.hazards());
        return ranges.of(if is_needed { guard.exact() } else { guard.plain() });
    }
    if let Some(tensor) = node.view::<ConstantOfShape>().and_then(|filled| filled.value()) {
        return ValueRange::of_tensor(&tensor);
    }
    if is_layer(node.op) {
        return of_layer(node, ranges);
    }
    let operands = Vec::from_iter(node.operands().map(|operand| ranges.of(operand)));
    let passes_nan = unquantized(node).is_some_and(|x| ranges.may_hold(x, Hazards::NAN));
    let known = match operands[..] {
        [] => Some(ValueRange::FINITE),
        [x] => of_function(node, x),
        [a, b] => of_arithmetic(node, a, b),
        _ => None,
    };
    let range = known.or_else(|| of_selection(node, &operands, ranges));
    range.unwrap_or_else(|| of_other(node.op, &operands)).with_if(passes_nan, Hazards::NAN)
}

fn of_layer(node: &NodeRef, ranges: &ValueRanges) -> ValueRange {
    let x = node.x();
    if node.op == Gather {
        // A table too large to read is an embedding.
        let is_embedding = x.as_constant().is_none() && x.as_weight().is_some_and(|table| !table.is_small());
        return if is_embedding { ValueRange::FINITE } else { ranges.of(x) };
    }
    let is_seen_to_hold = |stored: Val, is_sought: &dyn Fn(f64) -> bool| {
        let is_short = stored.as_weight().is_some_and(|weight| weight.elements() <= LONGEST_READ);
        ranges.searches_weights && is_short && stored.read().is_some_and(|tensor| tensor.floats().any(is_sought))
    };
    let is_hazard = |operand: Val| {
        let is_weight = operand.is_stored() && operand.as_constant().is_none();
        if is_weight {
            is_seen_to_hold(operand, &|element| !element.is_finite())
        } else {
            ranges.may_hold(operand, Hazards::NOT_FINITE)
        }
    };
    let is_unsound =
        |norm: BatchNormalization| is_seen_to_hold(norm.variance(), &|variance| variance + norm.epsilon() <= 0.0);
    let has_negative_variance = node.view().is_some_and(is_unsound);
    let bias = node.operand_named("bias").or_else(|| node.operand_named("c"));
    let range = ValueRange::FINITE
        .with_if(has_negative_variance || node.operands().any(is_hazard), Hazards::NAN)
        .with_if(bias.is_some_and(|bias| ranges.of(bias).is_large_offset()), Hazards::RAW);
    if node.op == BatchNormalization { range.union(of_other(node.op, &[ranges.of(x)])) } else { range }
}

fn of_function(node: &NodeRef, x: ValueRange) -> Option<ValueRange> {
    let real = x.with(Hazards::FRACTION);
    let nan_if_infinite = real.with_if(x.may_hold(Hazards::INFINITE), Hazards::NAN);
    let not_negative = real.map(|bound| bound.max(0.0)).with_if(x.low < 0.0, Hazards::NAN);
    Some(match node.op {
        Neg => x.negated(),
        Abs => x.abs(),
        Sign => x.within(-1.0, 1.0).without(Hazards::FRACTION),
        Floor | Ceil | Round => x.within(x.low.floor(), x.high.ceil()).without(Hazards::FRACTION),
        Relu => x.map(|bound| bound.max(0.0)),
        ThresholdedRelu => x.map(|bound| bound.max(0.0)).without(Hazards::NAN),
        Sqrt => not_negative.map(f64::sqrt).without(Hazards::EXTREME),
        Log => not_negative.map(libm::log).with_if(x.low <= 0.0, Hazards::NEG_INF).without(Hazards::EXTREME),
        Exp => real.map(libm::exp).with(Hazards::POS_INF),
        Reciprocal => x.reciprocal(),
        Sigmoid | HardSigmoid => real.within(0.0, 1.0),
        Tanh | Erf => real.within(-1.0, 1.0),
        Atan => real.within(-2.0, 2.0),
        Sin | Cos | Softsign => nan_if_infinite.within(-1.0, 1.0),
        Softmax => nan_if_infinite.within(0.0, 1.0),
        Softplus => real.within(0.0, x.high.max(0.0) + 1.0),
        HardSwish | Gelu | Mish => nan_if_infinite.within(-1.0, x.high.max(0.0)),
        Asin | Acos | Acosh | Atanh if x.magnitude() > 1.0 || matches!(node.op, Acosh | Atanh) => ValueRange::ANY,
        Sinh | Cosh => real.within(-INFINITY, INFINITY).with(Hazards::INFINITE),
        GlobalAveragePool | AveragePool => real.summed(1.0),
        Cast => of_cast(node, x),
        _ => return None,
    })
}

fn of_cast(cast: &NodeRef, x: ValueRange) -> ValueRange {
    let from = cast.x().dtype();
    let to = cast.result().dtype();
    if !from.is_float() {
        return x.without(Hazards::EXTREME);
    }
    x.with_if(x.may_hold(Hazards::EXTREME) && to.bytes() < from.bytes(), Hazards::INFINITE)
}

fn of_arithmetic(node: &NodeRef, a: ValueRange, b: ValueRange) -> Option<ValueRange> {
    let is_float = node.x().dtype().is_float();
    let terms = || node.view().map_or(LARGEST_COUNT, |reduce| most_terms(&reduce));
    Some(match node.op {
        Add => a.plus(b),
        Sub => a.plus(b.negated()),
        Mul if node.operands().all(|factor| factor == node.x()) => a.squared(),
        Mul => a.times(b),
        Div if is_float => a.times(b.reciprocal()),
        Div if a.low >= 0.0 && b.low >= 0.0 => a.within(0.0, a.high / b.low.max(1.0)),
        Div => a.union(a.negated()).within(-a.magnitude(), a.magnitude()),
        Mod if is_float => {
            let may_fail = a.may_hold(Hazards::NOT_FINITE) || b.may_be_zero();
            b.union(b.negated()).with(Hazards::FRACTION).with_if(may_fail, Hazards::NAN)
        }
        Mod if b.low > 0.0 && (a.low >= 0.0 || !node.view::<Mod>()?.fmod()) => ValueRange::whole(0.0, b.high - 1.0),
        Mod => b.union(b.negated()),
        Pow => of_power(a, b),
        ReduceSum => a.summed(terms()),
        CumSum => {
            let length = node.arg(1).as_int().and_then(|axis| node.x().known_size(axis).ok());
            a.summed(length.map_or(LARGEST_COUNT, |length| length.max(1) as f64))
        }
        ReduceMean => a.summed(1.0).with(Hazards::FRACTION),
        ReduceL1 | ReduceL2 | ReduceSumSquare => a.abs().within(0.0, INFINITY).with(Hazards::FRACTION),
        ReduceProd if node.x().holds_sizes() => COUNT,
        _ => return None,
    })
}

fn of_power(base: ValueRange, exponent: ValueRange) -> ValueRange {
    if exponent.low == 2.0 && exponent.high == 2.0 {
        return base.squared();
    }
    let low = if base.low >= 0.0 { 0.0 } else { -INFINITY };
    let is_root_of_negative = base.low < 0.0 && exponent.may_hold(Hazards::FRACTION);
    let has_pole = base.may_be_zero() && exponent.low < 0.0;
    (ValueRange::between(low, INFINITY).with(base.hazards | exponent.hazards))
        .with_if(is_root_of_negative, Hazards::NAN)
        .with_if(has_pole || base.union(exponent).may_hold(Hazards::INFINITE), Hazards::INFINITE)
}

/// For the ops whose results are among the elements of their operands.
fn of_selection(node: &NodeRef, operands: &[ValueRange], ranges: &ValueRanges) -> Option<ValueRange> {
    let all = operands.iter().copied();
    let zero = ValueRange::whole(0.0, 0.0);
    let x = operands[0];
    match node.op {
        Concat | SequenceConstruct => all.reduce(ValueRange::union),
        SequenceInsert | Range => all.take(2).reduce(ValueRange::union).map(|ends| ends.with(any_hazard(operands))),
        Max => all.reduce(ValueRange::max),
        Min => all.reduce(ValueRange::min),
        Sum => all.reduce(ValueRange::plus),
        Where => node.view().map(|choice| of_choice(&choice, ranges)),
        Clip => {
            let clip = node.view::<Clip>()?;
            let raised = clip.low().map_or(x, |low| x.max(ranges.of(low)));
            Some(clip.high().map_or(raised, |high| raised.min(ranges.of(high))))
        }
        Pad => Some(x.union(node.view::<Pad>()?.fill().map_or(zero, |fill| ranges.of(fill)))),
        Trilu => Some(x.union(zero)),
        OneHot => operands.last().copied(),
        ScatterElements | ScatterND if node.view::<Scatter>()?.reduction().is_none() => Some(x.union(operands[2])),
        Resize if node.view::<Resize>()?.mode() != Mode::Nearest => Some(of_other(Resize, &[x])),
        SequenceErase | SequenceAt | ConcatFromSequence => Some(x),
        op => op.is(SELECTS).then_some(x),
    }
}

fn of_choice(choice: &Where, ranges: &ValueRanges) -> ValueRange {
    let mut otherwise = ranges.of(choice.otherwise());
    if choice.condition().made_by::<IsNaN>().is_some_and(|test| test.x() == choice.otherwise()) {
        otherwise = otherwise.without(Hazards::NAN);
    }
    ranges.of(choice.then()).union(otherwise)
}

fn any_hazard(operands: &[ValueRange]) -> Hazards {
    operands.iter().map(|operand| operand.hazards).collect()
}

/// Finite operands give a finite result, of which nothing else is known.
fn of_other(op: OpType, operands: &[ValueRange]) -> ValueRange {
    let hazards = any_hazard(operands);
    match op {
        Custom => ValueRange::ANY,
        FakeQuant | DequantizeLinear => ValueRange::FINITE,
        _ if op.is(RANDOM) => ValueRange::FINITE,
        _ => ValueRange::FINITE.with(hazards).with_if(hazards.intersects(Hazards::INFINITE), Hazards::NOT_FINITE),
    }
}
