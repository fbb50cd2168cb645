//! The sizes and positions that a round computes, with their bounds.

use super::bounds::{Bounds, Line, termwise};
use crate::ir::{Graph, sizes};
use crate::problem::Problem;
use crate::rewrite::prelude::*;

/// A whole number, as the loop without padding has it.
#[derive(Clone, Copy)]
pub struct Count<'g> {
    pub dim: Dim<'g>,
    /// Whether it may differ between rounds. Only one that does not may set a shape.
    pub varies: bool,
    pub bounds: Bounds,
}

impl<'g> Count<'g> {
    pub fn invariant(dim: impl Into<Dim<'g>>) -> Self {
        let dim = dim.into();
        let bounds = match dim.known() {
            Some(number) => Bounds::exactly(number, 0),
            None => Bounds { low: sizes::is_size(dim).then_some(Line::ZERO), high: None },
        };
        Count { dim, varies: false, bounds }
    }

    pub fn equals(self, other: Count) -> bool {
        self.dim.extent() == other.dim.extent()
    }
}

/// The rounds of one loop, which give bounds their meaning.
#[derive(Clone, Copy)]
pub struct Rounds<'g> {
    pub g: &'g Graph,
    /// Counts from 0. It is a carried value, since TensorRT gives the round's number only to a loop with a count.
    pub current: Val<'g>,
    pub last: Dim<'g>,
}

impl<'g> Rounds<'g> {
    /// A number that its bounds decide is computed from the round, so that equal ones are seen to be equal.
    pub fn varying(self, dim: Dim<'g>, bounds: Bounds) -> Count<'g> {
        if let Some(number) = dim.known().or(bounds.constant()) {
            return Count::invariant(number);
        }
        let dim = bounds.exact().map_or(dim, |line| Dim::from(self.current) * line.slope + line.start);
        Count { dim, varies: true, bounds }
    }

    /// Whether both bounds exist, and the first passes the second in no round.
    pub fn is_ordered(self, lower: Option<Line>, upper: Option<Line>) -> bool {
        let Some((lower, upper)) = lower.zip(upper) else { return false };
        lower.start <= upper.start && self.height(lower) <= self.height(upper)
    }

    /// Orders lines by where they end.
    fn height(self, line: Line) -> i64 {
        self.last.known().map_or(line.slope, |last| line.at(last))
    }

    pub fn is_at_least(self, count: Count, least: i64) -> bool {
        self.is_ordered(Line::new(least, 0), count.bounds.low)
    }

    /// A size that holds a length below this bound in every round. It is never 0, so that an index always exists.
    pub fn capacity(self, high: Option<Line>) -> Result<Dim<'g>> {
        let high = high.ok_or_else(|| Problem::unsupported("a size has no known bound"))?;
        let growth = self.last * high.slope.max(0);
        Ok(if growth.known().is_some() { (growth + high.start).max(1) } else { growth + high.start.max(1) })
    }

    /// The size of an axis that has this length.
    pub fn room_for(self, length: Count<'g>) -> Result<Dim<'g>> {
        if length.varies { self.capacity(length.bounds.high) } else { Ok(length.dim) }
    }

    fn derived(self, operands: [Count; 2], dim: Dim<'g>, bounds: Bounds) -> Count<'g> {
        if operands.iter().any(|operand| operand.varies) { self.varying(dim, bounds) } else { Count::invariant(dim) }
    }

    pub fn add(self, a: Count<'g>, b: Count<'g>) -> Count<'g> {
        self.derived([a, b], a.dim + b.dim, a.bounds.plus(b.bounds))
    }

    pub fn sub(self, a: Count<'g>, b: Count<'g>) -> Count<'g> {
        self.derived([a, b], a.dim - b.dim, a.bounds.plus(b.bounds.times(-1)))
    }

    pub fn mul(self, a: Count<'g>, b: Count<'g>) -> Count<'g> {
        let scaled = |count: Count, factor: Count| Some(count.bounds.times(factor.dim.known()?));
        self.derived([a, b], a.dim * b.dim, scaled(a, b).or(scaled(b, a)).unwrap_or_default())
    }

    pub fn div(self, a: Count<'g>, b: Count<'g>) -> Count<'g> {
        let bounds = b.dim.known().filter(|&divisor| divisor > 0).map(|divisor| a.bounds.over(divisor));
        self.derived([a, b], a.dim / b.dim, bounds.unwrap_or_default())
    }

    pub fn min(self, a: Count<'g>, b: Count<'g>) -> Count<'g> {
        if let Some([lesser, _]) = self.sorted(a, b) {
            return lesser;
        }
        let high = a.bounds.high.into_iter().chain(b.bounds.high).min_by_key(|&line| self.height(line));
        self.derived([a, b], a.dim.min(b.dim), Bounds { low: termwise(a.bounds.low, b.bounds.low, i64::min), high })
    }

    pub fn max(self, a: Count<'g>, b: Count<'g>) -> Count<'g> {
        if let Some([_, greater]) = self.sorted(a, b) {
            return greater;
        }
        let low = a.bounds.low.into_iter().chain(b.bounds.low).max_by_key(|line| line.start);
        self.derived([a, b], a.dim.max(b.dim), Bounds { low, high: termwise(a.bounds.high, b.bounds.high, i64::max) })
    }

    fn sorted(self, a: Count<'g>, b: Count<'g>) -> Option<[Count<'g>; 2]> {
        [[a, b], [b, a]].into_iter().find(|[a, b]| a.equals(*b) || self.is_ordered(a.bounds.high, b.bounds.low))
    }

    /// One of two numbers, by a condition of one element that may differ between rounds.
    pub fn either(self, condition: Val<'g>, then: Count<'g>, otherwise: Count<'g>) -> Count<'g> {
        let chosen = condition.select(then.dim.vector(self.g), otherwise.dim.vector(self.g));
        self.varying(chosen.into(), then.bounds.or(otherwise.bounds))
    }
}
