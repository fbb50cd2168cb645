//! Tells when a sort is sure to meet equal elements, whose order Paddle leaves to its C++ library.

use crate::lower::prelude::*;

/// How far up the graph the elements are followed.
const DEPTH: usize = 10;
/// Among elements that have no more values than this for each of them, some are as good as sure to be equal.
const VALUES_FOR_EACH: f64 = 2.0;
/// What an unknown length is taken to be: PP-DocLayoutV2 sorts as many boxes.
const USUAL_LENGTH: i64 = 300;

/// Warns if the positions that the op gives are used, and its axis is longer than `stable_up_to`.
pub fn warn_of_ties(op: &Op, x: Val, length: Dim, stable_up_to: i64, advice: &str) {
    let length = length.known().unwrap_or(USUAL_LENGTH);
    let values = spread(x, DEPTH).count;
    let has_ties = if x.is_stored() { values < length as f64 } else { values <= length as f64 * VALUES_FOR_EACH };
    if op.is_used(1) && length > stable_up_to && has_ties {
        op.warn(format!(
            "its input has at most {values} different values, so there are ties. The ONNX file keeps tied elements in \
             their order, and Paddle does not: {advice}"
        ));
    }
}

/// Bounds on a tensor's elements, and on how many different ones it has.
#[derive(Clone, Copy)]
struct Spread {
    low: f64,
    high: f64,
    count: f64,
}

impl Spread {
    const ANY: Spread = Spread::between(f64::NEG_INFINITY, f64::INFINITY);

    const fn between(low: f64, high: f64) -> Spread {
        Spread { low, high, count: f64::INFINITY }
    }

    fn of(ends: [f64; 4], count: f64) -> Spread {
        let [low, high] = [f64::min, f64::max].map(|extreme| ends.into_iter().fold(f64::NAN, extreme));
        if ends.iter().any(|end| end.is_nan()) { Spread { count, ..Spread::ANY } } else { Spread { low, high, count } }
    }

    fn or(self, other: Spread) -> Spread {
        Spread::of([self.low, self.high, other.low, other.high], self.count + other.count)
    }

    /// For a function that rises or falls with each argument.
    fn with(self, other: Spread, function: fn(f64, f64) -> f64) -> Spread {
        let [[a, b], [c, d]] =
            [self.low, self.high].map(|bound| [other.low, other.high].map(|end| function(bound, end)));
        Spread::of([a, b, c, d], self.count * other.count)
    }

    fn whole(self) -> Spread {
        let low = self.low.floor();
        let high = self.high.ceil();
        Spread { low, high, count: self.count.min(high - low + 1.0) }
    }
}

fn spread(x: Val, depth: usize) -> Spread {
    let found = match (x.as_constant(), x.producer()) {
        (Some(constant), _) => {
            let mut elements = Vec::from_iter(constant.floats());
            elements.sort_by(f64::total_cmp);
            elements.dedup();
            let [low, high] = [elements.first(), elements.last()].map(|end| end.copied().unwrap_or(0.0));
            Spread { low, high, count: elements.len() as f64 }
        }
        (_, Some(node)) if depth > 0 && x.dtype() != DType::Bool => {
            let operands = Vec::from_iter(node.operands());
            after(node.op, &operands, x, &|at| {
                operands.get(at).map_or(Spread::ANY, |&operand| spread(operand, depth - 1))
            })
        }
        _ => Spread::ANY,
    };
    match x.dtype() {
        DType::Bool => Spread::between(0.0, 1.0).whole(),
        dtype if dtype.is_float() => found,
        dtype => Spread { low: found.low.max(dtype.lowest()), high: found.high.min(dtype.highest()), ..found }.whole(),
    }
}

fn after(op: OpType, operands: &[Val], result: Val, operand: &dyn Fn(usize) -> Spread) -> Spread {
    let known = |val: Val| {
        let shape = val.shape().ok()?;
        let sizes = Vec::from_iter(shape.iter().filter_map(|size| size.known()));
        Some((sizes.iter().product::<i64>() as f64, shape.len() - sizes.len()))
    };
    // How many elements a reduction joins, where that is known.
    let reduced = || {
        known(operands[0])
            .zip(known(result))
            .filter(|(all, left)| all.1 == left.1)
            .map_or(f64::INFINITY, |(all, left)| all.0 / left.0)
    };
    match op {
        Add => operand(0).with(operand(1), |a, b| a + b),
        Sub => operand(0).with(operand(1), |a, b| a - b),
        Mul => operand(0).with(operand(1), |a, b| a * b),
        Max => operand(0).with(operand(1), f64::max),
        Min => operand(0).with(operand(1), f64::min),
        Div if operands[1].as_float().is_some() => operand(0).with(operand(1), |a, b| a / b),
        Clip if operands.len() == 3 => operand(0).with(operand(1), f64::max).with(operand(2), f64::min),
        Mod => operand(1).or(Spread::between(0.0, 0.0)),
        Neg => {
            let found = operand(0);
            Spread { low: -found.high, high: -found.low, ..found }
        }
        Sigmoid | Softmax | HardSigmoid => Spread::between(0.0, 1.0),
        Tanh => Spread::between(-1.0, 1.0),
        Sign => Spread::between(-1.0, 1.0).whole(),
        Floor | Ceil | Round => operand(0).whole(),
        Where => operand(1).or(operand(2)),
        Concat if operands.len() == 2 => operand(0).or(operand(1)),
        ArgMax | ArgMin => Spread::between(0.0, reduced() - 1.0),
        ReduceSum => operand(0).with(Spread::between(1.0, reduced()), |a, b| a * b),
        Cast | ReduceMax | ReduceMin => operand(0),
        Guard => operand(1),
        op if op.is(MOVES) => operand(0),
        _ => Spread::ANY,
    }
}
