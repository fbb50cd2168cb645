//! The value of an attribute of a Paddle op.

use std::borrow::Cow;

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
