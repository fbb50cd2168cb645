//! The supported ops. `p2o ops` and the docs show this table.

use std::sync::LazyLock;

use rustc_hash::FxHashMap;

use super::op::Lowering;
use super::ops;
use super::row::Row;

/// Each op with the name of its family.
pub fn supported_ops() -> impl Iterator<Item = (&'static str, &'static Row)> {
    ops::ALL.iter().copied().flatten().flat_map(|&(family, rows)| rows.iter().map(move |row| (family, row)))
}

pub(super) fn find(name: &str) -> Option<Lowering> {
    static BY_NAME: LazyLock<FxHashMap<&str, Lowering>> =
        LazyLock::new(|| supported_ops().filter_map(|(_, row)| Some((row.name, row.lower?))).collect());
    BY_NAME.get(name).copied()
}

/// The heading under which the docs list the op.
pub(super) fn family(name: &str) -> Option<&'static str> {
    supported_ops().find(|(_, row)| row.name == name).map(|(family, _)| family)
}

#[test]
fn no_op_is_listed_twice() {
    let mut seen = std::collections::BTreeSet::new();
    let twice: Vec<_> = supported_ops().map(|(_, row)| row.name).filter(|name| !seen.insert(*name)).collect();
    assert_eq!(twice, [""; 0]);
}
