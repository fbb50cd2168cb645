//! The value of an attribute of a Paddle op.

use std::borrow::Cow;
use std::fmt;

/// Paddle's versions differ only in the width of numbers, so widths are dropped.
#[derive(Clone, Debug, PartialEq)]
pub enum Attribute<'a> {
    Bool(bool),
    Int(i64),
    Float(f64),
    Text(Cow<'a, str>),
    List(Vec<Attribute<'a>>),
    Null,
}

impl Attribute<'_> {
    pub fn as_int(&self) -> Option<i64> {
        if let Attribute::Int(value) = self { Some(*value) } else { None }
    }

    pub fn as_float(&self) -> Option<f64> {
        if let Attribute::Float(value) = self { Some(*value) } else { self.as_int().map(|value| value as f64) }
    }
}

/// Cut short, for a message.
impl fmt::Display for Attribute<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Attribute::Bool(value) => write!(f, "{value}"),
            Attribute::Int(value) => write!(f, "{value}"),
            Attribute::Float(value) => write!(f, "{value:?}"),
            Attribute::Text(text) => write!(f, "{:?}", text.chars().take(40).collect::<String>()),
            Attribute::List(items) => {
                write!(f, "[{}]", items.iter().take(8).map(Self::to_string).collect::<Vec<_>>().join(", "))
            }
            Attribute::Null => f.write_str("empty"),
        }
    }
}

impl From<bool> for Attribute<'_> {
    fn from(value: bool) -> Self {
        Attribute::Bool(value)
    }
}

impl From<i64> for Attribute<'_> {
    fn from(value: i64) -> Self {
        Attribute::Int(value)
    }
}

impl From<f64> for Attribute<'_> {
    fn from(value: f64) -> Self {
        Attribute::Float(value)
    }
}

impl<'a> From<&'a str> for Attribute<'a> {
    fn from(text: &'a str) -> Self {
        Attribute::Text(text.into())
    }
}

impl From<&[i64]> for Attribute<'_> {
    fn from(values: &[i64]) -> Self {
        Attribute::List(values.iter().copied().map(Attribute::Int).collect())
    }
}
