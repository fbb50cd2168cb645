//! Rounds a weight to int8 while it is written.

use std::ops::Range;

/// Rounds each `run` of numbers so that its sum is rounded too.
///
/// Neighbouring pixels are alike, so it is the sum of a window's errors that shows in a convolution's result. The
/// numbers that lie nearest to a tie go the other way, until that sum is within a half.
pub fn round_in_runs(numbers: &[f32], run: usize) -> Vec<i8> {
    let mut rounded = Vec::from_iter(numbers.iter().map(|number| number.round_ties_even() as i8));
    if run == 1 {
        return rounded;
    }
    for (exact, integers) in numbers.chunks(run).zip(rounded.chunks_mut(run)) {
        let shortfall = exact.iter().sum::<f32>() - integers.iter().map(|&integer| f32::from(integer)).sum::<f32>();
        let direction = shortfall.signum();
        for _ in 0..shortfall.abs().round_ties_even().min(run as f32) as usize {
            let error = |at: &usize| (exact[*at] - f32::from(integers[*at])) * direction;
            let Some(worst) = (0..exact.len()).max_by(|a, b| error(a).total_cmp(&error(b))) else { break };
            integers[worst] = integers[worst].saturating_add(direction as i8);
        }
    }
    rounded
}

/// The whole runs that hold these positions.
pub fn covering(positions: Range<usize>, run: usize) -> Range<usize> {
    positions.start / run * run..positions.end.next_multiple_of(run)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_numbers_nearest_to_a_tie_make_up_the_sum() {
        let numbers = [0.4, 1.3, 2.45, -0.4, -1.3, 64.0];
        assert_eq!(round_in_runs(&numbers, 1), [0, 1, 2, 0, -1, 64]);
        assert_eq!(round_in_runs(&numbers, 3), [0, 1, 3, -1, -1, 64]);
    }
}
