//! For a runtime that has no integers, casts or comparisons.

use std::f64::consts::LOG2_E;

use crate::rewrite::pattern::value;
use crate::rewrite::prelude::*;

/// Finds the first extreme by arithmetic in floats. No layer casts, so the label becomes an integer as a power of the
/// integer 2, which a runtime without integers computes in floats. A small excess keeps that from falling short.
pub fn labels_by_arithmetic(node: ArgExtreme) -> Planned {
    const MOST: i64 = 1 << 15;
    let g = node.g;
    let x = node.x();
    let axis = node.axis();
    let count = x.known_size(axis).ok().filter(|&count| count <= MOST && x.dtype().is_float());
    let count = count.ok_or(Skip("the scores are not a known, modest number of floats"))?;
    plan(move || {
        let gaps = if node.op == ArgMax {
            x.reduce(ReduceMax, &[axis], true) - x
        } else {
            x - x.reduce(ReduceMin, &[axis], true)
        };
        let excess = count as f64 / (4 * MOST) as f64;
        let ranks = g.generate(x.dtype(), &[count], |at| (at + 1) as f64 + excess).along_axis_of(x, axis)?;
        let first = (gaps.clip(0.0, 1.0).apply(Ceil) * count + ranks).reduce(ReduceMin, &[axis], node.keepdims());
        Ok(label(first.apply(Log) * LOG2_E, DType::I64))
    })
}

fn label(exponent: Val, dtype: DType) -> Val {
    exponent.graph().scalar(dtype, 2.0).with(Pow, exponent) - 1
}

/// Gives such a label the type that it is cast to.
pub fn retype_labels(cast: Cast) -> Planned {
    let integer_two = value("base", |base| base.as_int() == Some(2));
    let pattern = (integer_two.with(Pow, value("exponent", |exponent| exponent.dtype().is_float())) - 1.0).apply(Cast);
    let found = pattern.find(&cast).filter(|_| cast.to() == Some(DType::I32));
    let exponent = found.ok_or(Skip("not a label that is cast to int32"))?["exponent"];
    plan(move || Ok(label(exponent, DType::I32)))
}

/// Zeroes what falls under a threshold, as `yolo_box` does, with a product.
pub fn zero_by_product(choice: Where) -> Planned {
    let is_zeroed = |less: &Less| less.a().dtype() == choice.result().dtype() && choice.then().as_float() == Some(0.0);
    let less = choice.condition().made_by::<Less>().filter(|less| is_zeroed(less) && less.a().dtype().is_float());
    let less = less.ok_or(Skip("not zero where one float is less than another"))?;
    plan(move || Ok(choice.otherwise() * (1.0 - (less.b() - less.a()).clip(0.0, 1.0).apply(Ceil))))
}

/// Truncates in floats what is cast to integers, perhaps picked from, and cast back.
pub fn truncate_in_floats(back: Cast) -> Planned {
    let picked = back.x().made_by::<Gather>();
    let there = picked.as_ref().map_or(back.x(), |gather| gather.x()).made_by::<Cast>();
    let is_round_trip = |there: &Cast| there.x().dtype() == back.result().dtype() && there.x().dtype().is_float();
    let there = there.filter(|there| is_round_trip(there) && matches!(back.x().dtype(), DType::I32 | DType::I64));
    let x = there.ok_or(Skip("not floats that went through integers"))?.x();
    plan(move || {
        // Such a runtime's quotient may fall just short of the whole number that it should be.
        let x = x + (x * f64::from(2.0 * f32::EPSILON)).clip(-0.01, 0.01);
        let whole = x.apply(Relu).apply(Floor) - (-x).apply(Relu).apply(Floor);
        Ok(picked.map_or(whole, |gather| gather.rebuild_on(whole).emit()))
    })
}
