//! Bounds on a whole number, as straight lines over the rounds of a loop.

/// A bound beyond this is dropped, so that no arithmetic on bounds overflows, and none on int32 values within them.
const LARGEST: i64 = 1 << 30;

/// `start + slope * round`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Line {
    pub start: i64,
    pub slope: i64,
}

impl Line {
    pub const ZERO: Line = Line { start: 0, slope: 0 };

    pub fn new(start: i64, slope: i64) -> Option<Line> {
        let range = -LARGEST..LARGEST;
        (range.contains(&start) && range.contains(&slope)).then_some(Line { start, slope })
    }

    pub fn at(self, round: i64) -> i64 {
        self.start + self.slope * round
    }

    pub fn one_round_later(self) -> Line {
        Line { start: self.at(1), ..self }
    }

    fn map(self, function: impl Fn(i64) -> i64) -> Option<Line> {
        Line::new(function(self.start), function(self.slope))
    }
}

/// Joins the starts, and likewise the slopes.
pub fn termwise(a: Option<Line>, b: Option<Line>, join: fn(i64, i64) -> i64) -> Option<Line> {
    Line::new(join(a?.start, b?.start), join(a?.slope, b?.slope))
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Bounds {
    pub low: Option<Line>,
    pub high: Option<Line>,
}

impl Bounds {
    pub fn exactly(start: i64, slope: i64) -> Bounds {
        let line = Line::new(start, slope);
        Bounds { low: line, high: line }
    }

    pub fn exact(self) -> Option<Line> {
        self.low.filter(|_| self.low == self.high)
    }

    pub fn constant(self) -> Option<i64> {
        self.exact().filter(|line| line.slope == 0).map(|line| line.start)
    }

    /// For a number that is within these bounds or within the others.
    pub fn or(self, other: Bounds) -> Bounds {
        Bounds { low: termwise(self.low, other.low, i64::min), high: termwise(self.high, other.high, i64::max) }
    }

    pub fn plus(self, other: Bounds) -> Bounds {
        let sum = |a, b| termwise(a, b, i64::saturating_add);
        Bounds { low: sum(self.low, other.low), high: sum(self.high, other.high) }
    }

    pub fn times(self, factor: i64) -> Bounds {
        let [low, high] = [self.low, self.high].map(|line| line?.map(|term| term.saturating_mul(factor)));
        if factor < 0 { Bounds { low: high, high: low } } else { Bounds { low, high } }
    }

    /// For a positive divisor, however the quotient is rounded.
    pub fn over(self, divisor: i64) -> Bounds {
        Bounds {
            low: self.low.and_then(|line| line.map(|term| term.div_euclid(divisor))),
            high: self.high.and_then(|line| line.map(|term| -(-term).div_euclid(divisor))),
        }
    }
}
