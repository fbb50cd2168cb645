//! Searches a block's scale and zero point for the least squared error.

use crate::{Bits, INT8_ZERO_POINT};

/// Sums run in this many lanes, which the compiler turns into vectors.
const LANES: usize = 8;

#[derive(Clone, Copy)]
pub struct Params {
    pub scale: f32,
    pub zero_point: f32,
    qmax: f32,
}

/// `round_ties_even` is a call on x86-64's baseline. This is exact below 2^22.
fn rounded(number: f32) -> f32 {
    const SHIFT: f32 = 12_582_912.0;
    number + SHIFT - SHIFT
}

impl Params {
    /// The quantized value, less the zero point.
    fn centered(self, steps: f32) -> f32 {
        let low = -self.zero_point;
        let high = self.qmax - self.zero_point;
        let raised = if steps > low { steps } else { low };
        rounded(if raised < high { raised } else { high })
    }

    pub fn quantize(self, element: f32) -> u8 {
        (self.centered(element / self.scale) + self.zero_point) as u8
    }

    /// The scale that fits these quantized values best, and by how much they then lower the squared error. Both are for
    /// the block times `unit`.
    fn refit(self, block: &[f32], unit: f32) -> (f32, f32) {
        let inverse = 1.0 / self.scale;
        let mut products = [0.0; LANES];
        let mut squares = [0.0; LANES];
        let mut add = |lane: usize, element: f32| {
            let value = self.centered(element * unit * inverse);
            products[lane] += value * element * unit;
            squares[lane] += value * value;
        };
        let (groups, rest) = block.as_chunks::<LANES>();
        for group in groups {
            (0..LANES).for_each(|lane| add(lane, group[lane]));
        }
        rest.iter().for_each(|&element| add(0, element));
        let product: f32 = products.iter().sum();
        let scale = product / squares.iter().sum::<f32>();
        (scale, scale * product)
    }
}

pub fn best_params(block: &[f32], bits: Bits) -> Params {
    let lowest = block.iter().fold(0.0, |lowest, &element| element.min(lowest));
    let highest = block.iter().fold(0.0, |highest, &element| element.max(highest));
    let largest = highest.max(-lowest).max(f32::MIN_POSITIVE);
    if bits == Bits::Eight {
        // With so many steps, clipping the largest element gains little.
        return Params { scale: largest / 127.0, zero_point: INT8_ZERO_POINT.into(), qmax: 255.0 };
    }
    // The search runs on elements of at most 1, whose squares neither overflow nor vanish.
    let unit = 1.0 / largest;
    let range = highest * unit - lowest * unit;
    let middle = (highest * unit + lowest * unit) / 2.0;
    let mut best = Params { scale: 1.0, zero_point: 0.0, qmax: 15.0 };
    let mut best_gain = 0.0;
    // A range of more than 15 steps clips the extremes, for a finer grid.
    for steps in (0..12u8).map(|trial| 14.0 + f32::from(trial) / 3.0) {
        let scale = range / steps;
        let below = rounded(7.0 - middle / scale);
        for zero_point in [below, below + 1.0] {
            let candidate = Params { scale, zero_point: zero_point.clamp(0.0, 15.0), ..best };
            let (scale, gain) = candidate.refit(block, unit);
            if gain > best_gain {
                best_gain = gain;
                best = Params { scale, ..candidate };
            }
        }
    }
    Params { scale: best.scale * largest, ..best }
}
