//! Removes the scale and shift that follow an activation, by way of the convolution before or after them.

use crate::analysis::Affine;
use crate::analysis::filters::{by_input_channel, is_unpadded, private_filter, sum_of_biases};
use crate::rewrite::prelude::*;

/// A shift of more steps of the input than this may be there to cancel the input's own offset. Done after the sums, that
/// would lose their digits.
const LARGEST_OFFSET: f64 = 256.0;

/// Moves a scale and a shift from after a `Relu` or `Clip` to before it.
///
/// `relu(y) * a + b` is `y * a + b` with `b` for a bound, and then the convolution that makes `y` takes `a` and `b`.
pub fn move_affine_before_clip(last: NodeRef) -> Planned {
    let clamps = |val: Val| val.is_made_by(Relu) || val.is_made_by(Clip);
    let clamp = last.operands().find(|&operand| clamps(operand)).and_then(Val::producer);
    let clamp = clamp.ok_or(Skip("the input is not clipped"))?;
    let conv = clamp.x().made_by::<Convolution>().ok_or(Skip("no convolution comes before"))?;
    require(clamp.result().uses() == 1 && conv.result().uses() == 1, "a value on the way has other users")?;
    private_filter(&conv)?;
    let numbers = Affine::ending_in(&last).and_then(|affine| affine.uniform()).filter(|[scale, _]| *scale != 0.0);
    let [scale, shift] = numbers.ok_or(Skip("not one stored scale and shift for all channels"))?;
    let moved = |bound: Option<Val>| match bound {
        Some(bound) => bound.as_float().map(|bound| Some(bound * scale + shift)),
        None => Some(None),
    };
    let bounds =
        clamp.view::<Clip>().map_or(Some((Some(shift), None)), |clip| moved(clip.low()).zip(moved(clip.high())));
    let are_ordered = |(low, high): &(Option<f64>, Option<f64>)| {
        low.zip(*high).is_none_or(|(low, high)| (high - low) * scale > 0.0)
            && low.iter().chain(high).all(|&bound| (bound as f32).is_finite())
    };
    let (low, high) = bounds.filter(are_ordered).ok_or(Skip("the bounds are not an interval of known numbers"))?;
    plan(move || {
        let scaled = conv.result() * scale;
        let y = if shift == 0.0 { scaled } else { scaled + shift };
        Ok(match if scale > 0.0 { [low, high] } else { [high, low] } {
            [Some(0.0), None] => y.apply(Relu),
            [low, high] => {
                last.g.node(Clip, [Some(y), low.map(|low| y.like(low)), high.map(|high| y.like(high))]).emit()
            }
        })
    })
}

/// Folds a scale and a shift for each channel into the convolution after them.
pub fn fold_into_next_convolution<'g>(conv: Convolution<'g>) -> Planned<'g> {
    let affine = conv.x().producer().and_then(|last| Affine::ending_in(&last));
    let affine = affine.ok_or(Skip("the input is not scaled or shifted by stored numbers"))?;
    require(conv.x().uses() == 1, "the input has other users")?;
    let shape = private_filter(&conv)?;
    require(!affine.shifts() || is_unpadded(&conv), "the padding would be shifted too")?;
    let is_near = |(scale, shift): (&f64, &f64)| shift.abs() <= LARGEST_OFFSET * scale.abs();
    require(affine.scale.iter().zip(&affine.shift).all(is_near), "the sums would lose digits to a large shift")?;
    plan(move || {
        let g = conv.g;
        let by_input = |numbers: &[f64]| {
            let is_uniform = numbers.iter().all(|&number| number == numbers[0]);
            let numbers = g.vector(DType::F32, if is_uniform { &numbers[..1] } else { numbers });
            by_input_channel(&conv, numbers, |filter, each| filter * each)
        };
        let added = affine.shifts().then(|| by_input(&affine.shift)).transpose()?.map(|shifts| {
            let ones = g.generate(DType::F32, &[shape[1..].iter().product(), 1], |_| 1.0);
            shifts.reshape(&[shape[0], -1]).stored_product(ones).flatten()
        });
        let inputs = [Some(affine.x), Some(by_input(&affine.scale)?), sum_of_biases(conv.bias(), added)];
        Ok(conv.rebuild(inputs).typed([conv.result().ty()]).emit())
    })
}
