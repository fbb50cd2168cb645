//! Interval arithmetic that also follows NaN and the infinities.

use crate::ir::ops::Hazards;
use crate::ir::tensor::{DType, Tensor};

const INFINITY: f64 = f64::INFINITY;
/// Adding this much to all elements moves their mean far beyond the spread that a layer leaves.
const LARGE_OFFSET: f64 = 4.0;

/// What the elements of a tensor may be. An infinite bound only says that none is known: `hazards` tells whether an
/// element may be infinite. Arithmetic on numbers of unknown size is taken not to overflow.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ValueRange {
    pub low: f64,
    pub high: f64,
    pub hazards: Hazards,
}

impl ValueRange {
    pub const ANY: Self = ValueRange { low: -INFINITY, high: INFINITY, hazards: Hazards::all() };
    pub const FINITE: Self = ValueRange::between(-INFINITY, INFINITY);

    pub const fn between(low: f64, high: f64) -> Self {
        ValueRange { low, high, hazards: Hazards::FRACTION }
    }

    pub const fn whole(low: f64, high: f64) -> Self {
        ValueRange { low, high, hazards: Hazards::empty() }
    }

    pub fn of_tensor(tensor: &Tensor) -> Self {
        let extreme = tensor.dtype().highest() / 2.0;
        let mut range = ValueRange::whole(INFINITY, -INFINITY);
        for element in tensor.floats() {
            range.low = range.low.min(element);
            range.high = range.high.max(element);
            range.hazards |= match element {
                INFINITY => Hazards::POS_INF,
                f64::NEG_INFINITY => Hazards::NEG_INF,
                _ if element.is_nan() => Hazards::NAN,
                _ if element.abs() > extreme => Hazards::EXTREME,
                _ if element.fract() != 0.0 => Hazards::FRACTION,
                _ => Hazards::empty(),
            };
        }
        if range.low > range.high { ValueRange::whole(0.0, 0.0).with(range.hazards) } else { range }
    }

    pub fn may_hold(self, hazards: Hazards) -> bool {
        (self.hazards | Hazards::ALWAYS).intersects(hazards)
    }

    pub fn magnitude(self) -> f64 {
        self.low.abs().max(self.high.abs())
    }

    pub fn may_be_zero(self) -> bool {
        self.low <= 0.0 && self.high >= 0.0
    }

    pub fn is_large_offset(self) -> bool {
        self.low > LARGE_OFFSET || self.high < -LARGE_OFFSET
    }

    pub fn with(self, hazards: Hazards) -> Self {
        ValueRange { hazards: self.hazards | hazards, ..self }
    }

    pub fn with_if(self, condition: bool, hazards: Hazards) -> Self {
        if condition { self.with(hazards) } else { self }
    }

    pub fn without(self, hazards: Hazards) -> Self {
        ValueRange { hazards: self.hazards - hazards, ..self }
    }

    pub fn within(self, low: f64, high: f64) -> Self {
        ValueRange { low, high, ..self }
    }

    /// Makes the bounds and the hazards agree with each other, in a tensor of this type.
    pub fn in_type(self, dtype: DType) -> Self {
        if dtype == DType::Bool {
            return ValueRange::whole(0.0, 1.0);
        }
        if dtype.is_float() { self.in_floats(dtype.highest()) } else { self.in_integers(dtype) }
    }

    fn in_floats(mut self, highest: f64) -> Self {
        if self.low.is_finite() && self.low < -highest {
            self = self.within(-INFINITY, self.high).with(Hazards::NEG_INF);
        }
        if self.high.is_finite() && self.high > highest {
            self = self.within(self.low, INFINITY).with(Hazards::POS_INF);
        }
        if self.low.is_finite() {
            self = self.without(Hazards::NEG_INF);
        }
        if self.high.is_finite() {
            self = self.without(Hazards::POS_INF);
        }
        if self.magnitude() < highest / 2.0 {
            self = self.without(Hazards::EXTREME);
        }
        self
    }

    fn in_integers(self, dtype: DType) -> Self {
        let may_wrap = self.low < dtype.lowest() || self.high > dtype.highest() || self.may_hold(Hazards::NAN);
        let mut range = ValueRange::whole(self.low.trunc(), self.high.trunc()).with(self.hazards & Hazards::RAW);
        if may_wrap {
            range = range.within(dtype.lowest(), dtype.highest());
        }
        range.with_if(range.magnitude() > dtype.highest() / 2.0, Hazards::EXTREME)
    }

    pub fn union(self, other: Self) -> Self {
        self.within(self.low.min(other.low), self.high.max(other.high)).with(other.hazards)
    }

    /// Through a function that never falls.
    pub fn map(self, function: impl Fn(f64) -> f64) -> Self {
        self.within(function(self.low), function(self.high))
    }

    pub fn max(self, other: Self) -> Self {
        self.within(self.low.max(other.low), self.high.max(other.high)).with(other.hazards)
    }

    pub fn min(self, other: Self) -> Self {
        self.within(self.low.min(other.low), self.high.min(other.high)).with(other.hazards)
    }

    pub fn negated(self) -> Self {
        (self.within(-self.high, -self.low).without(Hazards::INFINITE))
            .with_if(self.may_hold(Hazards::POS_INF), Hazards::NEG_INF)
            .with_if(self.may_hold(Hazards::NEG_INF), Hazards::POS_INF)
    }

    pub fn abs(self) -> Self {
        let least = if self.may_be_zero() { 0.0 } else { self.low.abs().min(self.high.abs()) };
        self.union(self.negated()).within(least, self.magnitude()).without(Hazards::NEG_INF)
    }

    pub fn plus(self, other: Self) -> Self {
        let cancels = |a: Self, b: Self| a.may_hold(Hazards::POS_INF) && b.may_hold(Hazards::NEG_INF);
        // `max` and `min` put no bound in place of the NaN of opposite infinities.
        let low = (self.low + other.low).max(-INFINITY);
        let high = (self.high + other.high).min(INFINITY);
        (self.within(low, high).with(other.hazards))
            .with_if(cancels(self, other) || cancels(other, self), Hazards::NAN)
            .with_if(self.is_large_offset() || other.is_large_offset(), Hazards::RAW)
            .with_if((self.hazards & other.hazards).contains(Hazards::EXTREME), Hazards::INFINITE)
    }

    pub fn times(self, other: Self) -> Self {
        let product = |a: f64, b: f64| if a == 0.0 || b == 0.0 { 0.0 } else { a * b };
        let corners = [self.low, self.high].map(|a| [other.low, other.high].map(|b| product(a, b)));
        let low = corners.as_flattened().iter().copied().fold(INFINITY, f64::min);
        let high = corners.as_flattened().iter().copied().fold(-INFINITY, f64::max);
        let finite = self.within(low, high).with(other.hazards).without(Hazards::INFINITE);
        finite.with(self.infinities_times(other)).with(other.infinities_times(self))
    }

    /// What the infinite and extreme elements become under a factor.
    fn infinities_times(self, factor: Self) -> Hazards {
        let mut hazards = Hazards::empty();
        if factor.high > 0.0 {
            hazards |= self.hazards & Hazards::INFINITE;
        }
        if factor.low < 0.0 {
            hazards |= self.negated().hazards & Hazards::INFINITE;
        }
        if self.may_hold(Hazards::INFINITE) && factor.may_be_zero() {
            hazards |= Hazards::NAN;
        }
        if self.may_hold(Hazards::EXTREME) && factor.magnitude() > 1.0 {
            hazards |= Hazards::INFINITE;
        }
        hazards
    }

    pub fn squared(self) -> Self {
        let square = self.abs().map(|bound| bound * bound);
        square.with_if(self.may_hold(Hazards::EXTREME), Hazards::POS_INF)
    }

    pub fn reciprocal(self) -> Self {
        let range = ValueRange::FINITE.with(self.hazards & (Hazards::NAN | Hazards::RAW));
        if !self.may_be_zero() {
            return range.within(1.0 / self.high, 1.0 / self.low);
        }
        if self.low == 0.0 {
            return range.within(1.0 / self.high.abs(), INFINITY).with(Hazards::POS_INF);
        }
        range.with(Hazards::INFINITE)
    }

    /// The sum of up to `count` of the elements.
    pub fn summed(self, count: f64) -> Self {
        let total = self.within((self.low * count).min(0.0), (self.high * count).max(0.0));
        total.with(self.plus(self).hazards)
    }
}
