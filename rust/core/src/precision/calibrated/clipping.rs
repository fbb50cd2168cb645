//! The scale of one activation: the range that makes rounding and clipping together do the least harm.

use super::steps::{Kind, Step};
use crate::ir::tensor::Statistics;
use crate::precision::propagation::{ActivationParams, QuantScheme};
use crate::rewrite::prelude::*;

const STEPS: f64 = 255.0;
/// Clipping errs to one side and on the values that matter most, so it counts for more than rounding.
const CLIPPING_WEIGHT: f64 = 4.0;
/// A hard swish is 0 below minus this, and its input above it.
pub const KNEE: f64 = 3.0;
/// Beyond this, a sigmoid is within half a step of 0 or 1.
const SIGMOID_REACH: f64 = 6.25;

/// `factors` multiply the channels. `reader` is given if nothing else reads the tensor.
pub fn params(
    seen: &Statistics,
    factors: Option<&[f64]>,
    reader: Option<&Step>,
    scheme: QuantScheme,
) -> ActivationParams {
    let [floor, ceiling] = match reader {
        Some(reader) if reader.kind == Kind::HardSwish => [-KNEE, f64::INFINITY],
        Some(reader) if reader.node.op == Sigmoid => [-SIGMOID_REACH, SIGMOID_REACH],
        _ => [f64::NEG_INFINITY, f64::INFINITY],
    };
    let extreme = |ends: &[f64], pick: fn(f64, f64) -> f64| {
        let scaled = ends.iter().enumerate().map(|(channel, end)| end * factors.map_or(1.0, |all| all[channel]));
        scaled.fold(0.0, pick).clamp(floor, ceiling)
    };
    let mut range = [extreme(&seen.low, f64::min), extreme(&seen.high, f64::max)];
    // The histogram is of the channels as they were.
    if factors.is_none() {
        range = least_error(seen, range, scheme);
    }
    let [mut low, mut high] = range;
    if !scheme.has_zero_points {
        return ActivationParams { scale: usable(high.max(-low) / 127.0), zero_point: 0 };
    }
    match reader.map(|reader| reader.kind) {
        // The integers then count from the knee, and so are the gate too.
        Some(Kind::HardSwish) => {
            let zero_point = (STEPS * KNEE / (high + KNEE)).floor().max(1.0);
            return ActivationParams { scale: usable(KNEE / zero_point), zero_point: zero_point as i64 };
        }
        // What the reader turns into 0 will be its zero point.
        Some(Kind::Affine([scale, shift])) => {
            low = low.min(-shift / scale);
            high = high.max(-shift / scale);
        }
        _ => {}
    }
    let mut scale = (high - low) / STEPS;
    // Many values lie on a clamp's lower bound, so it should be a whole number of steps.
    if let Some(Kind::Clamp([bound, _])) = reader.map(|reader| reader.kind)
        && (3.0..=STEPS).contains(&(bound.abs() / scale))
    {
        scale = bound.abs() / (bound.abs() / scale).floor();
    }
    let scale = usable(scale);
    ActivationParams { scale, zero_point: (-low / scale).round().min(STEPS) as i64 }
}

/// A tensor that was all zeros has no scale of its own.
fn usable(scale: f64) -> f64 {
    f64::from(if scale > 1e-20 { scale } else { 1.0 / STEPS } as f32)
}

fn least_error(seen: &Statistics, [lowest, highest]: [f64; 2], scheme: QuantScheme) -> [f64; 2] {
    let error = |[low, high]: [f64; 2]| {
        let span = if scheme.has_zero_points { high - low } else { 2.0 * high.max(-low) };
        let rounding = (span / STEPS).powi(2) / 12.0;
        let of_bin = |(value, count): (&f64, &f64)| {
            let value = value.clamp(lowest, highest);
            count * (rounding + CLIPPING_WEIGHT * (value - value.clamp(low, high)).powi(2))
        };
        seen.values.iter().zip(&seen.counts).map(of_bin).sum::<f64>()
    };
    let best = |narrowed: &dyn Fn(f64) -> [f64; 2]| {
        let candidates =
            (0..24).map(|count| narrowed(libm::pow(0.92, count.into()))).map(|range| (error(range), range));
        candidates.min_by(|a, b| a.0.total_cmp(&b.0)).map_or([lowest, highest], |(_, range)| range)
    };
    if !scheme.has_zero_points {
        let magnitude = highest.max(-lowest);
        return best(&|share| [-magnitude * share, magnitude * share]);
    }
    let [_, high] = best(&|share| [lowest, highest * share]);
    best(&|share| [lowest * share, high])
}
