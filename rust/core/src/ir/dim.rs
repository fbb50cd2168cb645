//! One type for known and unknown sizes: arithmetic gives numbers on the first and nodes on the second.

use std::ops;

use super::arena::Graph;
use super::op_type::OpType::{self, *};
use super::symbols::Extent;
use super::val::Val;
use crate::ir::tensor::DType;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Dim<'g> {
    Known(i64),
    /// An int64 vector of one element.
    Computed(Val<'g>),
}

impl From<i64> for Dim<'_> {
    fn from(size: i64) -> Self {
        Dim::Known(size)
    }
}

/// From a tensor with one element, of any rank and type.
impl<'g> From<Val<'g>> for Dim<'g> {
    fn from(val: Val<'g>) -> Self {
        let val = val.cast(DType::I64);
        let val = if matches!(val.rank(), Ok(0)) { val.unsqueeze(&[0]) } else { val.reshape(&[1]) };
        val.as_int().map_or(Dim::Computed(val), Dim::Known)
    }
}

impl<'g> Dim<'g> {
    pub fn known(self) -> Option<i64> {
        if let Dim::Known(size) = self { Some(size) } else { None }
    }

    pub fn is(self, size: i64) -> bool {
        self.known() == Some(size)
    }

    /// What the shape rules know of this size.
    pub fn extent(self) -> Extent {
        match self {
            Dim::Known(size) => Extent::Known(size),
            Dim::Computed(val) => {
                val.contents().and_then(|one| one.first().copied()).unwrap_or_else(|| val.graph().fresh_size())
            }
        }
    }

    /// As an int64 vector of one element.
    pub fn vector(self, g: &'g Graph) -> Val<'g> {
        match self {
            Dim::Known(size) => g.ints(&[size]),
            Dim::Computed(val) => val,
        }
    }

    /// As an int64 of rank 0.
    pub fn scalar(self, g: &'g Graph) -> Val<'g> {
        match self {
            Dim::Known(size) => g.int(size),
            Dim::Computed(val) => val.squeeze(&[0]),
        }
    }

    fn combine(self, op: OpType, other: Dim<'g>, known: fn(i64, i64) -> i64) -> Dim<'g> {
        let g = match (self, other) {
            (Dim::Known(a), Dim::Known(b)) => return Dim::Known(known(a, b)),
            (Dim::Computed(val), _) | (_, Dim::Computed(val)) => val.graph(),
        };
        self.vector(g).with(op, other.vector(g)).into()
    }

    pub fn min(self, other: impl Into<Dim<'g>>) -> Dim<'g> {
        self.combine(Min, other.into(), i64::min)
    }

    pub fn max(self, other: impl Into<Dim<'g>>) -> Dim<'g> {
        self.combine(Max, other.into(), i64::max)
    }

    /// Rounds up; for a size that is not negative.
    pub fn div_ceil(self, divisor: impl Into<Dim<'g>>) -> Dim<'g> {
        let divisor = divisor.into();
        (self + (divisor - 1)) / divisor
    }

    pub fn product(dims: &[Dim<'g>]) -> Dim<'g> {
        dims.iter().fold(Dim::Known(1), |product, &dim| product * dim)
    }
}

/// Saturating, so that an absurd size reaches the limit on sizes instead of wrapping past it.
macro_rules! arithmetic {
    ($($name:ident $method:ident $known:expr),+) => {$(
        impl<'g, T: Into<Dim<'g>>> ops::$name<T> for Dim<'g> {
            type Output = Dim<'g>;

            fn $method(self, other: T) -> Dim<'g> {
                self.combine(OpType::$name, other.into(), $known)
            }
        }
    )+};
}

// Division rounds toward zero, as in Paddle's kernels and ONNX. By zero, it gives a size past every limit.
arithmetic!(
    Add add i64::saturating_add,
    Sub sub i64::saturating_sub,
    Mul mul i64::saturating_mul,
    Div div |a, b| a.checked_div(b).unwrap_or(i64::MAX)
);
