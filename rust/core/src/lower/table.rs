//! The supported ops. Each family's file lists its own; `p2o ops` and the docs show this table.

use std::sync::LazyLock;

use rustc_hash::FxHashMap;

use super::{Item, Op, ops};
use crate::problem::Result;

pub type Lowering = for<'g> fn(&Op<'g>) -> Result<Vec<Item<'g>>>;

pub struct Row {
    /// Without the `_` of an in-place form, which shares the row.
    pub name: &'static str,
    /// `None` for the ops that the walk over the graph handles itself.
    pub(super) lower: Option<Lowering>,
    /// What is refused or differs from Paddle; empty if nothing.
    pub limits: &'static str,
}

/// Rows of `"name" => function;` or `"name" => function, "its limits";`. A function may be a closure, and returns any
/// [`Results`](super::item::Results).
macro_rules! rows {
    ($($name:literal => $function:expr $(, $limits:expr)?;)+) => {
        &[$($crate::lower::table::Row {
            name: $name,
            lower: Some(|op| $crate::lower::table::call(op, $function)),
            limits: [$($limits,)? ""][0],
        }),+]
    };
}
pub(super) use rows;

pub(super) fn call<'g, R: super::item::Results<'g>>(
    op: &Op<'g>,
    lower: impl Fn(&Op<'g>) -> Result<R>,
) -> Result<Vec<Item<'g>>> {
    lower(op).map(R::items)
}

/// Each op with the name of its family.
pub fn supported_ops() -> impl Iterator<Item = (&'static str, &'static Row)> {
    ops::ALL.iter().copied().flatten().flat_map(|&(family, rows)| rows.iter().map(move |row| (family, row)))
}

pub(super) fn find(name: &str) -> Option<Lowering> {
    static BY_NAME: LazyLock<FxHashMap<&str, Lowering>> =
        LazyLock::new(|| supported_ops().filter_map(|(_, row)| Some((row.name, row.lower?))).collect());
    BY_NAME.get(name).copied()
}

#[test]
fn no_op_is_listed_twice() {
    let mut seen = std::collections::BTreeSet::new();
    let twice: Vec<_> = supported_ops().map(|(_, row)| row.name).filter(|name| !seen.insert(*name)).collect();
    assert_eq!(twice, [""; 0]);
}
