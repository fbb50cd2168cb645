//! Searches a block's scale and zero point for the least squared error, in which each column has an importance.

use crate::{Bits, Format};

/// Sums run in this many lanes, which the compiler turns into vectors.
const LANES: usize = 8;
const TRIALS: u8 = 12;

#[derive(Clone, Copy)]
pub struct Params {
    pub scale: f32,
    pub zero_point: f32,
    qmax: f32,
}

#[derive(Clone, Copy)]
struct Block<'a> {
    elements: &'a [f32],
    importances: &'a [f32],
    /// The search runs on the elements times this. Those are at most 1, so their squares neither overflow nor vanish.
    unit: f32,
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

    /// With the scale that fits these quantized values best, and the error that is then left.
    fn refit(self, block: Block) -> (Params, f32) {
        let inverse = block.unit / self.scale;
        let mut errors = [0.0; LANES];
        let mut products = [0.0; LANES];
        let mut squares = [0.0; LANES];
        let mut add = |lane: usize, element: f32, importance: f32| {
            let value = self.centered(element * inverse);
            let rest = element * inverse - value;
            errors[lane] += importance * rest * rest;
            products[lane] += importance * rest * value;
            squares[lane] += importance * value * value;
        };
        let (groups, last_elements) = block.elements.as_chunks::<LANES>();
        let (importances, last_importances) = block.importances.as_chunks::<LANES>();
        for (group, importances) in groups.iter().zip(importances) {
            (0..LANES).for_each(|lane| add(lane, group[lane], importances[lane]));
        }
        for (&element, &importance) in last_elements.iter().zip(last_importances) {
            add(0, element, importance);
        }
        let product: f32 = products.iter().sum();
        let stretch = product / squares.iter().sum::<f32>();
        let error = (errors.iter().sum::<f32>() - stretch * product) * self.scale * self.scale;
        (Params { scale: self.scale * (1.0 + stretch), ..self }, error)
    }
}

pub fn best_params(elements: &[f32], importances: &[f32], format: Format) -> Params {
    // Below this, the inverse of a scale would overflow.
    const SMALLEST: f32 = 256.0 * f32::MIN_POSITIVE;
    let lowest = elements.iter().fold(0.0, |lowest, &element| element.min(lowest));
    let highest = elements.iter().fold(0.0, |highest, &element| element.max(highest));
    let largest = highest.max(-lowest).max(SMALLEST);
    let block = Block { elements, importances, unit: 1.0 / largest };
    let middle = f32::from(format.bits.middle());
    let plain = Params { scale: 1.0, zero_point: middle, qmax: 2.0 * middle - 1.0 };
    let best = if format.has_zero_points {
        best_of(shifted_grids(plain, lowest * block.unit, highest * block.unit), block)
    } else {
        best_of(centered_grids(plain, format.bits), block)
    };
    let best = best.unwrap_or(plain);
    let widest = (f32::MAX / best.zero_point.max(best.qmax - best.zero_point)).next_down();
    Params { scale: (best.scale * largest).clamp(-widest, widest), ..best }
}

/// `None` for a block of zeros, of which no error is a number.
fn best_of(grids: impl Iterator<Item = Params>, block: Block) -> Option<Params> {
    let mut best = None;
    let mut least_error = f32::INFINITY;
    for (fitted, error) in grids.map(|grid| grid.refit(block)) {
        if error < least_error {
            least_error = error;
            best = Some(fitted);
        }
    }
    best
}

/// A grid has one more step below its middle than above, and a negative scale gives that step to the other side.
fn centered_grids(plain: Params, bits: Bits) -> impl Iterator<Item = Params> {
    // In 8 bits clipping gains little, but a slightly coarser grid may pass nearer to the elements.
    let ([fewest_steps, stride], signs): (_, &[f32]) = match bits {
        Bits::Four => ([6.6, 0.25], &[1.0, -1.0]),
        Bits::Eight => ([120.4, 0.6], &[1.0]),
    };
    (0..TRIALS).flat_map(move |trial| {
        let steps = fewest_steps + stride * f32::from(trial);
        signs.iter().map(move |sign| Params { scale: sign / steps, ..plain })
    })
}

/// A range of more steps than there are clips the extremes, for a finer grid.
fn shifted_grids(plain: Params, lowest: f32, highest: f32) -> impl Iterator<Item = Params> {
    (0..TRIALS).flat_map(move |trial| {
        let scale = (highest - lowest) / (plain.qmax - 1.0 + f32::from(trial) / 3.0);
        let below = rounded(plain.zero_point - 1.0 - (highest + lowest) / 2.0 / scale);
        [below, below + 1.0].map(|zero_point| Params { scale, zero_point: zero_point.clamp(0.0, plain.qmax), ..plain })
    })
}
