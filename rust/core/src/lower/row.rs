//! One supported op. Each family's file lists its own rows.

use super::item::{Item, Results};
use super::op::{Lowering, Op};
use crate::problem::Result;

/// Rows under the heading that the docs give them. A heading may span several files.
pub type Families = &'static [(&'static str, &'static [Row])];

pub struct Row {
    /// Without the `_` of an in-place form, which shares the row.
    pub name: &'static str,
    /// `None` for the ops that the walk over the graph handles itself.
    pub(super) lower: Option<Lowering>,
    /// What is refused or differs from Paddle; empty if nothing.
    pub limits: &'static str,
}

/// Rows of `"name" => function;` or `"name" => function, "its limits";`. A function may be a closure, and returns any
/// [`Results`].
macro_rules! rows {
    ($($name:literal => $function:expr $(, $limits:expr)?;)+) => {
        &[$($crate::lower::row::Row {
            name: $name,
            lower: Some(|op| $crate::lower::row::call(op, $function)),
            limits: [$($limits,)? ""][0],
        }),+]
    };
}
pub(super) use rows;

pub(super) fn call<'g, R: Results<'g>>(op: &Op<'g>, lower: impl Fn(&Op<'g>) -> Result<R>) -> Result<Vec<Item<'g>>> {
    lower(op).map(R::items)
}
