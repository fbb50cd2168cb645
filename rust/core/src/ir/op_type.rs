//! The ops as an enum, with what the table says of each.

use std::cmp::Ordering;

use super::attrs::{Key, key};
use super::table::op_table;
use Fold::*;
use traits::*;

/// What holds for every node of an op. Ask with [`OpType::is`].
pub mod traits {
    pub type Traits = u16;

    pub const NONE: Traits = 0;
    /// Each result depends only on the operands' elements at its own position, after broadcasting.
    pub const ELEMENTWISE: Traits = 1;
    pub const COMMUTES: Traits = 1 << 1;
    /// The result picks among the elements or compares them, so any type that holds them gives the same answer.
    pub const SELECTS: Traits = 1 << 2;
    /// The result holds only elements of the first operand.
    pub const MOVES: Traits = 1 << 3 | SELECTS;
    /// The result holds all elements of the first operand, in their order.
    pub const RESHAPES: Traits = 1 << 4 | MOVES;
    pub const RANDOM: Traits = 1 << 5;
    /// Safe in half precision. Sums, powers and exponentials may overflow, and coordinates need more digits.
    pub const HALF: Traits = 1 << 6;
    /// Holds a layer's weights.
    pub const WEIGHTED: Traits = 1 << 7 | HALF;
    /// Takes any number of further operands.
    pub const VARIADIC: Traits = 1 << 8;
    /// p2o's own op, which is decomposed before the file is written.
    pub const COMPOSITE: Traits = 1 << 9;
    /// Not a standard op, but one in [`super::MICROSOFT_DOMAIN`].
    pub const MICROSOFT: Traits = 1 << 15;
}

pub const MICROSOFT_DOMAIN: &str = "com.microsoft";

type OnFloats = fn(f64, f64) -> f64;
type OnInts = fn(i64, i64) -> Option<i64>;

/// How an op is computed on constants. Rounding an f64 result to f32 gives what f32 arithmetic gives, for the four
/// basic operations and the root.
#[derive(Clone, Copy)]
pub enum Fold {
    Never,
    /// By code of its own in `evaluate.rs`.
    Evaluated,
    /// Likewise, and it succeeds whatever its first operand holds.
    Picks,
    Map(Option<fn(f64) -> f64>, Option<fn(i64) -> i64>),
    Combine(Option<OnFloats>, Option<OnInts>),
    Compare(fn(Ordering) -> bool),
    /// A reduction, with the op that joins two elements.
    Total(OpType),
}

const fn floats(function: fn(f64) -> f64) -> Fold {
    Map(Some(function), None)
}

const fn ints(function: OnInts) -> Fold {
    Combine(None, Some(function))
}

const fn both(on_floats: OnFloats, on_ints: OnInts) -> Fold {
    Combine(Some(on_floats), Some(on_ints))
}

fn least(a: f64, b: f64) -> f64 {
    if a.is_nan() || a < b { a } else { b }
}

fn most(a: f64, b: f64) -> f64 {
    if a.is_nan() || a > b { a } else { b }
}

fn floored_remainder(a: i64, b: i64) -> Option<i64> {
    a.checked_rem(b).map(|rest| if rest != 0 && (rest < 0) != (b < 0) { rest + b } else { rest })
}

pub struct Operands {
    pub required: &'static [&'static str],
    pub optional: &'static [&'static str],
}

pub struct Facts {
    pub name: &'static str,
    pub operands: Operands,
    /// Each with whether it must be set.
    pub attributes: &'static [(&'static str, bool)],
    pub fold: Fold,
    traits: Traits,
}

macro_rules! operands {
    (($($required:ident),* $(; $($optional:ident),+)?)) => {
        Operands { required: &[$(stringify!($required)),*], optional: &[$($(stringify!($optional)),+)?] }
    };
}

macro_rules! attributes {
    ({ $($name:ident $(= $default:expr)?),* $(; $($optional:ident),+)? }) => {
        &[$((key::$name::NAME, stringify!($($default)?).is_empty()),)* $($((key::$optional::NAME, false)),+)?]
    };
}

macro_rules! declare {
    ($($form:ident $operands:tt $attributes:tt [$($op:ident: $shapes:expr, $traits:expr, $fold:expr;)+])+) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[expect(clippy::upper_case_acronyms, reason = "they are ONNX's names")]
        pub enum OpType {
            $($($op,)+)+
        }

        const ALL: &[OpType] = &[$($(OpType::$op,)+)+];

        const FACTS: &[Facts] = &[$($(Facts {
            name: stringify!($op),
            operands: operands!($operands),
            attributes: attributes!($attributes),
            fold: $fold,
            traits: $traits,
        },)+)+];
    };
}

op_table!(declare);

impl OpType {
    pub const ALL: &[OpType] = ALL;

    pub const fn facts(self) -> &'static Facts {
        &FACTS[self as usize]
    }

    pub const fn name(self) -> &'static str {
        self.facts().name
    }

    pub fn domain(self) -> &'static str {
        if self.is(MICROSOFT) { MICROSOFT_DOMAIN } else { "" }
    }

    pub fn named(name: &str) -> Option<OpType> {
        ALL.iter().copied().find(|op| op.name() == name)
    }

    /// Whether the op has all these traits.
    pub fn is(self, traits: Traits) -> bool {
        self.facts().traits & traits == traits
    }
}

impl std::fmt::Display for OpType {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.name())
    }
}
